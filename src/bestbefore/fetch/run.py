"""`run`, the one argument of a fetch function."""

import asyncio
import inspect
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import aclosing
from datetime import datetime
from typing import Any, Protocol, TypeVar

from bestbefore.dates.moments import SECOND, from_ms
from bestbefore.dates.stamp import Stamp
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import AnswerSample, Remarks
from bestbefore.fetch.client import Http, Routes
from bestbefore.fetch.conditional import Conditional
from bestbefore.fetch.transfer import Response
from bestbefore.model.seed import Hook, Seed
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import Overdue, in_stoppable_thread, in_thread, run_blocking, within

T = TypeVar("T")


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

    return run_blocking(once(now or int(time.time() * SECOND)))


def timed_out(seed: Seed) -> FetchError:
    return FetchError(f"the fetch timed out (timeout: {seed.timeout})")
