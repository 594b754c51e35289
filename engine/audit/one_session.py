"""Verifies one session of a live store, with all that it cites."""

import asyncio
from collections.abc import Iterator
from contextlib import closing

from ...domain import merkle
from ...domain.errors import NotFound
from ...domain.events import NO_LEAF, Event, Head
from ...domain.notes import Checkpoint
from ...domain.session import session_stream
from ..bundles.parts import Part
from ..core import Engine
from ..parallel import Bench
from ..scenarios.catalog import Catalog
from ..store.recorder import Recorder
from ..store.tree import StoredTree
from .chains import check_stream
from .findings import Findings
from .integrity import guarded
from .tasks import replay_sessions


async def verify_session(engine: Engine, session_id: str) -> tuple[Findings, Checkpoint]:
    """Also gives the checkpoint that its leaves were found in."""
    findings, stream = Findings(), session_stream(session_id)
    with closing(engine.recorder.as_of_now().open()) as recorder:
        checkpoint, catalog = await engine.signer.checkpoint(), Catalog(recorder)
        if recorder.last_position(stream) < 0:
            raise NotFound("there is no such session")
        part, tree = Part(recorder, catalog), StoredTree(engine.recorder)
        with guarded(findings, "integrity", stream, "what it cites cannot be read"):
            await part.add_sessions([session_id])
            for head in part.heads.values():
                events = _proven(recorder, tree, checkpoint, head, findings)
                check_stream(head.stream, events, findings)
                await asyncio.sleep(0)
        if not findings.failures:
            streams = [name for name in part.heads if name.startswith(session_stream(""))]
            bench = Bench(recorder, catalog, engine.sandbox)
            findings.add(await replay_sessions(bench, streams))
    return findings, checkpoint


def _proven(
    recorder: Recorder, tree: StoredTree, checkpoint: Checkpoint, head: Head, findings: Findings
) -> Iterator[Event]:
    size, root = checkpoint.size, checkpoint.root
    for event in recorder.stream(head.stream):
        yield event
        if event.leaf != NO_LEAF:
            proof = list(map(tree.hash, merkle.inclusion_path(event.leaf, size)))
            if not merkle.includes(size, root, event.leaf, event.digest, proof):
                findings.fail_at(event, "it is not the leaf that was signed")
