"""What must not grow with a session or the store: a late step, a step's bytes, and start-up."""

import argparse
import sqlite3
import statistics
import time
from contextlib import closing

import orjson

from harness.server import Server, scratch_server
from sealbook.domain.events import read_event
from shapes import steps_in, world
from steps import CLIENTS, SMALL, batched_steps, publish, start

APPEND = world({"log": []}, "return state.log.push({n: input.n, note: 'appended'});")


def late_and_early_ms(server: Server) -> tuple[float, float]:
    """Medians of a hundred steps, in turns on a long session and on new ones."""
    scenario_id = publish(server, APPEND)
    long = [start(server, scenario_id)]
    steps_in(server, long, range(4_750))
    rounds = [
        (
            steps_in(server, long, range(first, first + 100)).median_ms,
            steps_in(server, [start(server, scenario_id)], range(100)).median_ms,
        )
        for first in range(4_750, 5_250, 100)
    ]
    return tuple(map(statistics.median, zip(*rounds, strict=True)))


def start_up_s(server: Server) -> float:
    server.stop()
    began = time.perf_counter()
    server.start().agent.get("/health").raise_for_status()
    return time.perf_counter() - began


def overhead_bytes(server: Server) -> tuple[int, float]:
    """The events, and the whole file's size for each step beyond what the step itself carries."""
    with closing(sqlite3.connect(server.data / "journal.db")) as db:
        (size,) = db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()
        events, steps, carried = (
            db.execute("SELECT count(*) FROM stored_events").fetchone()[0],
            0,
            0,
        )
        for (stored,) in db.execute("SELECT state FROM stored_events WHERE topic = 'step'"):
            step = read_event(stored).fields()
            carried += sum(
                len(orjson.dumps(step[name])) for name in ("input", "observation", "effects")
            )
            steps += 1
    return events, (size - carried) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    with scratch_server() as empty, scratch_server() as full:
        scenario_id = publish(full, SMALL)
        for _ in range(-(-options.events // (CLIENTS * 50))):
            batched_steps(full, scenario_id, 50)
        events, overhead = overhead_bytes(full)
        starts = [(start_up_s(full), start_up_s(empty)) for _ in range(5)]
        full_s, empty_s = map(statistics.median, zip(*starts, strict=True))
        late, early = late_and_early_ms(empty)
    print("| Measure | Result | Beside | Ratio |\n|---|---|---|---|")
    for name, result, other, beside in [
        (f"Start to first answer, {events:,} events", full_s * 1000, "empty", empty_s * 1000),
        ("Step 5,000, appending to a list", late, "step 50", early),
    ]:
        print(f"| {name} | {result:,.2f} ms | {other}: {beside:,.2f} ms | {result / beside:.2f} |")
    print(f"| Bytes a step, beyond input, observation and effects | {overhead:.0f} | | |")


if __name__ == "__main__":
    main()
