"""Maps plain, picklable tasks over a journal: in this process, or on any executor."""

import asyncio
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import islice
from typing import Any, NamedTuple, TypeVar, cast

import uvloop

from ..sandbox.pool import Sandbox
from .scenarios.catalog import Catalog
from .store.place import Place
from .store.recorder import Recorder

Task = TypeVar("Task")
Result = TypeVar("Result")

# Keeps a large executor busy, without holding every task and result at once.
_AHEAD = 256


class Bench(NamedTuple):
    """What a task works with, wherever it runs."""

    recorder: Recorder
    catalog: Catalog
    sandbox: Sandbox


async def spread(
    work: Callable[[Bench, Task], Awaitable[Result]],
    tasks: Iterable[Task],
    bench: Bench,
    executor: Executor | None = None,
    ahead: int = _AHEAD,
) -> AsyncGenerator[Result]:
    """Each task's result as it is ready. Without an executor, they run here, one by one."""
    if executor is None:
        for task in tasks:
            yield await work(bench, task)
        return
    loop, place, waiting = asyncio.get_running_loop(), bench.recorder.place, iter(tasks)
    running: set[asyncio.Future[Result]] = set()
    try:
        while True:
            for task in islice(waiting, ahead - len(running)):
                running.add(loop.run_in_executor(executor, run_task, work, place, task))
            if not running:
                return
            done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for future in done:
                yield future.result()
    finally:
        for future in running:
            future.cancel()


def process_pool(count: int) -> Executor:
    """Its processes start on first use."""
    # The standard library's pool would run a script's `__main__` again in each process.
    import loky  # pyright: ignore[reportMissingTypeStubs]

    return cast(Executor, loky.ProcessPoolExecutor(count))


def local_processes(count: int | None = None) -> AbstractContextManager[Executor | None]:
    """One for each core unless told. For a count of 1, no executor."""
    import loky  # pyright: ignore[reportMissingTypeStubs]

    count = count or cast(int, cast(Any, loky).cpu_count())
    return process_pool(count) if count > 1 else nullcontext()


def run_task(work: Callable[[Bench, Task], Awaitable[Result]], place: Place, task: Task) -> Result:
    """What an executor's worker runs. Its sandbox stays warm from one task to the next."""
    if not hasattr(_local, "worker"):
        _local.worker = _Worker()
    worker: _Worker = _local.worker
    with closing(place.open()) as recorder:
        bench = Bench(recorder, Catalog(recorder), worker.sandbox)
        return worker.loop.run_until_complete(work(bench, task))


class _Worker:
    def __init__(self) -> None:
        self.loop, self.sandbox = uvloop.new_event_loop(), Sandbox(workers=1)
        weakref.finalize(self, _close, self.loop, self.sandbox)


def _close(loop: asyncio.AbstractEventLoop, sandbox: Sandbox) -> None:
    loop.run_until_complete(sandbox.__aexit__())
    loop.close()


_local = threading.local()
