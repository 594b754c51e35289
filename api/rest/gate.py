"""Every request's way in. Steps are served here, ahead of the router, which would halve them."""

import logging
import re

import orjson
from starlette.types import ASGIApp, Receive, Scope, Send

from ...domain import limits
from ...domain.errors import SealbookError
from ...domain.requests import Step
from ...domain.validation import validated
from ...engine.core import Engine
from ...engine.receipts import Call
from ...engine.sessions.stepping import take_step
from .access import Access
from .wire import error_response, idempotency_key, read_object

_STEP = re.compile(r"/api/sessions/([^/]+)/step").fullmatch
_JSON = (b"content-type", b"application/json")

log = logging.getLogger(__name__)


class Gate:
    def __init__(self, engine: Engine, access: Access, router: ASGIApp) -> None:
        self._engine = engine
        self._access = access
        self._router = router

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        try:
            caller, key = self._access.caller(scope["path"], headers), idempotency_key(headers)
            step = _STEP(scope["path"]) if scope.get("method") == "POST" else None
            if step:
                request = validated(Step, await read_object(receive, headers, limits.BODY))
                body = orjson.dumps(await take_step(self._engine, step[1], request, key))
                sent = [_JSON, (b"content-length", b"%d" % len(body))]
                await send({"type": "http.response.start", "status": 200, "headers": sent})
                await send({"type": "http.response.body", "body": body})
                return
        except SealbookError as error:
            await error_response(error.status, str(error))(scope, receive, send)
        except Exception:
            log.exception("a step failed")
            await error_response(500, "internal error")(scope, receive, send)
        else:
            scope["call"] = Call(self._engine, caller, key)
            await self._router(scope, receive, send)
