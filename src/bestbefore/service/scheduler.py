"""Starts each seed's run when it is due. What it knows can always be read again from the store."""

import asyncio
import threading
from concurrent.futures import Future, wait
from heapq import heapify, heappop, heappush

from bestbefore.config import Config
from bestbefore.core.due import jittered
from bestbefore.core.moments import MINUTE, SECOND
from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.logs import SeedLog, describe
from bestbefore.runner.run import OneRun
from bestbefore.runner.threads import daemons, run_blocking
from bestbefore.service.live import Live
from bestbefore.service.timetable import last_runs

_REREAD = MINUTE  # to learn of a seed that was forgotten, or run by hand
_SLOW = 10 * SECOND
_AFTER_NO_RUN = 5 * SECOND
_STUCK = 2 * MINUTE  # past twice its timeout


class _Job:
    """A run with a thread and an event loop of its own: code that blocks holds up nobody else."""

    def __init__(self, seed: Seed, live: Live, slow: bool) -> None:
        self.seed, self.slow = seed, slow
        self.started = live.now()
        self.stuck_at = self.started + 2 * seed.timeout.ms + _STUCK
        self._run = OneRun(seed, live.config.store, live.clock)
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


class Scheduler:
    """Seeds that were slow last time queue apart, and may fill only three quarters of the slots."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self._config: Config | None = None
        self._read_at = 0
        self._queues: dict[bool, list[tuple[int, str]]] = {False: [], True: []}  # by slowness
        self.running: dict[str, _Job] = {}
        self.wake = threading.Event()

    def tick(self) -> float:
        """Start what is due, and return the seconds until something more will be."""
        config, now = self._live.config, self._live.now()
        for name, job in list(self.running.items()):
            if job.done.done():
                del self.running[name]
                self._enqueue(job.seed, job.done.result(), now, job.slow)
        if config is not self._config or not 0 <= now - self._read_at < _REREAD:
            self._reread(config, now)
        while ready := [queue for queue in self._open_queues(config, now) if queue[0][0] <= now]:
            queue = min(ready, key=lambda queue: queue[0])
            seed = config.by_name.get(heappop(queue)[1])
            if seed and not seed.watched:
                job = self.running[seed.name] = _Job(seed, self._live, queue is self._queues[True])
                job.done.add_done_callback(lambda _: self.wake.set())
        upcoming = (queue[0][0] - now for queue in self._open_queues(config, now))
        return min(upcoming, default=SECOND) / SECOND

    def _open_queues(self, config: Config, now: int) -> list[list[tuple[int, str]]]:
        active = [job for job in self.running.values() if job.stuck_at > now]
        slow = sum(job.slow or now - job.started > _SLOW for job in active)
        # A host that begins to hang fills slots with seeds that were quick. They get company.
        surprises = min(slow - sum(job.slow for job in active), config.concurrency)
        room = {False: len(active) - surprises < config.concurrency}
        room[True] = len(active) < config.concurrency and slow < config.concurrency * 0.75
        return [queue for slow, queue in self._queues.items() if queue and room[slow]]

    def _enqueue(self, seed: Seed, record: RunRecord | None, now: int, slow: bool) -> None:
        if record is None:  # another process has the lease, or the store is away
            heappush(self._queues[slow], (now + _AFTER_NO_RUN, seed.name))
        else:
            heappush(self._queues[_is_slow(record)], (jittered(seed, record, now), seed.name))

    def _reread(self, config: Config, now: int) -> None:
        queues: dict[bool, list[tuple[int, str]]] = {False: [], True: []}
        for seed, record in last_runs(config.seeds, config.store):
            if seed.name not in self.running:
                queues[_is_slow(record)].append((jittered(seed, record, now), seed.name))
        for queue in queues.values():
            heapify(queue)
        self._queues, self._config, self._read_at = queues, config, now

    def finish(self, seconds: float) -> None:
        """Give the runs under way some time, then cancel them, which releases their leases."""
        jobs = list(self.running.values())
        wait([job.done for job in jobs], seconds)
        for job in jobs:
            job.cancel()
        wait([job.done for job in jobs], 2)


def _is_slow(record: RunRecord | None) -> bool:
    return record is not None and record.last.duration_ms > _SLOW
