"""Keeps a survey's tables and report up with the reviewers' changes."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from callosity.engine.errors import CallosityError
from callosity.survey.report.writing import write_report
from callosity.survey.review.desks import Desk

log = logging.getLogger(__name__)

_DELAY_S = 2  # a reviewer's next encounter comes first
_REST = 10  # times as long as the last writing took, so that a large survey stays quick to review


@asynccontextmanager
async def exporting(desk: Desk) -> AsyncIterator[Callable[[], None]]:
    """Gives the function to call with each change. At the end, the files hold every change."""
    await _write(desk)  # it takes in decisions.csv, which may hold decisions made elsewhere
    changed = asyncio.Event()

    async def follow() -> None:
        while await changed.wait():
            await asyncio.sleep(_DELAY_S)
            changed.clear()
            start = time.monotonic()
            try:
                await _write(desk)
            except asyncio.CancelledError:
                changed.set()
                raise
            except (CallosityError, OSError) as error:
                log.warning("the decisions are saved, but the tables are behind: %s", error)
                changed.set()
            await asyncio.sleep(_REST * (time.monotonic() - start))

    following = asyncio.create_task(follow())
    try:
        yield changed.set
    finally:
        following.cancel()
        await asyncio.wait([following])
        if changed.is_set():
            await _write(desk)


async def _write(desk: Desk) -> None:
    for problem in (await desk.do(write_report)).problems:
        log.warning("%s", problem)
