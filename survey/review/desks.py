"""The threads that work on a survey for the server, so that a slow job delays no quick one."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Concatenate

from callosity.survey.logbook import Logbook


class Desk:
    """One thread with its own connection to the journal. It does its jobs in order."""

    def __init__(self, thread: ThreadPoolExecutor, book: Logbook) -> None:
        self._thread, self._book = thread, book

    async def do[**Arguments, Result](
        self,
        job: Callable[Concatenate[Logbook, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """A job that is cancelled before its turn is never begun."""
        return await asyncio.wrap_future(
            self._thread.submit(job, self._book, *arguments, **options)
        )


@asynccontextmanager
async def desk(book: Logbook) -> AsyncIterator[Desk]:
    with ThreadPoolExecutor(1) as thread:
        own = await asyncio.wrap_future(thread.submit(book.another))
        try:
            yield Desk(thread, own)
        finally:
            thread.submit(own.close)
