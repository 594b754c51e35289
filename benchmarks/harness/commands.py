"""The time and memory of a whole command."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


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
