"""Each page's examples run in order on a new store. `support/manual.py` has the marks."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from harness.server import COMMAND, Server
from support.manual import PAGES, ROOT, anchors, examples, links, script
from support.models import model_server

INSTALLS_OR_SERVES = re.compile(r"^\s*(\S*/)?(git|make|pip|python -m pip|sealbook serve)\b", re.M)
ADDRESS = re.compile(r"(?:\w+://|\b(?=localhost:|127\.0\.0\.1:))([^\s/\"']+)")


def checkout(folder):
    """What a reader has at hand after `make`. Gives the folder of commands."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    (commands := folder / ".venv" / "bin").mkdir(parents=True)
    python = [sys.executable]
    for name, words in (
        ("sealbook", COMMAND),
        ("python", python),
        ("pytest", [*python, "-m", "pytest"]),
    ):
        (commands / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (commands / name).chmod(0o755)
    return commands


def run(page, folder, peers=""):
    text, path = script(page), f"{checkout(folder)}{os.pathsep}{os.environ['PATH']}"
    assert not INSTALLS_OR_SERVES.search(text), "mark the block as `not run`"
    with (
        model_server(lambda _: '{"reflection": "Done."}') as model,
        Server(folder / "sealbook-data") as server,
    ):
        ports = {"3000": server.port, "8000": model.server_port}
        text = re.sub(
            r"\b(?:localhost|127\.0\.0\.1):(3000|8000)\b",
            lambda found: f"127.0.0.1:{ports[found[1]]}",
            text,
        )
        ours = {f"127.0.0.1:{port}" for port in ports.values()}
        assert set(ADDRESS.findall(text)) <= ours, "an example may call only this test's servers"
        settings = {"PATH": path, "SEALBOOK_URL": server.url, "PEERS": str(peers), "no_proxy": "*"}
        return subprocess.run(
            ["bash", "-c", text],
            cwd=folder,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, request):
    needs_peers = any(example.needs_peers for example in examples(page))
    result = run(page, tmp_path, request.getfixturevalue("peers") if needs_peers else "")
    assert result.returncode == 0, result.stdout[result.stdout.rindex("==> ") :]


def test_a_wrong_example_fails_and_is_named(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "<!-- not run: it fails -->\n```sh\nfalse\n```\n"
        "```sh\ncurl localhost:3000/api/scenarios/99 | cat\necho went on\n```\n"
    )
    result = run(page, tmp_path)
    assert result.returncode and result.stdout.startswith("==> page.md:5")
    assert "404" in result.stdout and "went on" not in result.stdout


def test_links_lead_to_files_and_headings():
    broken, relative = [], 0
    for page in PAGES:
        for link in (it for it in map(urlsplit, links(page)) if not it.scheme):
            target, relative = page.parent / (link.path or page.name), relative + 1
            if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
                broken.append(f"{page.name}: {link.geturl()}")
    assert relative and not broken, "\n".join(broken)
