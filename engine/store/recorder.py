"""The event table on SQLite: `eventsourcing`'s recorder, with a transaction that we own."""

import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore
from sqlalchemy import Connection, StaticPool, create_engine

from ...domain.errors import Unreadable
from ...domain.events import FORMAT, NO_LEAF, Event, read_event, require_known_format
from . import tables
from .checkpointer import Checkpointer

# A step can be megabytes, so a reader holds only so many at once.
_PAGE = 64
_LAST = 2**62
_LONGEST_LINK = 1024
# A position that does not follow becomes NULL, and the row is then left out.
_INSERT = (
    "INSERT OR IGNORE INTO stored_events VALUES (?1, (SELECT ?2 WHERE ?2 = coalesce((SELECT "
    "max(originator_version) + 1 FROM stored_events WHERE originator_id = ?1), 0)), ?3, ?4, ?5)"
)


class Stale(Exception):
    """The stream no longer ends where the append said that it does."""


def attach(raw: sqlite3.Connection) -> Connection:
    """SQLAlchemy on a connection whose transactions stay ours."""
    engine = create_engine(
        "sqlite://", creator=lambda: raw, poolclass=StaticPool, isolation_level="AUTOCOMMIT"
    )
    return engine.connect()


class Place(NamedTuple):
    """All that another thread or process needs in order to read the same events."""

    path: Path
    upto: int | None = None
    """The last notification id that is seen. Without it, the journal is seen as it grows."""

    def open(self) -> "Recorder":
        return Recorder(*self)


class Recorder(SQLiteApplicationRecorder):
    """Reads see only what is committed: they have connections of their own."""

    def __init__(self, path: Path, upto: int | None = None) -> None:
        self.place = Place(path.absolute(), upto)
        super().__init__(SQLiteDatastore(str(path), originator_id_type="text", lock_timeout=30))
        self._reader = sqlite3.connect(path, isolation_level=None, timeout=30)
        self._writer = sqlite3.connect(path, isolation_level=None, timeout=30)
        try:
            self._prepare()
        except (sqlite3.DatabaseError, Unreadable) as error:
            self._reader.close()
            self._writer.close()
            raise Unreadable(f"cannot open {path}: {error}") from None
        self._checkpointer = Checkpointer(path)
        self.views = attach(self._reader)
        self.views_to_write = attach(self._writer)
        tables.metadata.create_all(self.views_to_write)
        # Waiting for another process must not block the event loop: see `begin`.
        self._writer.execute("PRAGMA busy_timeout = 0")
        if upto is not None:
            # Hides the table from every query. An open transaction would stop the log's reuse.
            self._reader.execute(
                "CREATE TEMP VIEW stored_events AS "
                f"SELECT * FROM main.stored_events WHERE +rowid <= {upto:d}"
            )

    def as_of_now(self) -> Place:
        """The events so far, whatever is written later."""
        return self.place._replace(upto=self.place.upto or self.max_notification_id() or 0)

    def construct_create_table_statements(self) -> list[str]:
        return [
            "CREATE TABLE stored_events (originator_id TEXT NOT NULL, "
            "originator_version INTEGER NOT NULL, topic TEXT NOT NULL, state BLOB NOT NULL, "
            "leaf INTEGER, PRIMARY KEY (originator_id, originator_version))",
            "CREATE UNIQUE INDEX stored_leaves ON stored_events (leaf) WHERE leaf IS NOT NULL",
            "CREATE INDEX stored_topics ON stored_events (topic, leaf) WHERE leaf IS NOT NULL",
            f"PRAGMA user_version = {FORMAT}",
        ]

    def _prepare(self) -> None:
        run = self._writer.execute
        if version := run("PRAGMA user_version").fetchone()[0]:
            require_known_format(version)
            for order in ("ASC", "DESC"):
                query = f"SELECT substr(state, 1, 1) FROM stored_events ORDER BY rowid {order}"
                for (first,) in run(f"{query} LIMIT 1").fetchall():
                    require_known_format(first[0] if isinstance(first, bytes) and first else 0)
        for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
            run(f"PRAGMA {setting}")
        # By then the checkpointer has copied most of it.
        run("PRAGMA wal_autocheckpoint = 4000")
        run("PRAGMA journal_size_limit = 67108864")
        run("PRAGMA cache_size = -32000")
        if not version:
            run("BEGIN IMMEDIATE")
            for statement in self.create_table_statements:
                run(statement)
            run("COMMIT")

    def close(self) -> None:
        self._checkpointer.close()
        self.datastore.close()
        for views in (self.views, self.views_to_write):
            views.close()
            views.engine.dispose()

    def begin(self) -> bool:
        """Takes the write lock, unless another process has it."""
        try:
            self._writer.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    def run(self, statement: str) -> None:
        """Transaction control on the writing connection."""
        self._writer.execute(statement)

    def commit(self) -> None:
        self._writer.execute("COMMIT")
        self._checkpointer.notice(self._writer.total_changes)

    def abort(self) -> None:
        self._writer.rollback()

    def insert(self, event: Event) -> None:
        """Appends an event, provided that it directly follows its stream's last."""
        if not self._writer.execute(_INSERT, _row(event)).rowcount:
            raise Stale(event.stream)

    def load(self, events: Iterable[Event]) -> int:
        """Inserts another journal's events as they are. Gives how many found their place free."""
        query = "INSERT OR IGNORE INTO stored_events VALUES (?, ?, ?, ?, ?)"
        return self._writer.executemany(query, map(_row, events)).rowcount

    def copy_to(self, path: Path) -> None:
        """The whole database as of one moment, while writers go on."""
        with closing(sqlite3.connect(path)) as copy:
            self._reader.backup(copy)

    def _side(self, locked: bool) -> sqlite3.Connection:
        """A `locked` read is made inside the open transaction."""
        return self._writer if locked else self._reader

    def last_position(self, stream: str, *, locked: bool = False) -> int:
        query = "SELECT max(originator_version) FROM stored_events WHERE originator_id = ?"
        ((position,),) = self._side(locked).execute(query, (stream,)).fetchall()
        return -1 if position is None else position

    def last(self, stream: str, *, locked: bool = False) -> Event | None:
        rows = self._side(locked).execute(
            "SELECT state FROM stored_events WHERE originator_id = ? "
            "ORDER BY originator_version DESC LIMIT 1",
            (stream,),
        )
        return next((read_event(state) for (state,) in rows.fetchall()), None)

    def stream(self, stream: str, start: int = 0, stop: int = _LAST) -> Iterator[Event]:
        """The events from position `start` to `stop`, both included."""
        while start <= stop:
            page = self._page(stream, start, stop)
            yield from (read_event(state) for _, state in page)
            if len(page) < _PAGE:
                return
            start = page[-1][0] + 1

    def _page(self, stream: str, start: int, stop: int) -> list[tuple[int, bytes]]:
        if self.place.upto is None:
            stored = self.select_events(stream, gt=start - 1, lte=stop, limit=_PAGE)
            return [(row.originator_version, row.state) for row in stored]
        # The pool's connections would see later events too.
        query = (
            "SELECT originator_version, state FROM stored_events WHERE originator_id = ? "
            f"AND originator_version BETWEEN ? AND ? ORDER BY originator_version LIMIT {_PAGE}"
        )
        return self._reader.execute(query, (stream, start, stop)).fetchall()

    def event(self, stream: str, position: int) -> Event:
        for event in self.stream(stream, position, position):
            return event
        raise Unreadable(f"event {position} of {stream} is missing from the journal")

    def leaf_count(self, *, locked: bool = False) -> int:
        query = "SELECT coalesce(max(leaf) + 1, 0) FROM stored_events WHERE leaf IS NOT NULL"
        return self._side(locked).execute(query).fetchall()[0][0]

    def leaves(
        self,
        start: int = 0,
        stop: int = _LAST,
        kind: str | None = None,
        *,
        skip: Container[str] = (),
        locked: bool = False,
    ) -> Iterator[Event]:
        """Every event but steps, from leaf `start` up to `stop`, which is left out."""
        query = (
            "SELECT leaf, originator_id, state FROM stored_events WHERE leaf >= ?1 AND leaf < ?2 "
            f"AND {'topic = ?3' if kind else '?3 IS NULL'} ORDER BY leaf LIMIT {_PAGE}"
        )
        while rows := self._side(locked).execute(query, (start, stop, kind)).fetchall():
            yield from (read_event(state) for _, stream, state in rows if stream not in skip)
            start = rows[-1][0] + 1

    def leaf_digests(
        self, start: int, stop: int, *, locked: bool = False
    ) -> list[tuple[int, bytes]]:
        query = (
            f"SELECT leaf, substr(CAST(state AS BLOB), 1, {_LONGEST_LINK}) FROM stored_events "
            "WHERE leaf >= ? AND leaf < ?"
        )
        rows = self._side(locked).execute(query, (start, stop)).fetchall()
        return [(leaf, read_event(beginning).digest) for leaf, beginning in rows]

    def rows_by_stream(self) -> Iterator[tuple[str, int, str, int | None, bytes]]:
        """Every row as it is stored, in the order of the streams' names as bytes."""
        query = (
            "SELECT originator_id, originator_version, topic, leaf, CAST(state AS BLOB) "
            "FROM stored_events WHERE (originator_id, originator_version) > (?, ?) "
            f"ORDER BY originator_id, originator_version LIMIT {_PAGE}"
        )
        after = ("", -_LAST)
        while rows := self._reader.execute(query, after).fetchall():
            yield from rows
            after = rows[-1][:2]


def _row(event: Event) -> tuple[str, int, str, bytes, int | None]:
    leaf = None if event.leaf == NO_LEAF else event.leaf
    return event.stream, event.position, event.type, event.link + event.body, leaf
