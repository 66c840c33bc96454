"""The executor of `serve` with a broker: it hands what the planner has ready to workers.

Workers report nothing back. A run is waiting while the queue has it, under way while its lease is
held, and over when its record is stored. A seed stays due until then, so none can be lost.
"""

import threading

from bestbefore.config import Config
from bestbefore.config.live import LiveConfig
from bestbefore.dates.moments import SECOND
from bestbefore.engine.broker import Broker
from bestbefore.engine.timetable import Timetable, last_runs
from bestbefore.store.keys import DISPATCH_LOCK, run_lock
from bestbefore.store.leases import new_lease, release

_TIME_TO_START_MS = 2 * SECOND  # between leaving the queue and taking the lease
_LEASE_MS = 15 * SECOND  # outlasts a broker that is slow to answer
_BUSY_PAUSE_SECONDS = 0.01  # after sending, as quick runs empty the short queue at once
_PAUSE_SECONDS = 0.1  # the longest that a free slot goes unnoticed


class Dispatcher:
    """It is driven as `Scheduler` is."""

    def __init__(self, server: LiveConfig, broker: Broker) -> None:
        self._server = server
        self._broker = broker
        self._planner = Timetable()
        self.wake = threading.Event()

    def tick(self) -> float:
        """Hand out what is ready, and return the seconds until the next look."""
        config, now = self._server.config, self._server.now()
        self._planner.refresh(config, now, self._server.runs_requested)
        due = self._planner.next_due()
        has_work = self._planner.running or (due is not None and due <= now)
        lease = new_lease(DISPATCH_LOCK, now, _LEASE_MS)
        if not has_work or config.store.acquire(lease) is None:
            return _PAUSE_SECONDS
        try:
            waiting = self._broker.waiting()
            self._follow_runs(config, waiting, now)
            self._planner.slots = self._broker.capacity() or config.concurrency
            self._planner.queue_ahead = self._planner.slots // 2
            names = [seed.name for seed in self._planner.ready(now) if seed.name not in waiting]
            self._broker.send(names, now)
        finally:
            release(lease, config.store)
        return _BUSY_PAUSE_SECONDS if names else _PAUSE_SECONDS

    def _follow_runs(self, config: Config, waiting: set[str], now: int) -> None:
        """Tell the planner of the runs that have been recorded, or have vanished."""
        seeds = [turn.seed for turn in self._planner.running.values()]
        # Leases first: a run that ends between the two reads is then seen in one of them.
        holders, _ = config.store.read([run_lock(seed) for seed in seeds])
        for (seed, record), holder in zip(last_runs(seeds, config.store), holders, strict=True):
            turn = self._planner.running[seed.name]
            has_vanished = holder is None and now - turn.started > _TIME_TO_START_MS
            if seed.name in waiting:
                turn.started = now
            elif has_vanished or turn.is_done(record, now):
                self._planner.finished(seed.name, record, now)

    def finish(self, seconds: float) -> None:
        """Do nothing: the workers carry on."""
