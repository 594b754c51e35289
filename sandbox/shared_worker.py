"""Batches jobs for one shared worker, and keeps account of what that worker holds."""

import asyncio
from collections import OrderedDict
from typing import Any

import orjson

from ..domain import limits
from ..domain.errors import Unavailable, Unreadable
from .process import Ended, WorkerProcess
from .program import Recipe

Job = tuple[Any, ...]
_Waiting = tuple[Recipe, Job, "asyncio.Future[list[bytes]]"]

ESCAPED = [b"escaped"]

# In bytes of JSON text. What the worker builds from them is several times that.
CAPACITY = 96 * limits.MIB
_WORLD_WEIGHT = 2048
_BATCH = 256


class SharedWorker:
    def __init__(self, capacity: int) -> None:
        self.process = WorkerProcess("shared")
        self._capacity = capacity
        self._waiting: list[_Waiting] = []
        self._dropped: list[Job] = []
        self._pump: asyncio.Task[None] | None = None
        # Weights, least recently used first. A world's resources always come after it.
        self._held: OrderedDict[int | str, int] = OrderedDict()
        self._weight = 0

    def submit(self, recipe: Recipe, job: Job) -> "asyncio.Future[list[bytes]]":
        """The fields of the job's reply. The world is rebuilt first where the worker lacks it."""
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[list[bytes]] = loop.create_future()
        self._waiting.append((recipe, job, reply))
        if self._pump is None:
            self._pump = loop.create_task(self._drain())
        return reply

    def grew(self, recipe: Recipe, size: int) -> None:
        if recipe.serial in self._held:
            self._held[recipe.serial] += size
            self._weight += size

    def drop(self, name: int | str) -> None:
        if name in self._held:
            self._weight -= self._held.pop(name)
            self._dropped.append(("drop", name))

    async def close(self) -> None:
        if self._pump is not None:
            await self._pump
        await self.process.close()

    async def _drain(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting[:_BATCH], self._waiting[_BATCH:]
                await self._run([waiting for waiting in batch if not waiting[2].done()])
        finally:
            self._pump = None

    async def _run(self, batch: list[_Waiting]) -> None:
        jobs, self._dropped = self._dropped, []
        places: list[tuple[bool, int]] = []
        for recipe, job, reply in batch.copy():
            try:
                opened = self._provide(recipe, jobs)
            except Exception as error:
                batch.remove((recipe, job, reply))
                _resolve(reply, error)
                continue
            places.append((opened, len(jobs)))
            jobs.append(job)
            if self._weight > self._capacity:
                self._evict(jobs)
        if not jobs:
            return
        try:
            lines = (await self.process.exchange(orjson.dumps(jobs))).split(b"\n")
        except (Ended, Unavailable) as failure:
            self._held.clear()
            self._weight = 0
            # Nobody knows which call it was, so each gets the plain way's verdict.
            for _, _, reply in batch:
                _resolve(reply, failure if isinstance(failure, Unavailable) else ESCAPED)
            return
        for (recipe, _, reply), (opened, place) in zip(batch, places, strict=True):
            fields = lines[place].split(b"\t")
            if opened and not _rebuilt(recipe, lines[place - 1]):
                fields = [b"broken", b'"its recorded patches do not lead to its recorded digest"']
            if fields[0] == b"broken":
                self.drop(recipe.serial)
                _resolve(reply, Unreadable(f"cannot run this world: {orjson.loads(fields[1])}"))
            else:
                _resolve(reply, fields)

    def _provide(self, recipe: Recipe, jobs: list[Job]) -> bool:
        """Adds the jobs that make the worker hold a world. True if it had to be rebuilt."""
        held, program, base = self._held, recipe.program.resource, recipe.base
        missing = recipe.serial not in held
        if missing:
            for kind, (name, load) in (("program", program), ("base", base)):
                if name not in held:
                    text = load()
                    self._hold(name, len(text))
                    jobs.append((kind, name, text.decode()))
            patches = [patch.decode() for patch in recipe.patches]
            self._hold(recipe.serial, _WORLD_WEIGHT + sum(map(len, patches)))
            jobs.append(
                (
                    "open",
                    recipe.serial,
                    program.name,
                    base.name,
                    recipe.params,
                    recipe.seed,
                    patches,
                )
            )
        held.move_to_end(recipe.serial)
        held.move_to_end(program.name)
        held.move_to_end(base.name)
        return missing

    def _hold(self, name: int | str, weight: int) -> None:
        self._held[name] = weight
        self._weight += weight

    def _evict(self, jobs: list[Job]) -> None:
        # The last three are the world in use, its program and its base.
        while self._weight > self._capacity and len(self._held) > 3:
            self.drop(next(iter(self._held)))
        jobs += self._dropped
        self._dropped = []


def _rebuilt(recipe: Recipe, line: bytes) -> bool:
    return line.startswith(b"ok") and (not recipe.patches or line[3:].decode() == recipe.digest)


def _resolve(reply: "asyncio.Future[list[bytes]]", outcome: list[bytes] | Exception) -> None:
    if reply.done():
        return
    if isinstance(outcome, Exception):
        reply.set_exception(outcome)
    else:
        reply.set_result(outcome)
