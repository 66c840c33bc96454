"""A run in the background."""

import asyncio
import time
from concurrent.futures import Future

from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.http.connections import Connections
from bestbefore.runner.places import only_downloads
from bestbefore.runner.run import OneRun
from bestbefore.runtime.logs import SeedLog, describe
from bestbefore.runtime.threads import EndlessLoop, daemons, run_blocking
from bestbefore.server_state import ServerState

_shared_loop, _shared_connections = EndlessLoop(), Connections()


class Job:
    """Runs that only download share one event loop and its connections. Any other has a thread
    and a loop of its own, so that code which blocks holds up nobody else.

    `done` never fails; whatever goes wrong is logged. It gives the record that the run stored or
    found, or None if only the store knows that.
    """

    def __init__(self, seed: Seed, server: ServerState) -> None:
        self.seed = seed
        self.started_seconds = time.monotonic()
        self.done: Future[RunRecord | None] = Future()
        self._task: asyncio.Task[None] | None = None
        self._is_cancelled = False
        self._shares_loop = only_downloads(seed)
        connections = _shared_connections if self._shares_loop else None
        self._run = OneRun(seed, server.config.store, server.clock, connections=connections)

    def start(self) -> None:
        """Begin the run, and return at once."""
        if self._shares_loop:
            _shared_loop.start(self._run_in_shared_loop())
        else:
            daemons.submit(self._run_in_own_loop)

    def cancel(self) -> None:
        """Ask the run to stop and release its lease. Any thread may call this."""
        self._is_cancelled = True
        if self._task and not self._task.done():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def _run_in_own_loop(self) -> None:
        try:
            run_blocking(self._run_if_due())
        except BaseException as error:  # no loop could be made, or a stray task called exit()
            self._log_failure(error)
        self.done.set_result(self._run.record)

    async def _run_in_shared_loop(self) -> None:
        await self._run_if_due()
        self.done.set_result(self._run.record)

    async def _run_if_due(self) -> None:
        self._task = asyncio.current_task()
        try:
            if not self._is_cancelled:
                result = await self._run.result(only_if_due=True)
                SeedLog(self.seed.name).debug("%s", result.outcome)
        except asyncio.CancelledError:
            SeedLog(self.seed.name).warning("the run was abandoned")
        except BaseException as error:  # SystemExit would end the loop, and every run on it
            self._log_failure(error)

    def _log_failure(self, error: BaseException) -> None:
        SeedLog(self.seed.name).error("the run came to nothing: %s", describe(error))
