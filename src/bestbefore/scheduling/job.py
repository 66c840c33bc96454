"""A run in the background."""

import asyncio
import time

from bestbefore.core.seed import Seed
from bestbefore.runner.run import OneRun
from bestbefore.runtime.logs import SeedLog, describe
from bestbefore.runtime.threads import daemons, run_blocking
from bestbefore.server_state import ServerState


class Job:
    """It has a thread and an event loop of its own: code that blocks holds up nobody else.

    `done` is a future that never fails; whatever goes wrong is logged.
    """

    def __init__(self, seed: Seed, server: ServerState) -> None:
        self.seed = seed
        self.started_seconds = time.monotonic()
        self._run = OneRun(seed, server.config.store, server.clock)
        self._task: asyncio.Task[object] | None = None
        self.done = daemons.submit(self._work)

    def _work(self) -> None:
        try:
            run_blocking(self._run_if_due())
        except asyncio.CancelledError:
            SeedLog(self.seed.name).warning("the run was abandoned")
        except BaseException as error:
            SeedLog(self.seed.name).error("the run came to nothing: %s", describe(error))

    async def _run_if_due(self) -> None:
        self._task = asyncio.current_task()
        result = await self._run.result(only_if_due=True)
        SeedLog(self.seed.name).debug("%s", result.outcome)

    def cancel(self) -> None:
        """Ask the run to stop and release its lease. Any thread may call this."""
        if self._task and not self._task.done():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
