"""Seals sessions whose time is up, without waiting for anyone to ask about them."""

import asyncio
import logging

from ...projections import sessions
from ..core import Engine
from ..store.transaction import now
from .sealing import up_to_date

_EVERY_S = 0.5
_AT_ONCE = 64

log = logging.getLogger(__name__)


async def expire_forever(engine: Engine) -> None:
    # One that cannot be sealed must not keep those behind it waiting.
    stuck: set[str] = set()
    while True:
        due = set(sessions.overdue(engine.views, now(), _AT_ONCE + len(stuck))) - stuck
        if not due:
            await asyncio.sleep(_EVERY_S * (10 if stuck else 1))
            stuck.clear()
            continue
        ids = sorted(due)
        sealed = await asyncio.gather(*(up_to_date(engine, i) for i in ids), return_exceptions=True)
        for session_id, outcome in zip(ids, sealed, strict=True):
            if isinstance(outcome, BaseException) or outcome.seal is None:
                log.error("an overdue session could not be sealed: %r", outcome.__class__.__name__)
                stuck.add(session_id)
