"""The two clients. They have the same methods, and differ in how they wait."""

from typing import Self

from .endpoints.attempts import Attempts
from .endpoints.lessons import Lessons
from .endpoints.operations import Operations
from .endpoints.scenarios import Scenarios
from .endpoints.sessions import Sessions
from .endpoints.stats import Statistics
from .endpoints.studies import Studies
from .transport import DEFAULT_URL, RETRIES, TIMEOUT_S, AsyncTransport, Transport


class _Endpoints(Scenarios, Sessions, Lessons, Attempts, Studies, Statistics, Operations):
    pass


class Client(_Endpoints):
    """The Agent API. Threads may share one. Without a `key` it has the agent role."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        key: str | None = None,
        *,
        retries: int = RETRIES,
        timeout: float = TIMEOUT_S,
    ) -> None:
        self.transport = Transport(url, key, retries=retries, timeout=timeout)

    def close(self) -> None:
        self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Endpoints):
    """`Client` for asyncio: await its methods, and read its lists with `async for`."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        key: str | None = None,
        *,
        retries: int = RETRIES,
        timeout: float = TIMEOUT_S,
    ) -> None:
        self.transport = AsyncTransport(url, key, retries=retries, timeout=timeout)

    async def close(self) -> None:
        await self.transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
