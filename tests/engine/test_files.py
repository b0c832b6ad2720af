"""Files are replaced whole, and a killed writer leaves nothing for long."""

import subprocess
import sys

from callosity.engine.files import remove_leftovers, save

WRITER = """
import sys
from pathlib import Path
from callosity.engine.files import replacing

with replacing(Path(sys.argv[1])) as temporary:
    temporary.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


def test_only_a_dead_writers_temporary_file_is_removed(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    (tmp_path / ".made-by-hand").touch()
    command = [sys.executable, "-c", WRITER, tmp_path / "a.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        remove_leftovers(tmp_path)
        while_alive = len(list(tmp_path.iterdir()))
        writer.kill()
    save(tmp_path / "b.csv", b"new")
    assert while_alive == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == [".made-by-hand", "a.csv", "b.csv"]
    assert (tmp_path / "a.csv").read_text() == "old"
