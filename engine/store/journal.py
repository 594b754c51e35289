"""Group commit: whatever is waiting goes to disk together, and only then is anyone answered."""

import asyncio
import logging
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy.exc import OperationalError

from ...domain.errors import Unavailable
from .recorder import Recorder
from .transaction import Transaction

Result = TypeVar("Result")
_Write = tuple[Callable[[Transaction], Any], "asyncio.Future[Any]"]
_Outcome = tuple[Any, Exception | None]

_LOCK_PATIENCE_S = 20.0
_LOCK_RETRY_S = 0.001
_STORAGE_FAILURES = (sqlite3.OperationalError, OperationalError)


class Journal:
    """Commits on the event loop: a thread spends the time saved on fighting for the GIL."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Write] = []
        self._writing: asyncio.Task[None] | None = None
        self.totals = defaultdict[str, float](float)

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    def write(self, decide: Callable[[Transaction], Result]) -> "asyncio.Future[Result]":
        """Runs `decide` under the write lock. Resolves once what it appended is on disk."""
        done: asyncio.Future[Result] = self._loop.create_future()
        self._waiting.append((decide, done))
        if self._writing is None:
            self._writing = self._loop.create_task(self._drain())
        return done

    async def close(self) -> None:
        if self._writing is not None:
            await self._writing

    async def _drain(self) -> None:
        try:
            while self._waiting:
                group, self._waiting = self._waiting, []
                for (_, done), (result, refusal) in zip(group, await self._try(group), strict=True):
                    if done.cancelled():
                        continue
                    if refusal is None:
                        done.set_result(result)
                    else:
                        done.set_exception(refusal)
        finally:
            self._writing = None

    async def _try(self, group: list[_Write]) -> list[_Outcome]:
        began = time.perf_counter()
        try:
            await self._lock()
            transaction = Transaction(self._recorder)
            outcomes = [_decide(transaction, decide) for decide, _ in group]
            transaction.commit()
        except Exception as error:
            self._recorder.abort()
            if isinstance(error, _STORAGE_FAILURES):
                error = Unavailable(
                    f"the journal cannot be written: {getattr(error, 'orig', error)}"
                )
            self.totals["writes_failed"] += len(group)
            logging.getLogger(__name__).error("%d writes failed: %s", len(group), error)
            return [(None, error)] * len(group)
        self.totals["commits"] += 1
        self.totals["writes"] += len(group)
        self.totals["commit_seconds"] += time.perf_counter() - began
        return outcomes

    async def _lock(self) -> None:
        patience = self._loop.time() + _LOCK_PATIENCE_S
        while not self._recorder.begin():
            if self._loop.time() > patience:
                raise Unavailable("another process has held the journal's lock for too long")
            await asyncio.sleep(_LOCK_RETRY_S)


def _decide(transaction: Transaction, decide: Callable[[Transaction], Any]) -> _Outcome:
    try:
        result = decide(transaction)
    except _STORAGE_FAILURES:
        raise
    except Exception as refusal:
        transaction.end_write(keep=False)
        return None, refusal
    transaction.end_write(keep=True)
    return result, None
