"""Creates, revises and deletes scenarios."""

from typing import cast

import orjson

from ...domain.answers import Deleted, PublishedScenario
from ...domain.errors import Conflict, Forbidden, Invalid
from ...domain.events import Json, payload
from ...domain.roles import Caller, Role
from ...domain.scenario import ADOPTED, DELETED, PUBLISHED, Scenario, scenario_stream
from ...domain.scenario_input import merged, normalised
from ...projections import scenarios
from ...projections.tables import AnyRow
from ..receipts import Call, Receipt
from ..store.recorder import Stale
from ..store.transaction import Transaction
from ..store.values import store_value
from .reading import show_version
from .rehearsal import Rehearsed, rehearse

_HIDDEN = ("environment_spec", "environment_version_id", "reference_solution")


async def create_scenario(call: Call, fields: Json) -> PublishedScenario:
    _require_sight_of_world(call.caller, fields)
    receipt = call.receipt("create scenario", fields)
    result = receipt.recall()
    if result is None:
        rehearsed = await rehearse(call.engine.sandbox, fields, call.engine.catalog)
        result = await receipt.write(lambda lock: _publish(lock, call.caller, rehearsed, None))
    return _answer(call, result)


async def revise_scenario(
    call: Call, scenario_id: int, changes: Json, *, replace: bool = False
) -> PublishedScenario:
    """Publishes a new version, unless nothing changes. `replace` keeps no field of the old."""
    _require_editable(
        call.caller, scenarios.current(call.engine.views, scenario_id, deleted_too=True)
    )
    receipt = call.receipt(f"revise scenario {scenario_id}", changes)
    while (result := receipt.recall()) is None:
        try:
            return _answer(call, await _revise(call, receipt, scenario_id, changes, replace))
        except Stale:
            # Someone else published meanwhile: the changes go on top of theirs.
            continue
    return _answer(call, result)


async def publish_by_slug(call: Call, fields: Json) -> PublishedScenario:
    """For a file, which holds the whole scenario."""
    slug = fields.get("slug")
    known = scenarios.with_slug(call.engine.views, slug) if isinstance(slug, str) else None
    if known is None:
        return await create_scenario(call, fields)
    return await revise_scenario(call, known, fields, replace=True)


async def delete_scenario(call: Call, scenario_id: int) -> Deleted:
    def decide(transaction: Transaction) -> Json:
        _require_editable(call.caller, scenarios.current(transaction.views, scenario_id))
        transaction.extend(scenario_stream(scenario_id), DELETED, {"by": call.caller.name})
        return {}

    await call.receipt(f"delete scenario {scenario_id}", {}).write(decide)
    return {"id": scenario_id, "deleted": True}


async def _revise(
    call: Call, receipt: Receipt, scenario_id: int, changes: Json, replace: bool
) -> Json:
    catalog = call.engine.catalog
    old = catalog.version(scenario_id, scenarios.current(call.engine.views, scenario_id).version)
    kept = {} if replace else old.whole(orjson.loads(catalog.initial_state(old)))
    fields = merged(kept, changes)
    if changes.keys() & {"environment_version_id", "checks"}:
        _require_sight_of_world(call.caller, fields)
    # What the rehearsal says is about code and steps that this caller may never have seen.
    blind = not call.caller.sees_hidden and any(k in kept and k not in changes for k in _HIDDEN)
    try:
        rehearsed = await rehearse(call.engine.sandbox, fields, catalog)
    except Invalid:
        if not blind:
            raise
        normalised(fields)
        raise Invalid(
            "with these changes the scenario's init or reference solution fails; to see why, "
            "send environment_spec and reference_solution as well, or use an auditor's key"
        ) from None
    if blind:
        rehearsed = rehearsed._replace(warnings=[], baseline=None)
    return await receipt.write(lambda lock: _publish(lock, call.caller, rehearsed, old))


def _publish(
    transaction: Transaction, caller: Caller, rehearsed: Rehearsed, old: Scenario | None
) -> Json:
    views, new, is_open = transaction.views, rehearsed.scenario, caller.role < Role.operator
    notes = {"warnings": rehearsed.warnings, "baseline": rehearsed.baseline, "open": is_open}
    scenario_id, version = (old.id, old.version + 1) if old else (scenarios.next_id(views), 1)
    stream = scenario_stream(scenario_id)
    if old is not None:
        row = scenarios.current(views, old.id)
        _require_editable(caller, row)
        if row.version != old.version:
            raise Stale(stream)
        if new.stored == old.stored:
            if row.open and not is_open:
                transaction.extend(stream, ADOPTED, {"version": old.version, "by": caller.name})
            return {"id": old.id, "version": old.version, **notes}
    slug = new.content.get("slug")
    if slug and (holder := scenarios.with_slug(views, slug)) not in (None, scenario_id):
        raise Conflict(f"slug: scenario {holder} is {slug!r} already; PUT publishes a new version")
    if rehearsed.state is not None:
        store_value(transaction, rehearsed.state)
    fields = {"version": version, "digest": new.digest, "open": is_open, "by": caller.name}
    transaction.extend(stream, PUBLISHED, fields | {"content": payload(new.stored)})
    return {"id": scenario_id, "version": version, **notes}


def _require_editable(caller: Caller, row: AnyRow) -> None:
    if not row.open and caller.role < Role.operator:
        raise Forbidden(f"scenario {row.id} is the operator's: changing it needs an operator's key")


def _require_sight_of_world(caller: Caller, fields: Json) -> None:
    """Whoever writes the checks for a world can read its state through them."""
    if fields.get("environment_version_id") is not None:
        caller.require(Role.auditor)


def _answer(call: Call, result: Json) -> PublishedScenario:
    shown = show_version(call, result["id"], result["version"], result["open"])
    return cast(PublishedScenario, shown | result)
