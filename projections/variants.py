"""The params of each session, for learning how hard a variant is."""

import orjson
from sqlalchemy import Column, Connection, Table, Text, select

from ..domain.events import Event
from ..domain.session import STARTED
from .tables import attempts, key, metadata

# A session without params has no row.
session_params = Table("view_session_params", metadata, key("id", Text), Column("params", Text))

_INSERT = session_params.insert()


def _started(db: Connection, event: Event) -> None:
    if params := event.fields()["params"]:
        db.execute(_INSERT, {"id": event.subject, "params": orjson.dumps(params).decode()})


HANDLERS = {STARTED: _started}


def latest_verdicts(db: Connection, most: int, **wanted: object) -> list[tuple[str | None, bool]]:
    """The params, as JSON, and the verdict of independent attempts that were scored here."""
    query = (
        select(session_params.c.params, attempts.c.passed)
        .select_from(attempts)
        .filter_by(source="verified", example=False, fork=False)
        .filter_by(**{name: value for name, value in wanted.items() if value is not None})
        .where(attempts.c.passed.is_not(None))
        .outerjoin(session_params, session_params.c.id == attempts.c.session_id)
        .order_by(attempts.c.id.desc())
        .limit(most)
    )
    return [(params, passed) for params, passed in db.execute(query)]
