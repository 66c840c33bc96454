"""Starts each seed's run when it is due. What it knows can always be read again from the store."""

import threading
from concurrent.futures import wait
from heapq import heappop, heappush

from bestbefore.core.due import jittered
from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import SECOND
from bestbefore.scheduling.job import Job
from bestbefore.scheduling.timetable import Queue, Timetable
from bestbefore.server_state import ServerState

_SLOW = 10 * SECOND
_AFTER_NO_RUN = 5 * SECOND


class Scheduler:
    """Seeds that were slow last time queue apart, and may fill only three quarters of the slots."""

    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._timetable = Timetable()
        self._quick: Queue = []
        self._slow: Queue = []
        self._known_slow: set[str] = set()
        self.running: dict[str, Job] = {}
        self.wake = threading.Event()

    def tick(self) -> float:
        """Start what is due, and return the seconds until something more will be."""
        config, now = self._server.config, self._server.now()
        for name, job in list(self.running.items()):
            if job.done.done():
                del self.running[name]
                if record := job.done.result():
                    self._enqueue(job.seed, record, now)
                else:  # another process has the lease, or the store is away
                    heappush(self._queue_of(name), (now + _AFTER_NO_RUN, name))
        if (runs := self._timetable.news(config, now)) is not None:
            self._quick, self._slow = [], []
            for seed, record in runs:
                if seed.name not in self.running:
                    self._enqueue(seed, record, now)
        while (queue := self._next_queue(config.concurrency, now)) and queue[0][0] <= now:
            due = config.by_name.get(heappop(queue)[1])
            if due and not due.watched:
                job = self.running[due.name] = Job(due, self._server)
                job.done.add_done_callback(lambda _: self.wake.set())
        return (queue[0][0] - now) / SECOND if queue else 1

    def _enqueue(self, seed: Seed, record: RunRecord | None, now: int) -> None:
        if record and record.last.duration_ms > _SLOW:
            self._known_slow.add(seed.name)
        else:
            self._known_slow.discard(seed.name)
        heappush(self._queue_of(seed.name), (jittered(seed, record, now), seed.name))

    def _queue_of(self, name: str) -> Queue:
        return self._slow if name in self._known_slow else self._quick

    def _next_queue(self, slots: int, now: int) -> Queue | None:
        """Of those that have room, the one with the most overdue seed."""
        active = [job for job in self.running.values() if job.stuck_at > now]
        expected = sum(job.seed.name in self._known_slow for job in active)
        surprises = sum(
            job.seed.name not in self._known_slow and now - job.started > _SLOW for job in active
        )
        with_room = []
        # A host that begins to hang fills slots with seeds that were quick; others start beside.
        if len(active) < slots + min(surprises, slots):
            with_room.append(self._quick)
        if len(active) < slots and expected + surprises < 0.75 * slots:
            with_room.append(self._slow)
        return min(filter(None, with_room), key=lambda queue: queue[0], default=None)

    def finish(self, seconds: float) -> None:
        """Give the runs under way some time, then cancel them, which releases their leases."""
        jobs = list(self.running.values())
        wait([job.done for job in jobs], seconds)
        for job in jobs:
            job.cancel()
        wait([job.done for job in jobs], 2)
