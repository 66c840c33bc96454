"""Redis over its own protocol."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from hiredis import pack_command
from redis.backoff import NoBackoff
from redis.exceptions import ClusterDownError, MasterDownError, NoPermissionError, TryAgainError
from redis.retry import Retry

from bestbefore.errors import ConfigError, StoreError
from bestbefore.runtime.logs import conceal
from bestbefore.runtime.payload import MIB
from bestbefore.runtime.retry import Transient
from bestbefore.store.keyspace import Command, Replica
from bestbefore.store.protocol import Unreadable

_pack: Any = pack_command  # redis-py takes longer over a sweep's commands than Redis does
_COMMANDS_AT_ONCE = 500
_PASSING_REFUSALS = (MasterDownError, ClusterDownError, TryAgainError)


class SocketTransport:
    largest_value = 64 * MIB

    def __init__(self, url: str) -> None:
        self._url = url
        self._pools: dict[float, redis.ConnectionPool] = {}  # a timeout belongs to a connection
        try:
            parts = urlsplit(url)
            self._pool(0).make_connection()
        except (ValueError, TypeError, redis.RedisError):
            # Not quoted: a password with a stray character in it is the likeliest cause.
            problem = "it is not a valid Redis URL; write redis://HOST:6379/0"
            hint = "with any :PASSWORD@ before HOST and / ? # in it %-escaped"
            raise ConfigError(f"{problem}, {hint}") from None
        conceal(unquote(parts.password or ""), "REDIS_PASSWORD")
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def execute(self, commands: Sequence[Command], seconds: float) -> list[Any]:
        pool = self._pool(seconds)
        try:
            connection: Any = pool.get_connection()
            try:
                connection.send_packed_command(_packed(commands))
                replies = _replies(connection, len(commands))
                if isinstance(replies[0], Unreadable):
                    connection.disconnect()  # a full Redis counts a refused request until then
                return replies
            except BaseException:
                connection.disconnect()  # it may hold replies that would answer the next call
                raise
            finally:
                pool.release(connection)
        except redis.ReadOnlyError as error:
            raise Replica from error
        except _PASSING_REFUSALS as error:
            raise Transient(str(error)) from error
        except (redis.AuthenticationError, redis.ResponseError) as error:
            raise StoreError(str(error)) from error
        except (redis.RedisError, OSError) as error:
            raise Transient(str(error)) from error

    def _pool(self, seconds: float) -> redis.ConnectionPool:
        if seconds not in self._pools:
            self._pools[seconds] = redis.ConnectionPool.from_url(
                self._url,
                socket_timeout=seconds,
                socket_connect_timeout=seconds,
                max_connections=10_000,
                retry=Retry(NoBackoff(), 0),  # the store has the one retry policy
                protocol=2,  # with the next line, a new connection needs no greeting
                driver_info=None,
                redis_connect_func=_greet if self._url.startswith("rediss:") else None,
            )
        return self._pools[seconds]

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.disconnect()


def _greet(connection: Any) -> None:
    """Open a TLS connection with one exchange, which reads the server's session tickets.

    Left unread, they look to redis-py like a stray reply, and it refuses the connection.
    """
    connection.on_connect()
    connection.send_command("PING")
    _replies(connection, 1)  # a refusal of PING serves as well


def _packed(commands: Sequence[Command]) -> Iterator[bytes]:
    """Yield the commands as they are sent, in pieces, so that the server can start on the first."""
    for start in range(0, len(commands), _COMMANDS_AT_ONCE):
        yield b"".join(map(_pack, map(tuple, commands[start : start + _COMMANDS_AT_ONCE])))


def _replies(connection: Any, number: int) -> list[Any]:
    """Return the next replies, with Unreadable for a command that was refused."""
    replies, read = [], connection.read_response
    for _ in range(number):
        try:
            replies.append(read())
        except (redis.ReadOnlyError, *_PASSING_REFUSALS):
            raise  # which ends the connection: after a failover, a new one finds the primary
        except NoPermissionError as error:
            replies.append(Unreadable(f"NOPERM {error}"))  # redis-py takes the code off
        except redis.ResponseError as error:
            replies.append(Unreadable(str(error)))
    return replies
