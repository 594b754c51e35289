"""Declaring studies, and playing their trials over HTTP."""

from .worlds import Play, ok

ARMS = [{"agent_name": "a"}, {"agent_name": "a", "use_memory": True}]


class TrialPlay(Play):
    def __init__(self, server, started):
        self.server, self.started = server, started
        self.id = started["session_id"]
        self.path = f"/api/sessions/{self.id}"


class Study:
    def __init__(self, server, scenarios, **plan):
        self.server = server
        body = {"scenarios": scenarios, "arms": ARMS, **plan}
        self.plan = ok(server.operator.post("/api/studies", json=body), 201)
        self.id = self.plan["id"]
        self.path = f"/api/studies/{self.id}"

    def ask(self, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return self.server.operator.post(f"{self.path}/sessions", json=body, headers=headers)

    def take(self, **body):
        return TrialPlay(self.server, ok(self.ask(**body), 201))

    def get(self, part, **query):
        return ok(self.server.operator.get(f"{self.path}/{part}", params=query))


def end(session, result):
    """Plays the counter scenario to that result."""
    if result == "passed":
        session.step()
    if result in ("passed", "failed"):
        return session.submit()
    if result == "abandoned":
        return ok(session.post("abandon", {"cause": "outage"}))
    return None
