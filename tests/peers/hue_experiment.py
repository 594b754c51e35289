"""Runs and rescores an experiment with Hue's own client. Takes a URL, a key and a folder."""

import json
import sys
from pathlib import Path

from hue_sdk import Hue
from hue_sdk.evals import (
    EvaluationClient,
    TraceEvidence,
    builtins,
    define_local_scorer,
    rescore,
    run_experiment,
)

url, key, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
client = EvaluationClient(base_url=url, api_key=key)
hue = Hue(base_url=url, api_key=key, service_name="peer", capture_content=True)


def publish(slug, definition):
    scorer = client.create_scorer(name=slug, slug=f"peer-{slug}")
    return client.publish_scorer_version(scorer["id"], definition)["id"]


def length(context):
    metrics = [{"name": "length", "value": len(context["output"])}]
    return {"state": "scored", "metrics": metrics, "explanation": "Counted."}


def target(inputs, context):
    if inputs == "fail":
        raise RuntimeError("the agent broke")
    with hue.span("think"):
        return inputs.upper()


version = client.create_dataset(name="Words", slug="peer-words", tags=["peer"])["versions"][0]
for word, expected in (("a", "A"), ("bb", "b"), ("fail", None)):
    version = client.add_case(
        version["id"],
        expected_revision=version["revision"],
        external_key=word,
        inputs=word,
        expected=expected,
    )["version"]
client.freeze_dataset_version(version["id"], version["revision"])
counter = define_local_scorer(
    source="v1", entrypoint="length", metrics=[{"name": "length", "type": "number"}], score=length
)
manual = {"kind": "manual", "metrics": [{"name": "fine", "type": "boolean"}]}
experiment = client.create_run(
    idempotency_key="peer",
    name="Upper case",
    eval_set_version_id=version["id"],
    evaluator_version_ids=[
        publish("exact", builtins.exact_match()),
        publish("length", counter.definition),
        publish("manual", manual),
    ],
    config={"model": "none"},
)
report = run_experiment(
    client=client,
    hue=hue,
    experiment_id=experiment["id"],
    target=target,
    scorers=[counter],
    checkpoint_directory=folder / "run",
    persist_result_content=True,
    trace_evidence=TraceEvidence("required"),
)
again = client.create_evaluation_run(
    idempotency_key="peer",
    name="Again",
    subject_ids=report.subject_ids,
    scorer_version_ids=[publish("includes", builtins.includes(case_sensitive=False))],
)
rescored = rescore(
    client=client,
    run_id=again["id"],
    checkpoint_directory=folder / "rescore",
    persist_result_content=True,
)
subject = client.get_subject(report.subject_ids[0])
receipt = hue.verify_trace(subject["traceExternalId"], required_fields=["input", "output"])
hue.shutdown()
seen = {
    "experiment": client.get_experiment(experiment["id"]),
    "subject": subject,
    "results": [client.get_result(each) for each in report.result_ids],
    "rescored": [client.get_result(each) for each in rescored.result_ids],
    "spans": receipt.verified and receipt.receipt.span_count,
}
print(json.dumps(seen))
