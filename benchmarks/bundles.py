"""Time and peak memory of export, verify and import, from each command's start to its exit."""

import argparse
import asyncio
import json
import shutil
import tempfile
from pathlib import Path

import uvloop
from rescore import measured

from harness.server import COMMAND
from sealbook.domain.requests import StartSession, Step, Submit
from sealbook.engine.core import open_engine
from sealbook.engine.receipts import Call
from sealbook.engine.scenarios.publishing import create_scenario
from sealbook.engine.sessions.sealing import submit
from sealbook.engine.sessions.starting import start_session
from sealbook.engine.sessions.stepping import take_step
from steps import SMALL, restocks

AT_ONCE = 128


async def play(data: Path, sessions: int, length: int) -> None:
    script = [Step(tool="restock", input=given) for given in restocks(length)]
    waiting = iter(range(sessions))

    async def play_some(call: Call) -> None:
        for _ in waiting:
            session_id = (await start_session(call, 1, StartSession()))["session_id"]
            for step in script:
                await take_step(call, session_id, step)
            await submit(call, session_id, Submit())

    async with open_engine(data) as engine:
        await create_scenario(Call(engine), SMALL)
        await asyncio.gather(*(play_some(Call(engine)) for _ in range(AT_ONCE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000, help="in all; up to 1,000,000")
    parser.add_argument("--length", type=int, default=10, help="steps a session; up to 10,000")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps the store for next time")
    args = parser.parse_args()
    sessions = args.steps // args.length
    steps = sessions * args.length
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        data = (args.keep or work) / f"played-{sessions}x{args.length}"
        if not data.exists():
            uvloop.run(play(work / "playing", sessions, args.length))
            shutil.move(work / "playing", data)
        plain, packed, key = work / "all.jsonl", work / "all.jsonl.gz", data / "signing.pub"
        commands = {
            "export": ("export", "--out", plain, "--data", data),
            "export, compressed": ("export", "--out", packed, "--data", data),
            "verify the store": ("verify", "--data", data),
            "verify the bundle": ("verify", packed, "--key", key),
            "verify the bundle, `--jobs 1`": ("verify", packed, "--key", key, "--jobs", 1),
            "import": ("import", packed, "--data", work / "imported"),
        }
        print(f"| {sessions:,} sessions of {args.length:,} steps | Seconds | Steps/s | Peak MB |")
        print("|---|---:|---:|---:|")
        for name, command in commands.items():
            output, seconds, peak = measured(*COMMAND, *command, "--json")
            if command[0] == "verify":
                report = json.loads(output)
                assert (report["steps"], report["pass_rates"]["ad_hoc"]["passed"]) == (
                    steps,
                    sessions,
                )
            print(f"| {name} | {seconds:.1f} | {steps / seconds:,.0f} | {peak:.0f} |", flush=True)
        sizes = [file.stat().st_size / steps for file in (plain, packed)]
        print("\nA bundle has {:.0f} bytes a step, and {:.0f} compressed.".format(*sizes))


if __name__ == "__main__":
    main()
