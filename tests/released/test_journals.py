"""Files as released versions wrote them, from drawn whales. They must open for ever."""

import shutil
from contextlib import closing

from callosity.survey.journal import Journal
from support import RELEASED


def test_a_journal_of_format_1(tmp_path):
    shutil.copy(RELEASED / "journal-1.sqlite", tmp_path / "journal.sqlite")
    with closing(Journal(tmp_path)) as journal:
        assert journal.select(["a.jpg", "cut.jpg"]) == 0
        whale, broken = journal.results()
        assert (whale.metadata.latitude, whale.found[0]["quality"]) == (42, "good")
        assert (len(whale.vectors), broken.status) == (4 * 384, "truncated")
        assert journal.picture(whale, "0").startswith(b"\xff\xd8")
