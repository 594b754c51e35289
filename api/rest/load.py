"""How much a server has under way. Past a bound, a request gets a 503 and joins no queue."""

from collections import Counter

from ...domain import limits
from ...engine.core import Engine

BUSY = "the server has too much under way"

_REQUESTS = 2_048
_BACKLOG = 8_192
_BODY_BYTES = 8 * limits.LARGE_BODY


class Load:
    def __init__(self, engine: Engine) -> None:
        self._journal, self._sandbox = engine.journal, engine.sandbox
        self.body_bytes = 0
        self.totals = Counter[str]()

    @property
    def backlog(self) -> int:
        """One request can be a thousand steps."""
        return self._journal.backlog + self._sandbox.backlog

    def admits(self, requests: int, body_bytes: int = 0) -> bool:
        """`requests` are under way, and one more comes with a body of that size."""
        self.totals["requests"] += 1
        is_large = body_bytes > limits.BODY and self.body_bytes + body_bytes > _BODY_BYTES
        if requests < _REQUESTS and not is_large and self.backlog < _BACKLOG:
            return True
        self.totals["requests_shed"] += 1
        return False
