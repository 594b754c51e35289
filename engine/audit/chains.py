"""Checks every stored byte against its digests, and that no event or leaf is missing."""

from ...domain import scenario
from ...domain.errors import Unreadable
from ...domain.events import NO_LEAF, STEP, Event, Head, digest_of, read_event
from ..store import log, values
from ..store.recorder import Recorder
from .findings import Findings


def check_chains(recorder: Recorder, upto: int, findings: Findings) -> set[str]:
    """Gives the streams that are broken."""
    broken: set[str] = set()
    head = Head("")
    leaves = last_leaf = 0
    for stream, position, kind, leaf, stored in recorder.rows_by_stream(upto):
        findings.checked["events"] += 1
        if leaf is not None:
            leaves, last_leaf = leaves + 1, max(last_leaf, leaf)
        if stream in broken:
            continue
        if stream != head.stream:
            head = Head(stream)
        try:
            event = read_event(stored)
            filed = (stream, position, kind, NO_LEAF if leaf is None else leaf)
            problem = _problem(event, head, filed)
            head = event.head
        except (Unreadable, ValueError, LookupError) as error:
            problem = f"it cannot be read ({error})"
        if problem:
            broken.add(stream)
            step = position if kind == STEP else None
            findings.fail("integrity", stream, f"event {position}: {problem}", step)
    findings.checked["leaves"] = leaves
    if last_leaf + 1 != leaves or recorder.last_position(log.LOG) < 0:
        problem = (
            f"events are missing: it holds {leaves} leaves, and the last is number {last_leaf}"
        )
        findings.fail("integrity", log.LOG, problem)
    return broken


def _problem(event: Event, head: Head, filed: tuple[str, int, str, int]) -> str | None:
    if (event.stream, event.position, event.type, event.leaf) != filed:
        return "its link names another place than the one it is stored in"
    if event.position != head.position + 1:
        return f"event {head.position + 1} before it is missing"
    if event.previous != head.digest:
        return "it does not follow from the link before it"
    if digest_of(event.body) != event.body_digest.hex():
        return "its body does not match its digest"
    if (event.type == STEP) != (event.leaf == NO_LEAF):
        return "every event but a step must be a leaf"
    if (event.leaf == 0) != (event.type == log.CREATED):
        return "the first leaf, and no other, must create the log"
    if event.type == values.STORED and digest_of(event.payload) != event.subject:
        return "its value does not match the digest that it is stored under"
    if event.type == scenario.PUBLISHED and digest_of(event.payload) != event.fields()["digest"]:
        return "its content does not match the version's digest"
    return None
