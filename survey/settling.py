"""Makes what the journal holds fit to be shown: one model's vectors, times and encounters."""

import json
from collections import Counter

from callosity.engine.geometry import Window
from callosity.engine.images.reading import Upload
from callosity.engine.request import Request
from callosity.survey.clocks import Corrections, set_clocks
from callosity.survey.finders import Finder
from callosity.survey.grouping import group, ungroup
from callosity.survey.journal.store import Journal

_CROPS_AT_ONCE = 256  # about 5 MB, and a kill loses no more work than theirs


def settle(journal: Journal, finder: Finder, corrections: Corrections) -> Counter[str]:
    """Returns the counts of `set_clocks`."""
    embed_anew(journal, finder)
    with journal.writing() as db:
        counts, gap_s = set_clocks(journal, corrections), journal.settings().gap_s
        if db.execute("UPDATE survey SET gap_s = ?1 WHERE gap_s != ?1", [gap_s]).rowcount:
            ungroup(journal)
        group(journal, finder, gap_s)
    return counts


def embed_anew(journal: Journal, finder: Finder) -> None:
    """The heads that another model embedded. Their files may be gone, so it takes their crops."""
    query = (
        "SELECT crops.finding, jpeg, crop_window FROM findings "
        "JOIN sightings ON sightings.finding = findings.id AND sightings.id = sighting "
        "JOIN crops ON crops.finding = findings.id "
        "WHERE findings.id > ? AND model != ? ORDER BY findings.id LIMIT ?"
    )
    last = 0
    while rows := list(journal.rows(query, last, finder.model, _CROPS_AT_ONCE)):
        last = rows[-1][0]
        crops = [
            Request(Upload("crop", jpeg), passport=Window(*json.loads(window)))
            for _, jpeg, window in rows
        ]
        heads = finder.embed(crops)
        with journal.writing() as db:
            for (finding, *_), head in zip(rows, heads, strict=True):
                if head:
                    db.execute(
                        "UPDATE findings SET model = ?, clarity = ?, vector = ? WHERE id = ?",
                        [
                            finder.model,
                            head.clarity,
                            head.embedding.astype("<f4").tobytes(),
                            finding,
                        ],
                    )
