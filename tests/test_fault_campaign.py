import os
from pathlib import Path

from campaign import campaign


def test_no_kill_loses_or_repeats_an_answered_write(tmp_path):
    kills, history, problems = campaign(tmp_path, kills=6, seed=1)
    assert problems == []
    assert kills.keys() == {"server", "worker"} and history.retries


def test_nor_does_a_kill_among_two_nodes_and_postgresql(tmp_path, cluster):
    kills, history, problems = campaign(tmp_path, kills=4, seed=1, cluster=cluster)
    assert problems == []
    assert kills.keys() >= {"server", "PostgreSQL"} and history.retries


def test_the_checker_catches_a_server_that_answers_before_it_commits(tmp_path):
    path = [str(Path(__file__).parent / "support" / "hasty"), os.environ.get("PYTHONPATH", "")]
    hasty = {"PYTHONPATH": os.pathsep.join(filter(None, path))}
    problems = campaign(tmp_path, kills=3, seed=1, env=hasty, victims=("server",)).problems
    assert any("steps are lost" in problem for problem in problems)
