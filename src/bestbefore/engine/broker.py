"""Celery, with Redis as its broker. It is imported only if the file names a `broker`."""

import re
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec

from bestbefore.config import Config
from bestbefore.errors import ConfigError, StoreError, require
from bestbefore.runtime.logs import describe
from bestbefore.store.keys import WORKERS_KEY
from bestbefore.store.protocol import Unreadable

QUEUE, TASK = "bestbefore", "bestbefore.run"

_TIMEOUT_SECONDS = 5  # for any one exchange with the broker
_PRESENCE_SECONDS = 10  # a worker that has been silent for this long is gone
_OPTIONS = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs"}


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
            raise ConfigError(
                f"of a URL's options, Celery takes only {', '.join(sorted(_OPTIONS))}"
            )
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
