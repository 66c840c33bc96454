"""Checks on what a source answered, and on what it needs."""

from typing import TYPE_CHECKING, Any

from bestbefore import ConfigError, FetchError

if TYPE_CHECKING:
    from bestbefore import Run


def expect(answer: Any, *steps: str | int) -> Any:
    """What lies at these steps into an answer. An error sent with status 200 has nothing there."""
    found = answer
    try:
        for step in steps:
            found = found[step]
    except (LookupError, TypeError):
        found = None
    if found is None or isinstance(answer, str):
        raise FetchError(f"the answer has no {'.'.join(map(str, steps))}: {str(answer)[:200]}")
    return found


async def refuse_partial(run: "Run", field: str, count: int, share: float = 0.75) -> None:
    """A reply with a fraction of the stored copy's records must not replace it."""
    stored = len((await run.previous() or {}).get(field, ()))
    if count < stored * share:
        raise FetchError(
            f"rejected: a partial reply, with {count} {field} against {stored} before;"
            " if that is to stay, `bestbefore forget` the seed"
        )


def either_secret(run: "Run", name: str, older_name: str) -> str:
    try:
        return run.secret(name)
    except ConfigError as missing:
        try:
            return run.secret(older_name)
        except ConfigError:
            raise missing from None
