"""Plays the counter with OpenEnv's two stock clients, and prints what they saw."""

import json
import sys

from openenv.core.env_server.mcp_types import CallToolAction, ListToolsAction
from openenv.core.generic_client import GenericEnvClient
from openenv.core.mcp_client import MCPToolClient

url, scenario_id = sys.argv[1], int(sys.argv[2])

with GenericEnvClient(base_url=url).sync() as env:
    generic = {"started": env.reset(scenario_id=scenario_id, seed=7).observation}
    generic["tools"] = [tool["name"] for tool in env.step(ListToolsAction()).observation["tools"]]
    step = env.step(CallToolAction(tool_name="increment", arguments={"by": 2}))
    generic["step"] = [step.observation["result"], step.reward, step.done]
    end = env.step({"type": "call_tool", "tool_name": "submit", "arguments": {"answer": "two"}})
    generic["end"] = [end.reward, end.done]

with MCPToolClient(base_url=url).sync() as env:
    tool = {"started": env.reset(scenario_id=scenario_id).observation.model_dump()}
    tool["tools"] = [each.name for each in env.list_tools()]
    tool["count"] = env.call_tool("increment", by=3)
    tool["error"] = env.step(CallToolAction(tool_name="nothing")).observation.error.error_type
    end = env.step(CallToolAction(tool_name="submit"))
    tool["end"] = [end.reward, end.done, env.state().step_count]

print(json.dumps([generic, tool]))
