"""A run in the background."""

import asyncio
from concurrent.futures import Future

from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.runner.run import OneRun
from bestbefore.runtime.logs import SeedLog, describe
from bestbefore.runtime.threads import daemons, run_blocking
from bestbefore.server_state import ServerState

_GRACE = 5000  # milliseconds


class Job:
    """It has a thread and an event loop of its own: code that blocks holds up nobody else."""

    def __init__(self, seed: Seed, server: ServerState) -> None:
        self.seed = seed
        self.started = server.now()
        self.stuck_at = self.started + 2 * seed.timeout.ms + _GRACE  # from when it counts as lost
        self._run = OneRun(seed, server.config.store, server.clock)
        self._task: asyncio.Task[object] | None = None
        self.done: Future[RunRecord | None] = daemons.submit(self._work)

    def _work(self) -> RunRecord | None:
        try:
            run_blocking(self._awaited())
            return self._run.record
        except asyncio.CancelledError:
            SeedLog(self.seed.name).warning("the run was abandoned")
        except BaseException as error:
            SeedLog(self.seed.name).error("the run came to nothing: %s", describe(error))
        return None

    async def _awaited(self) -> None:
        self._task = asyncio.current_task()
        result = await self._run.result(only_if_due=True)
        SeedLog(self.seed.name).debug("%s", result.outcome)

    def cancel(self) -> None:
        if self._task and not self._task.done():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
