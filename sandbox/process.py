"""The supervisor's handle on one worker process, which is started again whenever it has ended."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from typing import Literal

from ..domain.errors import Unavailable
from .frames import LENGTH, frame

# Nothing else of the host's environment, such as its zone, locale or keys, reaches a worker.
_INHERITED = ("PATH", "HOME", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")
_FIXED = {"TZ": "UTC", "LC_ALL": "en_US.UTF-8"}


class Ended(Exception):
    """The process ended before it replied."""

    def __init__(self, status: int) -> None:
        self.status = status


class WorkerProcess:
    def __init__(self, way: Literal["shared", "plain"]) -> None:
        self._way = way
        self._process: Process | None = None
        self.v8_version = ""

    async def exchange(self, request: bytes) -> bytes:
        process = self._process or await self._start()
        assert process.stdin
        # A pipe to a dead process may refuse the write; the read then finds out why.
        with suppress(OSError, RuntimeError):
            process.stdin.write(frame(request))
        return await self._read(process)

    async def close(self) -> int:
        process, self._process = self._process, None
        if process is None:
            return 0
        # `kill` would also reap a process that has just ended, and lose its status.
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(process.pid, 9)
        await process.communicate()
        return await process.wait()

    async def _start(self) -> Process:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        try:
            process = self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", f"{__package__}.worker", self._way),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                env=environment | _FIXED,
                limit=1 << 22,
                # Ctrl-C is for the server, which then ends its workers in order.
                start_new_session=True,
            )
            self.v8_version = (await self._read(process)).decode()
        except (OSError, Ended) as error:
            raise Unavailable(f"a sandbox worker could not start ({error})") from None
        return process

    async def _read(self, process: Process) -> bytes:
        assert process.stdout
        try:
            (length,) = LENGTH.unpack(await process.stdout.readexactly(LENGTH.size))
            return await process.stdout.readexactly(length)
        except (asyncio.IncompleteReadError, ConnectionError):
            await process.wait()
            raise Ended(await self.close()) from None
        except asyncio.CancelledError:
            # The reply would be taken for that of the next request.
            await self.close()
            raise
