"""The client behind `run.http`: deadlines, retries, a pace for each host, and a second route."""

import asyncio
import math
import threading
import time
from asyncio import sleep
from functools import lru_cache, partial
from io import BytesIO
from typing import IO, Any

import httpx2

from bestbefore.dates.moments import SECOND, minutes
from bestbefore.dates.words import roughly
from bestbefore.errors import ConfigError, FailureKind, FetchError
from bestbefore.fetch.answer import AnswerSample
from bestbefore.fetch.connections import Connections, client_on, client_through_proxy
from bestbefore.fetch.transfer import (
    Response,
    complete,
    error_text,
    exchange,
    refusal,
    shown_url,
    start_of_body,
)
from bestbefore.model.seed import Seed
from bestbefore.runtime import retry
from bestbefore.runtime.logs import SeedLog, describe
from bestbefore.runtime.secrets import Secrets
from bestbefore.verdict.records import host_id

_BLOCKED_STATUSES = (403, 451)  # another route may not be blocked
_LEAST_SILENCE_SECONDS = 30  # after which a request is tried again
_CONNECT_SECONDS = 10
_MOST_AT_ONCE = 100  # requests of one run, each of which holds a file open
_LONGEST_HOLD_SECONDS = 24 * 60 * 60  # a wrong Retry-After must not stop a seed for good
_lock = threading.Lock()
# By host, on the monotonic clock: the latest turn that has been given out, and that was taken.
_booked: dict[str, float] = {}
_sent: dict[str, float] = {}


class Routes:
    """The clients of one run, which all its parts share. The `shared` connections outlive it.

    `transport` stands in for the network.
    """

    def __init__(
        self,
        seed: Seed,
        secrets: Secrets,
        transport: httpx2.AsyncBaseTransport | None = None,
        shared: Connections | None = None,
    ) -> None:
        self.seed = seed
        self.held_until: dict[str, float] = {}  # by `host_id`, on the monotonic clock
        self.asked_to_wait: set[str] = set()  # those whose Retry-After came in this run
        self.first_host: str | None = None
        self.refusals: dict[str, int] = {}  # by `host_id`, how many 429s it last sent in a row
        self.shared: dict[str, Any] = {}  # `run.shared`
        self.received_bytes = 0  # after decompression
        self.secrets = secrets
        self._transport = transport
        self._connections = shared
        self._clients: dict[bool, httpx2.AsyncClient] = {}  # by whether it is the proxy's
        self._to_close: list[httpx2.AsyncClient] = []
        self._names = " ".join([seed.name, *seed.parts])
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)
        self._closed = False

    def client(self, proxied: bool) -> httpx2.AsyncClient:
        """Return the client for the seed's proxy, or the usual one. Each is made on first use."""
        if self._closed:
            raise FetchError("the fetch is over, so it can send no more requests")
        if proxied not in self._clients:
            self._clients[proxied] = self._new_client(proxied)
        return self._clients[proxied]

    def _new_client(self, proxied: bool) -> httpx2.AsyncClient:
        proxy = self.secrets.expand(self.seed.proxy or "") if proxied else None
        connections = self._connections or Connections()
        if self._transport:
            client = client_on(self._transport)
        elif proxy or connections.has_proxy:
            client = client_through_proxy(proxy)
        elif self._connections:
            return client_on(connections)  # closing it would close those of the other runs
        else:
            client = client_on(connections)
        self._to_close.append(client)
        return client

    async def send(
        self, request: httpx2.Request, body: IO[bytes], proxied: bool
    ) -> httpx2.Response:
        """Make one try of a request, and write its answer's body to `body`."""
        client, origin = self.client(proxied), self.seed.origin
        self.secrets.begin_run()  # a fetch function may ask from a thread of its own
        note = partial(self.secrets.note_address, unless_in=self._names)
        async with self._slots:
            return await exchange(client, request, body, origin, note)

    def hold(self, holds: dict[str, int]) -> None:
        """Send nothing to these hosts for so many milliseconds."""
        self.held_until |= {host: time.monotonic() + ms / SECOND for host, ms in holds.items()}

    def held_ms(self, host: str) -> int:
        """Return the milliseconds that are left of a host's hold; 0 if it has none."""
        return max(round((self.held_until.get(host, 0) - time.monotonic()) * SECOND), 0)

    def new_holds(self) -> dict[str, int]:
        """Return the holds that began in this run and outlast it, in milliseconds by host."""
        return {host: ms for host in self.asked_to_wait if (ms := self.held_ms(host))}

    async def aclose(self) -> None:
        """Refuse further requests, and close the connections that are this run's alone."""
        self._closed = True
        while self._to_close:
            await self._to_close.pop().aclose()


@lru_cache
def _host_id(netloc: bytes) -> str:
    return host_id(f"//{netloc.decode()}")


class _RequestFailed(FetchError):
    def __init__(self, problem: str, url: httpx2.URL, kind: FailureKind, status: int | None = None):
        super().__init__(problem, status=status)
        self.kind, self.host = kind, _host_id(url.netloc)
        self.is_transient = status is None or retry.is_transient(status)


class Http:
    """Raises FetchError for whatever is no success. No request outlasts `seconds` from now."""

    def __init__(self, routes: Routes, seconds: float, log: SeedLog) -> None:
        self._routes = routes
        self.seconds = seconds
        self.log = log
        # A little early, so that a fetch can still return what it has without this answer.
        self.deadline = time.monotonic() + seconds - min(seconds / 20, 0.25)
        silence_seconds = max(round(seconds / 3), _LEAST_SILENCE_SECONDS)
        self._timeout = httpx2.Timeout(silence_seconds, connect=_CONNECT_SECONDS)
        self.is_mirrored = routes.seed.origin.mirror is not None
        self.shared = routes.shared
        self.https_headers: dict[str, str] = {}  # go with every request that is encrypted
        self.sent = 0
        self.sample: AnswerSample | None = None  # of the answer to its latest request
        self.crowded_out = False  # the host had no turn for a request

    async def get(self, url: str, **options: Any) -> Response:
        return await self.request("GET", url, **options)

    async def post(self, url: str, **options: Any) -> Response:
        return await self.request("POST", url, **options)

    async def request(self, method: str, url: str, **options: Any) -> Response:
        """`options` are httpx2's: `params`, `headers`, `json`, `data`, `content`.

        Two are ours. `time_share` is the fraction of the time left that the request may take.
        With `max_429s`, it gives up once the host has answered 429 so often in a row in this run.
        """
        body = BytesIO()
        response = await self.download(method, url, body, options, by_code=True)
        return complete(response, body.getvalue())

    async def download(
        self, method: str, url: str, body: IO[bytes], options: dict[str, Any], by_code: bool = False
    ) -> httpx2.Response:
        """As `request`, but write the answer, which may be too large for memory, to `body`."""
        options.setdefault("timeout", self._timeout)
        max_429s = options.pop("max_429s", None)
        spared = (self.deadline - time.monotonic()) * (1 - options.pop("time_share", 1))
        deadline = self.deadline - spared
        try:
            client = self._routes.client(proxied=False)
            request = client.build_request(method, url, **options)
            if request.url.scheme == "https":
                request.headers.update(httpx2.Headers(self.https_headers))
        except httpx2.InvalidURL as error:
            raise ConfigError(f"the URL is not valid ({error}); correct it") from None
        except UnicodeEncodeError:
            raise ConfigError("a header holds more than ASCII; %-escape the rest") from None
        if not 0 <= (request.url.port or 0) < 2**16:
            raise ConfigError(f"there is no port {request.url.port}; correct the URL")
        if by_code:  # the credentials in a file's settings were noted as they were filled in
            sent = start_of_body(request)
            self._routes.secrets.note_request(str(request.url), request.headers.items(), sent)
        self._routes.first_host = self._routes.first_host or _host_id(request.url.netloc)
        if not self._routes.seed.proxy:
            return await self._retried(request, body, deadline, max_429s)
        try:
            return await self._retried(request, body, (time.monotonic() + deadline) / 2, max_429s)
        except _RequestFailed as direct:
            if not direct.is_transient and direct.status not in _BLOCKED_STATUSES:
                raise
            self.log.warning("%s; trying the proxy", direct)
            try:
                return await self._retried(request, body, deadline, proxied=True)
            except _RequestFailed as error:
                error.args = (f"{direct}; through the proxy: {error}",)
                error.body = error.body or direct.body
                raise

    async def _retried(
        self,
        request: httpx2.Request,
        body: IO[bytes],
        deadline: float,
        max_429s: int | None = None,
        proxied: bool = False,
    ) -> httpx2.Response:
        tries = 0
        while True:
            self._check_refusals(request.url, max_429s)
            await self._wait_for_turn(request.url, deadline, proxied)
            self._check_refusals(request.url, max_429s)  # more may have come while it waited
            try:
                return await self._try(request, body, deadline, proxied)
            except _RequestFailed as error:
                tries += 1
                asked_seconds = error.retry_after / SECOND
                wait = retry.pause(tries, asked_seconds) if error.is_transient else None
                if error.retry_after and error.host and not proxied:
                    self._routes.hold({error.host: error.retry_after})
                    self._routes.asked_to_wait.add(error.host)
                if wait is None or time.monotonic() + wait >= deadline:
                    raise
                self.log.info("%s; retrying in %.1f s", error, wait)
                await sleep(wait)

    def _check_refusals(self, url: httpx2.URL, max_429s: int | None) -> None:
        if max_429s and self._routes.refusals.get(_host_id(url.netloc), 0) >= max_429s:
            self.crowded_out = True
            problem = f"HTTP 429 from {url.host} {max_429s} times in a row"
            raise _RequestFailed(f"{problem}, so this run asks no more", url, "answer", 429)

    async def _wait_for_turn(self, url: httpx2.URL, deadline: float, proxied: bool) -> None:
        held_ms = 0 if proxied else self._routes.held_ms(_host_id(url.netloc))
        if time.monotonic() + held_ms / SECOND < deadline:
            if held_ms:
                await sleep(held_ms / SECOND)
            interval = self._routes.seed.request_interval
            if not interval or await take_turn(url.netloc.decode(), interval.ms / SECOND, deadline):
                return
        self.crowded_out = True
        problem = f"the rate limit of {url.host} left no turn for this request in time"
        if held_ms:
            problem += f": it has asked us to wait, for {roughly(minutes(held_ms))} more"
        error = _RequestFailed(problem, url, "answer")
        error.retry_after = held_ms
        raise error

    async def _try(
        self, request: httpx2.Request, body: IO[bytes], deadline: float, proxied: bool
    ) -> httpx2.Response:
        url = request.url
        self.sent, self.sample = self.sent + 1, None
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                response = await self._routes.send(request, body, proxied)
        except (TimeoutError, httpx2.TimeoutException) as error:
            raise _RequestFailed(f"{shown_url(url)} timed out", url, "unreachable") from error
        except (httpx2.UnsupportedProtocol, httpx2.LocalProtocolError) as error:
            raise ConfigError(f"the request is not valid: {describe(error)}") from None
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            problem = f"{shown_url(url)} could not be reached: {describe(error)}"
            raise _RequestFailed(problem, url, "unreachable") from error
        except httpx2.HTTPError as error:
            problem = f"{shown_url(url)} failed: {describe(error)}"
            raise _RequestFailed(problem, url, "answer") from error
        if not proxied:
            refusals, host = self._routes.refusals, _host_id(url.netloc)
            refusals[host] = refusals.get(host, 0) + 1 if response.status_code == 429 else 0
        self.sample = AnswerSample.of(body, response.status_code, response.headers)
        self._routes.received_bytes += self.sample.size
        if response.is_error:
            text, status = error_text(body), response.status_code
            failed = _RequestFailed(refusal(url, response, text), url, "answer", status)
            failed.body = text
            asked = retry.retry_after(response.headers.get("retry-after"), time.time())
            failed.retry_after = round(min(asked, _LONGEST_HOLD_SECONDS) * SECOND)
            raise failed
        if response.status_code == 206 and "range" not in request.headers:
            problem = (
                f"HTTP 206 from {shown_url(url)}: it sent only a part, though we asked for all"
            )
            raise _RequestFailed(problem, url, "answer", 206)
        return response


async def take_turn(host: str, interval_seconds: float, deadline: float) -> bool:
    """Wait for a turn, in order of asking. Return False at once if none comes by the deadline."""
    with _lock:
        turn = max(time.monotonic(), _booked.get(host, -math.inf) + interval_seconds)
        if turn > deadline:
            return False
        _booked[host] = turn
    while True:
        with _lock:  # the request before this one may have left later than it was booked
            now = time.monotonic()
            wait_seconds = max(turn, _sent.get(host, -math.inf) + interval_seconds) - now
            if wait_seconds <= 0:
                _sent[host] = now
                return True
        await sleep(wait_seconds)
