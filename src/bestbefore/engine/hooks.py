"""Running a seed's hooks on what it fetched: its dates, its public form, its count and checks."""

from collections.abc import Mapping, Sized
from typing import Any, NamedTuple

from bestbefore.data.digests import copy_digest, ordered_digest, unordered_digest, without_ignored
from bestbefore.dates.column import DateColumn
from bestbefore.dates.words import counted
from bestbefore.engine.parts import Merge
from bestbefore.engine.state import Fetched
from bestbefore.errors import BestBeforeError, ConfigError, Rejected
from bestbefore.model.declaration import store_key
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog, describe, redact
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.envelope import header_of, wrap
from bestbefore.verdict.records import Meta, PublishState


class Payloads(NamedTuple):
    """What a publish stores, as JSON."""

    data: bytes
    extra_envelopes: dict[str, bytes]
    digest: str  # as `copy_digest` gives it


def run_hooks(
    seed: Seed, raw: Any, merge: Merge, memory: PublishState, secrets: Secrets, now: int
) -> tuple[Fetched, Payloads]:
    """Return the answer with its public form as `data`, and what to store. Raises Rejected."""
    dates, warnings = _read_dates(seed, raw, merge, memory, now)
    extras = _extra_envelopes(seed, raw, secrets, now)  # before `transform` can change `raw`
    data = seed.transform(raw) if seed.transform else raw
    records, encoded, in_parts = _accepted_count(seed, data), b"null", bool(seed.parts)
    is_undated, digests = _is_undated(seed, dates, memory), []
    if seed.origin.keep_data or is_undated or seed.met_by == "change":
        data, encoded = secrets.cleaned(data)
    if is_undated:
        compared, warnings = without_ignored(seed.ignore, encoded, in_parts)
        digests = [unordered_digest(compared)]
        if memory.progress and memory.progress.recent_digests is None:
            digests.append(ordered_digest(compared))
    groups = seed.origin.reader.groups(raw) if seed.origin.reader else None
    answer = Fetched(data, records=records, dates=dates, digests=tuple(digests), groups=groups)
    if seed.met_by == "change":
        revision = unordered_digest(without_ignored(seed.ignore, encoded, in_parts)[0])
        answer = answer._replace(revision=revision)
    encoded = encoded if seed.origin.keep_data else b"null"
    payloads = Payloads(encoded, extras, copy_digest(seed.ignore, encoded, in_parts))
    return answer._replace(warnings=warnings, copies=merge.described()), payloads


def _is_undated(seed: Seed, dates: DateColumn | None, memory: PublishState) -> bool:
    """Return whether its changes stand in for dates: it has no hook, or is a feed without any."""
    reader = seed.origin.reader
    if not (seed.content_dates and reader and reader.dates_are_optional):
        return not seed.content_dates
    had_dates = memory.progress is not None and memory.progress.label is not None
    has_dates = dates is None or dates.usable() or dates.left_out().keys() - {"missing"}
    return not (had_dates or has_dates or seed.max_content_age or seed.max_part_age)


def _read_dates(
    seed: Seed, raw: Any, merge: Merge, memory: PublishState, now: int
) -> tuple[DateColumn | None, tuple[str, ...]]:
    """Return the dates; or None, and a warning if that is because the hook failed."""
    if seed.content_dates is None:
        return None, ()
    log = SeedLog(seed.name)
    # A part that is carried over is read as of its own fetch, so that it cannot ripen.
    fetched_at = {name: copy.fetched_at for name, copy in merge.copies.items()}
    now = max(fetched_at.values(), default=now)
    column = DateColumn(
        seed.date_parser, now, first_dates=memory.first_dates, fetched_at=fetched_at
    )
    try:
        column.extend(_dates(seed, raw, merge))
    except BestBeforeError:
        raise
    except Exception as error:
        log.warning("content_dates failed, so nothing is dated: %s", describe(error))
        return None, (f"content_dates failed: {describe(error)}",)
    left_out, reader = column.left_out(), seed.origin.reader
    if left_out and reader and reader.samples_dates:
        log.warning("left out some dates (%s)", ", ".join(left_out))
    elif left_out:
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in left_out.items())
        log.warning("left out %s (%s)", counted(left_out.total(), "date"), reasons)
    return column, tuple(map(redact, column.warnings()))


def _dates(seed: Seed, raw: Any, merge: Merge) -> Any:
    assert seed.content_dates
    dates = seed.content_dates(raw)
    by_part = seed.max_part_age or seed.reject.older or seed.reject.undated
    if seed.parts and by_part and not isinstance(dates, Mapping):
        # The hook does not say which dates are whose, so it is shown one part at a time.
        dates = {name: seed.content_dates(seed.combine(merge.parts(name))) for name in merge.copies}
    return dates


def _accepted_count(seed: Seed, data: Any) -> int:
    if data is None:
        raise Rejected("the data is None; does the function return its result?")
    records = seed.count(data)
    if not isinstance(records, int) or isinstance(records, bool) or records < 0:
        raise ConfigError(f"it returned {records!r}; return a whole number", setting="count")
    if not records and not seed.allow_empty:
        raise Rejected("the answer is empty, with zero records (see allow_empty)")
    if seed.validate and not seed.validate(data):
        raise Rejected(f"validate refused the data, with {counted(records, 'record')}")
    return records


def _extra_envelopes(seed: Seed, raw: Any, secrets: Secrets, now: int) -> dict[str, bytes]:
    envelopes = {}
    for key, value in (seed.extra_keys(raw) if seed.extra_keys else {}).items():
        if store_key(key) in (seed.key, seed.meta_key):
            problem = f"{key!r} is the seed's own key; choose another"
            raise ConfigError(problem, setting="extra_keys")
        meta = Meta(now, _extra_count(value), seed.source_version)
        envelopes[key] = wrap(header_of(meta, seed.schema_version), secrets.encode(value))
    return envelopes


def _extra_count(value: Any) -> int:
    """Return its records. A mapping with one list, such as `{"items": [...]}`, has that list's."""
    if isinstance(value, dict):
        lists = [inner for inner in value.values() if isinstance(inner, list)]
        value = lists[0] if len(lists) == 1 else value
    return len(value) if isinstance(value, Sized) and not isinstance(value, str) else 1
