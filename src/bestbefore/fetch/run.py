"""`run`, the one argument of a fetch function; and how it asks whether an answer has changed."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import aclosing
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace
from xxhash import xxh3_128

from bestbefore import __version__
from bestbefore.dates.moments import SECOND, from_ms, wall_ms
from bestbefore.dates.periods import Stamp
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import AnswerSample, Download, Remarks
from bestbefore.fetch.client import Http, Routes
from bestbefore.fetch.transfer import Response
from bestbefore.model.seed import Hook, Seed
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.payload import MIB, digest
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import Overdue, in_stoppable_thread, in_thread, run_blocking, within
from bestbefore.store.versions import File
from bestbefore.verdict.records import Validator

_LONGEST_ETAG = 500  # characters; it is stored with every publish
T = TypeVar("T")


class Unchanged(Exception):
    """The copy which we hold is still the latest: the server says so, or has sent it again."""


class Conditional:
    """For one request. `validator` is what the next may go by, once this answer is published."""

    def __init__(self, known: Validator | None, now: int) -> None:
        self._known = known if known and (known.etag or known.last_modified) else None
        self._known_body = known.body if known else None
        self._now = now
        self._request = ""
        self.validator: Validator | None = None

    def headers(self, request: object) -> dict[str, str]:
        """Return the conditional headers; none, unless the request is the same as last time."""
        self._request = digest(repr(request))
        if self._known is None or self._known.request != self._request:
            self._known = None
            return {}
        pairs = {"If-None-Match": self._known.etag, "If-Modified-Since": self._known.last_modified}
        return {name: value for name, value in pairs.items() if value}

    def is_about_another(self, status: int, url: str) -> bool:
        """Return whether a 304 came from another URL than our copy did, and so says nothing."""
        return status == 304 and self._known is not None and self._known.resource != digest(url)

    def take(self, status: int, headers: Mapping[str, str], url: str) -> None:
        """Raise Unchanged for a 304 that was asked for. `url` answered, after any redirects."""
        if status == 304 and self._known and not self.is_about_another(status, url):
            self.validator = self._known
            raise Unchanged
        etag, modified = headers.get("etag", ""), headers.get("last-modified", "")
        usable = etag.isascii() and etag.isprintable() and len(etag) < _LONGEST_ETAG
        # One from the future would hide every change until then; and one from the very second of
        # the answer, a change later in that second.
        settled = modified and _moment(modified) < min(self._now, _moment(headers.get("date", "")))
        found = Validator(
            self._request,
            etag if usable and etag else None,
            modified if settled else None,
            resource=digest(url),
            plain_at=self._now,
        )
        self.validator = found if found.etag or found.last_modified else None

    def take_body(self, found: Download) -> None:
        """Raise Unchanged for the very bytes that the served copy was read from."""
        body = xxh3_128(f"{__version__} {found.content_type}".encode())  # a new reader reads anew
        while piece := found.file.read(MIB):
            body.update(piece)
        found.file.seek(0)
        self.validator = replace(self.validator or Validator(), body=body.hexdigest())
        if self.validator.body == self._known_body:
            raise Unchanged


def _moment(text: str) -> float:
    try:
        return parsedate_to_datetime(text).timestamp() * SECOND if text.isascii() else float("inf")
    except (ValueError, OverflowError):  # no date, so none to rely on
        return float("inf")


class Stored(Protocol):
    """What a run may ask of the store."""

    @property
    def first_dates(self) -> Mapping[str, Stamp]:
        """The date under which each known item first appeared."""

    def data(self) -> Any: ...

    def input_data(self, name: str) -> Any: ...


class _NothingStored:
    first_dates: Mapping[str, Stamp] = {}

    def data(self) -> None:
        return None

    def input_data(self, name: str) -> None:
        raise FetchError(f"there is no store to read the input {name} from")


class _RunBase:
    def __init__(self, now: datetime, log: SeedLog, secrets: Secrets, previous: Stored) -> None:
        self.now = now
        self.log = log
        self.secrets = secrets
        self._previous = previous

    def secret(self, name: str) -> str:
        """An environment variable, redacted everywhere from now on. ConfigError if it is unset."""
        return self.secrets.get(name)


class Run(_RunBase):
    """What an `async def` fetch is given: `http`, `now`, `log`, `secret`, `previous`, `input`."""

    def __init__(
        self,
        http: Http,
        now: datetime,
        log: SeedLog,
        secrets: Secrets,
        previous: Stored,
        conditional: Conditional,
    ) -> None:
        super().__init__(now, log, secrets, previous)
        self.http = http
        self.shared = http.shared
        self.conditional = conditional
        self.remarks = Remarks()
        self.first_dates = previous.first_dates
        self.sample: AnswerSample | None = None  # of a file or a command's output
        self.files: list[File] = []  # to be kept, one for each page

    async def in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        """Return what a function gives, from a thread that is stopped if the run is."""
        return await in_stoppable_thread(work, *arguments)

    async def previous(self) -> Any:
        """The stored data, or None if there is none."""
        return await in_thread(self._previous.data)

    async def input(self, name: str) -> Any:
        """The stored data of a seed in `depends_on`, or None if there is none."""
        return await in_thread(self._previous.input_data, name)


class BlockingRun(_RunBase):
    """What a plain `def` fetch is given: the same, without `await`."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.now, run.log, run.secrets, run._previous)
        self.http = BlockingHttp(run.http)
        self.shared = run.shared

    def previous(self) -> Any:
        return self._previous.data()

    def input(self, name: str) -> Any:
        return self._previous.input_data(name)


class BlockingHttp:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._loop = asyncio.get_running_loop()
        self._requests: set[Future[Response]] = set()
        self._abandoned = False

    def get(self, url: str, **options: Any) -> Response:
        return self.request("GET", url, **options)

    def post(self, url: str, **options: Any) -> Response:
        return self.request("POST", url, **options)

    def request(self, method: str, url: str, **options: Any) -> Response:
        if self._abandoned:
            raise SystemExit  # ends the thread, even inside a loop that catches Exception
        request = self._http.request(method, url, **options)
        future = asyncio.run_coroutine_threadsafe(request, self._loop)
        self._requests.add(future)
        try:
            return future.result()
        finally:
            self._requests.discard(future)

    def abandon(self) -> None:
        self._abandoned = True
        for future in list(self._requests):
            future.cancel()


async def call(fetch: Hook, run: Run) -> Any:
    """Call a fetch function of either kind; a plain one gets a thread."""
    if inspect.iscoroutinefunction(fetch) or inspect.iscoroutinefunction(type(fetch).__call__):
        return await fetch(run)
    blocking = BlockingRun(run)
    try:
        data = await in_stoppable_thread(fetch, blocking)
    finally:
        blocking.http.abandon()
    if not inspect.isawaitable(data):
        return data
    # `lambda run: fetch_topic(run, "cyber")` looked plain, but what it returned will await `run`.
    vars(blocking).update(http=run.http, previous=run.previous, input=run.input)
    return await data


def fetch_once(
    seed: Seed,
    fetch: Callable[[Run], Coroutine[Any, Any, T]],
    secrets: Secrets,
    now: int | None = None,
) -> T:
    """Return what a function gives when called as the seed's fetch, with no store and no past."""

    async def once(at: int) -> T:
        secrets.begin_run()
        async with aclosing(Routes(seed, secrets)) as routes:
            http = Http(routes, seed.timeout.ms / SECOND, SeedLog(seed.name))
            run = Run(http, from_ms(at), http.log, secrets, _NothingStored(), Conditional(None, at))
            try:
                return await within(http.seconds, fetch(run))
            except Overdue:
                raise timed_out(seed) from None

    return run_blocking(once(now or wall_ms()))


def timed_out(seed: Seed) -> FetchError:
    return FetchError(f"the fetch timed out (timeout: {seed.timeout})")
