"""Signed notes and their keys (C2SP signed-note), with Ed25519."""

import base64
from hashlib import sha256

_ED25519 = b"\x01"


def verifier_key(name: str, public: bytes) -> str:
    key = base64.b64encode(_ED25519 + public).decode()
    return f"{name}+{key_id(name, public).hex()}+{key}"


def key_id(name: str, public: bytes) -> bytes:
    return sha256(name.encode() + b"\n" + _ED25519 + public).digest()[:4]
