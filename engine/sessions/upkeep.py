"""What nobody asks for: sealing sessions whose time is up, and judging what a crash left."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from ...projections import attempts, sessions
from ..core import Engine
from ..store.transaction import now
from .judging import finish_score
from .sealing import up_to_date

_EVERY_S = 0.5
_AFTER_FAILURE_S = 5.0
_AT_ONCE = 64

log = logging.getLogger(__name__)


async def keep_up(engine: Engine) -> None:
    async def judge(session_id: str) -> None:
        await finish_score(engine, await up_to_date(engine, session_id))

    await asyncio.gather(
        _work_off(
            lambda n: sessions.overdue(engine.views, now(), n), lambda i: up_to_date(engine, i)
        ),
        _work_off(lambda n: attempts.awaiting_judge(engine.views, n), judge),
    )


async def _work_off(
    find: Callable[[int], list[str]], handle: Callable[[str], Awaitable[object]]
) -> None:
    # A session that cannot be dealt with must not keep those behind it waiting.
    stuck: set[str] = set()
    last: set[str] = set()
    while True:
        try:
            due = set(find(_AT_ONCE + len(stuck))) - stuck
        except Exception:
            log.exception("the views cannot be read")
            due = set[str]()
        stuck |= due & last
        last = due - stuck
        if not due:
            await asyncio.sleep(_AFTER_FAILURE_S if stuck else _EVERY_S)
            stuck.clear()
        for outcome in await asyncio.gather(*map(handle, last), return_exceptions=True):
            if isinstance(outcome, BaseException):
                log.error("a session could not be sealed or judged", exc_info=outcome)
