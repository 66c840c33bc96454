"""Keeping connections open between requests, without letting one answer reach another request.

httpx2's own pool uses a connection again though the server has sent more than one answer on it,
and takes the surplus for the answer to the next request.
"""

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple
from urllib.request import getproxies

import httpcore2
import httpx2

from bestbefore.fetch.public import PUBLIC_ONLY, refuse_private_peer
from bestbefore.fetch.transfer import HEADERS_FOR_ANY_HOST, USER_AGENT, start_of_body
from bestbefore.runtime.logs import secrets_in
from bestbefore.runtime.network import explaining_setup, tls_context

_MOST_IDLE = 100  # connections; a process may often have only 1,024 files open
_IDLE_SECONDS = 5  # after which many servers hang up
_LOOK_SECONDS = 0.001  # for bytes that have arrived already, and wait in a buffer below ours


class _Line(httpcore2.AsyncNetworkStream):
    """A connection that knows whether the server has sent more than was asked for.

    It holds back the last byte of each read. The parser asks for that byte only if the answer
    needs it, so a byte that is left shows a surplus.
    """

    def __init__(self, stream: httpcore2.AsyncNetworkStream) -> None:
        self._stream = stream
        self._held = b""

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        received, self._held = self._held or await self._stream.read(max_bytes, timeout), b""
        if len(received) > 1:
            received, self._held = received[:-1], received[-1:]
        return received

    async def is_quiet(self) -> bool:
        """Return whether the line is open, and has no unread byte."""
        try:
            await self.read(1, _LOOK_SECONDS)
        except (httpcore2.ReadTimeout, httpcore2.ReadError) as error:
            return isinstance(error, httpcore2.ReadTimeout)
        return False

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        await self._stream.write(buffer, timeout)

    async def aclose(self) -> None:
        await self._stream.aclose()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


class _Connection(NamedTuple):
    purpose: tuple[object, ...]  # as `_purpose_of` gives it
    line: _Line
    http: httpcore2.AsyncHTTP11Connection


class Connections(httpx2.AsyncBaseTransport):
    """The open connections of one event loop, which any number of runs may share.

    One is used again only for the same host and credentials, and only if it has no unread byte.
    """

    def __init__(self) -> None:
        self._idle: list[_Connection] = []  # the one that has waited longest is first
        self._is_closed = False
        self.has_proxy = any(scheme != "no" for scheme in getproxies())  # in the environment

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, purpose = request.url, _purpose_of(request)
        if url.scheme not in ("http", "https") or not url.host:
            raise httpx2.UnsupportedProtocol("the URL must start with http:// or https://")
        target = httpcore2.URL(
            scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
        )
        outgoing = httpcore2.Request(
            request.method,
            target,
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        with _as_httpx_errors():
            while True:
                connection = await self._reused(purpose) or await _connect(purpose, outgoing)
                try:
                    answer = await connection.http.handle_async_request(outgoing)
                except httpcore2.ConnectionNotAvailable:  # the server has hung up just now
                    continue
                body = _Body(answer, connection, self)
                return httpx2.Response(
                    answer.status, headers=answer.headers, stream=body, extensions=answer.extensions
                )

    async def _reused(self, purpose: tuple[object, ...]) -> _Connection | None:
        while found := next((one for one in reversed(self._idle) if one.purpose == purpose), None):
            self._idle.remove(found)
            is_usable = False
            try:
                is_usable = not found.http.has_expired() and await found.line.is_quiet()
            finally:
                if not is_usable:
                    await found.http.aclose()
            if is_usable:
                return found
        return None

    async def keep(self, connection: _Connection) -> None:
        """Keep a connection whose answer has ended, and close those that have waited too long."""
        if connection.http.is_idle():
            self._idle.append(connection)
        most = 0 if self._is_closed else _MOST_IDLE
        while self._idle and (len(self._idle) > most or self._idle[0].http.has_expired()):
            await self._idle.pop(0).http.aclose()

    async def aclose(self) -> None:
        self._is_closed = True
        while self._idle:
            await self._idle.pop().http.aclose()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, answer: httpcore2.Response, connection: _Connection, owner: Connections):
        self._answer, self._connection, self._owner = answer, connection, owner

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            async for chunk in self._answer.aiter_stream():
                yield chunk

    async def aclose(self) -> None:
        await self._answer.aclose()
        await self._owner.keep(self._connection)


def _purpose_of(request: httpx2.Request) -> tuple[object, ...]:
    """Return a request's host, and all in it that may be a credential."""
    url = request.url
    headers = [pair for pair in request.headers.items() if pair[0] not in HEADERS_FOR_ANY_HOST]
    secrets = secrets_in(f"{url.raw_path.decode()} {start_of_body(request)}")
    return url.scheme, url.netloc, headers, secrets, request.extensions.get(PUBLIC_ONLY)


async def _connect(purpose: tuple[object, ...], request: httpcore2.Request) -> _Connection:
    origin, seconds = request.url.origin, request.extensions.get("timeout", {}).get("connect")
    host, tls = origin.host.decode(), _tls() if origin.scheme == b"https" else None
    stream = await httpcore2.AnyIOBackend().connect_tcp(host, origin.port, seconds)
    if PUBLIC_ONLY in request.extensions:
        await refuse_private_peer(stream, host)
    if tls:
        stream = await stream.start_tls(tls, host, seconds)
    line = _Line(stream)
    return _Connection(purpose, line, httpcore2.AsyncHTTP11Connection(origin, line, _IDLE_SECONDS))


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    """Raise httpx2's error in place of httpcore2's, which has the same name."""
    try:
        yield
    except (httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.TimeoutException) as error:
        raise getattr(httpx2, type(error).__name__)(str(error)) from error


def client_on(transport: httpx2.AsyncBaseTransport) -> httpx2.AsyncClient:
    """Return a client with cookies of its own. It needs no closing, apart from its transport."""
    return httpx2.AsyncClient(transport=transport, headers={"User-Agent": USER_AGENT})


def client_through_proxy(proxy: str | None) -> httpx2.AsyncClient:
    """Return a client for a proxy, or else for those in the environment. The caller closes it.

    It keeps no connection open, as nothing shows whether one has unread bytes.
    """
    with explaining_setup(has_own_proxy=bool(proxy)):
        return httpx2.AsyncClient(
            proxy=proxy,
            verify=_tls(),
            headers={"User-Agent": USER_AGENT},
            limits=httpx2.Limits(max_keepalive_connections=0),
        )


@cache
def _tls() -> ssl.SSLContext:
    context = tls_context()  # loading the certificates takes longer than most runs
    context.set_alpn_protocols(["http/1.1"])
    return context
