"""What outside jobs do with a project: report how they ended, and wait for their inputs."""

import inspect
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import wraps
from typing import Any, Self, TypeVar, cast

from bestbefore.dates.moments import SECOND, iso
from bestbefore.dates.parser import DateParser, read_alone
from bestbefore.dates.words import sentence
from bestbefore.errors import ConfigError, FetchError, StaleError, StoreError
from bestbefore.model import declaration as valid
from bestbefore.runtime.logs import SeedLog, describe, log
from bestbefore.runtime.secrets import conceal_given, without_printed_secrets

Function = TypeVar("Function", bound=Callable[..., Any])
Timeout = str | timedelta | float  # a number is in seconds

REPORTS_VARIABLE = "BESTBEFORE_EXEC_REPORTS"  # names a file of `exec`'s
DEFAULT_TIMEOUT = "2h"
_NO_DATE = "it has no date, which takes a budget such as max_content_age"
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5


class Job:
    """Reports how a block or a function ends. Set `records` and `newest` before it does.

    A report that the store does not take is logged, and fails no job that has done its work.
    """

    def __init__(self, name: str, report: Callable[..., None], env: Mapping[str, str]) -> None:
        self._name, self._report, self._env = name, report, env
        self._latest: dict[str, Any] = {}
        self._own: ContextVar[dict[str, Any]] = ContextVar(name)  # as calls may overlap

    @property
    def records(self) -> int | None:
        return self._own.get(self._latest).get("records")

    @records.setter
    def records(self, number: int | None) -> None:
        self._own.get(self._latest)["records"] = number

    @property
    def newest(self) -> object:
        return self._own.get(self._latest).get("newest")

    @newest.setter
    def newest(self, date: object) -> None:
        self._own.get(self._latest)["newest"] = date

    def __enter__(self) -> Self:
        self._latest = {}  # for the threads that the job starts
        self._own.set(self._latest)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            try:
                self._send(records=self.records, newest=self.newest)
            except ConfigError as mistake:
                self._send(error=f"its report is wrong: {mistake}")
                raise
        else:
            conceal_given([], self._env)
            self._send(error=without_printed_secrets(describe(error)) or type(error).__name__)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        from bestbefore.runtime.threads import daemons, in_thread

        with daemons.in_use():
            await in_thread(self.__exit__, kind, error, trace)

    def _send(self, **report: object) -> None:
        try:
            self._report(self._name, **report)
        except StoreError as error:
            SeedLog(self._name).error("its run could not be reported: %s", error)

    def __call__(self, function: Function) -> Function:
        """Return a function that reports each of its calls, once the work is really done."""

        def plain(*arguments: Any, **options: Any) -> Any:
            with self:
                return function(*arguments, **options)

        def generator(*arguments: Any, **options: Any) -> Any:
            with self:
                return (yield from function(*arguments, **options))

        async def coroutine(*arguments: Any, **options: Any) -> Any:
            async with self:
                return await function(*arguments, **options)

        if inspect.isasyncgenfunction(function):
            raise ConfigError("in an asynchronous generator, write `async with project.job(…)`")
        wrapper = generator if inspect.isgeneratorfunction(function) else plain
        wrapper = coroutine if inspect.iscoroutinefunction(function) else wrapper
        return cast(Function, wraps(function)(wrapper))


def tell_exec_of_report(name: str) -> None:
    """Let an `exec` around this process know, so that it adds no bare "I ran" after the report."""
    if path := os.environ.get(REPORTS_VARIABLE):
        with (
            suppress(FileNotFoundError),
            open(path, "r+", encoding="utf-8") as file,
        ):  # it has ended
            file.seek(0, os.SEEK_END)
            file.write(f"{name}\n")


def least_newest_ms(newer_than: object, parser: DateParser) -> int | None:
    """Return the epoch ms that a newest item must reach: the start of a day, or of a period."""
    if newer_than is None:
        return None
    if (stamp := read_alone(newer_than, parser)) is None:
        raise ConfigError(f"{newer_than!r} is not a time; write it like 2026-05-04T14:16:47Z")
    return stamp.start


def why_not_ready(name: str, status: str, reason: str, newest: object, since: int | None) -> str:
    """Return a sentence on why a seed is not `OK`, or not that new; "" if it is both."""
    if status != "OK":
        return f"{name} is {status}. {reason}"
    if since is None or (isinstance(newest, int) and newest >= since):
        return ""
    has = f"its newest item is from {iso(newest)}" if isinstance(newest, int) else _NO_DATE
    return f"{name} has nothing from {iso(since)} or later: {has}."


def wait_until_ready(look: Callable[[], list[str]], timeout: Timeout) -> None:
    """Call `look` until it gives no reason to wait; at the timeout, raise StaleError with those.

    A store or a server that is out of reach is tried again, and its error raised only then.
    """
    length = timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout
    try:
        budget = valid.length_or_zero(length)
    except ConfigError as error:
        raise error.of(None, "timeout") from None
    deadline, pause, said = time.monotonic() + budget.ms / SECOND, _FIRST_PAUSE_SECONDS, False
    while True:
        try:
            if not (reasons := list(filter(None, look()))):
                return
        except (StoreError, FetchError) as error:
            if time.monotonic() >= deadline:
                raise
            reasons = [sentence(describe(error))]
        if (left := deadline - time.monotonic()) <= 0:
            raise StaleError(" ".join(reasons))
        if not said:
            log.info("waiting for up to %s. %s", budget, " ".join(reasons))
            said = True
        time.sleep(min(pause, left))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
