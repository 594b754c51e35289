"""The records behind every statistic, read from events alone, for those who trust no view."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...domain import scenario
from ...domain.events import Event, Json
from ...domain.failures import normalised
from ...domain.rescoring import RESCORED, scorer_stream
from ...domain.scoring import REPORTED
from ...domain.session import SEALED, STARTED, Session, session_stream
from ...domain.stats import Census, Kind, Record, Section, SectionName, section_of
from ...domain.studies import HANDED_OUT, Try, study_stream
from ...domain.study_answers import StudyReport
from ...domain.study_report import study_report
from ...domain.tally import DEFAULT_KS, result_of
from ...projections.attempts import standing
from ..sessions.history import own_score
from ..store.recorder import Recorder
from ..studies.reading import plan_of


def recompute_stats(
    recorder: Recorder, now: int, scorer: str | None = None, ks: Sequence[int] = DEFAULT_KS
) -> dict[SectionName, Section]:
    """`scorer` is a whole digest. A session that is overdue at `now` reads as expired."""
    return Census(read_records(recorder, now, scorer)).sections(ks)


def read_records(recorder: Recorder, now: int, scorer: str | None = None) -> Iterator[Record]:
    # A server may be writing, and what it adds may cite a version that was not read.
    stop = recorder.leaf_count()
    versions, endings = _versions(recorder, stop), _Endings(recorder, now, scorer)

    def record(event: Event, fields: Json, ending: Try) -> Record:
        cited = fields["scenario_id"], fields["scenario_version"]
        split, is_open = versions[cited]
        is_reported, in_study = event.type == REPORTED, "study" in fields
        section = section_of(reported=is_reported, is_open=is_open, in_study=in_study)
        agent = fields["agent_name"], fields["label"], fields["used_memory"]
        cause = ending.root_cause if ending.result == "failed" else None
        kind = Kind(section, *cited, split, *agent, ending.result, cause)
        return Record(kind, event.time, ending.attempt_id)

    for first in recorder.leaves(0, stop, STARTED):
        start = first.fields()
        is_retry = start.get("study", {}).get("try", 1) > 1
        if start["scenario_id"] and not (is_retry or start.get("example") or "fork" in start):
            yield record(first, start, endings.of(first))
    for event in () if scorer else recorder.leaves(0, stop, REPORTED):
        if (report := event.fields())["scenario_id"]:
            result = result_of("completed", False, report["passed"])
            cause = normalised(report["failure_reason"])
            yield record(event, report, Try("", result, int(event.subject), cause))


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
    tries, endings = defaultdict[int, list[Try]](list), _Endings(recorder, now, scorer)
    for event in recorder.stream(study_stream(study_id), 1):
        if event.type == HANDED_OUT:
            fields = event.fields()
            first = recorder.event(session_stream(fields["session_id"]), 0)
            tries[fields["trial"]].append(endings.of(first))
    return dict(tries)


def _versions(recorder: Recorder, stop: int) -> dict[tuple[int, int], tuple[scenario.Split, bool]]:
    """Each version's split, and whether it is open."""
    versions: dict[tuple[int, int], tuple[scenario.Split, bool]] = {}
    for event in recorder.leaves(0, stop, scenario.PUBLISHED):
        one = scenario.Scenario.published_by(event)
        versions[one.id, one.version] = one.content["split"], event.fields()["open"]
    for event in recorder.leaves(0, stop, scenario.ADOPTED):
        cited = int(event.subject), event.fields()["version"]
        versions[cited] = versions[cited][0], False
    return versions


class _Endings:
    """Tells how sessions ended, by one scorer's verdicts or else by their own."""

    def __init__(self, recorder: Recorder, now: int, scorer: str | None) -> None:
        self._recorder, self._now, self._scorer = recorder, now, scorer
        self._rescored: dict[int | None, Json] = {}
        for event in recorder.stream(scorer_stream(scorer)) if scorer else ():
            for result in event.fields()["results"] if event.type == RESCORED else ():
                if not self._rescored.get(result["attempt_id"], {}).get("settled"):
                    self._rescored[result["attempt_id"]] = standing(result)

    def of(self, first: Event) -> Try:
        """Reads none of the session's steps but the last."""
        session = Session.started_by(first, b"")
        if (last := self._recorder.last(first.stream)) and last.type == SEALED:
            session.apply(last)
        attempt_id = session.seal.get("attempt_id") if session.seal else None
        verdict = self._rescored.get(attempt_id, {})
        is_own = self._scorer in (None, session.start["scorer"])
        if is_own and (score := own_score(self._recorder, session)):
            verdict = standing(score)
        result = result_of(session.status, session.is_overdue(self._now), verdict.get("passed"))
        return Try(session.id, result, attempt_id, verdict.get("root_cause"))
