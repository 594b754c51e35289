"""Sends judge pins to the configured judge. What is due is a view, so a crash loses nothing."""

from contextlib import suppress
from functools import partial

from sqlalchemy import select

from ...domain.errors import Conflict, TooLarge
from ...domain.evaluation import judging
from ...domain.evaluation.scores import INCOMPLETE, failed, skipped
from ...domain.events import Json
from ...projections.datasets import find
from ...projections.experiments import deferred
from ..core import Engine
from ..judge import Judge
from ..sessions.upkeep import work_off
from ..worlds.evidence import evidence, sealed_run
from . import scorers
from .executions import get_subject
from .results import record

_DUE = select(deferred.c.id).filter_by(kind="llm_judge", pending=True).order_by(deferred.c.place)


async def keep_judging(engine: Engine) -> None:
    """Runs until it is cancelled. Without a judge it returns, and the pins stay pending."""
    if engine.judge is not None:
        await work_off(
            lambda most: list(engine.views.scalars(_DUE.limit(most))),
            partial(_judge, engine, engine.judge),
        )


async def _judge(engine: Engine, judge: Judge, pending_id: str) -> None:
    due = find(engine.views, deferred, pending_id)
    definition = scorers.get_version(engine, due.scorer_version_id)["definition"]
    context: Json = {**get_subject(engine, due.subject_id)}
    if context["environmentRunId"]:
        context["environment"] = await _world(engine, context["environmentRunId"])
    content = await _ask(judge, definition, context) | {"by": "judge"}
    # Another process may have judged it meanwhile, and the first result stands.
    with suppress(Conflict):
        await engine.journal.write(
            lambda writing: record(writing, due.run_id, due.item_id, due.scorer_version_id, content)
        )


async def _world(engine: Engine, run_id: str) -> Json:
    run = await sealed_run(engine, run_id)
    world: Json = {**await evidence(engine, run, "start", "end")}
    # Steps too many to show are missing, rather than cut short.
    with suppress(TooLarge):
        world["steps"] = (await evidence(engine, run, "ledger")).get("ledger")
    return world


async def _ask(judge: Judge, definition: Json, context: Json) -> Json:
    config = definition["config"]
    if context.get("environment", {}).get("coverageGap"):
        return {"score": skipped(INCOMPLETE)}
    try:
        material = judging.material_for(config, context)
    except LookupError as missing:
        return {"score": skipped(f"The subject has nothing for the binding {missing}.")}
    asked = await judge.ask(
        judging.prompt_for(definition, material),
        max_completion_tokens=config["maxOutputTokens"],
        timeout=config["timeoutMs"] / 1000,
        **({"temperature": config["temperature"]} if "temperature" in config else {}),
    )
    if "failure" in asked:
        return {"score": failed("JudgeUnavailable", asked["failure"]), "judge": asked}
    return {"score": judging.score_in(asked["reply"], definition, material), "judge": asked}
