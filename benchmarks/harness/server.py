"""A real `sealbook serve` process on loopback."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import httpx
import psutil

from .postgres import Cluster

SHARED = Path(__file__).resolve().parents[3] / "shared"
COMMAND = (sys.executable, "-P", "-m", "sealbook")
DATABASES: dict[str, str] = {}
"""By data folder, the PostgreSQL URL that its servers and commands are given."""


def _database_among(command: list[str]) -> dict[str, str]:
    url = next(filter(None, map(DATABASES.get, command)), None)
    return {"SEALBOOK_DATABASE": url} if url else {}


def sealbook(*arguments: object, env: dict[str, str] | None = None) -> subprocess.CompletedProcess:
    command = [*COMMAND, *map(str, arguments)]
    environment = os.environ | _database_among(command) | (env or {})
    return subprocess.run(command, capture_output=True, text=True, timeout=900, env=environment)


def descendants(pid: int) -> list[int]:
    return [child.pid for child in psutil.Process(pid).children(recursive=True)]


class Server:
    """`agent` calls without a key, and `operator` with the operator's."""

    def __init__(
        self,
        data: Path,
        *options: str,
        env: dict[str, str] | None = None,
        database: str | None = None,
    ) -> None:
        if database:
            DATABASES[str(data)] = database
        self.data, self.database = data, DATABASES.get(str(data))
        self.where = (
            "--data",
            str(data),
            *(("--database", self.database) if self.database else ()),
        )
        self._command = [*COMMAND, "serve", *self.where, "--port", "0", *options]
        self._environment = os.environ | (env or {})

    def launch(self) -> None:
        """Returns at once, while the server is still starting."""
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.PIPE, text=True, env=self._environment
        )

    def start(self) -> Self:
        self.launch()
        announced = self.process.stdout.readline()
        if "http://" not in announced:
            raise RuntimeError(f"the server did not start: exit status {self.stop()}")
        self.port = int(announced.rpartition(":")[2])
        self.url = f"http://127.0.0.1:{self.port}"
        self.key = (self.data / "operator.key").read_text().strip()
        self._clients: list[httpx.Client] = []
        self.agent, self.operator = self.client(), self.client(self.key)
        return self

    def client(self, key: str | None = None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        client = httpx.Client(
            base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False
        )
        self._clients.append(client)
        return client

    def stop(self, how: int = signal.SIGTERM) -> int:
        for client in vars(self).pop("_clients", ()):
            client.close()
        self.process.send_signal(how)
        self.process.stdout.close()
        return self.process.wait(timeout=60)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def worker_ids(self) -> list[int]:
        return descendants(self.process.pid)

    def memory_mb(self) -> list[float]:
        """What is resident of the server, then of each of its workers."""
        processes = map(psutil.Process, [self.process.pid, *self.worker_ids()])
        return [process.memory_info().rss / 1e6 for process in processes]

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


@contextmanager
def scratch_store() -> Generator[tuple[Path, str | None]]:
    """A folder beside the checkout, since a temporary one may be in memory, where a sync is free.

    With BENCH_POSTGRES=1, also a database in a throwaway cluster.
    """
    with ExitStack() as parts:
        folder = parts.enter_context(tempfile.TemporaryDirectory(dir=Path(__file__).parent))
        database = None
        if os.environ.get("BENCH_POSTGRES") == "1":
            database = parts.enter_context(Cluster()).new_database()
        yield Path(folder), database


def quiet_server(data: Path, database: str | None, *options: str) -> Server:
    return Server(data, "--log-level", "warning", *options, database=database)


@contextmanager
def scratch_server() -> Generator[Server]:
    with scratch_store() as store, quiet_server(*store, "--empty") as server:
        yield server
