"""Which scorer's verdicts a statistic takes."""

from sqlalchemy import ColumnElement, Connection, func, select

from ..domain.errors import Invalid
from .tables import scores, sessions


def verdict_of_session(scorer: str | None) -> ColumnElement[bool]:
    """Joins a session to that scorer's verdict, by default its own scorer's."""
    its_attempt = scores.c.attempt_id == sessions.c.attempt_id
    return its_attempt & (scores.c.scorer == (scorer or sessions.c.scorer))


def scorer_named(db: Connection, prefix: str) -> str:
    """The one digest that starts so."""
    starts_so = (scores.c.scorer >= prefix) & (scores.c.scorer <= prefix.ljust(64, "f"))
    first, last = (
        db.scalar(select(end(scores.c.scorer)).where(starts_so)) for end in (func.min, func.max)
    )
    if first is None:
        raise Invalid(f"scorer: no attempt has a score from a scorer that starts with {prefix}")
    if first != last:
        raise Invalid(f"scorer: {prefix} could be {first} or {last}")
    return first
