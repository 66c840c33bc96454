"""Hands due runs to workers. A seed stays due until a run is recorded, so none can be lost."""

import threading
from heapq import heapify, heappop, heappush
from typing import TYPE_CHECKING

from bestbefore.config import Config
from bestbefore.core.due import jittered
from bestbefore.core.moments import MINUTE, SECOND
from bestbefore.core.records import RunRecord
from bestbefore.runner.lease import lease_on, new_lease, release
from bestbefore.service.live import Live
from bestbefore.service.timetable import last_runs
from bestbefore.stores.store import decoded

if TYPE_CHECKING:
    from bestbefore.service.broker import Broker

_LONGEST_QUEUE = 2000  # the rest wait here, the most overdue first
_TIME_TO_START = 2 * SECOND  # between leaving the queue and taking the lease


class Dispatcher:
    """What `Scheduler` is to a single process."""

    def __init__(self, live: Live, broker: "Broker") -> None:
        self._live = live
        self._broker = broker
        self._config: Config | None = None
        self._read_at = 0
        self._timetable: list[tuple[int, str]] = []
        self._out: dict[str, int] = {}  # due seeds, by when each was last seen in the queue
        self.wake = threading.Event()

    def tick(self) -> float:
        config, now = self._live.config, self._live.now()
        if config is not self._config or not 0 <= now - self._read_at < MINUTE:
            self._out = {name: at for name, at in self._out.items() if name in config.by_name}
            runs = last_runs([s for s in config.seeds if s.name not in self._out], config.store)
            self._timetable = [(jittered(seed, record, now), seed.name) for seed, record in runs]
            heapify(self._timetable)
            self._config, self._read_at = config, now
        while self._timetable and self._timetable[0][0] <= now and len(self._out) < _LONGEST_QUEUE:
            self._out[heappop(self._timetable)[1]] = 0
        lease = new_lease("bestbefore:dispatch", now, 15 * SECOND)
        if self._out and config.store.acquire(lease) is not None:
            try:
                self._hand_out(config, now)
            finally:
                release(lease, config.store)
        return 0.25

    def _hand_out(self, config: Config, now: int) -> None:
        waiting = self._broker.waiting()
        self._out |= dict.fromkeys(waiting & self._out.keys(), now)
        seeds = [config.by_name[name] for name in self._out if name not in waiting]
        keys = [key for seed in seeds for key in (seed.run_key, lease_on(seed, now).key)]
        values, _ = config.store.read(keys)
        ready = []
        for seed, record, holder in zip(seeds, values[::2], values[1::2], strict=True):
            due = jittered(seed, decoded(record, RunRecord, seed.run_key), now)
            if seed.watched or due > now:
                del self._out[seed.name]
                if not seed.watched:
                    heappush(self._timetable, (due, seed.name))
            elif holder is None and now - self._out[seed.name] >= _TIME_TO_START:
                ready.append(seed.name)
            elif holder is not None:
                self._out[seed.name] = 0  # it has started, and may be due again as it ends
        self._out |= dict.fromkeys(ready, now)
        self._broker.send(ready, now)

    def finish(self, seconds: float) -> None:
        """The workers carry on."""
