"""A worker: it runs the seeds that `serve` hands out, and nothing else."""

import threading
import time
import warnings
from concurrent.futures import wait
from typing import Any

from bestbefore.dates.moments import SECOND
from bestbefore.runtime.logs import SeedLog, guard, log
from bestbefore.scheduling.broker import TASK, Broker
from bestbefore.scheduling.job import Job
from bestbefore.server_state import ServerState

_LOOK_FOR_WORK = 0.02  # seconds


def work(server: ServerState, broker: Broker, concurrency: int) -> None:
    """Until SIGTERM or Ctrl-C, after which the runs under way finish."""
    from celery import signals

    jobs: dict[str, Job] = {}

    def run(name: str) -> None:
        config = server.config
        if (seed := config.by_name.get(name)) is None or seed.watched:
            SeedLog(name).error("%s has no source for it; give workers the same file", config.path)
            return
        if name in jobs:  # its lease has lapsed, as its code blocks; another thread would too
            return
        job = jobs[name] = Job(seed, server)
        job.done.add_done_callback(lambda _: jobs.pop(name))
        if wait([job.done], (job.stuck_at - job.started) / SECOND).not_done:
            SeedLog(name).error("its run has outlasted its timeout twice over, and is left behind")

    def keep_current() -> None:
        while True:
            time.sleep(0.5)
            server.reload()

    def keep_our_logging(**_: object) -> None:
        celery_log = guard("celery")
        celery_log.handlers, celery_log.propagate = log.handlers, False

    def stay_alert(sender: Any, **_: object) -> None:
        # Celery's loop sleeps for a second at a time, and a thread that ends does not wake it.
        sender.timer.call_repeatedly(_LOOK_FOR_WORK, lambda: None)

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
