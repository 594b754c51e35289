"""Checks one value against one JSON Schema, in a process that its own CPU time limit can end."""

import json
import signal
import sys
from typing import NoReturn

import jsonschema_rs


def _no_remote(uri: str) -> NoReturn:
    raise ValueError("remote references are off")


if __name__ == "__main__":
    schema, value, seconds = json.loads(sys.stdin.buffer.read())
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        validator = jsonschema_rs.Draft202012Validator(schema, retriever=_no_remote)
    except (ValueError, jsonschema_rs.ReferencingError):
        print("null")
    else:
        print(json.dumps(validator.is_valid(value)))
