"""`exec`, `report` and `wait`: the commands for a job that something else runs."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from tempfile import NamedTemporaryFile
from typing import Annotated

from cyclopts import Parameter

from bestbefore.cli.common import ALL, COMMON, Common, Selected, complain, say
from bestbefore.cli.remote import Remote, names_to_ask
from bestbefore.cli.wrapping import run_wrapped
from bestbefore.dates.parser import DateParser
from bestbefore.dates.words import listed
from bestbefore.errors import BestBeforeError, ConfigError, StaleError
from bestbefore.jobs import (
    DEFAULT_TIMEOUT,
    REPORTS_VARIABLE,
    least_newest_ms,
    tell_exec_of_report,
    wait_until_ready,
    why_not_ready,
)
from bestbefore.runtime.logs import both_ends, describe, redact
from bestbefore.runtime.secrets import conceal_given, without_printed_secrets

Url = Annotated[str | None, Parameter(help="Ask this running server, instead of the store.")]


def execute(name: str, /, *command: str, url: Url = None, common: Common = COMMON) -> int:
    """Run a command once, and report how it ended. It exits as the command does.

    If the report cannot be made, that is said, and the command runs all the same.

    Args:
        name: A seed without a source.
        command: The program and its arguments, after --.
    """
    if not command:
        raise ConfigError(f"give the command too: bestbefore exec {name} -- PROGRAM ARGUMENT…")
    conceal_given(command, os.environ)
    with ExitStack() as stack:
        reports = None
        with suppress(OSError):  # a full disk must not keep the job from running
            reports = stack.enter_context(NamedTemporaryFile("w+", encoding="utf-8"))
        code, failure = run_wrapped(command, {REPORTS_VARIABLE: reports.name} if reports else {})
        if not failure and reports and name in reports.read().split():
            return code
    try:
        _report(name, None, None, failure, url, common)
    except BestBeforeError as error:
        complain(f"the run of {name} was not reported: {describe(error)}")
    return code


def report(
    name: str,
    /,
    *,
    records: int | None = None,
    newest: str | None = None,
    error: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    url: Url = None,
    common: Common = COMMON,
) -> None:
    """Report a run of an outside job. With nothing more, it says "I ran".

    Args:
        name: A seed without a source.
        records: How many it has loaded.
        newest: The date of the newest one.
        error: What went wrong, if it failed.
    """
    if error is not None:
        conceal_given([], os.environ)
        error = (
            without_printed_secrets(redact(error)).strip() or "it failed, and said nothing"
        )  # a variable may be empty
    _report(name, records, newest, error, url, common)


def _report(
    name: str,
    records: int | None,
    newest: str | None,
    error: str | None,
    url: str | None,
    common: Common,
) -> None:
    if url is not None:
        common.start_logging()
        Remote(url).send_report(name, records, newest, error and both_ends(error))
        tell_exec_of_report(name)
        return
    with common.loaded_without_broken_files() as project:
        project.report(name, records, newest, error)


def wait(
    *names: str,
    newer_than: str | None = None,
    timeout: str = DEFAULT_TIMEOUT,
    url: Url = None,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> int:
    """Wait until seeds are OK, running those that are due. Exits 1 at the timeout.

    Args:
        names: Seeds, or patterns such as "gdelt*".
        newer_than: Also until each has an item from this time, or later.
        timeout: Default: 2h. With 0s, it looks once.
    """
    if not (names or selected):
        raise ConfigError("name a seed or a pattern, or give --tag or --owner")
    try:
        if url is not None:
            common.start_logging()
            seeds = names_to_ask(names, selected, common)
            _wait_for_server(Remote(url), seeds, least_newest_ms(newer_than, DateParser()), timeout)
        else:
            with common.loaded_without_broken_files() as project:
                seeds = selected.of(project, names)
                project.wait_for_all(*seeds, newer_than=newer_than, timeout=timeout)
    except StaleError as error:
        return complain(f"gave up after {timeout}. {error}")
    say(f"Ready: {listed(list(seeds))}.")
    return 0


def _wait_for_server(server: Remote, names: Sequence[str], since: int | None, timeout: str) -> None:
    def look() -> list[str]:
        checks = server.report(names, compact=False).get("checks", {})
        found = ((name, checks.get(name, {"status": "not in the report"})) for name in names)
        return [
            why_not_ready(
                name, one["status"], one.get("reason", ""), one.get("newestItemAt"), since
            )
            for name, one in found
        ]

    wait_until_ready(look, timeout)
