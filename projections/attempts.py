"""Attempts: verified here, or reported by an agent."""

from typing import Any

from sqlalchemy import Connection, bindparam, select

from ..domain import scoring
from ..domain.answers import AttemptSummary, Page
from ..domain.errors import NotFound
from ..domain.events import Event, timestamp
from .paging import Window, id_counter, page
from .tables import AnyRow, attempts

_REPORTED = (
    *("scenario_id", "scenario_version", "agent_name", "label"),
    *("used_memory", "passed", "score", "failure_reason"),
)
_BY_ID = select(attempts).where(attempts.c.id == bindparam("id"))
_DECIDE = attempts.update().where(
    attempts.c.id == bindparam("attempt"),
    attempts.c.scorer == bindparam("by"),
    attempts.c.passed.is_(None),
)

next_id = id_counter(attempts)


def _reported(db: Connection, event: Event) -> None:
    report = event.fields()
    row = {"id": int(event.subject), "source": "reported", "example": False}
    row |= {name: report.get(name) for name in _REPORTED}
    db.execute(attempts.insert(), row | {"created_at": event.time})


def _scored(db: Connection, event: Event) -> None:
    score = event.fields()
    verdict = {"passed": score["passed"], "score": score["score"]}
    verdict["failure_reason"] = scoring.failure_reason(score)
    db.execute(_DECIDE, verdict | {"attempt": int(event.subject), "by": score["scorer"]})


HANDLERS = {scoring.REPORTED: _reported, scoring.SCORED: _scored}


def find(db: Connection, attempt_id: int) -> AnyRow:
    row = db.execute(_BY_ID, {"id": attempt_id}).first()
    if row is None:
        raise NotFound(f"there is no attempt {attempt_id}")
    return row


def summary(row: AnyRow) -> AttemptSummary:
    shown: Any = {name: getattr(row, name) for name in AttemptSummary.__annotations__}
    return shown | {"created_at": timestamp(row.created_at)}


def listed(db: Connection, window: Window, **wanted: object) -> Page[AttemptSummary]:
    query = select(attempts).filter_by(**{k: v for k, v in wanted.items() if v is not None})
    return page(db, query, attempts.c.id, window, summary)
