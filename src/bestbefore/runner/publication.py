"""From fetched data to the values that one publish writes; or a rejection."""

from collections.abc import Sized
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from bestbefore.core.declaration import store_key
from bestbefore.core.envelope import Meta, PartMeta, header_of, meta_ttl, mirror_of, wrap
from bestbefore.core.progress import Content, Extent, follow, path, undated
from bestbefore.core.records import PublishState
from bestbefore.core.seed import Seed
from bestbefore.core.words import counted
from bestbefore.dates.column import DateSummary
from bestbefore.errors import ConfigError, FetchError
from bestbefore.http.conditional import Unchanged
from bestbefore.runner.bookkeeping import advance_noted
from bestbefore.runner.dating import describe_parts, read_dates
from bestbefore.runner.merging import Merge
from bestbefore.runner.previous import Previous
from bestbefore.runtime.secrets import Secrets
from bestbefore.stores.keys import own_key
from bestbefore.stores.protocol import Drop, Keep, Put, Write


class Publication(NamedTuple):
    data: Any
    meta: Meta
    memory: PublishState
    warnings: list[str]
    writes: list[Write]


def prepare(
    seed: Seed, raw: Any, merge: Merge, previous: Previous, secrets: Secrets, now: int
) -> Publication:
    if seed.parts:
        merge.take(raw)
        raw = seed.combine(merge.parts())
    source = seed.fingerprint()
    memory = previous.memory if previous.memory.source == source else PublishState(source)
    readings, memory, warning = read_dates(seed, raw, merge, memory, now)
    # Encoded before `transform` runs, which may change the raw data in place.
    extras = _extra_envelopes(seed, raw, secrets, now)
    if unchanged := isinstance(raw, Unchanged):
        data, meta = previous.data(), Meta(now, previous.meta.record_count, seed.source_version)
    else:
        data = seed.transform(raw) if seed.transform else raw
        meta = Meta(now, _accepted_count(seed, data), seed.source_version)
    dated = [reading for reading in readings.values() if reading.newest]
    meta.newest_item_at = max((r.newest or 0 for r in dated), default=None)
    meta.oldest_item_at = min((r.oldest or 0 for r in dated), default=None)
    if seed.parts or seed.max_part_age:
        earlier = _earlier_parts(seed, previous, source, dated=warning is None)
        meta.parts = describe_parts(seed, merge, readings, earlier, now)
        # With keep_data = false a failed part has no copy, only its dates.
        carried = [meta.parts[name].newest_item_at or 0 for name in seed.parts]
        meta.newest_item_at = max([meta.newest_item_at or 0, *carried]) or None
    if seed.max_content_age:
        meta.max_content_age_min = seed.max_content_age.minutes(meta.newest_item_at or now)

    needed = seed.origin.keep_data or not seed.content_dates
    data, encoded = secrets.cleaned(data) if needed else (None, b"")
    content = _content(seed, meta, readings, encoded, merge)
    if unchanged:  # whatever its digest would be, which a copy that is not kept cannot give
        content = content._replace(digest=None, idle_paths=content.idle_paths if data else ())
    progress = follow(memory.progress, content, now)
    warnings = [warning] if warning else progress.warnings(content) if seed.opted_in else []
    meta.advanced_at = progress.advanced_at if seed.max_silence else None

    header = header_of(meta, seed.schema_version)
    data, encoded = (data, encoded) if seed.origin.keep_data else (None, b"null")
    ttl = seed.ttl.ms if seed.ttl else None
    absent = [key for key in previous.memory.extra_keys if key not in extras]
    extra_keys = [*extras, *absent][: max(len(extras), 1000)]
    memory = replace(memory, progress=progress, extra_keys=extra_keys)
    writes: list[Write] = [
        Put(seed.key, wrap(header, encoded), ttl),
        Put(seed.meta_key, mirror_of(header), meta_ttl(ttl)),
        *(Put(key, value, ttl) for key, value in extras.items()),
        *(Keep(key, ttl) for key in absent),
    ]
    if seed.parts and seed.origin.keep_data:
        writes.append(Put(own_key(seed, "parts"), msgspec.json.encode(merge.copies)))
    elif previous.memory.turns:
        writes.append(Drop(own_key(seed, "parts")))
    writes += advance_noted(seed, progress, meta)
    if previous.memory.progress and previous.memory.source != source:
        writes.append(Drop(own_key(seed, "advances")))  # they were another source's
    return Publication(data, meta, memory, warnings, writes)


def _content(
    seed: Seed, meta: Meta, readings: dict[str, DateSummary], encoded: bytes, merge: Merge
) -> Content:
    extent = Extent(meta.record_count or 0, meta.oldest_item_at, meta.newest_item_at)
    if len(merge.copies) < len(seed.parts) and not seed.origin.keep_data:
        return Content(Extent())  # a part is missing, which is no change at the source
    if seed.content_dates:
        return Content(extent, max((r.label or 0 for r in readings.values()), default=0) or None)
    return undated(extent, encoded, tuple(map(path, seed.ignore)), in_parts=bool(seed.parts))


def _earlier_parts(seed: Seed, previous: Previous, source: str, dated: bool) -> dict[str, PartMeta]:
    """Those of the served copy, less any that the declaration no longer has."""
    if previous.memory.source != source:
        return {}
    removed = set(previous.memory.turns) - seed.parts.keys()
    return {
        name: part if dated else PartMeta(part.fetched_at)
        for name, part in (previous.meta.parts or {}).items()
        if name not in removed
    }


def _accepted_count(seed: Seed, data: Any) -> int:
    if data is None:
        raise FetchError("rejected: the data is None; does the function return its result?")
    records = seed.count(data)
    if not isinstance(records, int) or isinstance(records, bool) or records < 0:
        raise ConfigError(f"it returned {records!r}; return a whole number", setting="count")
    if not records and not seed.allow_empty:
        raise FetchError("rejected: the answer is empty, with zero records (see allow_empty)")
    if seed.validate and not seed.validate(data):
        raise FetchError(f"rejected: validate refused the data, with {counted(records, 'record')}")
    return records


def _extra_envelopes(seed: Seed, raw: Any, secrets: Secrets, now: int) -> dict[str, bytes]:
    envelopes = {}
    for key, value in (seed.extra_keys(raw) if seed.extra_keys else {}).items():
        if store_key(key) in (seed.key, seed.meta_key):
            raise ConfigError(
                f"{key!r} is the seed's own key; choose another", setting="extra_keys"
            )
        meta = Meta(now, _extra_count(value), seed.source_version)
        envelopes[key] = wrap(header_of(meta, seed.schema_version), secrets.encode(value))
    return envelopes


def _extra_count(value: Any) -> int:
    """A mapping that holds one list, such as `{"items": [...]}`, counts as that list."""
    if isinstance(value, dict):
        lists = [inner for inner in value.values() if isinstance(inner, list)]
        value = lists[0] if len(lists) == 1 else value
    return len(value) if isinstance(value, Sized) and not isinstance(value, str) else 1


def upkeep(seed: Seed, previous: Previous) -> list[Write]:
    """What a failed run does for the last good copy: keep it alive, and its meta true to it."""
    if previous.envelope is None:
        return []
    ttl = seed.ttl.ms if seed.ttl else None
    writes: list[Write] = [Keep(key, ttl) for key in (seed.key, *previous.memory.extra_keys)]
    if header := previous.envelope.header:
        mirror = mirror_of(header, replacing=previous.raw_meta)
        if mirror != previous.raw_meta:
            return [*writes, Put(seed.meta_key, mirror, meta_ttl(ttl))]
    return [*writes, Keep(seed.meta_key, meta_ttl(ttl))]
