"""`sealbook verify` and `sealbook rebuild`."""

from contextlib import closing
from typing import TYPE_CHECKING

import typer
import uvloop

from .common import DEFAULT_DATA, AsJson, Data, on_engine, print_json, say

if TYPE_CHECKING:
    from ...engine.audit.findings import Findings


def verify(as_json: AsJson = False, data: Data = DEFAULT_DATA) -> None:
    """Check the store's chains, then run every step and check again.

    Exits with 0 if it verifies, 1 if a check fails, and 2 if it cannot be read.
    """
    from ...engine.audit.verify import verify
    from ...engine.store.folder import Folder
    from ...engine.store.recorder import Recorder
    from ...sandbox.pool import Sandbox

    async def run(recorder: Recorder) -> "Findings":
        async with Sandbox() as sandbox:
            return await verify(recorder, sandbox)

    Folder(data).require_journal()
    with closing(Recorder(Folder(data).journal)) as recorder:
        found = uvloop.run(run(recorder))
    counts = {name: found.checked[name] for name in ("events", "sessions", "steps", "checks")}
    recorded = dict(+found.as_recorded)
    if as_json:
        failures = [failure._asdict() for failure in found.failures]
        print_json({"ok": not failures, **counts, "as_recorded": recorded, "failures": failures})
    else:
        for failure in found.failures:
            say(f"FAILED {failure}")
        say(", ".join(f"{count} {name}" for name, count in counts.items()))
        if recorded:
            say("Taken as recorded: " + ", ".join(f"{n} {name}" for name, n in recorded.items()))
        say("NOT verified" if found.failures else "Verified")
    raise typer.Exit(1 if found.failures else 0)


def rebuild(as_json: AsJson = False, data: Data = DEFAULT_DATA) -> None:
    """Build every view again from the journal. A server may be running."""
    from ...engine.store.rebuild import rebuild

    events = on_engine(data, lambda engine: rebuild(engine.recorder, engine.journal))
    print_json({"events": events}) if as_json else say(f"Rebuilt the views from {events} events")


COMMANDS = (verify, rebuild)
