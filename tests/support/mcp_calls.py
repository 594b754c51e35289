"""MCP as the official client speaks it, and as single requests."""

import asyncio
import json

import httpx
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

STOCK = "application/json, text/event-stream"


def with_client(url, token, act, mode="auto"):
    """What `await act(client)` gives."""

    async def run():
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, verify=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            return await act(client)

    return asyncio.run(run())


def post(url, token, method="tools/list", params=None, headers=None, **envelope):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}} | envelope
    sent = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Accept": STOCK}
    content, headers = json.dumps(message), sent | (headers or {})
    return httpx.post(url, content=content, headers=headers, trust_env=False, verify=False)
