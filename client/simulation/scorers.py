"""The scorers that run in this process: the built-in ones, and local code."""

import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import orjson

from ...domain.evaluation.scorers import scorer_definition
from ...domain.evaluation.scores import failed, skipped
from ...domain.events import Json
from ...domain.hue.canonical import canonical

_SCHEMA_SECONDS = 2

NO_OUTPUT = skipped("There is no output to score.")


@dataclass(frozen=True)
class LocalScorer:
    definition: Json
    score: Callable[[Json], Json | Awaitable[Json]]


def define_local_scorer(
    *,
    source: str | bytes,
    entrypoint: str,
    metrics: Sequence[Json],
    score: Callable[[Json], Json | Awaitable[Json]],
) -> LocalScorer:
    """`source` identifies the code, such as its text or a version name. Only its digest is kept."""
    digest = sha256(source.encode() if isinstance(source, str) else source).hexdigest()
    definition = {"kind": "local_code", "language": "python", "entrypoint": entrypoint}
    pinned = {"sourceDigest": digest, "metrics": list(metrics)}
    return LocalScorer(scorer_definition(definition | pinned), score)


def _builtin(name: str, **config: Any) -> Json:
    return scorer_definition({"kind": "builtin", "entry": f"hue.{name}.v1", "config": config})


def exact_match() -> Json:
    return _builtin("exact_match")


def includes(*, case_sensitive: bool = True) -> Json:
    return _builtin("includes", caseSensitive=case_sensitive)


def json_schema(schema: Json | bool) -> Json:
    return _builtin("json_schema", schema=schema)


def score_builtin(definition: Json, context: Json) -> Json:
    entry, config = definition["entry"], definition["config"]
    if not context["has_output"]:
        return NO_OUTPUT
    output, expected = context["output"], context.get("expected")
    if entry == "hue.json_schema.v1":
        return _score_schema(config["schema"], output)
    if entry not in ("hue.exact_match.v1", "hue.includes.v1"):
        return failed("UnsupportedBuiltin")
    if not context["has_expected"]:
        return skipped("The case has no expected value.")
    if entry == "hue.exact_match.v1":
        return _match(canonical(output) == canonical(expected), "equal the expected value")
    if not (isinstance(output, str) and isinstance(expected, str)):
        return skipped("The output and the expected value are not both text.")
    if not config["caseSensitive"]:
        output, expected = output.lower(), expected.lower()
    return _match(expected in output, "include the expected text")


def _match(holds: bool, what: str) -> Json:
    return {
        "state": "scored",
        "metrics": [{"name": "match", "value": holds, "passed": holds}],
        "explanation": f"The output does {'' if holds else 'not '}{what}.",
    }


def _score_schema(schema: Any, output: Any) -> Json:
    if schema not in (True, False) and schema.get("$async"):
        return failed("InvalidSchema")
    worker = [sys.executable, "-P", str(Path(__file__).with_name("schema_worker.py"))]
    task = orjson.dumps([schema, output, _SCHEMA_SECONDS])
    done = subprocess.run(worker, input=task, capture_output=True)
    if done.returncode:
        timed_out = done.returncode == -signal.SIGPROF
        return failed("SchemaTimeout" if timed_out else "SchemaValidatorUnavailable")
    fits = orjson.loads(done.stdout)
    return failed("InvalidSchema") if fits is None else _match(fits, "fit the schema")
