"""Reads a session back from the journal."""

import re
from collections.abc import Iterator

from ...domain.errors import NotFound
from ...domain.events import STEP, Event, Json
from ...domain.scoring import SCORED, attempt_stream
from ...domain.session import Session, session_stream
from ..store.recorder import Recorder
from ..store.values import carried

_ID = re.compile(r"[0-9a-f-]{36}")


def opening(recorder: Recorder, first: Event) -> Session:
    """A session as its first event leaves it."""
    return Session.started_by(first, carried(recorder, first, "effects"))


def load_session(recorder: Recorder, session_id: str) -> Session:
    events = recorder.stream(session_stream(session_id))
    first = next(events, None) if _ID.fullmatch(session_id) else None
    if first is None:
        raise NotFound("there is no such session")
    session = opening(recorder, first)
    for event in events:
        session.apply(event)
    return session


def steps_of(recorder: Recorder, session: Session) -> Iterator[Event]:
    """The steps that the session has taken by now, however late they are read."""
    events = recorder.stream(session.head.stream, 1, session.head.position)
    return (event for event in events if event.type == STEP)


def own_score(recorder: Recorder, session: Session) -> Json | None:
    """The verdict: the first decided score of the session's own scorer, else its latest."""
    if session.seal is None or "attempt_id" not in session.seal:
        return None
    latest = None
    for event in recorder.stream(attempt_stream(session.seal["attempt_id"])):
        if event.type == SCORED and (score := event.fields())["scorer"] == session.start["scorer"]:
            if score["passed"] is not None:
                return score
            latest = score
    return latest
