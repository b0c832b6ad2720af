"""Hard negatives are the places that a network is fooled by."""

import pytest
import torch

from callosity.benchmarks.drawing import draw_photo
from callosity.engine.geometry import Size
from callosity.training.data.training_set import Frame, TrainingSet
from callosity.training.planning import plan
from callosity.training.tasks.segmenter import HeadSegmenterTask


@pytest.mark.parametrize(("logit", "is_fooled"), [(5.0, True), (-5.0, False)])
def test_a_segmenter_of_heads_keeps_the_water_that_it_marks(tmp_path, logit, is_fooled):
    (sea := tmp_path / "sea.jpg").write_bytes(draw_photo([], 0, Size(320, 240)))
    changes = {"pretrained": False, "classes": ["head"], "validation": 0, "size": (128, 128)}
    task = HeadSegmenterTask(plan("segmenter", changes), TrainingSet(empty=[Frame(sea)]))
    torch.nn.init.zeros_(task.network.body.logit.weight)
    torch.nn.init.constant_(task.network.body.logit.bias, logit)
    task.adapt()
    assert {frame.image for frame, _ in task.composer.decoys._hard} == (
        {sea} if is_fooled else set()
    )
