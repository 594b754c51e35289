"""Which requests are the console's. Its pages and Jinja2 load when the first one comes."""

import asyncio
from importlib import import_module

from starlette.types import ASGIApp, Receive, Scope, Send

from ...engine.core import Engine

SECTIONS = frozenset(
    {"sign-in", "sign-out", "static", "figures", "failures", "review", "lessons", "episodes"}
    | {"attempts", "compare", "scenarios", "studies", "experiments", "executions", "rescores"}
)


def is_page(path: str) -> bool:
    return path == "/" or path[1:].partition("/")[0] in SECTIONS


class Console:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if app is None:
            module = await asyncio.to_thread(import_module, ".app", __package__)
            app = self._app = self._app or module.create_console(self._engine)
        await app(scope, receive, send)
