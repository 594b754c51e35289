"""Scenarios as each role may see them."""

from typing import cast

import orjson

from ...domain.answers import Page, ScenarioView
from ...domain.roles import Role
from ...projections import scenarios, tables
from ...projections.paging import Window, page
from ...projections.tables import AnyRow
from ..receipts import Call


def get_scenario(call: Call, scenario_id: int, version: int | None = None) -> ScenarioView:
    """An earlier version, also of a deleted scenario, is history: that is for auditors."""
    views = call.engine.views
    if version is None:
        row = scenarios.current(views, scenario_id)
    else:
        call.caller.require(Role.auditor)
        row = scenarios.version_of(views, scenario_id, version)
    return show_version(call, scenario_id, row.version, row.open)


def list_scenarios(call: Call, window: Window, **filters: str | None) -> Page[ScenarioView]:
    """Lists leave out what is hidden for every role, since one state can be 32 MiB."""

    def show(row: AnyRow) -> ScenarioView:
        shown = call.engine.catalog.version(row.id, row.version).public()
        return cast(ScenarioView, shown | {"open": row.open})

    query = scenarios.matching(**filters)
    return page(call.engine.views, query, tables.scenarios.c.id, window, show)


def show_version(call: Call, scenario_id: int, version: int, is_open: bool) -> ScenarioView:
    scenario = call.engine.catalog.version(scenario_id, version)
    shown = scenario.public() | {"open": is_open}
    if call.caller.sees_hidden:
        shown |= scenario.whole(orjson.Fragment(call.engine.catalog.initial_state(scenario)))
    return cast(ScenarioView, shown)
