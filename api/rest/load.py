"""How much a server has under way. Past a bound, a request gets a 503 and joins no queue."""

import asyncio
from collections import Counter
from collections.abc import Generator
from contextlib import contextmanager

from starlette.types import Message, Receive

from ...domain import limits
from ...domain.errors import Unavailable
from ...engine.core import Engine

_REQUESTS = 2_048
_SOCKETS = 2_048
_BACKLOG = 8_192
_BODY_BYTES = 8 * limits.LARGE_BODY
# Such bodies are bounded by the number of requests, so uploads cannot crowd out steps.
SMALL_BODY = 65_536


class Load:
    def __init__(self, engine: Engine) -> None:
        self._journal, self._sandbox = engine.journal, engine.sandbox
        self.tasks: set[asyncio.Task[None]] = set()
        """The HTTP server keeps one here for each request and each socket."""
        self.sockets = self.body_bytes = 0
        self.totals = Counter[str]()

    @property
    def requests(self) -> int:
        return len(self.tasks) - self.sockets

    @property
    def backlog(self) -> int:
        """One request can be a thousand steps."""
        return self._journal.backlog + self._sandbox.backlog

    def admit(self, *, writes: bool = True) -> None:
        """For each request, and each frame of a socket."""
        self.totals["requests"] += 1
        if len(self.tasks) - self.sockets > _REQUESTS:
            raise self._shed("requests under way")
        if writes and self.backlog >= _BACKLOG:
            raise self._shed("writes and tool calls waiting")

    @contextmanager
    def socket(self) -> Generator[None]:
        if self.sockets >= _SOCKETS:
            self.totals["requests"] += 1
            raise self._shed("sockets open")
        self.sockets += 1
        try:
            yield
        finally:
            self.sockets -= 1

    @contextmanager
    def weighing(self, receive: Receive) -> Generator[Receive]:
        """Counts a body as it arrives: a chunked one states no size, and a stated one may stall."""
        held = 0

        async def weighed() -> Message:
            nonlocal held
            message = await receive()
            size = len(message.get("body", b""))
            if size and held + size > SMALL_BODY and self.body_bytes + size > _BODY_BYTES:
                raise self._shed("large bodies in memory")
            held += size
            self.body_bytes += size
            return message

        try:
            yield weighed
        finally:
            self.body_bytes -= held

    def _shed(self, what: str) -> Unavailable:
        self.totals["requests_shed"] += 1
        return Unavailable(f"the server is busy, with too many {what}; try again")
