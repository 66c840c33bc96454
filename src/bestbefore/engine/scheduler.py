"""The executor of `serve`: it runs what the planner has ready, in this process."""

import asyncio
import threading
import time
from concurrent.futures import Future, wait
from functools import partial

from bestbefore.config import Config
from bestbefore.config.live import LiveConfig
from bestbefore.dates.moments import SECOND
from bestbefore.engine.places import only_downloads
from bestbefore.engine.run import OneRun
from bestbefore.engine.timetable import Timetable, last_runs
from bestbefore.fetch.connections import Connections
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog, describe, log
from bestbefore.runtime.threads import EndlessLoop, daemons, run_blocking
from bestbefore.verdict.records import RunRecord

_shared_loop, _shared_connections = EndlessLoop(), Connections()
_LONGEST_PAUSE_SECONDS = 0.5  # to notice a new file, or that a run has become slow
_RELEASE_SECONDS = 2  # for cancelled runs to release their leases


class Job:
    """Runs that only download share one event loop and its connections. Any other has a thread
    and a loop of its own, so that code which blocks holds up nobody else.

    `done` never fails; whatever goes wrong is logged. It gives the record that the run stored or
    found, or None if only the store knows that.
    """

    def __init__(self, seed: Seed, server: LiveConfig) -> None:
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


class Scheduler:
    """Call `tick` again after the pause that it returns, or as soon as `wake` is set."""

    def __init__(self, server: LiveConfig) -> None:
        self._server = server
        self._planner = Timetable()
        self.running: dict[str, Job] = {}
        self.wake = threading.Event()
        self._planning = threading.Lock()  # held to use the planner, or to change `running`
        self._planned_config: Config | None = None
        self._is_finishing = False

    def tick(self) -> float:
        """Start what is ready, and return the seconds until the next look."""
        with self._planning:
            config, now = self._server.config, self._server.now()
            self._planner.slots = config.concurrency
            self._planner.refresh(config, now, self._server.runs_requested)
            self._planned_config = config
            # Only the store knows of a record that was not written, or of a request made since.
            ended = [job.seed for job in self.running.values() if job.done.done()]
            for seed, record in last_runs(ended, config.store):
                self._free_slot(seed.name, record, now)
            self._start_ready(now)
            due = self._planner.next_due()
        return min((due - now) / SECOND, _LONGEST_PAUSE_SECONDS) if due else _LONGEST_PAUSE_SECONDS

    def finish(self, seconds: float) -> None:
        """Give the runs under way some time, then cancel them, which releases their leases."""
        self._is_finishing = True
        jobs = list(self.running.values())
        wait([job.done for job in jobs], seconds)
        for job in jobs:
            job.cancel()
        wait([job.done for job in jobs], _RELEASE_SECONDS)

    def _start_ready(self, now: int) -> None:
        for seed in self._planner.ready(now):
            job = self.running[seed.name] = Job(seed, self._server)
            job.done.add_done_callback(partial(self._on_end, job, self._server.runs_requested))
            job.start()

    def _free_slot(self, name: str, record: RunRecord | None, now: int) -> None:
        del self.running[name]
        self._planner.finished(name, record, now)

    def _on_end(self, job: Job, runs_requested: int, done: Future[RunRecord | None]) -> None:
        """Called in the run's thread, which may be the shared loop's, and so never waits.

        `runs_requested` is the server's count from when the run began.
        """
        is_passed_on = False
        if (record := done.result()) and self._planning.acquire(blocking=False):
            try:
                if runs_requested == self._server.runs_requested:  # or the record may be outdated
                    is_passed_on = self._pass_slot_on(job, record)
            except Exception:
                log.exception("passing on the slot of %s met a bug", job.seed.name)
            finally:
                self._planning.release()
        if not is_passed_on:
            self.wake.set()

    def _pass_slot_on(self, job: Job, record: RunRecord) -> bool:
        """Give a run's slot to a seed that waits for one, which spares waking another thread.

        Returns False if that is left to `tick`.
        """
        if self._is_finishing or self._planned_config is not self._server.config:
            return False
        if self.running.get(job.seed.name) is not job or self._planner.next_due() != 0:
            return False
        now = self._server.now()
        self._free_slot(job.seed.name, record, now)
        if self._planner.needs_store():
            return False
        self._start_ready(now)
        return True
