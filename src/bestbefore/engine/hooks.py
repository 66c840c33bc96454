"""From what a run fetched to the copy that it would publish: its dates, public form and count."""

from collections.abc import Mapping, Sized
from typing import Any, NamedTuple

from bestbefore.data import digests
from bestbefore.data.date_column import BEFORE_1970, WHOLE, DateColumn
from bestbefore.dates.words import counted
from bestbefore.engine.fetching import Merge
from bestbefore.engine.state import Fetched, NewCopy
from bestbefore.errors import BestBeforeError, ConfigError, Rejected
from bestbefore.model.declaration import store_key
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog, describe, redact
from bestbefore.runtime.payload import digest, storable
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.envelope import header_of, wrap
from bestbefore.verdict.records import Meta, Outline, PublishState


class Payloads(NamedTuple):
    """What a publish stores: the public form, that as JSON, and the extra keys' values."""

    public: Any
    data: bytes
    extra_envelopes: dict[str, bytes]


def new_copy(
    seed: Seed,
    whole: Fetched | None,
    merge: Merge,
    memory: PublishState,
    secrets: Secrets,
    now: int,
) -> tuple[NewCopy, Payloads]:
    """Return the copy of the `whole` answer, or else of the parts, and what to store.

    Raises Rejected.
    """
    raw = whole.data if whole else merge.combined()
    content = whole.content if whole else None
    if seed.source:
        dates, warnings = _dates_of_source(seed, whole, merge, memory, now), tuple[str, ...]()
    else:
        dates, warnings = _dates_of_hook(seed, raw, merge, memory, now)
    extras = _extra_envelopes(seed, raw, secrets, now)  # before `transform` can change `raw`
    data = seed.transform(raw) if seed.transform else raw
    if data is None:
        raise Rejected("the data is None; does the function return its result?")
    if seed.counts_rows:
        records = content.records if content else sum(map(merge.records_of, merge.copies))
    else:
        records = seed.count(data)
    _check(seed, data, records)

    for name, answer in ({WHOLE: whole} if whole else merge.fresh()).items():
        if answer.content and answer.content.counted is not None and not seed.transform:
            rows = digests.counted_rows(seed.ignore, answer.data, answer.content.counted, name)
            answer.outline.digest = digests.content_digest((), secrets.encode(rows), name)
    encoded, in_parts = b"null", bool(seed.parts)
    is_undated, positions, revision = _is_undated(seed, dates, memory), [], None
    if seed.keep_data or is_undated or seed.met_by == "change":
        is_plain = seed.source and not seed.transform
        data, encoded = secrets.cleaned(data if is_plain else storable(data))
    if is_undated or seed.met_by == "change":
        compared, unmatched = digests.without_ignored(seed.ignore, encoded, in_parts)
        if in_parts and seed.skips_rows and not seed.transform:
            unordered = digests.ordered_digest(
                {name: merge.digest_of(name) for name in merge.copies}
            )
        else:
            unordered = (whole and whole.outline.digest) or digests.unordered_digest(compared)
        revision = unordered if seed.met_by == "change" else None
        if is_undated:
            positions, warnings = [unordered], unmatched
            if memory.progress and memory.progress.recent_digests is None:
                positions.append(digests.ordered_digest(compared))
    encoded = encoded if seed.keep_data else b"null"
    distinct = digests.copy_digest(seed.ignore, encoded, in_parts)
    copy = NewCopy(
        records,
        dates,
        tuple(positions),
        revision,
        warnings,
        outline=whole.outline if whole else Outline(),
        copies=merge.described(),
        groups=content.groups if content else None,
        payload_size=len(encoded),
        copy_digest=distinct,
        etag=digest(encoded) if seed.ignore else distinct,
        extra_keys=list(extras),
    )
    return copy, Payloads(data, encoded, extras)


def _is_undated(seed: Seed, dates: DateColumn | None, memory: PublishState) -> bool:
    """Return whether its changes stand in for dates: it reads none, or is a feed without any."""
    if not (seed.reads_dates and seed.source and seed.source.dates_are_optional):
        return not seed.reads_dates
    had_dates = memory.progress is not None and memory.progress.label is not None
    has_dates = dates is None or dates.usable() or dates.left_out().keys() - {"missing"}
    return not (had_dates or has_dates or seed.max_content_age or seed.max_part_age)


def _dates_of_source(
    seed: Seed, whole: Fetched | None, merge: Merge, memory: PublishState, now: int
) -> DateColumn | None:
    """Return the dates of the new answers. `next_state` adds those of the parts that had none."""
    if not seed.reads_dates:
        return None
    if whole and whole.content:
        return _logged(seed, whole.content.dates)
    columns = {name: one.content.dates for name, one in merge.fresh().items() if one.content}
    return _logged(seed, DateColumn.joined(columns, seed.date_parser, now, memory.first_dates))


def _logged(seed: Seed, column: DateColumn) -> DateColumn:
    if (left_out := column.left_out()).keys() - {BEFORE_1970}:
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in left_out.items())
        SeedLog(seed.name).warning("left out %s (%s)", counted(left_out.total(), "date"), reasons)
    return column


def _dates_of_hook(
    seed: Seed, raw: Any, merge: Merge, memory: PublishState, now: int
) -> tuple[DateColumn | None, tuple[str, ...]]:
    """Return the dates; or None, and a warning if that is because the hook failed."""
    if seed.content_dates is None:
        return None, ()
    log = SeedLog(seed.name)
    # A part that is carried over is read as of its own fetch, so that it cannot ripen.
    fetched_at = {name: copy.fetched_at for name, copy in merge.copies.items()}
    now = max(fetched_at.values(), default=now)
    column = DateColumn(seed.date_parser, now, memory.first_dates, fetched_at=fetched_at)
    try:
        column.extend(_dates(seed, raw, merge))
    except BestBeforeError:
        raise
    except Exception as error:
        log.warning("content_dates failed, so nothing is dated: %s", describe(error))
        return None, (f"content_dates failed: {describe(error)}",)
    return _logged(seed, column), tuple(map(redact, column.warnings()))


def _dates(seed: Seed, raw: Any, merge: Merge) -> Any:
    assert seed.content_dates
    dates = seed.content_dates(raw)
    by_part = seed.max_part_age or seed.reject.older or seed.reject.undated
    if seed.parts and by_part and not isinstance(dates, Mapping):
        # The hook does not say which dates are whose, so it is shown one part at a time.
        dates = {name: seed.content_dates(seed.combine(merge.parts(name))) for name in merge.copies}
    return dates


def _check(seed: Seed, data: Any, records: int) -> None:
    if not isinstance(records, int) or isinstance(records, bool) or records < 0:
        raise ConfigError(f"it returned {records!r}; return a whole number", setting="count")
    if not records and not seed.allow_empty:
        raise Rejected("the answer is empty, with zero records (see allow_empty)")
    if seed.validate and not seed.validate(data):
        raise Rejected(f"validate refused the data, with {counted(records, 'record')}")


def _extra_envelopes(seed: Seed, raw: Any, secrets: Secrets, now: int) -> dict[str, bytes]:
    envelopes = {}
    for key, value in (seed.extra_keys(raw) if seed.extra_keys else {}).items():
        if store_key(key) in (seed.key, seed.meta_key):
            problem = f"{key!r} is the seed's own key; choose another"
            raise ConfigError(problem, setting="extra_keys")
        value = storable(value)
        meta = Meta(now, _extra_count(value), seed.source_version)
        envelopes[key] = wrap(header_of(meta, seed.schema_version), secrets.encode(value))
    return envelopes


def _extra_count(value: Any) -> int:
    """Return its records. A mapping with one list, such as `{"items": [...]}`, has that list's."""
    if isinstance(value, dict):
        lists = [inner for inner in value.values() if isinstance(inner, list)]
        value = lists[0] if len(lists) == 1 else value
    return len(value) if isinstance(value, Sized) and not isinstance(value, str) else 1
