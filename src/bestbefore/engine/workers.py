"""Runs on other machines: the Celery queue, what `serve` puts into it, and a worker.

Workers report nothing back. A run is waiting while the queue has it, under way while its lease is
held, and over when its record is stored. A seed stays due until then, so none can be lost.
"""

import re
import threading
import time
import warnings
from concurrent.futures import wait
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

import msgspec

from bestbefore.config import Config
from bestbefore.config.live import LiveConfig
from bestbefore.dates.moments import SECOND
from bestbefore.engine.planner import SLOW_MS, lost_after_ms
from bestbefore.engine.scheduler import ScheduledRun, SharedLoop, Timetable, last_runs
from bestbefore.errors import ConfigError, StoreError, require
from bestbefore.runtime.logs import SeedLog, describe, guard, log
from bestbefore.runtime.threads import daemons
from bestbefore.store.keys import DISPATCH_LOCK, WORKERS_KEY, new_lease, run_lock
from bestbefore.store.protocol import Unreadable

QUEUE, TASK = "bestbefore", "bestbefore.run"

_TIMEOUT_SECONDS = 5  # for any one exchange with the broker
_PRESENCE_SECONDS = 10  # a worker that has been silent for this long is gone
_OPTIONS = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs"}
_TIME_TO_START_MS = 2 * SECOND  # between leaving the queue and taking the lease
_LEASE_MS = 15 * SECOND  # outlasts a broker that is slow to answer
_BUSY_PAUSE_SECONDS = 0.01  # after sending, as quick runs empty the short queue at once
_PAUSE_SECONDS = 0.1  # the longest that a free slot goes unnoticed
_LOOK_FOR_WORK_SECONDS = 0.02  # the longest that a free thread stays idle
_RELOAD_SECONDS = 0.5  # two looks take up a changed file within two seconds
_SLOW_SECONDS = SLOW_MS / SECOND


class _Headers(msgspec.Struct):
    id: str = ""


class _Message(msgspec.Struct):
    headers: _Headers


def open_broker(config: Config) -> "Broker | None":
    """Return the file's broker, or None if it names none. Nothing is sent yet."""
    if (url := config.text("broker")) is None:
        return None
    try:
        if not re.match("rediss?://", url):
            raise ConfigError("it must be a URL that starts with redis:// or rediss://")
        require("celery", extra="celery")
        return Broker(url)
    except ConfigError as error:
        raise error.of(None, "broker") from None


class Broker:
    """The queue of runs, and the list of workers. Each method may raise StoreError."""

    def __init__(self, url: str) -> None:
        from bestbefore.store.redis import SocketTransport

        self._transport = SocketTransport(url)
        self.name = self._transport.name
        options = parse_qs(urlsplit(url).query)
        if options.keys() - _OPTIONS:
            known = ", ".join(sorted(_OPTIONS))
            raise ConfigError(f"of a URL's options, Celery takes only {known}")
        if url.startswith("rediss:") and "ssl_cert_reqs" not in options:  # or Celery checks none
            url += f"{'&' if options else '?'}ssl_cert_reqs=required"
        self.app = _app(url)

    def waiting(self) -> set[str]:
        """Return the seeds in the queue. It is read each time, as a restart may have emptied it."""
        messages = self._ask("LRANGE", QUEUE, 0, -1)
        try:
            found = (msgspec.json.decode(message, type=_Message) for message in messages)
            return {message.headers.id.partition("@")[0] for message in found}
        except ValueError as error:
            raise self._failed(error) from error

    def announce(self, worker_id: str, concurrency: int) -> None:
        """Count a worker in for the next seconds, by the broker's clock, and drop silent ones."""
        now_seconds = int(self._ask("TIME")[0])
        self._ask("ZADD", WORKERS_KEY, now_seconds, f"{concurrency} {worker_id}")
        self._ask("ZREMRANGEBYSCORE", WORKERS_KEY, 0, now_seconds - _PRESENCE_SECONDS)
        self._ask("EXPIRE", WORKERS_KEY, _PRESENCE_SECONDS)

    def capacity(self) -> int:
        """Return how many runs the workers can have under way together."""
        return sum(int(worker.split()[0]) for worker in self._ask("ZRANGE", WORKERS_KEY, 0, -1))

    def send(self, names: list[str], now: int) -> None:
        """Put a run of each of these seeds at the end of the queue."""
        from kombu.exceptions import KombuError
        from redis import RedisError

        try:
            with self.app.producer_or_acquire() as producer:
                for name in names:
                    self.app.send_task(TASK, [name], task_id=f"{name}@{now}", producer=producer)
        except (KombuError, RedisError, OSError) as error:
            raise self._failed(error) from error

    def _ask(self, *command: str | int) -> Any:
        try:
            (reply,) = self._transport.execute([command], _TIMEOUT_SECONDS)
            if isinstance(reply, Unreadable):
                raise StoreError(reply.reason)
        except StoreError as error:
            raise self._failed(error) from error
        return reply

    def _failed(self, error: Exception) -> StoreError:
        return StoreError(f"the broker {self.name} failed: {describe(error)}")


def _app(url: str) -> Any:
    from celery import Celery

    app = Celery("bestbefore", broker=url, set_as_current=False)
    # Another application's CELERY_BROKER_URL would otherwise win over the file.
    app.connection_for_read = partial(app.connection_for_read, url)
    app.connection_for_write = partial(app.connection_for_write, url)
    app.conf.update(
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
        },
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_disable_prefetch=True,  # what a worker has taken, it has started
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1,
    )
    return app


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
            config.store.release(lease)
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


def work(server: LiveConfig, broker: Broker, concurrency: int) -> None:
    """Take runs until SIGTERM or Ctrl-C, and then wait for those under way.

    Up to `concurrency` slow runs carry on in the background, and their threads take other work.
    """
    from celery import signals

    jobs: dict[str, ScheduledRun] = {}
    worker_id, loop = uuid4().hex, SharedLoop()

    def may_leave(job: ScheduledRun) -> bool:
        slow_since = time.monotonic() - _SLOW_SECONDS
        slow = [one for one in list(jobs.values()) if one.started_seconds <= slow_since]
        return not _seconds_left(job) or sum(_seconds_left(one) > 0 for one in slow) <= concurrency

    def run(name: str) -> None:
        if name not in server.config.by_name:
            server.read_added()
        config = server.config
        if (seed := config.by_name.get(name)) is None or seed.watched:
            SeedLog(name).error("%s has no source for it; give workers the same file", config.path)
            return
        if job := jobs.get(name):  # another thread would block too
            if not _seconds_left(job):
                SeedLog(name).error("its run has outlasted its timeout twice, and still blocks")
            return
        job = jobs[name] = ScheduledRun(seed, server, loop)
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
    with daemons.in_use():
        worker.start()
    for job in list(jobs.values()):
        wait([job.done], _seconds_left(job))


def _seconds_left(job: ScheduledRun) -> float:
    """Return the time until a run is given up, or 0 if it has been."""
    return max(job.started_seconds + lost_after_ms(job.seed) / SECOND - time.monotonic(), 0)
