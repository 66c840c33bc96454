"""A worker: it runs the seeds that `serve` hands out, and nothing else."""

import threading
import time
import warnings
from concurrent.futures import wait
from typing import Any
from uuid import uuid4

from bestbefore.config.live import LiveConfig
from bestbefore.dates.moments import SECOND
from bestbefore.engine.broker import TASK, Broker
from bestbefore.engine.planner import SLOW_MS, lost_after_ms
from bestbefore.engine.scheduler import Job
from bestbefore.errors import StoreError
from bestbefore.runtime.logs import SeedLog, describe, guard, log

_LOOK_FOR_WORK_SECONDS = 0.02  # the longest that a free thread stays idle
_RELOAD_SECONDS = 0.5  # two looks take up a changed file within two seconds
_SLOW_SECONDS = SLOW_MS / SECOND


def work(server: LiveConfig, broker: Broker, concurrency: int) -> None:
    """Take runs until SIGTERM or Ctrl-C, and then wait for those under way.

    Up to `concurrency` slow runs carry on in the background, and their threads take other work.
    """
    from celery import signals

    jobs: dict[str, Job] = {}
    worker_id = uuid4().hex

    def may_leave(job: Job) -> bool:
        slow_since = time.monotonic() - _SLOW_SECONDS
        slow = [one for one in list(jobs.values()) if one.started_seconds <= slow_since]
        return not _seconds_left(job) or sum(_seconds_left(one) > 0 for one in slow) <= concurrency

    def run(name: str) -> None:
        config = server.config
        if (seed := config.by_name.get(name)) is None or seed.watched:
            SeedLog(name).error("%s has no source for it; give workers the same file", config.path)
            return
        if job := jobs.get(name):  # another thread would block too
            if not _seconds_left(job):
                SeedLog(name).error(
                    "its run has outlasted its timeout twice over, and still blocks"
                )
            return
        job = jobs[name] = Job(seed, server)
        job.done.add_done_callback(lambda _: jobs.pop(name))
        job.start()
        while wait([job.done], _SLOW_SECONDS).not_done and not may_leave(job):
            pass

    def keep_current() -> None:
        while True:
            try:
                broker.announce(worker_id, concurrency)
                server.note("The broker", None)
            except StoreError as error:
                server.note("The broker", describe(error))
            time.sleep(_RELOAD_SECONDS)
            server.reload()

    def keep_our_logging(**_: object) -> None:
        celery_log = guard("celery")
        celery_log.handlers, celery_log.propagate = log.handlers, False

    def stay_alert(sender: Any, **_: object) -> None:
        # Celery's loop sleeps for a second at a time, and a thread that ends does not wake it.
        sender.timer.call_repeatedly(_LOOK_FOR_WORK_SECONDS, lambda: None)

    warnings.filterwarnings("ignore", "(?s).*--uid")  # advice for Celery's own command
    broker.app.task(name=TASK)(run)
    signals.setup_logging.connect(keep_our_logging, weak=False)
    signals.worker_ready.connect(stay_alert, weak=False)
    threading.Thread(target=keep_current, daemon=True).start()
    worker = broker.app.Worker(
        pool="threads",
        concurrency=concurrency,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    worker.start()
    for job in list(jobs.values()):
        wait([job.done], _seconds_left(job))


def _seconds_left(job: Job) -> float:
    """Return the time until a run is given up, or 0 if it has been."""
    return max(job.started_seconds + lost_after_ms(job.seed) / SECOND - time.monotonic(), 0)
