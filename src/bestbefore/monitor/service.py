"""The threads behind `serve` and `Project.running`."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bestbefore.dates.moments import MINUTE, SECOND
from bestbefore.engine.scheduler import Scheduler
from bestbefore.engine.workers import Dispatcher, open_broker
from bestbefore.errors import BestBeforeError
from bestbefore.monitor.alerts import senders
from bestbefore.monitor.sweeper import ServerState, Sweeper
from bestbefore.runtime.logs import describe, log
from bestbefore.runtime.threads import daemons

_MOST_MISSED_SWEEPS = 6  # in a row, before the time counts as not observed
_AFTER_A_FAILURE_SECONDS = 2  # spares a store that is struggling
_TIME_TO_FINISH_SECONDS = 5  # for runs under way; a container is killed 10 s after SIGTERM


@contextmanager
def in_the_background(server: ServerState, *, run: bool = True) -> Iterator[None]:
    """Sweep, reload the file and, with `run`, schedule the seeds, while the block lasts."""
    stopping = threading.Event()
    broker = open_broker(server.config) if run else None
    if broker:
        log.info("runs are handed to workers, through %s", broker.name)
    scheduler = Dispatcher(server, broker) if broker else Scheduler(server)
    max_gap_ms = _longest_observed_gap_ms(server.config.sweep_every.ms)
    sweeper = Sweeper(server, max_gap_ms, is_lasting=True)

    def reload() -> float:
        server.reload()
        return 0.5

    def sweep() -> float:
        began, config = time.thread_time(), server.config
        try:
            report = sweeper.sweep_without_waiting()
        except Exception:
            for listener in server.on_sweep:
                listener(config, None)
            raise
        for_a_large_fleet = 10 * (time.thread_time() - began)
        pause = max(server.config.sweep_every.ms / SECOND, for_a_large_fleet)
        sweeper.observer.max_gap_ms = _longest_observed_gap_ms(round(pause * SECOND))
        for listener in server.on_sweep if report else ():
            listener(config, report)
        return pause

    def repeat(subject: str, turn: Callable[[], float], wake: threading.Event) -> None:
        """Call `turn` until we stop, pausing for the seconds that it returns or until woken."""
        while not stopping.is_set():
            try:
                pause = turn()
                server.note(subject, None)
            except Exception as error:
                if not isinstance(error, BestBeforeError):
                    log.exception("%s met a bug", subject)
                server.note(subject, describe(error))
                pause = _AFTER_A_FAILURE_SECONDS
            if wake.wait(pause) and wake is not stopping:
                wake.clear()

    def started(subject: str, turn: Callable[[], float], wake: threading.Event) -> threading.Thread:
        thread = threading.Thread(
            target=repeat, args=(subject, turn, wake), name="bestbefore", daemon=True
        )
        thread.start()
        return thread

    with daemons.in_use():
        threads = [started("The sweep", sweep, stopping), started("Reloading", reload, stopping)]
        if run:
            threads.append(started("The scheduler", scheduler.tick, scheduler.wake))
        try:
            yield
        finally:
            stopping.set()
            scheduler.wake.set()
            for thread in threads:
                thread.join(2)
            scheduler.finish(_TIME_TO_FINISH_SECONDS)
            sweeper.finish(senders.SEND_DEADLINE_SECONDS)


def _longest_observed_gap_ms(pause_ms: int) -> int:
    """Return how far apart sweeps with this pause may lie, and have watched the time between."""
    return max(MINUTE, _MOST_MISSED_SWEEPS * pause_ms)
