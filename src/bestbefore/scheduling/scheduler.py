"""The executor of `serve`: it runs what the planner has ready, in this process."""

import threading
from concurrent.futures import wait

from bestbefore.dates.moments import SECOND
from bestbefore.scheduling.job import Job
from bestbefore.scheduling.timetable import Timetable, last_runs
from bestbefore.server_state import ServerState

_LONGEST_PAUSE_SECONDS = 0.5  # to notice a new file, or that a run has become slow
_RELEASE_SECONDS = 2  # for cancelled runs to release their leases


class Scheduler:
    """Call `tick` again after the pause that it returns, or as soon as `wake` is set."""

    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._planner = Timetable()
        self.running: dict[str, Job] = {}
        self.wake = threading.Event()

    def tick(self) -> float:
        """Start what is ready, and return the seconds until the next look."""
        config, now = self._server.config, self._server.now()
        self._planner.slots = config.concurrency
        self._planner.refresh(config, now, self._server.runs_requested)
        # Only the store knows whether a run's record was written.
        if ended := [job.seed for job in self.running.values() if job.done.done()]:
            for seed, record in last_runs(ended, config.store):
                del self.running[seed.name]
                self._planner.finished(seed.name, record, now)
        for seed in self._planner.ready(now):
            job = self.running[seed.name] = Job(seed, self._server)
            job.done.add_done_callback(lambda _: self.wake.set())
        due = self._planner.next_due()
        return min((due - now) / SECOND, _LONGEST_PAUSE_SECONDS) if due else _LONGEST_PAUSE_SECONDS

    def finish(self, seconds: float) -> None:
        """Give the runs under way some time, then cancel them, which releases their leases."""
        jobs = list(self.running.values())
        wait([job.done for job in jobs], seconds)
        for job in jobs:
            job.cancel()
        wait([job.done for job in jobs], _RELEASE_SECONDS)
