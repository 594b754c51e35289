"""Group commit: whatever is waiting goes to disk together, and only then is anyone answered."""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy.exc import OperationalError

from ...domain.errors import Unavailable
from .recorder import Recorder
from .transaction import Transaction

Result = TypeVar("Result")
_Write = tuple[Callable[[Transaction], Any], "asyncio.Future[Any]"]

_LOCK_PATIENCE_S = 20.0
_LOCK_RETRY_S = 0.001
_STORAGE_FAILURES = (sqlite3.OperationalError, OperationalError)


class Journal:
    """Commits on the event loop: a thread would spend the time saved fighting for the GIL."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Write] = []

    def write(self, decide: Callable[[Transaction], Result]) -> "asyncio.Future[Result]":
        """Runs `decide` under the write lock. Resolves once what it appended is on disk."""
        done: asyncio.Future[Result] = self._loop.create_future()
        if not self._waiting:
            self._loop.call_soon(self._commit, self._loop.time() + _LOCK_PATIENCE_S)
        self._waiting.append((decide, done))
        return done

    def _commit(self, patience: float) -> None:
        group, self._waiting = self._waiting, []
        try:
            if self._recorder.begin():
                outcomes = self._apply(group)
            elif self._loop.time() < patience:
                self._waiting = group
                self._loop.call_later(_LOCK_RETRY_S, self._commit, patience)
                return
            else:
                raise Unavailable("another process has held the journal's lock for too long")
        except Exception as error:
            self._recorder.abort()
            if isinstance(error, _STORAGE_FAILURES):
                error = Unavailable(
                    f"the journal cannot be written: {getattr(error, 'orig', error)}"
                )
            outcomes = [(None, error)] * len(group)
        for (_, done), (result, refusal) in zip(group, outcomes, strict=True):
            if done.cancelled():
                continue
            if refusal is None:
                done.set_result(result)
            else:
                done.set_exception(refusal)

    def _apply(self, group: list[_Write]) -> list[tuple[Any, Exception | None]]:
        transaction = Transaction(self._recorder)
        outcomes: list[tuple[Any, Exception | None]] = []
        for decide, _ in group:
            try:
                outcomes.append((decide(transaction), None))
            except _STORAGE_FAILURES:
                raise
            except Exception as refusal:
                outcomes.append((None, refusal))
            transaction.end_write(keep=outcomes[-1][1] is None)
        transaction.commit()
        return outcomes
