"""The records behind every statistic, read from events alone, for those who trust no view."""

from collections import defaultdict
from collections.abc import Sequence

from ...domain.events import Event
from ...domain.session import SEALED, Session, session_stream
from ...domain.studies import HANDED_OUT, Try, study_stream
from ...domain.study_answers import StudyReport
from ...domain.study_report import study_report
from ...domain.tally import DEFAULT_KS, result_of
from ..sessions.history import own_score
from ..store.recorder import Recorder
from ..studies.reading import plan_of


def recompute_study(
    recorder: Recorder,
    study_id: int,
    now: int,
    scorer: str | None = None,
    ks: Sequence[int] = DEFAULT_KS,
) -> StudyReport:
    """`scorer` is a whole digest. A session that is overdue at `now` reads as expired."""
    plan = plan_of(recorder, study_id)
    scorer = scorer or plan.fields["scorer"]
    return study_report(plan, read_tries(recorder, study_id, now, scorer), scorer, ks)


def read_tries(
    recorder: Recorder, study_id: int, now: int, scorer: str | None = None
) -> dict[int, list[Try]]:
    """Raises `Unreadable` where a session that was handed out is missing."""
    tries = defaultdict[int, list[Try]](list)
    for event in recorder.stream(study_stream(study_id), 1):
        if event.type == HANDED_OUT:
            fields = event.fields()
            first = recorder.event(session_stream(fields["session_id"]), 0)
            tries[fields["trial"]].append(_ending(recorder, first, now, scorer))
    return dict(tries)


def _ending(recorder: Recorder, first: Event, now: int, scorer: str | None) -> Try:
    """Reads none of the session's steps but the last."""
    session = Session.started_by(first, b"")
    if (last := recorder.last(first.stream)) and last.type == SEALED:
        session.apply(last)
    if scorer:
        session.start["scorer"] = scorer
    score = own_score(recorder, session)
    result = result_of(session.status, session.is_overdue(now), score["passed"] if score else None)
    attempt_id = session.seal.get("attempt_id") if session.seal else None
    cause = next(iter(score["failed"]), score["cause"]) if score else None
    return Try(session.id, result, attempt_id, cause)
