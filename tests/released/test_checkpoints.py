"""A run as 0.2.0 saved it: an identifier of drawn coats, stopped after step 2 of 4.

Its tensors were then rounded to FP16, to halve the file.
"""

import shutil

from callosity.engine.bundles.bundle import Bundle
from callosity.training.checkpoint import Checkpoint
from support import RELEASED
from support import run as command
from support.training import coats


def test_a_run_of_format_1_is_resumed_by_its_command_and_exported(tmp_path):
    run = shutil.copytree(RELEASED / "run-1", tmp_path / "run")
    crops = ["--crops", coats(tmp_path / "coats", range(6), range(4))]
    options = "--no-pretrained --backbone test_resnet --size 32x32 --steps 4 --batch 4"
    resumed = command("train", *crops, *options.split(), "--out", run)
    assert "step 4 of 4" in resumed.stderr, resumed.stderr
    state = Checkpoint.load(run / "identifier.pt")
    assert {int(moments["step"]) for moments in state.optimiser["state"].values()} == {4}
    exported = command("export", run, *crops, "--enrol", "all", "--out", tmp_path / "b")
    assert exported.returncode == 0, exported.stderr
    assert Bundle(tmp_path / "b").vector_length == 384
