"""From what a run fetched to the copy that it would publish: its dates, public form and count."""

from collections.abc import Mapping, Sized
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from bestbefore.data.date_column import BEFORE_1970, WHOLE, DateColumn
from bestbefore.dates.words import counted
from bestbefore.engine.fetching import Merge, json_of
from bestbefore.engine.identity import (
    digest_of_progress,
    digest_of_rows,
    version_digests,
    with_extra_keys,
)
from bestbefore.engine.result import Unloaded
from bestbefore.engine.state import Fetched, NewCopy
from bestbefore.errors import BestBeforeError, ConfigError, Rejected
from bestbefore.model.declaration import store_key
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog, describe, redact
from bestbefore.runtime.payload import decode, digest, storable
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.envelope import header_of, wrap
from bestbefore.verdict.records import Meta, Outline, PublishState

_NO_JSON = Raw(b"null")
_HEADER_BYTES = 64 * 1024  # that a table leaves free under its key


class Payloads(NamedTuple):
    """What a publish stores: the public form, that as JSON, and the extra keys' values.

    The JSON is `null` for a seed that keeps none, and for a table that is too large for its key.
    """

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
    largest_bytes: int,
) -> tuple[NewCopy, Payloads]:
    """Return the copy of the `whole` answer, or else of the parts, and what to store.

    `largest_bytes` is the most that the store takes under a key. Raises Rejected.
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

    answers = {WHOLE: whole} if whole else merge.fresh()
    for name, answer in answers.items():
        answer.outline.digest = (
            None if seed.transform else digest_of_rows(seed, answer, name, secrets)
        )
    is_undated, encoded, progress = _is_undated(seed, dates, memory), b"null", None
    if seed.keep_data or is_undated or seed.met_by == "change":
        data, encoded = _stored_form(seed, data, whole, secrets)
    if is_undated or seed.met_by == "change":
        progress, unmatched = digest_of_progress(seed, whole, merge, encoded)
        warnings = unmatched if is_undated else warnings
    known_by = version_digests(seed, whole, merge, encoded, dates, memory) if seed.keep_data else {}
    if known_by and extras:
        if whole:
            whole.outline.public_digest = known_by[WHOLE]
        known_by[WHOLE] = with_extra_keys(seed, known_by[WHOLE], extras)
    if not seed.keep_data or _is_only_a_file(seed, encoded, merge, largest_bytes):
        encoded = b"null"
    copy = NewCopy(
        records,
        dates,
        progress if is_undated else None,
        progress if seed.met_by == "change" else None,
        warnings,
        outline=whole.outline if whole else Outline(),
        copies=merge.described(),
        groups=content.groups if content else None,
        payload_size=len(encoded),
        digests=known_by,
        etag=digest(repr(known_by) if known_by and encoded == b"null" else encoded),
        extra_keys=list(extras),
    )
    return copy, Payloads(data, encoded, extras)


def _is_only_a_file(seed: Seed, encoded: bytes, merge: Merge, largest_bytes: int) -> bool:
    """Return whether it is a table that is too large for its key, or has a part that is."""
    if not (seed.source and seed.source.kind == "table") or seed.has_hooks:
        return False
    lacks_a_part = any(copy.data == _NO_JSON for copy in merge.copies.values())
    return lacks_a_part or not fits_under_a_key(encoded, largest_bytes)


def fits_under_a_key(table: bytes, largest_bytes: int) -> bool:
    """Return whether a table's JSON is stored, or else only its file."""
    return len(table) <= largest_bytes - _HEADER_BYTES


def _stored_form(
    seed: Seed, data: Any, whole: Fetched | None, secrets: Secrets
) -> tuple[Any, bytes]:
    """Return the public form, and its JSON. What has been JSON all along is decoded on demand."""
    if seed.source and not seed.has_hooks and (whole is None or isinstance(data, Raw)):
        encoded = json_of(whole, secrets) if whole else msgspec.json.encode(data)
        return Unloaded(partial(decode, encoded)), encoded
    return secrets.cleaned(data if seed.source and not seed.transform else storable(data))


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
    expected = {BEFORE_1970, *(["in the future"] if seed.min_ahead else ())}
    if (left_out := column.left_out()).keys() - expected:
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
