"""The engine's parts, wired in one place. Commands are functions that take it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from ..domain.events import Head
from ..sandbox.pool import Sandbox
from .judge import Judge
from .keyring import Keyring, add_key, new_secret
from .scenarios.catalog import Catalog
from .sessions.cache import SessionCache
from .store import log
from .store.folder import Folder, write_private
from .store.journal import Journal
from .store.rebuild import bring_up_to_date
from .store.recorder import Recorder
from .store.transaction import Transaction


class Engine:
    def __init__(
        self, folder: Folder, recorder: Recorder, sandbox: Sandbox, judge: Judge | None
    ) -> None:
        self.folder = folder
        self.recorder = recorder
        self.views = recorder.views
        self.journal = Journal(recorder)
        self.sandbox = sandbox
        self.keyring = Keyring(recorder)
        self.catalog = Catalog(recorder)
        self.sessions = SessionCache(recorder, self.catalog, sandbox)
        self.judge = judge
        self.scoring: dict[str, asyncio.Task[None]] = {}
        """The scores being finished, by session."""

    async def close(self) -> None:
        for task in self.scoring.values():
            task.cancel()
        await self.journal.close()
        if self.judge is not None:
            await self.judge.close()


@asynccontextmanager
async def open_engine(
    path: Path, sandbox: Sandbox | None = None, judge: Judge | None = None
) -> AsyncGenerator[Engine]:
    """Opens a store for writing, and creates it where there is none."""
    folder, sandbox = Folder(path), sandbox or Sandbox()
    async with AsyncExitStack() as parts:
        with folder.setting_up():
            recorder = parts.enter_context(closing(Recorder(folder.journal)))
            engine = Engine(folder, recorder, sandbox, judge or Judge.configured())
            parts.push_async_callback(engine.close)
            await parts.enter_async_context(sandbox)
            await _set_up(engine)
        yield engine


async def _set_up(engine: Engine) -> None:
    await bring_up_to_date(engine.recorder, engine.journal)
    if engine.recorder.last_position(log.LOG) < 0:
        created, secret = log.new_log(engine.folder), new_secret()
        write_private(engine.folder.operator_key, secret + "\n")

        def create(transaction: Transaction) -> None:
            transaction.append(Head(log.LOG), log.CREATED, created)
            add_key(transaction, secret, "operator", "first operator", "local")

        await engine.journal.write(create)
    log.signing_key(engine.folder, engine.recorder.event(log.LOG, 0).fields())
