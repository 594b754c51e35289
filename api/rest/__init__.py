"""The Agent API over HTTP."""
