import json
import shlex
import subprocess

import pytest

from harness.server import Server
from support.worlds import Play, ok, verified

JSON = "-H 'Content-Type: application/json'"


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("starter") / "data") as server:
        yield server


def curl(server, path, body=None):
    options = f"-X POST {JSON} -d {shlex.quote(json.dumps(body))}" if body else ""
    command = (
        f"curl -sS --noproxy '*' --fail-with-body {options} http://localhost:{server.port}{path}"
    )
    done = subprocess.run(shlex.split(command), capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_a_new_store_has_examples_that_were_really_played(fresh):
    attempts = ok(fresh.operator.get("/api/attempts"))["items"][:3]
    assert [(a["id"], a["source"], a["example"], a["passed"]) for a in attempts] == [
        (1, "verified", True, True),
        (2, "verified", True, False),
        (3, "verified", True, False),
    ]
    details = [ok(fresh.operator.get(f"/api/attempts/{n}")) for n in (1, 2, 3)]
    assert [attempt["failure_step"] for attempt in details] == [None, 4, 2]
    lessons = ok(fresh.agent.get("/api/lessons"))["items"][:2]
    assert [(item["status"], item["example"]) for item in lessons] == [("proposed", True)] * 2


def test_the_library_has_both_splits_in_three_domains(fresh):
    listed = ok(fresh.agent.get("/api/scenarios"))["items"]
    runnable = [item for item in listed if item["runnable"]]
    assert len(runnable) >= 6 and len(listed) > len(runnable)
    assert len({(item["domain"], item["split"]) for item in runnable}) == 6
    for item in runnable:
        assert item["params"] and not item["open"]
        assert ok(fresh.operator.get(f"/api/scenarios/{item['id']}"))["reference_solution"]["steps"]
        assert Play(fresh, item["id"]).submit()["passed"] is False


def test_the_learning_loop_works_from_curl(fresh):
    assert curl(fresh, "/api/scenarios/1/memory")["scenario"]["split"] == "train"
    attempt = {
        "agent_name": "ops-agent",
        "agent_config": {"model": "some-model"},
        "used_memory": True,
        "passed": False,
        "score": 0.4,
        "trajectory": [
            {"role": "agent", "content": "Look at the disk", "tool": "ssh_exec", "input": "df -h"},
            {"role": "tool", "content": "97%"},
        ],
        "evaluation": {"rationale": "Still full"},
        "failure_step": 1,
        "failure_reason": "wrong files",
        "reflection": "The open log kept its space.",
    }
    assert curl(fresh, "/api/scenarios/1/attempts", attempt)["source"] == "reported"
    lesson = {
        "text": "Empty an open log in place.",
        "polarity": "do",
        "scope": "domain",
        "scope_value": "operations",
        "source_attempt_ids": [3],
        "created_by": "ops-agent",
    }
    assert curl(fresh, "/api/lessons", lesson)["status"] == "proposed"
    assert curl(fresh, "/api/lessons/2/feedback", {"helpful": True})["helpful"] == 1
    start = {"agent_name": "ops-agent", "agent_config": {"model": "some-model"}, "use_memory": True}
    session = curl(fresh, "/api/scenarios/2/sessions", start)
    assert session["playbook"] == "" and "{{" not in session["instruction"]
    path = f"/api/sessions/{session['session_id']}"
    step = {
        "tool": "truncate_file",
        "input": {"path": "/var/log/app/debug.log"},
        "thought": "Open.",
    }
    assert curl(fresh, f"{path}/step", step)["is_error"] is False
    verdict = curl(fresh, f"{path}/submit", {"answer": "Done.", "reflection": "Nothing."})
    assert (verdict["passed"], verdict["score"], verdict["failure_reason"]) == (True, 1, None)
    assert verified(fresh.data)["sessions"] >= 4


def test_a_store_that_began_empty_stays_so(own_server):
    own_server.stop()
    with Server(own_server.data) as again:
        assert ok(again.agent.get("/api/scenarios"))["items"] == []
