"""Redis over Upstash's REST protocol."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import httpx2
import msgspec

from bestbefore.errors import ConfigError, RequestTooLarge, StoreError, start_of
from bestbefore.runtime.logs import conceal, describe
from bestbefore.runtime.network import explaining_setup, tls_context
from bestbefore.runtime.payload import MIB
from bestbefore.runtime.retry import Transient, is_transient, retry_after
from bestbefore.store.keyspace import Command
from bestbefore.store.protocol import Unreadable

_URL, _TOKEN = "UPSTASH_REDIS_REST_URL", "UPSTASH_REDIS_REST_TOKEN"
_LARGEST_BATCH = MIB // 2  # a self-hosted proxy drops a request of over 1 MiB without a word
_MB = 1_000_000
_LARGEST_REQUEST = 10 * _MB  # on Upstash's free and pay-as-you-go plans


class _Reply(msgspec.Struct):
    result: Any = msgspec.UNSET
    error: str | None = None


class UpstashTransport:
    largest_value = 5 * MIB

    def __init__(self, env: Mapping[str, str]) -> None:
        url, token = env.get(_URL, "").strip(), env.get(_TOKEN, "").strip()
        conceal(token, _TOKEN)
        if not url.startswith(("https://", "http://")):
            raise ConfigError(f"export {_URL}, as a URL that starts with https://")
        if not (token and token.isascii() and token.isprintable()):
            raise ConfigError(f"export {_TOKEN}, as the database's REST token")
        self.name = f"upstash ({url})"
        self._pipeline = f"{url.rstrip('/')}/pipeline"
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._lock = threading.Lock()
        self._client: httpx2.Client | None = None

    def execute(self, commands: Sequence[Command], seconds: float) -> list[Any]:
        return [reply for batch in _batches(commands) for reply in self._post(batch, seconds)]

    def _post(self, batch: list[bytes], seconds: float) -> list[Any]:
        body = b"[%b]" % b",".join(batch)
        if len(body) > _LARGEST_REQUEST:
            raise RequestTooLarge(
                f"writing it would take a request of {len(body) / _MB:.1f} MB, over Upstash's limit"
                f" of {_LARGEST_REQUEST // _MB} MB"
            )
        try:
            response = self._open_client().post(self._pipeline, content=body, timeout=seconds)
        except httpx2.InvalidURL as error:
            raise StoreError(f"{_URL} is not valid: {error}") from error
        except httpx2.HTTPError as error:
            raise Transient(describe(error)) from error
        if response.is_success:
            try:
                replies = msgspec.json.decode(response.content, type=list[_Reply])
            except ValueError:
                replies = []  # reported below, with the start of what came
            if len(replies) == len(batch):
                return [_result(reply) for reply in replies]
        problem = f"HTTP {response.status_code}: {start_of(response.text, 200)}".removesuffix(": ")
        if response.is_success or is_transient(response.status_code):
            raise Transient(problem, retry_after(response.headers.get("retry-after"), time.time()))
        raise StoreError(problem)

    def _open_client(self) -> httpx2.Client:
        with self._lock:
            if self._client is None:
                with explaining_setup():
                    self._client = httpx2.Client(headers=self._headers, verify=tls_context())
            return self._client

    def close(self) -> None:
        """Close the connections. The next call opens a new one."""
        with self._lock:
            if self._client is not None:
                self._client.close()
                self._client = None


def _batches(commands: Sequence[Command]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for command in commands:
        encoded = msgspec.json.encode([a.decode() if isinstance(a, bytes) else a for a in command])
        if batch and size + len(encoded) > _LARGEST_BATCH:
            yield batch
            batch, size = [], 0
        batch.append(encoded)
        size += len(encoded) + 1
    yield batch


def _result(reply: _Reply) -> Any:
    if reply.error is not None or reply.result is msgspec.UNSET:
        return Unreadable(reply.error or "the reply has no result")
    return _as_bytes(reply.result)


def _as_bytes(result: Any) -> Any:
    if isinstance(result, list):
        return [_as_bytes(inner) for inner in result]
    return result.encode() if isinstance(result, str) else result
