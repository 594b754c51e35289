"""Rescoring 10-step episodes, from disk to stored results, beside Inspect. And peak memory."""

import argparse
import asyncio
import json
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvloop

from harness.server import COMMAND
from sealbook.domain.requests import StartSession, Step, Submit
from sealbook.engine.core import open_engine
from sealbook.engine.receipts import Call
from sealbook.engine.scenarios.publishing import create_scenario
from sealbook.engine.sessions.sealing import submit
from sealbook.engine.sessions.starting import start_session
from sealbook.engine.sessions.stepping import take_step
from steps import SMALL

AT_ONCE = 128
STEPS = 10
LEAST = 40
CHECKS = [
    {
        "name": "stocked",
        "fn": f"return Object.values(state.stock).reduce((a, b) => a + b) >= {LEAST};",
    },
    {"name": "clean", "fn": "return !calls.some((call) => call.is_error);"},
]
SCORER = f"""
def stocked(evidence):
    total = sum(evidence.final_state["stock"].values())
    return total >= {LEAST} and not any(call["is_error"] for call in evidence.calls)
"""
PEER = Path(__file__).parent / "peers" / "inspect_rescore.py"


def script(episode: int) -> list[dict]:
    return [{"item": f"item-{n}", "amount": 1 + (n + episode) % 7} for n in range(STEPS)]


def passing(episodes: int) -> int:
    return sum(sum(step["amount"] for step in script(n)) >= LEAST for n in range(episodes))


async def play(data: Path, episodes: int) -> None:
    waiting = iter(range(episodes))

    async def play_some(call: Call) -> None:
        for episode in waiting:
            session_id = (await start_session(call, 1, StartSession()))["session_id"]
            for given in script(episode):
                await take_step(call, session_id, Step(tool="restock", input=given))
            await submit(call, session_id, Submit(answer="Done."))

    async with open_engine(data) as engine:
        await create_scenario(Call(engine), SMALL)
        await asyncio.gather(*(play_some(Call(engine)) for _ in range(AT_ONCE)))


def measured(*command: object) -> tuple[str, float, float]:
    """The output, the seconds from start to exit, and the peak MB of all its processes together."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen([str(word) for word in command], stdout=output)
        with ThreadPoolExecutor(1) as waiter:
            ended = waiter.submit(lambda: (process.wait(), time.perf_counter()))
            while not ended.done():
                peak = max(peak, memory(process.pid))
                time.sleep(0.2)
        status, stopped = ended.result()
        assert status == 0, command
        output.seek(0)
        return output.read(), stopped - started, peak / 1e6


def memory(pid: int) -> int:
    """Of a process and its descendants, with shared pages counted once. Linux only."""
    folder = Path(f"/proc/{pid}")
    try:
        own = int((folder / "smaps_rollup").read_text().partition("\nPss:")[2].split()[0]) * 1024
        children = [c for file in folder.glob("task/*/children") for c in file.read_text().split()]
    except (OSError, IndexError):
        return 0
    return own + sum(memory(int(child)) for child in children)


def sealbook_rates(work: Path, data: Path, episodes: int) -> dict[str, tuple[float, float]]:
    (work / "checks.json").write_text(json.dumps(CHECKS))
    (work / "scorer.py").write_text(SCORER)
    # The first command to open a store may rebuild its views.
    measured(*COMMAND, "rescore", "--label", "none", "--dry-run", "--data", data)
    rates = {}
    for name, options in (
        ("JavaScript checks", ("--checks", work / "checks.json")),
        ("Python scorer", ("--scorer", f"{work / 'scorer.py'}:stocked")),
    ):
        output, seconds, peak = measured(*COMMAND, "rescore", *options, "--data", data, "--json")
        counts = json.loads(output)
        assert (counts["scored"], counts["passed"]) == (episodes, passing(episodes)), counts
        rates[f"`sealbook rescore`, {name}"] = episodes / seconds, peak
    return rates


def inspect_rate(work: Path, python: Path, episodes: int) -> tuple[float, float]:
    """Its clock leaves out start-up and imports, which Sealbook's includes."""
    scripts, log = work / "episodes.json", work / "played.eval"
    scripts.write_text(json.dumps([script(n) for n in range(episodes)]))
    subprocess.run([python, PEER, "play", log, scripts], check=True)
    output, _, peak = measured(python, PEER, "rescore", log, work / "scored.eval", LEAST)
    counts = json.loads(output)
    assert (counts["scored"], counts["passed"]) == (episodes, passing(episodes)), counts
    return episodes / counts["seconds"], peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000, help="in all; up to 1,000,000")
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="a Python with inspect-ai")
    parser.add_argument("--peer-episodes", type=int, default=200, help="Inspect gets the first N")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps the episodes for next time")
    parser.add_argument("--exports", action="store_true", help="also time each kind of export")
    args = parser.parse_args()
    episodes = args.steps // STEPS
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        played = (args.keep or work) / f"played-{episodes}"
        if not played.exists():
            uvloop.run(play(work / "playing", episodes))
            shutil.move(work / "playing", played)
        data = shutil.copytree(played, work / "data")
        rates, base = sealbook_rates(work, data, episodes), None
        if args.peers:
            name = f"Inspect's read, `score` and write, {args.peer_episodes:,} episodes"
            rates[name] = base, _ = inspect_rate(work, args.peers, args.peer_episodes)
        print(f"| {episodes:,} episodes of {STEPS} steps | Episodes/s | Times Inspect | Peak MB |")
        print("|---|---:|---:|---:|")
        for name, (rate, peak) in rates.items():
            print(f"| {name} | {rate:,.0f} | {f'{rate / base:.1f}' if base else ''} | {peak:.0f} |")
        for kind in ("atif", "inspect", "parquet", "csv") if args.exports else ():
            options = "--format", kind, "--out", work / kind, "--data", data
            _, seconds, peak = measured(*COMMAND, "export", *options)
            print(
                f"| `sealbook export --format {kind}` | {episodes / seconds:,.0f} | | {peak:.0f} |"
            )


if __name__ == "__main__":
    main()
