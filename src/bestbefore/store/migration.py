"""From format 1 to format 2. Nothing else knows how format 1 was spelled.

The first write to an older store runs `migrate`. Until then, and on a store that cannot be written,
`Store` reads through `migrated_value` and `migrated_versions`, which change nothing.

Each step is one atomic write that does nothing when it is repeated, so a migration that was killed
is simply begun again.
"""

import time
from collections.abc import Iterator
from typing import Any

import msgspec

from bestbefore.data.date_column import WHOLE
from bestbefore.data.shape import fields_of
from bestbefore.dates.moments import wall_ms
from bestbefore.errors import DamagedValue
from bestbefore.runtime.logs import log
from bestbefore.store.envelope import Envelope, header_of, read_meta
from bestbefore.store.keys import (
    BRIEF_LEASE_MS,
    FORMAT_KEY,
    LOGBOOK_KEY,
    LONGEST_LEASE_MS,
    MIGRATION_LOCK,
    VERSIONS_PREFIX,
    new_lease,
)
from bestbefore.store.protocol import (
    FORMAT,
    MIGRATING,
    Drop,
    ExpireWith,
    Lease,
    Put,
    PutVersion,
    SetFormat,
    Value,
    VersionRows,
    Write,
)
from bestbefore.store.store import Store, decoded, envelope_in
from bestbefore.store.versions import Contents, Snapshot, Unpacked
from bestbefore.verdict.records import OF_A_COPY, Meta, PartCopy, PublishState, RunRecord, Version

_MEMORY = "bestbefore:memory:"
_POLL_SECONDS = 0.1
_LEVELS_OF_STALE_CONTENT = (1, 2)
Document = dict[str, Any]


def migrate(store: Store) -> None:
    """Bring a store to the present format, or wait until another process has."""
    lease_ms = BRIEF_LEASE_MS
    while True:
        lease = new_lease(MIGRATION_LOCK, wall_ms(), lease_ms)
        if store.acquire(lease) is None:
            time.sleep(_POLL_SECONDS)
            continue
        with store.released_on_error(lease):
            is_done = _has_migrated(store, lease)
        if is_done:
            store.release(lease)
            return
        lease_ms = min(2 * lease_ms, LONGEST_LEASE_MS)  # one step took longer than the lease


def _has_migrated(store: Store, lease: Lease) -> bool:
    store.read_unmigrated([])
    if store.backend.format == FORMAT:
        return True
    log.info("upgrading the store %s to format %d", store, FORMAT)
    return all(store.renew(lease, writes) for writes in _steps(store))


def _steps(store: Store) -> Iterator[list[Write]]:
    """Each begins by deleting, after which a full Redis takes what follows."""
    yield [Drop(FORMAT_KEY), SetFormat(MIGRATING)]
    for key, _, _ in store.listing(_MEMORY):
        yield from _seed_steps(store, key.removeprefix(_MEMORY))
    ((logbook,), _) = store.read_unmigrated([LOGBOOK_KEY])
    if isinstance(migrated := _migrated_logbook(logbook), bytes):
        yield [Drop(LOGBOOK_KEY), Put(LOGBOOK_KEY, migrated)]
    yield [Drop(FORMAT_KEY), SetFormat(FORMAT)]


def migrated_value(store: Store, key: str, value: Value) -> Value:
    """Return a value as the migration will leave it."""
    if key == LOGBOOK_KEY:
        return _migrated_logbook(value)
    if not key.startswith(_MEMORY):
        return value
    steps = _seed_steps(store, key.removeprefix(_MEMORY))
    return next((w.value for writes in steps for w in writes if isinstance(w, Put)), value)


def migrated_versions(store: Store, key: str) -> VersionRows:
    """Return the versions that the migration has yet to write under a key."""
    steps = _seed_steps(store, key.removeprefix(VERSIONS_PREFIX))
    puts = [write for writes in steps for write in writes if isinstance(write, PutVersion)]
    return VersionRows(
        {put.version.number: put.version for put in puts},
        {put.version.number: put.content or b"" for put in puts},
    )


def _seed_steps(store: Store, key: str) -> Iterator[list[Write]]:
    """Yield a step for each earlier copy of the seed with this data key, and one for the rest."""
    own = [f"bestbefore:{kind}:{key}" for kind in ("run", "memory", "parts")]
    memory_key, versions_key = own[1], VERSIONS_PREFIX + key
    memory = _document(store.read_unmigrated([memory_key])[0][0])
    if memory is None or "versions" in memory:
        return
    if key.startswith("watched:"):
        yield [Drop(memory_key), Put(memory_key, msgspec.json.encode(_report_memory(memory)))]
        return
    since, earlier = None, memory.get("earlier", [])[::-1]
    for number, entry in enumerate(earlier, 1):
        places = {one: f"bestbefore:earlier:{entry['serial']}:{one}" for one in entry["keys"]}
        found = dict(zip(places, store.read_unmigrated(list(places.values()))[0], strict=True))
        values = [found.pop(one, None) for one in (key, entry["keys"][1], *own)]
        copy = _Copy(store, key, values, found)
        puts = copy.as_version(versions_key, number, since, until := entry["serial"])
        yield [*map(Drop, places.values()), *puts, ExpireWith(versions_key, key)]
        since = until
    extra_keys = memory.get("extraKeys", [])
    (value, record, stored, parts, *extras), _ = store.read_unmigrated([key, *own, *extra_keys])
    if "versions" in (_document(stored) or {}):  # by another process, while this one only reads
        return
    copy = _Copy(
        store, key, [value, None, record, stored, parts], dict(zip(extra_keys, extras, strict=True))
    )
    puts = copy.as_version(versions_key, last := len(earlier) + 1, since, None)
    last -= not puts
    withdrawn = {
        part: {OF_A_COPY + digest: 0 for digest in digests}  # their copies were deleted
        for part, digests in memory.get("withdrawn", {}).items()
    }
    pointers = {
        "served": last if puts else 0,
        "last": last,
        "lastTurn": last,
        "withdrawn": withdrawn,
    }
    migrated = msgspec.json.encode(copy.memory | {"versions": pointers})
    yield [Drop(memory_key), Put(memory_key, migrated), *puts, ExpireWith(versions_key, key)]


class _Copy:
    """A served or an earlier copy, from the values of its keys."""

    def __init__(
        self, store: Store, key: str, values: list[Value], extras: dict[str, Value]
    ) -> None:
        value, meta, record, memory, parts = values
        self._largest_bytes = store.backend.largest_content
        try:
            self._envelope = envelope_in(value, key)
        except DamagedValue as error:
            log.warning("%s, so it becomes no version", error)
            self._envelope = None
        self._meta = (read_meta(meta) if isinstance(meta, bytes) else None) or Meta()
        self._record = decoded(record, RunRecord, key)
        self._parts = decoded(parts, dict[str, PartCopy], key)
        self._extras = {name: one for name, one in extras.items() if isinstance(one, bytes)}
        self.memory = _seed_memory(_document(memory) or {}, self._envelope)

    def as_version(
        self, key: str, number: int, since: int | None, until: int | None
    ) -> list[PutVersion]:
        """Return its write, if it has data. Without `since`, its last fetch is all that we know."""
        if not (self._envelope and self._envelope.is_kept):
            return []
        self._meta.fetched_at = self._meta.fetched_at or 1
        header = self._envelope.header or header_of(self._meta, 1)
        memory = decoded(msgspec.json.encode(self.memory), PublishState, key) or PublishState()
        contents = Contents.of_copy(self._envelope.payload, list(memory.turns), self._parts)
        contents.extra_envelopes = self._extras
        contents.snapshot = Snapshot.encoded(header, self._record, memory)
        meta = msgspec.json.decode(contents.snapshot, type=Snapshot).meta
        since = min(since or meta.fetched_at or 1, meta.fetched_at or 1)
        version = Version(number, since, "earlier" if until else "served", turn=number)
        version.records, version.newest_item_at = meta.record_count, meta.newest_item_at
        version.served = [(since, until)]
        put = PutVersion(key, *Unpacked.of(version, contents).packed())
        if put.version.size <= self._largest_bytes:
            return [put]
        log.warning("copy %d under %s is too large to become a version", number, key)
        return []


def _seed_memory(memory: Document, envelope: Envelope | None) -> Document:
    """Return a `PublishState` without what an unchanged answer may no longer match.

    Its next request is plain, so that its served version gets the publisher's file.
    """
    gone = ("earlier", "withdrawn", "copyDigest", "hasAllRows", "validators")
    memory = {name: value for name, value in memory.items() if name not in gone}
    # With "", its rows will tell. But a text in another encoding is no news, though it differs.
    unknown = None if "read as Windows-1252" in repr(memory.get("outlines")) else ""
    if "digest" in (progress := _report_memory(memory).get("progress", {})):
        progress["digest"] = unknown
    if "revision" in memory:
        memory["revision"] = unknown
    if "outlines" not in memory and envelope and envelope.is_kept:
        data, parts = envelope.data(), memory.get("turns")
        answers = data if parts and isinstance(data, dict) else {WHOLE: data}
        memory["outlines"] = {part: {"fields": fields_of(own)} for part, own in answers.items()}
    return memory


def _report_memory(memory: Document) -> Document:
    progress = memory.get("progress", {})
    if "digest" in progress and not progress.get("recentDigests"):
        progress["recentDigests"] = [progress["digest"]]
    return memory | {"versions": {}}


def _migrated_logbook(value: Value) -> Value:
    if (logbook := _document(value)) is None:
        return value
    for incident in logbook.get("incidents", {}).values():
        incident.pop("early", None)
        _rename(incident, calm="recoveryDelayMs", told="notified")
        for told in incident.get("notified", {}).values():
            _rename(told, batch="last_batch")
            if told.get("last_batch") is None:  # it has heard of the parts that are stale now
                is_of_content = incident.get("level") in _LEVELS_OF_STALE_CONTENT
                told["last_batch"] = incident.get("lastBatch") or int(is_of_content)
    return msgspec.json.encode(logbook)


def _rename(document: Document, **names: str) -> None:
    for old in names.keys() & document.keys():
        document[names[old]] = document.pop(old)


def _document(value: Value) -> Document | None:
    return decoded(value, Document, "a record of format 1")
