"""Checks on what a source answered, and on what it needs."""

from collections.abc import Sized
from typing import TYPE_CHECKING, Any

from bestbefore import ConfigError, FetchError

if TYPE_CHECKING:
    from bestbefore import Run

MAX_429S = 4  # in a row, after which a run leaves a host alone: the tries of one request


def expect(answer: Any, *steps: str | int) -> Any:
    """Return what lies at these keys and indexes of an answer, or raise FetchError.

    That catches an error sent with status 200. The message quotes generously: it is cut short
    later, once its secrets have been taken out.
    """
    found = answer
    try:
        for step in steps:
            found = found[step]
    except (LookupError, TypeError):
        found = None
    if found is None or isinstance(answer, str):
        raise FetchError(f"the answer has no {'.'.join(map(str, steps))}: {answer!s:.9999}")
    return found


async def stored(run: "Run", field: str) -> Any:
    """Return a field of the last published data, or {} if there is none."""
    return (await run.previous() or {}).get(field) or {}


def refuse_partial(what: str, now: Sized, before: Sized, share: float = 0.9) -> None:
    """Raise FetchError if a reply has less than `share` of the stored copy's records.

    It is for what `reject.shrink` cannot count, such as the values of one field.
    """
    if len(now) < len(before) * share:
        raise FetchError(
            f"rejected: a partial reply, with {len(now)} {what} against {len(before)} before;"
            " if that is to stay, `bestbefore forget` the seed"
        )


def either_secret(run: "Run", name: str, older_name: str) -> str:
    """Return a secret under its name or its older one. If unset, the error gives the newer."""
    try:
        return run.secret(name)
    except ConfigError as missing:
        try:
            return run.secret(older_name)
        except ConfigError:
            raise missing from None
