"""Fetching the calendar that a seed's `due` names, and keeping its last good copy."""

from contextlib import aclosing
from pathlib import Path

import httpx2
from msgspec.structs import replace

from bestbefore.dates.ics import MOST_BYTES, due_moments, nearest_moments, unfolded
from bestbefore.dates.moments import HOUR, MINUTE, SECOND, iso
from bestbefore.dates.words import sentence
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.client import Http, Routes
from bestbefore.fetch.download import open_file
from bestbefore.model.deadline import CalendarCopy
from bestbefore.model.seed import Seed
from bestbefore.runtime.encoding import as_text
from bestbefore.runtime.logs import SeedLog, describe
from bestbefore.runtime.payload import digest
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import Overdue, in_stoppable_thread, within
from bestbefore.verdict.records import RunRecord

_REFRESH_MS = 6 * HOUR  # publishers move a release days ahead, and seldom
_RETRY_MS = 15 * MINUTE  # after a failure
_MOST_SECONDS = 30  # so that a calendar which hangs holds up no publish for long


def copy_for(seed: Seed, stored: CalendarCopy | None) -> CalendarCopy | None:
    """Return the stored copy, unless it was read under other settings."""
    return stored if stored and stored.source == _source(seed) else None


def _source(seed: Seed) -> str:
    return digest(repr((seed.deadline and seed.deadline.ics, seed.timezone)))


def needs_fetch(copy: CalendarCopy | None, now: int, last_look: int | None) -> bool:
    """Return whether to fetch. From `last_look` a miss is near, unless its event has moved."""
    if copy is None or not copy.tried_at or copy.tried_at > now + MINUTE:
        return True
    if last_look is not None and copy.tried_at < last_look <= now:
        return True
    return now - copy.tried_at >= (_RETRY_MS if copy.warning else _REFRESH_MS)


def is_local(seed: Seed, secrets: Secrets) -> bool:
    """Return whether the calendar is a file, which costs its publisher nothing to read."""
    assert seed.deadline
    assert seed.deadline.ics
    try:
        return "://" not in secrets.expand(seed.deadline.ics.place)
    except ConfigError:  # the fetch will meet it too, and show it
        return False


async def calendar_for_run(
    seed: Seed,
    record: RunRecord | None,
    now: int,
    secrets: Secrets,
    transport: httpx2.AsyncBaseTransport | None,
) -> CalendarCopy | None:
    """Return the copy that a run stores: the one it has, or a new one if that is called for."""
    assert seed.deadline
    copy = copy_for(seed, record.calendar if record else None)
    pending = seed.deadline.of(copy).pending(record.arrival) if record and record.arrival else None
    last_look = pending.due + seed.deadline.grace_ms if pending else None
    if is_local(seed, secrets) or needs_fetch(copy, now, last_look):
        return await fetched_copy(seed, copy, now, secrets, transport)
    return copy


async def fetched_copy(
    seed: Seed,
    old: CalendarCopy | None,
    now: int,
    secrets: Secrets,
    transport: httpx2.AsyncBaseTransport | None = None,
) -> CalendarCopy:
    """Return a new copy; or, whatever goes wrong, the old one with a warning."""
    old, log = old or CalendarCopy(source=_source(seed)), SeedLog(seed.name)
    seconds = min(seed.timeout.ms / SECOND, _MOST_SECONDS)
    try:
        async with aclosing(Routes(seed, secrets, transport)) as routes:
            moments = await within(seconds, _read(seed, Http(routes, seconds, log), secrets, now))
    except Exception as error:
        cause = f"it took over {seconds:g} s" if isinstance(error, Overdue) else describe(error)
        warning = sentence(f"its calendar could not be read: {cause}")
        if old.fetched_at:
            warning += f" The copy of {iso(old.fetched_at)} stands."
        log.warning("%s", warning)
        return replace(old, warning=warning, tried_at=now)
    moments = nearest_moments([*_dropped_past(seed, old, moments), *moments], now)
    return CalendarCopy(moments, old.source, fetched_at=now, tried_at=now)


def _dropped_past(seed: Seed, old: CalendarCopy, moments: tuple[int, ...]) -> list[int]:
    """Return the old moments from before the new ones begin, which still stood after their grace.

    Many calendars list only what is to come, and a missed release must not vanish with its event.
    """
    assert seed.deadline
    stood = (due for due in old.moments if due + seed.deadline.grace_ms <= old.fetched_at)
    return [due for due in stood if not moments or due < moments[0]]


async def _read(seed: Seed, http: Http, secrets: Secrets, now: int) -> tuple[int, ...]:
    assert seed.deadline
    assert seed.deadline.ics
    place, match = secrets.expand(seed.deadline.ics.place), seed.deadline.ics.match
    scheme, is_url, rest = place.partition("://")
    if is_url:
        response = await http.get(f"https://{rest}" if scheme.lower() == "webcal" else place)
        content, content_type = response.content, response.headers.get("content-type", "")
    else:
        path = seed.origin.folder / Path(place).expanduser()
        with (await in_stoppable_thread(open_file, path)).file as file:
            content, content_type = await in_stoppable_thread(file.read, MOST_BYTES + 1), ""
    if len(content) > MOST_BYTES:
        raise FetchError(f"it is larger than {MOST_BYTES // 1_000_000} MB")
    text = as_text(unfolded(content), content_type)
    return await in_stoppable_thread(due_moments, text.encode(), match, seed.zone, now)
