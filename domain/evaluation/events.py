"""The events of experiments, and the digest of a dataset. See docs/simulations.md."""

from collections.abc import Iterable
from uuid import UUID, uuid5

from ..events import Json
from ..hue.canonical import digest

DATASET_CREATED = "dataset_created"
VERSION_OPENED = "dataset_version_opened"
CASE_ADDED = "case_added"
VERSION_FROZEN = "dataset_version_frozen"
SCORER_CREATED = "scorer_created"
SCORER_PUBLISHED = "scorer_version_published"
EXPERIMENT_CREATED = "experiment_created"
EXPERIMENT_FINISHED = "experiment_finished"
EXECUTION_STARTED = "execution_started"
EXECUTION_COMPLETED = "execution_completed"
RUN_CREATED = "evaluation_run_created"
RESULT_RECORDED = "evaluation_result_recorded"
SPANS_RECEIVED = "spans_received"
LOGS_RECEIVED = "logs_received"

ITEMS = 5_000
"""The most cases in a dataset version, and the most subjects in a rescoring."""
PINS = 32


def derived_id(parent: str, name: str) -> str:
    """The id of what exists at most once: a version's case, a run's item, an item's result."""
    return str(uuid5(UUID(parent), name))


def dataset_digest(cases: Iterable[Json]) -> str:
    def hashed(case: Json) -> Json:
        world = case.get("environmentVersionId")
        return {
            "externalKey": case["externalKey"],
            "inputs": case["inputs"],
            "expected": case.get("expected"),
            "hasExpected": "expected" in case,
            "metadata": case.get("metadata", {}),
            "sourceTraceId": None,
            "sourceTraceRevision": None,
        } | ({"environmentVersionId": world} if world else {})

    return digest(sorted(map(hashed, cases), key=lambda case: case["externalKey"].encode()))
