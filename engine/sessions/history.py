"""Reads a session back from the journal. A fork's past is read from its parents' streams."""

import re
from collections.abc import Iterator

from ...domain.errors import NotFound, Unreadable
from ...domain.events import STEP, Event, Head, Json
from ...domain.scoring import SCORED, attempt_stream, is_settled
from ...domain.session import Session, session_stream
from ..store.recorder import Recorder
from ..store.values import carried

_ID = re.compile(r"[0-9a-f-]{36}")


def load_session(recorder: Recorder, session_id: str) -> Session:
    events = recorder.stream(session_stream(session_id))
    first = next(events, None) if _ID.fullmatch(session_id) else None
    if first is None:
        raise NotFound("there is no such session")
    session = opening(recorder, first)
    for event in events:
        session.apply(event)
    return session


def opening(recorder: Recorder, first: Event) -> Session:
    """A session as its first event leaves it, with all that a fork inherits."""
    lineage: list[Head] = []
    root = first
    while fork := root.fields().get("fork"):
        stream = session_stream(fork["session_id"])
        cited, child = recorder.event(stream, fork["position"]), root
        root = recorder.event(stream, 0)
        if cited.digest.hex() != fork["digest"] or root.leaf >= child.leaf:
            raise Unreadable(f"{child.stream} cites an event that its parent does not have")
        lineage.insert(0, cited.head)
    session = Session.started_by(root, carried(recorder, root, "effects"))
    if lineage:
        for step in _steps(recorder, lineage):
            session.apply(step)
        session.fork_into(first, lineage)
    return session


def steps_of(recorder: Recorder, session: Session) -> Iterator[Event]:
    """The steps that the session has taken by now, however late they are read."""
    return _steps(recorder, [*session.lineage, session.head])


def own_score(recorder: Recorder, session: Session) -> Json | None:
    """The verdict: the first settled score of the session's own scorer, else its latest."""
    if session.seal is None or "attempt_id" not in session.seal:
        return None
    latest = None
    for event in recorder.stream(attempt_stream(session.seal["attempt_id"])):
        if event.type == SCORED and (score := event.fields())["scorer"] == session.start["scorer"]:
            if is_settled(score):
                return score
            latest = score
    return latest


def _steps(recorder: Recorder, heads: list[Head]) -> Iterator[Event]:
    for head in heads:
        yield from (e for e in recorder.stream(head.stream, 1, head.position) if e.type == STEP)
