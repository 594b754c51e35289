"""Who is calling, and how much that allows."""

from enum import IntEnum
from typing import Literal, NamedTuple

from .errors import Forbidden, Unauthenticated

RoleName = Literal["agent", "auditor", "runner", "operator"]


class Role(IntEnum):
    """Each role may do all that the ones before it may."""

    agent = 0
    auditor = 1
    runner = 2
    operator = 3


class Caller(NamedTuple):
    role: Role
    name: str
    """What the journal records: `key:ID`, `keyless` or `local`."""

    @property
    def sees_hidden(self) -> bool:
        return self.role >= Role.auditor

    def require(self, role: Role) -> None:
        if self.role >= role:
            return
        if self == KEYLESS:
            raise Unauthenticated(
                f"this call needs the {role.name} role: send a key as 'Authorization: Bearer KEY'"
            )
        raise Forbidden(f"this call needs the {role.name} role, and the key's is {self.role.name}")


KEYLESS = Caller(Role.agent, "keyless")
LOCAL = Caller(Role.operator, "local")
"""Whoever can open the data folder: the command line."""
