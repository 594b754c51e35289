"""Finishes a score that its seal left open: the rubric, and any check that ran out of time.

The seal is on disk by then, so a slow judge holds no lock and a crash loses nothing.
"""

import asyncio

from ...domain import params, scoring
from ...domain.events import Json
from ...domain.session import Session, call_of
from ..core import Engine
from ..store.transaction import Transaction
from .episode import Episode
from .history import own_score, steps_of


async def finish_score(engine: Engine, session: Session, *, retry: bool = False) -> Json | None:
    """Asks the judge where it has not been asked, and gives the score. `retry` tries again."""
    task = engine.scoring.get(session.id)
    if task is None:
        score = own_score(engine.recorder, session)
        if not score or scoring.is_settled(score) or not (retry or scoring.awaits_judge(score)):
            return score
        task = engine.scoring[session.id] = asyncio.create_task(
            _score(engine, session, score, retry)
        )
        task.add_done_callback(lambda _: engine.scoring.pop(session.id))
    await asyncio.shield(task)
    return own_score(engine.recorder, session)


async def _score(engine: Engine, session: Session, earlier: Json, retry: bool) -> None:
    environment = engine.catalog.environment_of(session.start)
    scorer, results = environment.scenario.scorer, list(earlier["checks"])
    unfinished = [i for i in range(len(scorer["checks"])) if results[i]["passed"] is None]
    if retry and unfinished:
        calls = [call_of(step.fields()) for step in steps_of(engine.recorder, session)]
        with Episode.resumed(engine.sandbox, environment, session) as episode:
            checks = [scorer["checks"][index] for index in unfinished]
            again = await episode.check(calls, session.answer, checks)
        for index, result in zip(unfinished, again, strict=True):
            results[index] = result
    if (rubric := scorer["rubric"]) and results[-1]["passed"] is None:
        if engine.judge is None:
            results[-1] = scoring.rubric_result(rubric, None, cause=scoring.NO_JUDGE)
        else:
            task = params.render(environment.scenario.content["instruction"], session.setup.params)
            results[-1] = await engine.judge.rule(rubric, task, session.answer)
    if results == earlier["checks"]:
        return
    assert session.seal
    stream = scoring.attempt_stream(session.seal["attempt_id"])
    fields = scoring.score_fields(session.id, earlier["seal"], earlier["scorer"], results)

    def decide(transaction: Transaction) -> None:
        # Another process may have finished it meanwhile, and the first verdict stands.
        if own_score(engine.recorder, session) == earlier:
            transaction.extend(stream, scoring.SCORED, fields)

    await engine.journal.write(decide)
