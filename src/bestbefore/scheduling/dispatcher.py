"""Hands due runs to workers. A seed stays due until a run is recorded, so none can be lost."""

import threading
from heapq import heappop, heappush

from bestbefore.core.due import jittered
from bestbefore.core.records import RunRecord
from bestbefore.dates.moments import SECOND
from bestbefore.loading import Config
from bestbefore.scheduling.broker import Broker
from bestbefore.scheduling.timetable import Queue, Timetable
from bestbefore.server_state import ServerState
from bestbefore.stores.keys import DISPATCH_LOCK, own_key
from bestbefore.stores.leases import lease_on, new_lease, release
from bestbefore.stores.store import decoded

_LONGEST_QUEUE = 2000  # the rest wait here, the most overdue first
_TIME_TO_START = 2 * SECOND  # between leaving the queue and taking the lease


class Dispatcher:
    """What `Scheduler` is to a single process."""

    def __init__(self, server: ServerState, broker: Broker) -> None:
        self._server = server
        self._broker = broker
        self._timetable = Timetable()
        self._upcoming: Queue = []
        self._out: dict[str, int] = {}  # due seeds, by when each may be sent (again)
        self.wake = threading.Event()

    def tick(self) -> float:
        config, now = self._server.config, self._server.now()
        if (runs := self._timetable.news(config, now)) is not None:
            self._out = {name: at for name, at in self._out.items() if name in config.by_name}
            rest = ((seed, record) for seed, record in runs if seed.name not in self._out)
            self._upcoming = sorted((jittered(s, record, now), s.name) for s, record in rest)
        while self._upcoming and self._upcoming[0][0] <= now and len(self._out) < _LONGEST_QUEUE:
            self._out[heappop(self._upcoming)[1]] = now
        lease = new_lease(DISPATCH_LOCK, now, 15 * SECOND)
        if self._out and config.store.acquire(lease) is not None:
            try:
                self._hand_out(config, now)
            finally:
                release(lease, config.store)
        return 0.25

    def _hand_out(self, config: Config, now: int) -> None:
        waiting = self._broker.waiting()
        self._out |= dict.fromkeys(waiting & self._out.keys(), now + _TIME_TO_START)
        seeds = [config.by_name[name] for name in self._out if name not in waiting]
        keys = [key for seed in seeds for key in (own_key(seed, "run"), lease_on(seed, now).key)]
        values, _ = config.store.read(keys)
        ready = []
        for seed, record, holder in zip(seeds, values[::2], values[1::2], strict=True):
            due = jittered(seed, decoded(record, RunRecord, own_key(seed, "run")), now)
            if seed.watched or due > now:
                del self._out[seed.name]
                if not seed.watched:
                    heappush(self._upcoming, (due, seed.name))
            elif holder is not None:
                self._out[seed.name] = now  # it has started, and may be due again as it ends
            elif self._out[seed.name] <= now:
                ready.append(seed.name)
        self._out |= dict.fromkeys(ready, now + _TIME_TO_START)
        self._broker.send(ready, now)

    def finish(self, seconds: float) -> None:
        """The workers carry on."""
