"""Starts a session: runs `init`, and journals all that the episode will depend on."""

import secrets
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import orjson

from ...domain import params
from ...domain.answers import StartedSession, ToolDefinition
from ...domain.errors import Invalid
from ...domain.events import Event, Head, Json, timestamp
from ...domain.outcomes import explain
from ...domain.playbook import Playbook
from ...domain.requests import AgentIdentity, StartSession
from ...domain.session import STARTED, Session, Setup, session_stream
from ...projections import scenarios
from ..core import Engine
from ..learning.memory import playbook_for
from ..receipts import Call, Receipt
from ..scenarios.environment import Environment
from ..store.transaction import Transaction
from ..store.values import carry, load_value, store_value
from .episode import Episode


@dataclass(frozen=True)
class Opening:
    environment: Environment
    setup: Setup
    agent: AgentIdentity
    playbook: Playbook | None = None
    notes: Json = field(default_factory=dict[str, object])
    """Further fields of the first event. Only an unlisted scenario's budgets may be replaced."""
    admit: Callable[[Transaction, str], Json] = lambda transaction, session_id: {}
    """Runs under the write lock: it may refuse, append to other streams, and give more fields."""


async def start_session(
    call: Call, scenario_id: int, request: StartSession, *, example: bool = False
) -> StartedSession:
    engine = call.engine
    receipt = call.receipt(f"start session {scenario_id}", request.model_dump())
    result = receipt.recall()
    if result is None:
        version = scenarios.current(engine.views, scenario_id).version
        scenario = engine.catalog.version(scenario_id, version)
        environment = engine.catalog.environment(scenario)
        seed = secrets.token_hex(16) if request.seed is None else str(request.seed)
        setup = Setup(params.resolve(scenario.params, request.params or {}), seed)
        playbook = playbook_for(engine.views, scenario) if request.use_memory else None
        notes: Json = {"example": True} if example else {}
        result = await open_session(
            call, receipt, Opening(environment, setup, request, playbook, notes)
        )
    return started_answer(engine, engine.sessions.get(result["session_id"]).session)


async def open_session(call: Call, receipt: Receipt, opening: Opening) -> Json:
    """Gives the receipt's result, which holds `session_id`."""
    engine = call.engine
    episode = Episode(engine.sandbox, opening.environment, opening.setup)
    started: list[Event] = []
    try:
        outcome = await episode.init()
        if outcome.fault:
            why = f": {explain(outcome)}" if call.caller.sees_hidden else ""
            raise Invalid(f"the scenario's init fails with these params and this seed{why}")
        fields = _start_fields(call, opening) | {"state_digest": outcome.state_digest}

        def decide(transaction: Transaction) -> Json:
            session_id = new_session_id(transaction.time)
            body = fields | opening.admit(transaction, session_id)
            if opening.playbook is not None:
                text = store_value(transaction, orjson.dumps(opening.playbook.text))
                body |= {"lessons": opening.playbook.lessons, "playbook_digest": text}
            body |= carry(transaction, "effects", outcome.effects)
            started.append(transaction.append(Head(session_stream(session_id)), STARTED, body))
            return {"session_id": session_id}

        result = await receipt.write(decide)
    except BaseException:
        episode.close()
        raise
    if started:
        engine.sessions.add(Session.started_by(started[0], outcome.effects)).episode = episode
    else:
        episode.close()
    return result


def started_answer(engine: Engine, session: Session) -> StartedSession:
    start = session.start
    scenario = engine.catalog.scenario_of(start)
    answer: StartedSession = {
        "session_id": session.id,
        "scenario_id": start["scenario_id"],
        "scenario_version": start["scenario_version"],
        "instruction": params.render(scenario.content["instruction"], start["params"]),
        "environment": scenario.content.get("environment"),
        "tools": cast(list[ToolDefinition], scenario.tools),
        "steps_left": start["step_budget"] - session.inherited_steps,
        "expires_at": timestamp(session.expires_at),
    }
    if start["used_memory"]:
        answer["playbook"] = orjson.loads(load_value(engine.recorder, start["playbook_digest"]))
        answer["lessons"] = start["lessons"]
    return answer


def new_session_id(time: int) -> str:
    """A UUID of 90 random bits after the second, which puts live sessions on few index pages."""
    return str(uuid.UUID(int=time // 1_000_000 % 2**32 << 96 | secrets.randbits(96), version=4))


def _start_fields(call: Call, opening: Opening) -> Json:
    scenario, setup = opening.environment.scenario, opening.setup
    return {
        "scenario_id": scenario.id or None,
        "scenario_version": scenario.version or None,
        "scenario_digest": scenario.digest,
        "scorer": scenario.scorer_digest,
        **opening.agent.model_dump(include=set(AgentIdentity.model_fields)),
        "used_memory": opening.playbook is not None,
        "by": call.caller.name,
        "params": setup.params,
        "seed": setup.seed,
        "clock_ns": str(setup.clock_ns),
        "tick_ns": str(setup.tick_ns),
        "step_budget": scenario.content["step_budget"],
        "time_budget_s": scenario.content["time_budget_s"],
        "runtime": call.engine.sandbox.runtime,
        **opening.notes,
    }
