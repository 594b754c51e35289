"""The step path: decide, run the tool, commit, and only then answer."""

import asyncio
from typing import Any

import orjson

from ...domain.answers import RefusedStep, StepAnswer
from ...domain.errors import Conflict, Invalid, SealbookError
from ...domain.events import Json
from ...domain.requests import AddressedStep, Step
from ...domain.session import Session, step_fields
from ...domain.state_tree import content_digest
from ...domain.validation import validated
from ..core import Engine
from ..receipts import Call, reused_key
from ..store.recorder import Stale
from ..store.transaction import now
from .cache import Live
from .sealing import seal_overdue


async def take_step(call: Call, session_id: str, request: Step) -> StepAnswer:
    engine, caller, key = call
    if request.invocation_id is not None:
        if key not in (None, request.invocation_id):
            raise Invalid("invocation_id: it differs from the Idempotency-Key header")
        key = request.invocation_id
    given: Any = {} if request.input is None else request.input
    live = engine.sessions.reach(caller, session_id)
    async with live.lock:
        session = live.session
        while key not in session.keys:
            if session.seal or session.ended_by or now() >= session.expires_at:
                await _refuse_unless_behind(engine, live)
                continue
            try:
                return await _take(engine, live, request, given, key)
            except Stale:
                engine.sessions.catch_up(live)
        return _recorded(engine, session, session.keys[key], request, given)


async def take_steps(call: Call, items: list[Any]) -> list[StepAnswer | RefusedStep]:
    """Sessions go on side by side, and each one's steps in the order given.

    The batch's key is claimed first, and gives an identity to each step that has none.
    """
    engine, receipt = call.engine, call.receipt("take steps", {"steps": items})
    if receipt.recall() is None:
        await receipt.keep({})

    async def take(index: int, item: Any) -> StepAnswer | RefusedStep:
        try:
            step = validated(AddressedStep, item)
            derived = call.key is not None and step.invocation_id is None
            key = f"{receipt.name}#{index}" if derived else None
            return await take_step(Call(engine, call.caller, key), step.session_id, step)
        except SealbookError as error:
            return {"error": str(error), "status": error.status}

    async def take_in_turn(indexes: list[int]) -> None:
        for index in indexes:
            results[index] = await take(index, items[index])

    results: list[Any] = [None] * len(items)
    by_session: dict[str, list[int]] = {}
    for index, item in enumerate(items):
        session_id = isinstance(item, dict) and item.get("session_id")  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
        by_session.setdefault(session_id if isinstance(session_id, str) else "", []).append(index)
    await asyncio.gather(*map(take_in_turn, by_session.values()))
    return results


async def _take(
    engine: Engine, live: Live, request: Step, given: Any, key: str | None
) -> StepAnswer:
    session, episode = live.session, engine.sessions.episode(live)
    number = session.steps + 1
    notes: Json = {}
    if key is not None:
        notes["key"] = key
    if request.thought is not None:
        notes["thought"] = request.thought
    try:
        outcome = await episode.step(number, request.tool, given)
        if episode.hands_in(request.tool, outcome):
            notes["hands_in"] = True
        clock = session.setup.clock_at(number)
        fields = step_fields(number, request.tool, given, outcome, clock, notes)
        event = await engine.journal.write(lambda lock: lock.append_step(session.head, fields))
    except BaseException:
        live.forget_world()
        raise
    engine.sessions.apply(live, event, fields)
    return {
        "observation": orjson.Fragment(outcome.observation),
        "is_error": outcome.fault is not None,
        "done": session.ended_by is not None,
        "steps_left": session.steps_left,
        "step": number,
        "replayed": False,
    }


async def _refuse_unless_behind(engine: Engine, live: Live) -> None:
    if engine.sessions.catch_up(live):
        return
    if live.session.is_overdue(now()):
        # Another process may yet have taken this very step, so the caller looks again.
        await seal_overdue(engine, live)
    elif live.session.seal:
        raise Conflict(f"the session is {live.session.status}, and takes no more steps")
    else:
        raise Conflict(
            f"the episode is done, as {live.session.ended_by}; submit it for the verdict"
        )


def _recorded(
    engine: Engine, session: Session, position: int, request: Step, given: Any
) -> StepAnswer:
    step = engine.recorder.event(session.head.stream, position).fields()
    asked = {"tool": request.tool, "input": given, "thought": request.thought}
    if content_digest(asked) != content_digest({name: step.get(name) for name in asked}):
        raise reused_key()
    return {
        "observation": step["observation"],
        "is_error": step["is_error"],
        "done": step["step"] == session.steps and session.ended_by is not None,
        "steps_left": session.start["step_budget"] - step["step"],
        "step": step["step"],
        "replayed": True,
    }
