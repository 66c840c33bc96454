"""What several built-in seeds do with an answer: checks, conversions, SDMX and news."""

from collections.abc import Iterator, Sized
from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import TYPE_CHECKING, Any

from bestbefore import ConfigError, FetchError, read_date, read_feed

if TYPE_CHECKING:
    from bestbefore import Run

MAX_429S = 4  # in a row, after which a run leaves a host alone: the tries of one request
_HOUR_MS = 3_600_000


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


def iso(moment: datetime) -> str:
    """Return a time as JavaScript writes it: `2026-07-21T06:00:00.000Z`."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ms(moment: datetime) -> int:
    """Return epoch milliseconds."""
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def from_ms(epoch_ms: int) -> datetime:
    return datetime.fromtimestamp(epoch_ms / 1000, UTC)


def link(url: object) -> str:
    """Return the URL if a page may safely link to it, or else ""."""
    return url if isinstance(url, str) and url.startswith(("https://", "http://")) else ""


def number(value: Any) -> float | None:
    """Return a finite number, or None for whatever marks a gap: null, `.`, `#N/A`, `NaN`."""
    try:
        found = float(value)
    except (TypeError, ValueError):
        return None
    return found if isfinite(found) else None


def series_in(message: Any, structure: Any) -> Iterator[tuple[dict[str, str], dict[str, float]]]:
    """Each series: its dimensions by id, and its values by period."""
    series = expect(message, "dataSets", 0).get("series")
    if not series:
        raise FetchError("the answer has no series, so nothing matched the request")
    dimensions = expect(structure, "dimensions", "series")
    values = expect(structure, "dimensions", "observation", 0, "values")
    periods = [period.get("id") or period["value"] for period in values]
    for key, one in series.items():
        indexes = zip(dimensions, map(int, key.split(":")), strict=False)
        labels = {dimension["id"]: dimension["values"][i]["id"] for dimension, i in indexes}
        cells = ((int(i), number(c[0])) for i, c in one.get("observations", {}).items() if c)
        yield labels, {periods[i]: value for i, value in cells if value is not None}


async def headlines(url: str, run: "Run") -> list[dict[str, Any]]:
    response = await run.http.get(url)
    items = read_feed(response.content, response.headers.get("content-type", ""))
    return [headline(dict(item), run) for item in items if item["title"]]


def headline(item: dict[str, Any], run: "Run") -> dict[str, Any]:
    """Return an item with `publishedAt`: epoch ms, or None if undated or in the future."""
    at, now = read_date(item["date"]), ms(run.now)
    if at and at > now + _HOUR_MS:
        at = now if at < now + 24 * _HOUR_MS and ":" not in item["date"] else None  # a bare "today"
    return item | {"link": link(item["link"]), "summary": item["summary"][:300], "publishedAt": at}


def newest_first(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    dated = [item for item in items if item["publishedAt"]]
    return sorted(dated, key=lambda item: -item["publishedAt"])
