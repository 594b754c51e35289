"""Batches jobs for one shared worker, and keeps account of what that worker holds."""

import asyncio
from collections import OrderedDict, deque
from typing import Any

import orjson

from ..domain import limits
from ..domain.errors import Unavailable, Unreadable
from .process import WorkerProcess
from .program import Recipe

Job = tuple[Any, ...]
_Waiting = tuple[Recipe, Job, "asyncio.Future[list[bytes]]"]
# With whether the world had to be rebuilt, and the place of the job in its batch.
_Sent = tuple[Recipe, "asyncio.Future[list[bytes]]", bool, int]

ESCAPED = [b"escaped"]

# In bytes of JSON text. What the worker builds from them is several times that.
CAPACITY = 96 * limits.MIB
_WORLD_WEIGHT = 2048
# A batch this large is sent at once, so that the worker runs while more are being read.
_FULL_BATCH = 16
_IN_FLIGHT = 2
_SHOWN_AT_ONCE = 4


class SharedWorker:
    def __init__(self, capacity: int) -> None:
        self.process = WorkerProcess("shared", self._forget_all)
        self.room_to_show = asyncio.Semaphore(_SHOWN_AT_ONCE)
        """Held while whole states wait for the plain way, which a batch of checks may all need."""
        self._capacity = capacity
        self._waiting: list[_Waiting] = []
        self._dropped: list[Job] = []
        self._in_flight: deque[list[_Sent]] = deque()
        # Weights, least recently used first. A world's resources always come after it.
        self._held: OrderedDict[int | str, int] = OrderedDict()
        self._weight = 0

    def submit(self, recipe: Recipe, job: Job) -> "asyncio.Future[list[bytes]]":
        """The fields of the job's reply. The world is rebuilt first where the worker lacks it."""
        reply: asyncio.Future[list[bytes]] = asyncio.Future()
        self._waiting.append((recipe, job, reply))
        if len(self._waiting) >= _FULL_BATCH:
            self._send()
        elif len(self._waiting) == 1:
            reply.get_loop().call_soon(self._send)
        return reply

    def warm_up(self) -> None:
        """Starts the process, so that it loads while the caller does something else."""
        self.process.exchange(b'[["drop",""]]').cancel()

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    def grew(self, recipe: Recipe, size: int) -> None:
        if recipe.serial in self._held:
            self._held[recipe.serial] += size
            self._weight += size

    def drop(self, name: int | str) -> None:
        if name in self._held:
            self._weight -= self._held.pop(name)
            self._dropped.append(("drop", name))

    async def close(self) -> None:
        for _, _, reply in self._waiting:
            _resolve(reply, Unavailable("the sandbox was shut down"))
        await self.process.close()

    def _forget_all(self) -> None:
        self._held.clear()
        self._weight = 0

    def _send(self) -> None:
        if len(self._in_flight) >= _IN_FLIGHT:
            return
        waiting, self._waiting = self._waiting, []
        jobs: list[Job] = []
        sent: list[_Sent] = []
        for recipe, job, reply in waiting:
            if reply.done():
                continue
            if self._dropped:
                jobs += self._dropped
                self._dropped = []
            try:
                opened = self._provide(recipe, jobs)
            except Exception as error:
                _resolve(reply, error)
                continue
            sent.append((recipe, reply, opened, len(jobs)))
            jobs.append(job)
            # The last three are the world in use, its program and its base.
            while self._weight > self._capacity and len(self._held) > 3:
                self.drop(next(iter(self._held)))
        if jobs:
            self._in_flight.append(sent)
            self.process.exchange(orjson.dumps(jobs)).add_done_callback(self._hear)

    def _hear(self, answer: "asyncio.Future[bytes]") -> None:
        sent = self._in_flight.popleft()
        if failure := answer.exception():
            # Nobody knows which call ended the worker, so each gets the plain way's verdict.
            for _, reply, _, _ in sent:
                _resolve(reply, failure if isinstance(failure, Unavailable) else ESCAPED)
        else:
            lines = answer.result().split(b"\n")
            for recipe, reply, opened, place in sent:
                fields = lines[place].split(b"\t")
                if opened and not _rebuilt(recipe, lines[place - 1]):
                    fields = [b"broken", b'"its patches do not lead to its recorded digest"']
                if fields[0] == b"broken":
                    self.drop(recipe.serial)
                    _resolve(reply, Unreadable(f"cannot run this world: {orjson.loads(fields[1])}"))
                else:
                    _resolve(reply, fields)
        self._send()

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
            parts = program.name, base.name, recipe.params, recipe.seed, patches
            jobs.append(("open", recipe.serial, *parts, int(recipe.hashed)))
        held.move_to_end(recipe.serial)
        held.move_to_end(program.name)
        held.move_to_end(base.name)
        return missing

    def _hold(self, name: int | str, weight: int) -> None:
        self._held[name] = weight
        self._weight += weight


def _rebuilt(recipe: Recipe, line: bytes) -> bool:
    if recipe.hashed and recipe.patches:
        return line == b"ok\t%b" % recipe.digest.encode()
    return line.startswith(b"ok")


def _resolve(reply: "asyncio.Future[list[bytes]]", outcome: list[bytes] | Exception) -> None:
    if reply.done():
        return
    if isinstance(outcome, Exception):
        reply.set_exception(outcome)
    else:
        reply.set_result(outcome)
