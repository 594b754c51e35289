"""What datasets and scorers share: a name, a unique slug, and content that stays in the journal."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import NAMESPACE_URL, uuid4, uuid5

from sqlalchemy import Table, select

from ...domain.errors import Conflict
from ...domain.evaluation.answers import NamedSummary, Project
from ...domain.evaluation.requests import CreateNamed
from ...domain.events import Json
from ...domain.hue.wire import UuidPage
from ...projections.datasets import first
from ...projections.paging import Window
from ...projections.tables import AnyRow
from ...projections.uuid_paging import uuid_page
from ..core import Engine
from ..receipts import Call
from ..store import log
from ..store.transaction import Transaction


def new_id() -> str:
    return str(uuid4())


def fields_at(engine: Engine, leaf: int) -> Json:
    return next(engine.recorder.leaves(leaf, leaf + 1)).fields()


def project(engine: Engine) -> Project:
    """A store is one project."""
    name = engine.recorder.event(log.LOG, 0).fields()["name"]
    identity = str(uuid5(NAMESPACE_URL, name))
    return {"id": identity, "name": "Sealbook", "slug": "sealbook", "organizationId": identity}


async def create_named(
    call: Call,
    table: Table,
    kind: str,
    request: CreateNamed,
    then: Callable[[Transaction, str], object] = lambda transaction, created: None,
) -> str:
    """Gives the id, which `then` gets in the same transaction."""
    noun, fields = table.info["noun"], request.model_dump()

    def decide(transaction: Transaction) -> Json:
        if first(transaction.views, table, slug=request.slug):
            raise Conflict(f"slug: there is already a {noun} {request.slug!r}")
        created = new_id()
        transaction.extend(f"{noun}:{created}", kind, fields | {"by": call.caller.name})
        then(transaction, created)
        return {"id": created}

    return (await call.receipt(f"create {noun}", fields).write(decide))["id"]


def summary(engine: Engine, row: AnyRow) -> NamedSummary:
    fields = fields_at(engine, row.leaf) | {"id": row.id}
    shown: Any = {name: fields[name] for name in NamedSummary.__annotations__}
    return shown


def list_named(engine: Engine, table: Table, window: Window) -> UuidPage[NamedSummary]:
    return uuid_page(engine.views, select(table), table.c.leaf, window, partial(summary, engine))
