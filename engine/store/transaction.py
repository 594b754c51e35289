"""What a write may do while it holds the lock. No JavaScript runs here."""

import os
import time

from sqlalchemy import Connection

from ...domain.errors import Unavailable
from ...domain.events import NO_LEAF, STEP, Event, Head, Json, link_event
from ...projections import projector
from ...projections.tables import metadata
from .recorder import Recorder


def now() -> int:
    return time.time_ns() // 1000


class Transaction:
    """One group of writes. Each either takes effect whole, or leaves the group as it was."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.time = now()
        # Stays unknown in a group of steps, which touch no view.
        self._leaves: int | None = None
        self._leaves_at_savepoint: int | None = None
        self._in_savepoint = False
        self._steps: list[Event] = []

    def append_step(self, head: Head, fields: Json) -> Event:
        """A write of its own, which returns this event. The steps of a group go in together."""
        event = link_event(head, STEP, self.time, NO_LEAF, os.urandom(16).hex(), fields)
        self._steps.append(event)
        return event

    def append(self, head: Head, kind: str, fields: Json) -> Event:
        """Appends a leaf, and brings the views up to date with it."""
        leaf = self._next_leaf()
        event = link_event(head, kind, self.time, leaf, os.urandom(16).hex(), fields)
        self._recorder.insert(event)
        self._leaves = leaf + 1
        projector.project(self._recorder.views_to_write, (event,))
        return event

    def extend(self, stream: str, kind: str, fields: Json) -> Event:
        """Appends to a stream, wherever it now ends."""
        last = self.last(stream)
        return self.append(last.head if last else Head(stream), kind, fields)

    def has(self, stream: str) -> bool:
        return self._recorder.last_position(stream, locked=True) >= 0

    def last(self, stream: str) -> Event | None:
        return self._recorder.last(stream, locked=True)

    @property
    def views(self) -> Connection:
        """They hold every event so far, those of this group included."""
        self._next_leaf()
        return self._recorder.views_to_write

    @property
    def unviewed(self) -> Connection:
        """For the tables that are neither events nor views."""
        self._save()
        return self._recorder.views_to_write

    def swap_views(self, shadow: Connection) -> int:
        """Replaces the views with a shadow's, and applies the events that it lacks."""
        self._save()
        views = self._recorder.views_to_write
        # On PostgreSQL, readers wait for a table that is being dropped, but not for its rows.
        if not projector.have_shape(views):
            projector.reset(views)
        for table in metadata.sorted_tables:
            views.execute(table.delete())
            self._recorder.fill(table, shadow.execute(table.select()))
        self._leaves = self._catch_up()
        return self._leaves

    def end_write(self, *, keep: bool) -> None:
        if not self._in_savepoint:
            return
        if not keep:
            self._recorder.run("ROLLBACK TO one_write")
            self._leaves = self._leaves_at_savepoint
        self._recorder.run("RELEASE one_write")
        self._in_savepoint = False

    async def commit(self) -> list[Event]:
        """Gives the steps that were stale, and are left out."""
        stale = self._recorder.append(self._steps)
        if self._leaves is not None:
            projector.advance(self._recorder.views_to_write, self._leaves)
        await self._recorder.commit()
        return stale

    def _next_leaf(self) -> int:
        self._save()
        if self._leaves is None:
            self._leaves = self._catch_up()
        return self._leaves

    def _save(self) -> None:
        if not self._in_savepoint:
            self._recorder.run("SAVEPOINT one_write")
            self._in_savepoint, self._leaves_at_savepoint = True, self._leaves

    def _catch_up(self) -> int:
        views, leaves = self._recorder.views_to_write, self._recorder.leaf_count(locked=True)
        applied = projector.applied(views)
        if applied is None:
            raise Unavailable("another release of Sealbook has rebuilt the views; restart this one")
        if applied < leaves:
            projector.project(views, self._recorder.leaves(applied, locked=True))
        return leaves
