"""`Copy`: a seed's data together with the verdict on it; and how a project comes by one."""

import threading
from dataclasses import dataclass, field, replace
from datetime import datetime
from html import escape
from pathlib import Path
from typing import Any

import msgspec

from bestbefore import __version__
from bestbefore.data.tabular import Tabular
from bestbefore.dates.moments import from_ms
from bestbefore.dates.words import counted, roughly
from bestbefore.engine import recall
from bestbefore.errors import DamagedValue, NoData, StoreError, Unusable
from bestbefore.model.seed import Seed
from bestbefore.runtime.cached_property import cached_property
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.payload import MIB, digest
from bestbefore.runtime.user_cache import saved_files, saved_table
from bestbefore.store.envelope import Envelope
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store, envelope_of
from bestbefore.store.versions import Unpacked, Versions
from bestbefore.verdict.check import Check, Status
from bestbefore.verdict.judge import Facts

_MOST_HELD_BYTES = 256 * MIB  # of all seeds but the last that was asked for
_LARGE_TABLE_ROWS = 10_000
_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARS = 5, 12, 80


class StoredCopy:
    """What is stored of one copy. Each form of it is made once, when it is first wanted."""

    is_as_judged = True

    def __init__(self, seed: Seed, payload: bytes | None, kept: Unpacked | None) -> None:
        self.seed, self._payload, self._kept = seed, payload, kept
        self.size = len(payload or b"") + (len(kept.encoded) if kept else 0)  # bytes

    @cached_property
    def kept(self) -> Unpacked | None:
        """Its version, if that holds more than its JSON."""
        return self._kept

    def __reduce__(self) -> tuple[Any, ...]:
        kept = self.kept and self.kept._replace(encoded=bytes(self.kept.encoded))
        return StoredCopy, (self.seed, self.json(), kept)

    def json(self) -> bytes:
        if self._payload is None:
            self._payload = self._read_json()
            self.size += len(self._payload)
        return self._payload

    def _read_json(self) -> bytes:
        return recall.as_envelope(self.seed, self.kept).payload if self.kept else b"null"

    @cached_property
    def table(self) -> Any:
        table = self._make_table()
        self.size += table.nbytes
        return table

    def _make_table(self) -> Any:
        from bestbefore.engine.framing import table_of

        if self.kept is None and self.json() == b"null":
            raise recall.no_data(self.seed, is_only_judged=not self.seed.keep_data)
        with recall.reading(self.seed, self.kept.version.number if self.kept else 0):
            return table_of(self.seed, self.kept, self.json)


class _LargeTable(StoredCopy):
    """Only its packed version is read at once. Its frame is saved for other processes, and its
    JSON comes from its key, while that still has the same.
    """

    def __init__(
        self, seed: Seed, store: Store, versions: Versions, number: int, etag: str
    ) -> None:
        super().__init__(seed, None, None)
        self._store, self._versions, self._etag = store, versions, etag
        self._version = versions.numbered(number)
        self.size = self._version.size

    @cached_property
    def kept(self) -> Unpacked | None:
        kept = _unless_lost(self.seed, self._versions, self._version.number)
        self.size += len(kept.encoded) if kept else 0
        return kept

    def _read_json(self) -> bytes:
        try:
            found = envelope_of(self.seed, self._store.value(self.seed.key), self._store)
            if found and digest(found.payload) == self._etag:
                return found.payload
        except StoreError as error:
            SeedLog(self.seed.name).warning("%s; its data is read from its file", error)
        if self.kept is None:
            raise DamagedValue(f"version {self._version.number} of {self.seed.name} is damaged")
        return super()._read_json()

    def _make_table(self) -> Any:
        stamp = __version__, self._version.checksum, self._etag, self.seed.fingerprint()
        return saved_table(f"{self._store} {self.seed.key}", repr(stamp), super()._make_table)


@dataclass(frozen=True, eq=False)
class Copy(Tabular):
    """A seed's data, with the verdict on it. `newest` is the date of its newest item, if known.

    It stays as it is when the seed moves on.
    """

    name: str
    status: Status
    reason: str
    newest: datetime | None
    version: int | None
    check: Check = field(repr=False)
    _held: StoredCopy = field(repr=False)

    @classmethod
    def of(cls, check: Check, held: StoredCopy, version: int | None, newest: int | None) -> "Copy":
        moment = from_ms(newest) if newest else None
        return cls(held.seed.name, check.status, check.reason, moment, version, check, held)

    @cached_property
    def data(self) -> Any:
        """The stored JSON, decoded. It is this copy's own, so changing it changes no other."""
        return msgspec.json.decode(self._held.json())

    @property
    def path(self) -> Path | None:
        """The publisher's file, saved in the cache folder; a folder for several; None for none."""
        if not (kept := self._held.kept) or not kept.version.files:
            return None
        files = dict(recall.files_of(self._held.seed, kept, None, None))
        return saved_files(self.name, files) / (next(iter(files)) if len(files) == 1 else "")

    def _table(self) -> Any:
        return self._held.table

    def _repr_html_(self) -> str:
        """Return its verdict, its age and its first rows, for a notebook."""
        check, facts = self.check, [f"version {self.version}"] if self.version else []
        if self.newest:
            age = check.content_age_min
            old = f", {roughly(age)} old" if isinstance(age, int) else ""
            facts.append(f"newest item {self.newest:%Y-%m-%d}{old}")
        if check.seed_age_min is not None:
            facts.append(f"fetched {roughly(check.seed_age_min)} ago")
        try:
            table = self._table()
            facts.append(f"{counted(len(table), 'row')}, {counted(table.num_columns, 'column')}")
            rows = _as_html(table.select(range(min(table.num_columns, _SHOWN_COLUMNS))))
        except Unusable as error:
            rows = f"<p>{escape(str(error))}</p>"
        verdict = f"<b>{escape(self.name)}: {self.status}</b> {escape(self.reason)}"
        return f"<div><p>{verdict}</p><p>{escape('; '.join(facts))}</p>{rows}</div>"


def _as_html(table: Any) -> str:
    def line(tag: str, cells: Any) -> str:
        texts = ("" if cell is None else escape(str(cell)[:_SHOWN_CHARS]) for cell in cells)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

    rows = (line("td", row.values()) for row in table[:_SHOWN_ROWS].to_pylist())
    return f"<table><thead>{line('th', table.column_names)}</thead>{''.join(rows)}</table>"


class Shelf:
    """The served copies that were last asked for, so that an unchanged one is not read again."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[object, Copy]] = {}  # by key; the one used last is last
        self._lock = threading.Lock()

    def served(self, seed: Seed, store: Store, check: Check, facts: Facts) -> tuple[Copy, bool]:
        """Return the served copy, and whether it is the one that was judged. Raises NoData."""
        etag, number = facts.etag, facts.record.served if facts.record else 0
        stamp = etag, number, seed.fingerprint()
        known, last = self._last.get(seed.key, (None, None))
        held = last._held if etag and last and known == stamp else _load(seed, store, facts)
        copy = Copy.of(check, held, number or None, check.newest_item_at or None)
        with self._lock:
            self._last.pop(seed.key, None)
            while sum(one._held.size for _, one in self._last.values()) > _MOST_HELD_BYTES:
                del self._last[next(iter(self._last))]
            self._last[seed.key] = stamp if held.is_as_judged else None, replace(copy)
        return copy, held.is_as_judged

    def last_without_store(self, seed: Seed, error: StoreError) -> Copy:
        """Return the copy that was last given, as one that cannot be assessed; or raise."""
        if (last := self._last.get(seed.key)) is None:
            raise error
        reason = f"This is the copy that was last read; it cannot be assessed, as {error}."
        check = Check("REDIS_PARTIAL", "degraded", "store", reason)
        return replace(last[1], status=check.status, reason=reason, check=check)


def _load(seed: Seed, store: Store, facts: Facts) -> StoredCopy:
    (stored,), record, etag = as_stored([seed], store), facts.record, facts.etag
    kept = None
    if etag and record and record.served and seed.keeps_files:
        versions = Versions(stored, store, [record.served], lists_all=False)
        is_table = seed.source and seed.source.kind == "table" and stored is seed
        is_large = (record.last.records or 0) > _LARGE_TABLE_ROWS
        if is_table and is_large and record.served in versions.by_number:
            return _LargeTable(seed, store, versions, record.served, etag)
        kept = _unless_lost(seed, versions, record.served)
    found: Envelope | None = envelope_of(stored, store.value(stored.key), store)
    if found is None or not (found.is_kept or kept):
        raise recall.no_data(seed, is_only_judged=found is not None)
    held = StoredCopy(seed, found.payload if found.is_kept else None, kept)
    if etag and found.header and facts.meta:
        held.is_as_judged = found.header["fetchedAt"] == facts.meta.fetched_at
    return held


def _unless_lost(seed: Seed, versions: Versions, number: int) -> Unpacked | None:
    """Return a version; or None, with a warning, as the seed's key may still have its data."""
    try:
        return versions.read(versions.numbered(number))
    except (NoData, DamagedValue) as error:
        SeedLog(seed.name).warning("%s", error)
        return None
