"""`sealbook serve`."""

from typing import TYPE_CHECKING, Annotated

import typer

from .common import DEFAULT_DATA, Data, on_engine, say

if TYPE_CHECKING:
    from ...engine.core import Engine


def serve(
    host: Annotated[str, typer.Option(help="Off loopback, every call needs a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(ge=0, le=65535, help="0 takes a free one.")] = 3000,
    empty: Annotated[bool, typer.Option("--empty", help="No starter library.")] = False,
    data: Data = DEFAULT_DATA,
) -> None:
    """Serve the API. A new store gets the starter library."""
    from ...engine.starter.install import offer_starter_library
    from .. import server

    def announce(url: str) -> None:
        say(f"Sealbook is serving on {url}\nThe operator's key is in {data / 'operator.key'}")

    async def run(engine: "Engine") -> None:
        await offer_starter_library(engine, wanted=not empty)
        await server.serve(engine, listener, announce)

    with server.listen(host, port) as listener:
        on_engine(data, run, create=True)


COMMANDS = (serve,)
