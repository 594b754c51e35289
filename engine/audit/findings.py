"""What an audit found."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

_KEPT = 1_000


class Failure(NamedTuple):
    part: str
    """`integrity` or `replay`."""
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

    def fail(self, part: str, stream: str, problem: str, step: int | None = None) -> None:
        self.failed[part] += 1
        if len(self.failures) < _KEPT:
            self.failures.append(Failure(part, stream, step, problem))
