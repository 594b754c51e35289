"""Copies SQLite's write-ahead log into the database on a thread, so that no commit waits for it."""

import sqlite3
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

_EVERY_ROWS = 700


class Checkpointer:
    """Only ever saves time: SQLite's own checkpoints copy whatever this one has not."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._running: Future[None] | None = None
        self._rows = 0

    def notice(self, rows_written: int) -> None:
        if rows_written - self._rows >= _EVERY_ROWS and (not self._running or self._running.done()):
            self._rows, self._running = rows_written, self._thread.submit(self._checkpoint)

    def close(self) -> None:
        self._thread.shutdown()

    def _checkpoint(self) -> None:
        with closing(sqlite3.connect(self._path)) as connection:
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE)"
            )
