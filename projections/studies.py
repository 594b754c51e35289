"""Studies, and the tries that they have handed out."""

from collections import defaultdict

from sqlalchemy import BigInteger, Column, Connection, Table, Text, select

from ..domain import studies as events
from ..domain.answers import Page
from ..domain.errors import NotFound
from ..domain.events import Event, timestamp
from ..domain.studies import Plan, Try
from ..domain.study_answers import StudySummary
from ..domain.tally import result_of
from .paging import Window, id_counter, page
from .tables import AnyRow, Words, key, metadata, scores, sessions
from .verdicts import verdict_of_session

studies = Table(
    "view_studies",
    metadata,
    key("id"),
    Column("name", Words),
    *(Column(name, BigInteger) for name in ("planned", "handed_out", "created_at")),
)

tries = Table(
    "view_study_tries",
    metadata,
    key("study_id"),
    key("trial"),
    key("number"),
    Column("session_id", Text),
)

next_id = id_counter(studies)


def _declared(db: Connection, event: Event) -> None:
    plan = Plan.declared_by(event)
    row = {"id": plan.id, "name": plan.fields["name"], "planned": plan.size, "handed_out": 0}
    db.execute(studies.insert(), row | {"created_at": event.time})


def _handed_out(db: Connection, event: Event) -> None:
    study_id, fields = int(event.subject), event.fields()
    row = {"study_id": study_id, "trial": fields["trial"], "number": fields["try"]}
    db.execute(tries.insert(), row | {"session_id": fields["session_id"]})
    if fields["try"] == 1:
        db.execute(studies.update().filter_by(id=study_id), {"handed_out": fields["trial"]})


HANDLERS = {events.DECLARED: _declared, events.HANDED_OUT: _handed_out}


def summary(db: Connection, study_id: int) -> StudySummary:
    row = db.execute(select(studies).filter_by(id=study_id)).first()
    if row is None:
        raise NotFound(f"there is no study {study_id}")
    return _shown(row)


def listed(db: Connection, window: Window) -> Page[StudySummary]:
    return page(db, select(studies), studies.c.id, window, _shown)


def tries_of(
    db: Connection, study_id: int, trials: range, now: int, scorer: str | None = None
) -> dict[int, list[Try]]:
    played = tries.join(sessions, sessions.c.id == tries.c.session_id)
    query = (
        select(tries.c.trial, tries.c.session_id, scores.c.passed, scores.c.root_cause)
        .add_columns(sessions.c.status, sessions.c.expires_at, sessions.c.attempt_id)
        .select_from(played.outerjoin(scores, verdict_of_session(scorer)))
        .where(tries.c.study_id == study_id, tries.c.trial.between(trials.start, trials.stop - 1))
        .order_by(tries.c.trial, tries.c.number)
    )
    found = defaultdict[int, list[Try]](list)
    for trial, session_id, passed, cause, status, expires_at, attempt_id in db.execute(query):
        result = result_of(status, now >= expires_at, passed)
        found[trial].append(Try(session_id, result, attempt_id, cause))
    return dict(found)


def _shown(row: AnyRow) -> StudySummary:
    return {
        "id": row.id,
        "name": row.name,
        "planned": row.planned,
        "handed_out": row.handed_out,
        "created_at": timestamp(row.created_at),
    }
