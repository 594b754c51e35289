"""Every request's way in: who is calling, and under what idempotency key."""

from starlette.types import ASGIApp, Receive, Scope, Send

from ...domain.errors import SealbookError
from ...engine.core import Engine
from ...engine.receipts import Call
from .access import Access
from .wire import Headers, error_response, idempotency_key


class Gate:
    def __init__(self, engine: Engine, access: Access, router: ASGIApp) -> None:
        self._engine = engine
        self._access = access
        self._router = router

    def admit(self, path: str, headers: Headers) -> Call:
        return Call(self._engine, self._access.caller(path, headers), idempotency_key(headers))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            scope["call"] = self.admit(scope["path"], dict(scope["headers"]))
        except SealbookError as error:
            await error_response(error.status, str(error))(scope, receive, send)
        else:
            await self._router(scope, receive, send)
