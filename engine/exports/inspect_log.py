"""An Inspect log, with a sample for each session."""

import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import orjson

from ...domain.answers import StepEvidence
from ...domain.events import Json, timestamp
from ..store.transaction import now
from .records import Record, as_arguments, as_text

_SCORER = "sealbook"
_SUMMARISED = ("id", "epoch", "input", "target", "scores")


class _Totals:
    def __init__(self) -> None:
        self.samples = self.scored = self.passed = 0

    def counting(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            self.samples += 1
            self.scored += record.facts["passed"] is not None
            self.passed += record.facts["passed"] is True
            yield record

    def header(self) -> Json:
        created, unscored = timestamp(now()), self.samples - self.scored
        # Over all samples, so that walking away from an episode does not raise it.
        accuracy = {"name": "accuracy", "value": self.passed / (self.samples or 1)}
        score = {"name": _SCORER, "scorer": _SCORER, "metrics": {"accuracy": accuracy}}
        return {
            "version": 2,
            "status": "success",
            "eval": {
                **{name: secrets.token_hex(11) for name in ("eval_id", "run_id", "task_id")},
                "created": created,
                "task": "sealbook",
                "model": "none/none",
                "dataset": {"samples": self.samples},
                "config": {},
            },
            "plan": {},
            "results": {
                "total_samples": self.samples,
                "completed_samples": self.scored,
                "scores": [score | {"scored_samples": self.scored, "unscored_samples": unscored}],
            },
            "stats": {"started_at": created, "completed_at": created},
        }


def write_inspect(records: Iterator[Record], folder: Path, name: str | None) -> None:
    totals = _Totals()
    samples = map(_sample, totals.counting(records))
    name = name or f"{timestamp(now())[:19].replace(':', '-')}_sealbook_{secrets.token_hex(4)}.eval"
    # What must come after the totals waits on disk.
    with TemporaryFile(dir=folder) as spool:
        if name.endswith(".json"):
            spool.writelines(orjson.dumps(sample) + b"\n" for sample in samples)
            with (folder / name).open("wb") as file:
                file.write(orjson.dumps(totals.header())[:-1] + b',"samples":')
                _copy_as_list(spool, file)
                file.write(b"}")
            return
        with ZipFile(folder / name, "w", ZIP_DEFLATED) as archive:
            for sample in samples:
                archive.writestr(f"samples/{sample['id']}_epoch_1.json", orjson.dumps(sample))
                spool.write(orjson.dumps({key: sample[key] for key in _SUMMARISED}) + b"\n")
            with archive.open("summaries.json", "w", force_zip64=True) as file:
                _copy_as_list(spool, file)
            archive.writestr("header.json", orjson.dumps(totals.header()))


def _copy_as_list(lines: IO[bytes], file: IO[bytes]) -> None:
    lines.seek(0)
    file.write(b"[")
    for index, line in enumerate(lines):
        file.write(b"," + line if index else line)
    file.write(b"]")


def _sample(record: Record) -> Json:
    facts = record.facts
    messages: list[Json] = [{"role": "user", "content": record.instruction}]
    if record.briefing:
        messages.insert(0, {"role": "system", "content": record.briefing})
    messages += (message for step in record.steps for message in _messages(step))
    answer = "" if facts["answer"] is None else as_text(facts["answer"])
    last = {"role": "assistant", "content": answer}
    score = {
        "value": "C" if facts["passed"] else "I",
        "answer": answer,
        "explanation": facts["failure_reason"],
        "metadata": {"score": facts["score"], "scorer": facts["scorer"]},
    }
    return {
        "id": facts["session_id"],
        "epoch": 1,
        "input": record.instruction,
        "target": "",
        "messages": [*messages, last] if answer else messages,
        "output": {"model": facts["agent_name"], "choices": [{"message": last}]},
        # A null value would make the whole log unreadable.
        "scores": {} if facts["passed"] is None else {_SCORER: score},
        "metadata": facts,
    }


def _messages(step: StepEvidence) -> tuple[Json, Json]:
    call_id, content = f"step-{step['step']}", as_text(step["observation"])
    call = {"id": call_id, "function": step["tool"], "arguments": as_arguments(step["input"])}
    reply: Json = {
        "role": "tool",
        "tool_call_id": call_id,
        "function": step["tool"],
        "content": content,
    }
    if step["is_error"]:
        reply["error"] = {"type": "unknown", "message": content}
    return {"role": "assistant", "content": step["thought"] or "", "tool_calls": [call]}, reply
