"""The executors that run seeds in this process: `Scheduler` for `serve`, `run_batch` for `run`."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from bestbefore.config import Config
from bestbefore.config.live import LiveConfig
from bestbefore.dates.moments import MINUTE, SECOND
from bestbefore.engine.fetching import only_downloads
from bestbefore.engine.planner import Planner
from bestbefore.engine.previous import has_new_input, input_digests
from bestbefore.engine.result import RunResult
from bestbefore.engine.run import OneRun
from bestbefore.errors import StoreError
from bestbefore.fetch.connections import Connections
from bestbefore.model.graph import dependents_by_input
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog, describe, log
from bestbefore.runtime.threads import BackgroundLoop, daemons, run_blocking
from bestbefore.store.keys import own_key
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.records import RunRecord

_REREAD_MS = MINUTE  # to learn of a seed that was forgotten, or run by hand
_INPUTS_REREAD_MS = 5 * SECOND  # to learn of an input that another program has advanced
_LONGEST_PAUSE_SECONDS = 0.5  # to notice a new file, or that a run has become slow
_RELEASE_SECONDS = 2  # for cancelled runs to release their leases
NewRun = Callable[[Seed, Connections], OneRun]
ShowProgress = Callable[[int, Iterable[str]], None]  # gets the number done, and those under way


def last_runs(seeds: Sequence[Seed], store: Store) -> list[tuple[Seed, RunRecord | None]]:
    """Return the seeds that are not merely watched, each with the record of its last run."""
    fetched = [seed for seed in seeds if not seed.watched]
    if not fetched:
        return []
    values, _ = store.read([own_key(seed, "run") for seed in as_stored(fetched, store)])
    pairs = zip(fetched, values, strict=True)
    return [(seed, decoded(value, RunRecord, own_key(seed, "run"))) for seed, value in pairs]


def outdated(seeds: Sequence[Seed], store: Store) -> list[tuple[Seed, RunRecord]]:
    """Return the seeds whose inputs have advanced since their last run, each with its record."""
    dependents = [seed for seed in seeds if seed.depends_on and not seed.watched]
    if not dependents:
        return []
    runs, digests = last_runs(dependents, store), input_digests(dependents, store)
    return [(s, last) for s, last in runs if last and has_new_input(last, digests[s.name])]


class Timetable(Planner):
    """A planner that reads its seeds' records for itself."""

    def __init__(self) -> None:
        super().__init__()
        self._config: Config | None = None
        self._read_at = self._inputs_read_at = 0
        self._runs_requested = 0
        self._dependents: dict[str, list[Seed]] = {}  # by input
        self._unchecked: set[str] = set()  # the dependents whose inputs may have advanced

    def refresh(self, config: Config, now: int, runs_requested: int = 0) -> None:
        """Plan afresh if the file or the count of requested runs has changed, a minute has passed
        or the clock was set back.
        """
        has_changed = config is not self._config or runs_requested != self._runs_requested
        if has_changed or not 0 <= now - self._read_at < _REREAD_MS:
            self.plan(last_runs(config.seeds, config.store), now)
            self._runs_requested = runs_requested
            self._config, self._read_at = config, now
            self._dependents, self._inputs_read_at = dependents_by_input(config.seeds), 0
        if not 0 <= now - self._inputs_read_at < _INPUTS_REREAD_MS:
            self._unchecked = {s.name for seeds in self._dependents.values() for s in seeds}
            self._inputs_read_at = now
        self._check_inputs(now)

    def finished(self, name: str, record: RunRecord | None, now: int) -> None:
        super().finished(name, record, now)
        self._unchecked.update(seed.name for seed in self._dependents.get(name, ()))
        if name in self._seeds and self._seeds[name].depends_on:
            self._unchecked.add(name)  # its own inputs may have advanced while it ran

    def needs_store(self) -> bool:
        """Return whether `ready` would read from the store."""
        return bool(self._unchecked)

    def ready(self, now: int) -> Iterator[Seed]:
        self._check_inputs(now)
        return super().ready(now)

    def _check_inputs(self, now: int) -> None:
        if self._config and self._unchecked:
            seeds = [self._seeds[name] for name in sorted(self._unchecked) if name in self._seeds]
            for seed, record in outdated(seeds, self._config.store):
                self.input_advanced(seed.name, record, now)
            self._unchecked = set()


class SharedLoop(BackgroundLoop):
    """The event loop of the runs that only download, with their connections."""

    def __init__(self) -> None:
        super().__init__()
        self.connections = Connections()


class ScheduledRun:
    """Runs that only download share one event loop and its connections. Any other has a thread
    and a loop of its own, so that code which blocks holds up nobody else.

    `done` never fails; whatever goes wrong is logged. It gives the record that the run stored or
    found, or None if only the store knows that.
    """

    def __init__(self, seed: Seed, server: LiveConfig, loop: SharedLoop) -> None:
        self.seed = seed
        self.started_seconds = time.monotonic()
        self.done: Future[RunRecord | None] = Future()
        self._task: asyncio.Task[None] | None = None
        self._is_cancelled = False
        self._loop = loop if only_downloads(seed) else None
        self._server, self._run = server, self._new_run(seed, server)

    def _new_run(self, seed: Seed, server: LiveConfig) -> OneRun:
        store, connections = server.config.store, self._loop.connections if self._loop else None
        return OneRun(seed, store, server.clock, server.transport, server.env, connections)

    async def _is_still_wanted(self) -> bool:
        """Return False for an added seed that another server has removed; take up an edit."""
        if not self.seed.origin.is_added:
            return True
        await asyncio.wrap_future(daemons.submit(self._server.read_added))
        if (seed := self._server.config.by_name.get(self.seed.name)) and seed.origin.is_added:
            self._run = self._new_run(seed, self._server)
            return True
        return False

    def start(self) -> None:
        """Begin the run, and return at once."""
        if self._loop:
            self._loop.start(self._run_in_shared_loop())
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
            if not self._is_cancelled and await self._is_still_wanted():
                result = await self._run.result(only_if_due=True, is_patient=True)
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
        self._loop = SharedLoop()
        self.running: dict[str, ScheduledRun] = {}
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
        self._loop.stop(self._loop.connections.aclose, _RELEASE_SECONDS)

    def _start_ready(self, now: int) -> None:
        for seed in () if self._is_finishing else self._planner.ready(now):
            job = self.running[seed.name] = ScheduledRun(seed, self._server, self._loop)
            job.done.add_done_callback(partial(self._on_end, job, self._server.runs_requested))
            job.start()

    def _free_slot(self, name: str, record: RunRecord | None, now: int) -> None:
        del self.running[name]
        self._planner.finished(name, record, now)

    def _on_end(
        self, job: ScheduledRun, runs_requested: int, done: Future[RunRecord | None]
    ) -> None:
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

    def _pass_slot_on(self, job: ScheduledRun, record: RunRecord) -> bool:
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


async def run_batch(
    seeds: Sequence[Seed],
    new_run: NewRun,
    concurrency: int,
    show: ShowProgress,
    *,
    only_if_due: bool,
) -> dict[str, RunResult]:
    """Return each seed's result, without its data. Hosts share `concurrency` slots evenly.

    Inputs run first. With `only_if_due`, a dependent that turns out not to be due has no result.
    If the store fails, the runs under way finish, no more start, and StoreError is raised.
    """
    results: dict[str, RunResult] = {}
    errors: list[StoreError] = []
    # Without records all are due, and while time stands still none is slow: no slot is kept free.
    planner = Planner(concurrency)
    planner.plan([(seed, None) for seed in seeds], now=0)
    connections, run_ended = Connections(), asyncio.Event()

    async def next_seed() -> Seed | None:
        """Return a seed to run, once one is ready; None if no more will be."""
        while not errors:
            seed = next(planner.ready(now=0), None)
            if seed or not planner.running or planner.next_due() is None:
                return seed
            run_ended.clear()
            await run_ended.wait()
        return None

    async def fill_one_slot() -> None:
        while seed := await next_seed():
            show(len(results), planner.running)
            try:
                run = new_run(seed, connections)
                result = await run.result(only_if_due=only_if_due)
                if run.was_due or not seed.depends_on:
                    results[seed.name] = replace(result, data=None)
            except StoreError as error:
                errors.append(error)
            planner.retire(seed.name, now=0)
            run_ended.set()
            show(len(results), planner.running)

    async with aclosing(connections):
        await asyncio.gather(*(fill_one_slot() for _ in range(min(concurrency, len(seeds)))))
    if errors:
        raise errors[0]
    return {seed.name: results[seed.name] for seed in seeds if seed.name in results}
