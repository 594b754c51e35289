"""Hue definitions, and running them over HTTP."""

from uuid import uuid4

from .worlds import ok


def new_key():
    return str(uuid4())


def action(name, entry, collection, params=None, **config):
    """`params` maps names to types. A name that ends in `?` is optional."""
    declared = [
        {"name": key.removesuffix("?"), "type": kind, "required": not key.endswith("?")}
        for key, kind in (params or {}).items()
    ]
    semantics = {"entry": f"hue.{entry}@1", "config": {"collection": collection, **config}}
    return {"name": name, "params": declared, "semantics": semantics}


def definition(collections, *actions, **fields):
    state = {"collections": collections}
    return {"schemaVersion": 1, "state": state, "actions": list(actions), **fields}


ORDERS = definition(
    {"orders": {"o1": {"status": "paid", "total": 25}, "o2": {"status": "sent", "total": 9}}},
    action("get_order", "collection.get", "orders", {"id": "string"}),
    action("list_orders", "collection.list", "orders"),
    action(
        "add_order",
        "collection.create",
        "orders",
        {"total": "number", "note?": "string", "tags?": "string[]"},
        set={"status": "new"},
        setFromParams=["total", "note", "tags"],
    ),
    action(
        "refund",
        "collection.update",
        "orders",
        {"id": "string"},
        set={"status": "refunded"},
        guards=[{"field": "status", "equals": "paid", "error": "not_refundable"}],
    ),
)
GAP = {"provider": "mail", "operation": "send", "code": "missing", "args": {}, "description": "No."}


def new_environment(server):
    body = {"name": "World", "slug": new_key()}
    return ok(server.operator.post("/api/v1/environments", json=body), 201)["id"]


def try_publishing(server, world, environment_id=None):
    path = f"/api/v1/environments/{environment_id or new_environment(server)}/versions"
    return server.operator.post(path, json={"definition": world})


def publish_world(server, world=ORDERS):
    return ok(try_publishing(server, world), 201)["id"]


class WorldRun:
    def __init__(self, server, version_id, **request):
        self.server = server
        self.request = {"idempotencyKey": new_key(), "environmentVersionId": version_id, **request}
        self.started = ok(server.operator.post("/api/v1/environment-runs", json=self.request), 201)
        self.id = self.started["id"]

    def post(self, path, body):
        return self.server.operator.post(f"/api/v1/environment-runs/{self.id}/{path}", json=body)

    def get(self, path="", **query):
        return self.server.operator.get(f"/api/v1/environment-runs/{self.id}{path}", params=query)

    def try_acting(self, name, args=None, key=None):
        body = {"invocationId": key or new_key(), "action": name, "args": args or {}}
        return self.post("actions", body)

    def act(self, name, /, **args):
        return ok(self.try_acting(name, args))

    def see(self, name, /, **args):
        return self.act(name, **args)["observation"]

    def finish(self, status="completed", key=None):
        return self.post("finish", {"idempotencyKey": key or new_key(), "status": status})

    def gap(self, key=None, **changes):
        return self.post("coverage-gap", {"idempotencyKey": key or new_key(), **GAP, **changes})

    def final_state(self):
        ok(self.finish())
        return ok(self.get())["finalState"]["collections"]
