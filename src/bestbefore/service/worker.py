"""A worker: it runs the seeds that `serve` hands out, and nothing else."""

import threading
import time
from typing import Any

from bestbefore.core.errors import StoreError
from bestbefore.logs import SeedLog, guard, log
from bestbefore.runner.run import OneRun
from bestbefore.runner.threads import run_blocking
from bestbefore.service.broker import TASK, Broker
from bestbefore.service.live import Live

_LOOK_FOR_WORK = 0.02  # seconds


def work(live: Live, broker: Broker, concurrency: int) -> int:
    """Until SIGTERM or Ctrl-C, after which the runs under way finish."""
    from celery import signals

    def run(name: str) -> None:
        config = live.config
        if (seed := config.by_name.get(name)) is None or seed.watched:
            SeedLog(name).error("%s has no source for it; give workers the same file", config.path)
            return
        try:
            run_blocking(OneRun(seed, config.store, live.clock).result(only_if_due=True))
        except StoreError as error:  # it is still due, and will be handed out again
            SeedLog(name).error("the run came to nothing: %s", error)

    def keep_current() -> None:
        while True:
            time.sleep(0.5)
            live.reload()

    def keep_our_logging(**_: object) -> None:
        celery_log = guard("celery")
        celery_log.handlers, celery_log.propagate = log.handlers, False

    def stay_alert(sender: Any, **_: object) -> None:
        # Celery's loop sleeps for a second at a time, and a thread that ends does not wake it.
        sender.timer.call_repeatedly(_LOOK_FOR_WORK, lambda: None)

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
    return int(worker.exitcode or 0)
