"""Keeps track of the calls under way, and counts and logs each when it ends.

Like the metrics, the log holds no position, individual, photo's name or URL.
"""

import asyncio
import json
import logging
import re
import secrets
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from callosity.engine.errors import BusyError, CallosityError
from callosity.server.metrics import Metrics

log = logging.getLogger("callosity.calls")

READ_TIMEOUT_S = 300  # for a call's photo to arrive in: the largest, at under 1 MB/s
_PLAIN_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


@dataclass
class Call:
    id: str
    outcome: str = "cancelled"
    """Stays so unless the call gets as far as an answer or an error."""

    def fail(self, error: Exception) -> CallosityError:
        """The error to tell the caller of. One that is the server's own goes to the log."""
        if isinstance(error, CallosityError) and error.status != CallosityError.status:
            told = error
        else:
            log.error("a call failed", exc_info=error)
            told = CallosityError("the server failed; its log has the cause")
        # Its frames would keep the photo in memory until the next garbage collection.
        traceback.clear_frames(error.__traceback__)
        self.outcome = told.status.cause
        return told


class Calls:
    """For the event loop's thread only."""

    def __init__(self, metrics: Metrics) -> None:
        # Looking a metric up by its labels takes longer than the rest of a refusal.
        self._seconds, self._errors = (
            cache(metrics.call_seconds.labels),
            cache(metrics.errors.labels),
        )
        self._open = 0
        self.all_ended = asyncio.Event()
        self.all_ended.set()

    @contextmanager
    def call(self, method: str, request_id: str | None) -> Iterator[Call]:
        """The caller's id is used if it is a plain word."""
        is_plain = request_id and _PLAIN_ID.fullmatch(request_id)
        call = Call(request_id if request_id and is_plain else secrets.token_hex(16))
        start = time.perf_counter()
        self._open += 1
        self.all_ended.clear()
        try:
            yield call
        finally:
            self._open -= 1
            if not self._open:
                self.all_ended.set()
            self._report(method, call, time.perf_counter() - start)

    def _report(self, method: str, call: Call, seconds: float) -> None:
        self._seconds(method, call.outcome).observe(seconds)
        if call.outcome != "ok":
            self._errors(call.outcome).inc()
        if call.outcome != BusyError.status.cause:  # a flood of refusals would flood the log too
            fields = {"request_id": call.id, "method": method, "outcome": call.outcome}
            log.info("call", extra={"fields": fields | {"ms": round(seconds * 1000, 1)}})


def log_as_json() -> None:
    """Make this process's log one JSON object a line, on stderr."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("callosity").setLevel(logging.INFO)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": moment, "level": record.levelname.lower(), "event": super().format(record)}
        return json.dumps(line | getattr(record, "fields", {}))
