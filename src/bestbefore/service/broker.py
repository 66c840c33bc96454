"""Celery, with Redis as its broker. Nothing imports this unless the file names a `broker`."""

from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
import redis
from celery import Celery
from kombu.exceptions import KombuError

from bestbefore.core.errors import StoreError
from bestbefore.logs import conceal, describe

QUEUE, TASK = "bestbefore", "bestbefore.run"

_SECONDS = 5


class _Headers(msgspec.Struct):
    id: str = ""


class _Message(msgspec.Struct):
    headers: _Headers


class Broker:
    def __init__(self, url: str) -> None:
        conceal(unquote(urlsplit(url).password or ""), "BROKER_PASSWORD")
        patience = {"socket_timeout": _SECONDS, "socket_connect_timeout": _SECONDS}
        self.app = Celery("bestbefore", broker=url, set_as_current=False)
        self.app.conf.update(
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_transport_options=patience,
            task_default_queue=QUEUE,
            task_ignore_result=True,
            task_publish_retry=False,
            worker_disable_prefetch=True,  # what a worker has taken, it has started
            worker_enable_remote_control=False,
            worker_prefetch_multiplier=1,
        )
        self._redis = redis.Redis.from_url(url, protocol=2, **patience)

    def waiting(self) -> set[str]:
        """The seeds in the queue. Read, not remembered: a restarted broker may have lost it."""
        try:
            messages: Any = self._redis.lrange(QUEUE, 0, -1)
            found = (msgspec.json.decode(message, type=_Message) for message in messages)
            return {message.headers.id.partition("@")[0] for message in found}
        except (redis.RedisError, ValueError) as error:
            raise StoreError(f"the broker failed: {describe(error)}") from error

    def send(self, names: list[str], now: int) -> None:
        try:
            with self.app.producer_or_acquire() as producer:
                for name in names:
                    self.app.send_task(TASK, [name], task_id=f"{name}@{now}", producer=producer)
        except (KombuError, redis.RedisError, OSError) as error:
            raise StoreError(f"the broker failed: {describe(error)}") from error
