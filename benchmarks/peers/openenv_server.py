"""OpenEnv's stock in-memory server, with the small world's tool in Python.

Run by the peers' interpreter as `openenv_server.py SOCKET_FD step|step_async`. `step` is how its
documentation writes an environment; `step_async` spares it a thread for each session.
"""

import socket
import sys

import uvicorn
from openenv.core.env_server.http_server import create_fastapi_app
from openenv.core.env_server.interfaces import Environment
from openenv.core.env_server.types import Action, Observation, State


class Restock(Action):
    item: str
    amount: int


class Stock(Observation):
    item: str = ""
    stock: int = 0


class Warehouse(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed=None, episode_id=None, **_):
        self.stock, self.moves = {f"item-{n}": 0 for n in range(10)}, 0
        return Stock()

    def step(self, action, timeout_s=None, **_):
        self.stock[action.item] += action.amount
        self.moves += 1
        return Stock(item=action.item, stock=self.stock[action.item])

    @property
    def state(self):
        return State(step_count=self.moves)


class AsyncWarehouse(Warehouse):
    async def step_async(self, action, timeout_s=None, **_):
        return self.step(action)


if __name__ == "__main__":
    world = {"step": Warehouse, "step_async": AsyncWarehouse}[sys.argv[2]]
    app = create_fastapi_app(world, Restock, Stock, max_concurrent_envs=1024)
    config = uvicorn.Config(app, log_level="critical", access_log=False, ws_ping_interval=None)
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
