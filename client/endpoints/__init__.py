"""Each call of the Agent API, described once for both clients."""
