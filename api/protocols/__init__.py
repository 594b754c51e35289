"""MCP and OpenEnv, which only translate onto a session's step, submit and abandon."""
