"""What an audit found."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ...domain.events import STEP, Event, Json

PARTS = ("integrity", "signer", "completeness", "replay", "consistency")

_KEPT = 1_000


class Failure(NamedTuple):
    part: str
    """One of `PARTS`."""
    stream: str
    step: int | None
    problem: str

    def __str__(self) -> str:
        step = "" if self.step is None else f", step {self.step}"
        return f"{self.stream.replace(':', ' ', 1)}{step}: {self.problem}"


@dataclass
class Findings:
    checked: Counter[str] = field(default_factory=Counter[str])
    as_recorded: Counter[str] = field(default_factory=Counter[str])
    """What no replay can confirm, and was taken on the journal's word."""
    failed: Counter[str] = field(default_factory=Counter[str])
    failures: list[Failure] = field(default_factory=list[Failure])
    """The first thousand."""
    broken: set[str] = field(default_factory=set[str])
    """The streams whose events cannot be relied on."""

    def fail(self, part: str, stream: str, problem: str, step: int | None = None) -> None:
        self.failed[part] += 1
        if len(self.failures) < _KEPT:
            self.failures.append(Failure(part, stream, step, problem))

    def fail_at(self, event: Event, problem: str) -> None:
        self.break_stream(event.stream, event.position, event.type, problem)

    def break_stream(self, stream: str, position: int, kind: str, problem: str) -> None:
        """Only a stream's first fault is told, as the others follow from it."""
        if stream not in self.broken:
            self.broken.add(stream)
            step = position if kind == STEP else None
            self.fail("integrity", stream, f"event {position}: {problem}", step)

    def add(self, other: "Findings") -> None:
        self.checked += other.checked
        self.as_recorded += other.as_recorded
        self.failed += other.failed
        self.failures += other.failures[: _KEPT - len(self.failures)]

    def summary(self) -> Json:
        return {
            "ok": not self.failures,
            **{name: self.checked[name] for name in ("events", "sessions", "steps", "checks")},
            "as_recorded": dict(+self.as_recorded),
            "failures": [failure._asdict() for failure in self.failures],
        }
