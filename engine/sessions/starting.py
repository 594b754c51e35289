"""Starts a session: runs `init`, and journals all that the episode will depend on."""

import secrets
import uuid

from ...domain import params
from ...domain.answers import StartedSession
from ...domain.errors import Invalid
from ...domain.events import Event, Head, Json, timestamp
from ...domain.outcomes import explain
from ...domain.requests import StartSession
from ...domain.session import STARTED, Session, Setup, deadline, session_stream
from ...projections import scenarios
from ..core import Engine
from ..receipts import Call, Receipt
from ..scenarios.environment import Environment
from ..store.transaction import Transaction
from ..store.values import carry
from .episode import Episode


async def start_session(
    call: Call, scenario_id: int, request: StartSession, *, example: bool = False
) -> StartedSession:
    engine = call.engine
    receipt = call.receipt(f"start session {scenario_id}", request.model_dump())
    result = receipt.recall()
    if result is None:
        version = scenarios.current(engine.views, scenario_id).version
        environment = engine.catalog.environment(scenario_id, version)
        notes = {"example": True} if example else {}
        result = await _start(call, receipt, environment, request, notes)
    return started_answer(engine, engine.sessions.get(result["session_id"]).session)


def started_answer(engine: Engine, session: Session) -> StartedSession:
    start = session.start
    scenario = engine.catalog.version(start["scenario_id"], start["scenario_version"])
    answer: StartedSession = {
        "session_id": session.id,
        "scenario_id": scenario.id,
        "scenario_version": scenario.version,
        "instruction": params.render(scenario.content["instruction"], start["params"]),
        "environment": scenario.content.get("environment"),
        "tools": scenario.tools,  # pyright: ignore[reportAssignmentType]
        "steps_left": start["step_budget"],
        "expires_at": timestamp(deadline(session.started_at, start)),
    }
    if start["used_memory"]:
        answer["playbook"] = ""
    return answer


async def _start(
    call: Call, receipt: Receipt, environment: Environment, request: StartSession, notes: Json
) -> Json:
    engine, scenario = call.engine, environment.scenario
    seed = secrets.token_hex(16) if request.seed is None else str(request.seed)
    setup = Setup(params.resolve(scenario.params, request.params or {}), seed)
    episode = Episode(engine.sandbox, environment, setup)
    started: list[Event] = []
    try:
        outcome = await episode.init()
        if outcome.fault:
            why = f": {explain(outcome)}" if call.caller.sees_hidden else ""
            raise Invalid(f"the scenario's init fails with these params and this seed{why}")
        fields = {
            "scenario_id": scenario.id,
            "scenario_version": scenario.version,
            "scenario_digest": scenario.digest,
            "scorer": scenario.scorer_digest,
            **request.model_dump(include={"agent_name", "agent_config", "label"}),
            "used_memory": request.use_memory,
            "by": call.caller.name,
            **notes,
            "params": setup.params,
            "seed": setup.seed,
            "clock_ns": str(setup.clock_ns),
            "tick_ns": str(setup.tick_ns),
            "step_budget": scenario.content["step_budget"],
            "time_budget_s": scenario.content["time_budget_s"],
            "runtime": engine.sandbox.runtime,
            "state_digest": outcome.state_digest,
        }

        def decide(transaction: Transaction) -> Json:
            body = fields | carry(transaction, "effects", outcome.effects)
            head = Head(session_stream(_new_id(transaction.time)))
            started.append(transaction.append(head, STARTED, body))
            return {"session_id": started[0].subject}

        result = await receipt.write(decide)
    except BaseException:
        episode.close()
        raise
    if started:
        engine.sessions.add(Session.started_by(started[0], outcome.effects)).episode = episode
    else:
        episode.close()
    return result


def _new_id(time: int) -> str:
    """A UUID of 90 random bits after the second, which puts live sessions on few index pages."""
    return str(uuid.UUID(int=time // 1_000_000 % 2**32 << 96 | secrets.randbits(96), version=4))
