"""Tries a scenario before it is published, and tells its author what is wrong."""

from typing import Any, NamedTuple

import orjson

from ...domain import params
from ...domain.answers import Baseline
from ...domain.errors import Invalid, NotFound
from ...domain.events import Json
from ...domain.outcomes import explain
from ...domain.scenario import Scenario, placed_in, split_off_state
from ...domain.scenario_input import normalised
from ...domain.scoring import verdict_of
from ...domain.session import Setup
from ...sandbox.pool import Sandbox
from ..sessions.episode import Episode
from .catalog import Catalog
from .environment import Environment

_SEED = "0"


class Rehearsed(NamedTuple):
    scenario: Scenario
    """With no id or version yet."""
    state: bytes | None
    warnings: list[str]
    baseline: Baseline | None


async def rehearse(sandbox: Sandbox, fields: Json, catalog: Catalog | None = None) -> Rehearsed:
    """Only a scenario that names a world needs the catalog."""
    stored, state = _to_store(normalised(fields), catalog)
    scenario = Scenario(0, 0, stored)
    if state is None:
        return Rehearsed(scenario, None, [], None)
    environment = Environment(scenario, lambda: state)
    if errors := await sandbox.syntax_errors(environment.program):
        raise Invalid(
            "; ".join(
                f"{_name(unit)}: {message}{f' (line {line})' if line else ''}"
                for unit, (message, line) in errors.items()
            )
        )
    idle = await _play(sandbox, environment, [], None)
    warnings = [
        f"check {result['name']!r}, when nothing is done: {result['error']}"
        for result in idle
        if "error" in result
    ]
    baseline: Baseline | None = None
    if idle:
        verdict = verdict_of(idle)
        baseline = {"passed": verdict.passed, "score": verdict.score}
        if verdict.passed and not scenario.scorer["rubric"]:
            warnings.append("doing nothing passes this scenario")
    if (reference := scenario.content.get("reference_solution")) is not None:
        results = await _play(sandbox, environment, reference["steps"], reference.get("answer"))
        _require_pass(results, scenario.scorer["rubric"])
    return Rehearsed(scenario, state, warnings, baseline)


def _to_store(content: Json, catalog: Catalog | None) -> tuple[bytes, bytes | None]:
    if "environment_version_id" not in content:
        return split_off_state(content)
    if catalog is None:
        raise Invalid("environment_version_id: there is no store to read that world from")
    try:
        _, world = catalog.world(content["environment_version_id"])
    except NotFound as error:
        raise Invalid(f"environment_version_id: {error}") from None
    return placed_in(world, content), catalog.initial_state(world)


async def _play(
    sandbox: Sandbox, environment: Environment, steps: list[Json], answer: Any
) -> list[Json]:
    scenario = environment.scenario
    if len(steps) > scenario.content["step_budget"]:
        raise Invalid(f"reference_solution: its {len(steps)} steps are more than step_budget")
    with Episode(
        sandbox, environment, Setup(params.resolve(scenario.params, {}), _SEED)
    ) as episode:
        if (outcome := await episode.init()).fault:
            raise Invalid(f"init: {explain(outcome)}")
        calls: list[Json] = []
        for number, step in enumerate(steps, 1):
            tool, given = step["tool"], step.get("input", {})
            (outcome,) = await episode.steps(number, [(tool, given)])
            where, is_error = (
                f"reference_solution: step {number}, tool {tool!r}",
                bool(outcome.fault),
            )
            if is_error and not step["expect_error"]:
                raise Invalid(f"{where}: {explain(outcome)}")
            if step["expect_error"] and not is_error:
                raise Invalid(f"{where}: it is marked expect_error, but it succeeded")
            if episode.hands_in(tool, outcome):
                answer = given.get("answer")
                if number < len(steps):
                    raise Invalid(f"{where}: this ends the episode, yet more steps follow")
            observation = orjson.Fragment(outcome.observation)
            calls.append(
                {"tool": tool, "input": given, "observation": observation, "is_error": is_error}
            )
        return await episode.check(calls, answer)


def _require_pass(results: list[Json], rubric: Json | None) -> None:
    # Publishing never calls the judge, so the rubric is taken to pass.
    assumed = [rubric | {"name": "rubric", "passed": True}] if rubric else []
    verdict = verdict_of(results + assumed)
    if not verdict.passed:
        blamed = [r for r in results if r["name"] in verdict.failed or r["passed"] is None]
        reasons = [f"check {r['name']!r}: {r.get('error', 'returned false')}" for r in blamed]
        raise Invalid(f"reference_solution does not pass: {'; '.join(reasons)}")


def _name(unit: str) -> str:
    kind, _, name = unit.partition(":")
    return f"{kind} {name!r}" if name else kind
