"""API keys. The journal holds their digests, never the keys."""

import asyncio
import secrets

from ..domain.answers import KeyView
from ..domain.errors import NotFound, Unauthenticated
from ..domain.events import Json, digest_of, timestamp
from ..domain.roles import Caller, Role
from .store.recorder import Recorder
from .store.transaction import Transaction

KEYS = "keys"
CREATED = "key_created"
REVOKED = "key_revoked"


def new_secret() -> str:
    return f"sb_{secrets.token_urlsafe(32)}"


def add_key(transaction: Transaction, secret: str, role: str, name: str | None, by: str) -> Json:
    last = transaction.last(KEYS)
    key_id = last.fields()["issued"] + 1 if last else 1
    fields = {"id": key_id, "issued": key_id, "role": role, "name": name, "by": by}
    transaction.extend(KEYS, CREATED, fields | {"digest": digest_of(secret.encode())})
    return {"id": key_id}


def revoke_key(transaction: Transaction, key_id: int, by: str) -> Json:
    last = transaction.last(KEYS)
    issued = last.fields()["issued"] if last else 0
    if key_id > issued:
        raise NotFound(f"there is no key {key_id}")
    transaction.extend(KEYS, REVOKED, {"id": key_id, "issued": issued, "by": by})
    return {"id": key_id}


class Keyring:
    """Checked against the journal's head, so a revocation counts from the next request on."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._position = -1
        self._is_fresh = False
        self._by_id: dict[int, KeyView] = {}
        self._by_digest: dict[str, KeyView] = {}

    def identify(self, secret: bytes) -> Caller:
        # Requests that are already queued on the loop came before this look, and share it.
        if not self._is_fresh:
            self._catch_up()
            self._is_fresh = True
            asyncio.get_running_loop().call_soon(self._age)
        key = self._by_digest.get(digest_of(secret))
        if key is None or key["revoked"]:
            raise Unauthenticated("the API key is unknown or revoked")
        return Caller(Role[key["role"]], f"key:{key['id']}")

    def all(self) -> dict[int, KeyView]:
        self._catch_up()
        return self._by_id

    def _age(self) -> None:
        self._is_fresh = False

    def _catch_up(self) -> None:
        if self._recorder.last_position(KEYS) == self._position:
            return
        for event in self._recorder.stream(KEYS, self._position + 1):
            fields, self._position = event.fields(), event.position
            if event.type == REVOKED:
                self._by_id[fields["id"]]["revoked"] = True
                continue
            self._by_id[fields["id"]] = self._by_digest[fields["digest"]] = {
                "id": fields["id"],
                "role": fields["role"],
                "name": fields["name"],
                "revoked": False,
                "created_at": timestamp(event.time),
            }
