"""Uses the console over HTTP, as a browser with no script would."""

import re
from uuid import uuid4

import httpx

from .server import Server


class Visitor:
    def __init__(self, server: Server, key: str | None = None) -> None:
        self.http = server.client()
        self.signed_in = self.http.post("/sign-in", data={"key": key or server.key})
        self.token = re.search(r'name="token" value="(\w+)"', self.page("/studies"))[1]

    def page(self, address: str) -> str:
        return self.http.get(address, follow_redirects=True).raise_for_status().text

    def send(self, address: str, headers: dict | None = None, **fields: object) -> httpx.Response:
        form = {"token": self.token, "nonce": uuid4().hex} | fields
        return self.http.post(address, data=form, headers=headers)
