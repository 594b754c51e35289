"""Verifies a journal from its events alone: the chains first, then every step and check again."""

import asyncio
from collections.abc import Callable

from ...domain import scoring
from ...domain.errors import SealbookError, Unavailable
from ...domain.events import Event
from ...domain.session import STARTED, session_stream
from ...sandbox.pool import Sandbox
from ..scenarios.catalog import Catalog
from ..store.recorder import Recorder
from .chains import check_chains
from .findings import Findings
from .replay import Differs, Replay

# Enough sessions side by side to fill the sandbox's batches.
_AT_ONCE = 128

# What reading an event that is not as this engine writes it can raise.
_MALFORMED = (SealbookError, LookupError, TypeError, ValueError, AttributeError)


async def verify(
    recorder: Recorder, sandbox: Sandbox, on_session: Callable[[], None] = lambda: None
) -> Findings:
    findings, catalog = Findings(), Catalog(recorder)
    check_chains(recorder, findings)
    broken = findings.broken
    starts = recorder.leaves(kind=STARTED, skip=broken)

    async def replay_some() -> None:
        for first in starts:
            try:
                await Replay(recorder, catalog, sandbox, first, findings).run()
            except Differs as difference:
                findings.fail("replay", first.stream, difference.problem, difference.step)
            except Unavailable:
                raise
            except _MALFORMED as error:
                findings.fail("replay", first.stream, f"it cannot be replayed ({error!r})")
            findings.checked["sessions"] += 1
            on_session()

    await asyncio.gather(*(replay_some() for _ in range(_AT_ONCE)))
    for score in recorder.leaves(kind=scoring.SCORED, skip=broken):
        if not _cites_its_seal(recorder, score):
            findings.fail("replay", score.stream, "it is scored, but no seal gives that attempt")
    findings.as_recorded["reported attempts"] = sum(
        1 for _ in recorder.leaves(kind=scoring.REPORTED, skip=broken)
    )
    return findings


def _cites_its_seal(recorder: Recorder, score: Event) -> bool:
    try:
        fields = score.fields()
        seal = recorder.last(session_stream(fields["session_id"]))
        return (
            seal is not None
            and seal.digest.hex() == fields["seal"]
            and seal.fields()["attempt_id"] == int(score.subject)
        )
    except _MALFORMED:
        return False
