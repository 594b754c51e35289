"""Closed-loop load from one process. HTTP and WebSocket get equally bare clients, so that the
client takes as little as it can of the cores that it shares with the server."""

import asyncio
import statistics
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import orjson
import uvloop

_UPGRADE = (
    b"GET /ws HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: c2VhbGJvb2stYmVuY2htaw==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


Script = Iterable[bytes] | Callable[["_Client"], Iterable[bytes]]
"""Requests, or a generator of them that may read the client's last `answer`."""


class Result(NamedTuple):
    per_second: float
    median_ms: float
    p99_ms: float


def post(path: str, body: object, key: str | None = None) -> bytes:
    data = orjson.dumps(body)
    lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {len(data)}"]
    lines += [f"Authorization: Bearer {key}"] if key else []
    return "\r\n".join([*lines, "", ""]).encode() + data


def text_frame(body: object) -> bytes:
    data = orjson.dumps(body)
    assert len(data) < 126
    return bytes([0x81, 0x80 | len(data), 0, 0, 0, 0]) + data


class _Client(asyncio.Protocol):
    """Sends each request as soon as the last is answered, and checks every answer."""

    def __init__(self, expected: bytes) -> None:
        self._expected = expected
        self._buffer = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def play(self, requests: Script, latencies: list[float] | None) -> asyncio.Future:
        self._requests, self._latencies = (
            iter(requests(self) if callable(requests) else requests),
            latencies,
        )
        self._done = asyncio.get_running_loop().create_future()
        self._send()
        return self._done

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if not _is_whole(self._buffer):
            return
        self.answer, self._buffer = self._buffer, b""
        if self._latencies is not None:
            self._latencies.append(time.perf_counter() - self._sent)
            if self._expected not in self.answer or b'"error":"' in self.answer:
                self._done.set_exception(RuntimeError(f"unexpected answer: {self.answer[:400]!r}"))
                return
        self._send()

    def json(self) -> dict:
        return orjson.loads(self.answer.partition(b"\r\n\r\n")[2])

    def _send(self) -> None:
        request = next(self._requests, None)
        if request is None:
            self._done.set_result(None)
        else:
            self._sent = time.perf_counter()
            self.transport.write(request)


def _is_whole(answer: bytes) -> bool:
    if answer[0] == 0x81:
        short = answer[1] < 126
        return len(answer) >= (2 + answer[1] if short else 4 + int.from_bytes(answer[2:4]))
    head, blank, body = answer.partition(b"\r\n\r\n")
    length = head.partition(b"content-length: ")[2].partition(b"\r")[0]
    return bool(blank) and len(body) >= int(length or 0)


def run(port: int, scripts: list[Script], expected: bytes, *, reset: bytes | None = None) -> Result:
    """One connection for each script. With `reset`, a WebSocket that is sent that frame first."""

    async def main() -> Result:
        connect = asyncio.get_running_loop().create_connection
        clients = [
            (await connect(lambda: _Client(expected), "127.0.0.1", port))[1] for _ in scripts
        ]
        if reset:
            await asyncio.gather(*(client.play([_UPGRADE, reset], None) for client in clients))
        latencies: list[float] = []
        began = time.perf_counter()
        plays = [
            client.play(script, latencies) for client, script in zip(clients, scripts, strict=True)
        ]
        await asyncio.wait_for(asyncio.gather(*plays), 1200)
        seconds = time.perf_counter() - began
        for client in clients:
            client.transport.close()
        cuts = statistics.quantiles(latencies, n=100)
        return Result(len(latencies) / seconds, cuts[49] * 1000, cuts[98] * 1000)

    return uvloop.run(main())


def median(results: list[Result]) -> Result:
    return Result(*map(statistics.median, zip(*results, strict=True)))
