"""A seed's versions in the store: what each holds, how it is packed, and which are kept.

The served version is stored whole. When a new one takes its place, it is packed again as a
difference from that one. So a version needs only later ones, and the oldest can always go.

The last of each five waits for the last of the next five, and becomes a difference from that;
likewise the last of each 25. The last of each 100 stays whole. So no version is more than eleven
differences from a whole one.
"""

import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from bestbefore.data.date_column import WHOLE
from bestbefore.dates.moments import iso
from bestbefore.dates.words import counted
from bestbefore.errors import ConfigError, DamagedValue, NoData
from bestbefore.model.budget import Budget
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import log
from bestbefore.runtime.payload import MIB
from bestbefore.store.envelope import meta_from
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import PutVersion, Unreadable
from bestbefore.store.store import Store, mark_damaged
from bestbefore.verdict.records import (
    Attempt,
    Meta,
    PartCopy,
    Pointers,
    PublishState,
    RunRecord,
    Version,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCKS = (5, 25, 100)  # versions
_NUMBER_BYTES = 4  # of a base's number before what is packed, and of a length at its end
# The slow level halves the difference of rows in another order, at some 3 MB a second.
_QUICK_LEVEL, _SLOW_LEVEL, _LEVEL_FOR_LARGE = 6, 16, 1
_WORTH_THE_SLOW_LEVEL = 500  # bytes, after the quick one
_LARGE_BYTES = MIB


class File(Struct, array_like=True):
    """One download, as the publisher sent it."""

    content: bytes
    content_type: str = ""


class KeptAnswer(Struct, array_like=True):
    """What a seed or one part answered: its `files`, one for each page, or its `json`, or both.

    `reading` has the settings by which the files were read, as JSON.
    """

    json: bytes | None = None
    files: list[File] = []
    reading: bytes = b""


class Contents(Struct, array_like=True):
    """What a version holds. `public` is there if the seed's code made that from the answers."""

    answers: dict[str, KeptAnswer]  # by part
    public: bytes | None = None
    extra_envelopes: dict[str, bytes] = {}
    snapshot: bytes = b""  # as it was first seen

    @classmethod
    def of_copy(
        cls, payload: bytes, parts: Collection[str], copies: dict[str, PartCopy] | None
    ) -> "Contents":
        """Return the contents of a stored copy, given its parts' own `copies` if it has such."""
        if copies:
            is_plain = msgspec.json.encode({n: c.data for n, c in copies.items()}) == payload
            answers = {name: KeptAnswer(bytes(copy.data)) for name, copy in copies.items()}
            return cls(answers, None if is_plain else payload)
        if parts and payload.startswith(b"{"):
            data = msgspec.json.decode(payload, type=dict[str, Raw])
            if data.keys() <= set(parts):
                return cls({name: KeptAnswer(bytes(one)) for name, one in data.items()})
        return cls({WHOLE: KeptAnswer(payload)})


class Snapshot(Struct, array_like=True):
    """The state that goes with a served copy, and comes back with it."""

    header: dict[str, Any]
    record: RunRecord
    memory: PublishState

    @classmethod
    def encoded(
        cls, header: dict[str, Any], record: RunRecord | None, memory: PublishState
    ) -> bytes:
        """Return one as JSON, without what is about the runs and not about the copy."""
        last = Attempt("", 0, "published")
        if record and record.last.fetched_at == header["fetchedAt"]:
            last.newest_item_at, last.oldest_item_at = (
                record.last.newest_item_at,
                record.last.oldest_item_at,
            )
        record = RunRecord(last).with_remarks_of(record or RunRecord(last))
        memory = replace(memory, validators={}, payload_size=0, versions=Pointers())
        return msgspec.json.encode(cls(header, record, memory))

    def with_progress_of(self, memory: PublishState, record: RunRecord) -> "Snapshot":
        """Return the snapshot as one that is no advance on another state."""
        header, progress = dict(self.header), memory.progress
        if progress is None or memory.source != self.memory.source:
            return self
        if "advancedAt" in header:
            header["advancedAt"] = progress.advanced_at
        if digest := self.memory.progress and self.memory.progress.digest:
            recent = tuple(dict.fromkeys([digest, *progress.recent_digests]))
            progress = replace(progress, digest=digest, recent_digests=recent)
        own = replace(self.record, arrival=record.arrival, advance_seen=record.advance_seen)
        return Snapshot(header, own, replace(self.memory, progress=progress))

    @property
    def meta(self) -> Meta:
        meta = meta_from(self.header)  # a header has dates only with a budget
        last = self.record.last
        meta.newest_item_at = meta.newest_item_at or last.newest_item_at
        meta.oldest_item_at = meta.oldest_item_at or last.oldest_item_at
        return meta


class Unpacked(NamedTuple):
    """A version with its `Contents`, encoded; and its `Snapshot` from when it was last replaced."""

    version: Version
    encoded: bytes | memoryview
    last_snapshot: bytes = b""

    @classmethod
    def of(cls, version: Version, contents: Contents) -> "Unpacked":
        encoded = msgspec.msgpack.encode(contents)
        files = sum(len(answer.files) for answer in contents.answers.values())
        return cls(replace(version, files=files, checksum=_checksum(encoded)), encoded)

    def contents(self) -> Contents:
        return msgspec.msgpack.decode(self.encoded, type=Contents)

    def snapshot(self) -> Snapshot:
        return msgspec.json.decode(self.last_snapshot or self.contents().snapshot, type=Snapshot)

    def packed(
        self, base: "Unpacked | None" = None, *, for_long: bool = False
    ) -> tuple[Version, bytes]:
        """Return its row and what to store: whole, or as a difference from a later version."""
        plain = b"".join([self.encoded, self.last_snapshot, _as_bytes(len(self.last_snapshot))])
        prefix, number = (base.encoded, base.version.number) if base else (None, 0)
        is_large = len(plain) > _LARGE_BYTES
        packed = _compressed(plain, prefix, _LEVEL_FOR_LARGE if is_large else _QUICK_LEVEL)
        if (base or for_long) and len(packed) > _WORTH_THE_SLOW_LEVEL and not is_large:
            packed = _compressed(plain, prefix, _SLOW_LEVEL)
        packed = _as_bytes(number) + packed
        return replace(self.version, base=number, size=len(packed)), packed


def blocks_ended(number: int, next_number: int) -> int:
    """Return how many of the `BLOCKS` end with a version, given the one that follows it."""
    return sum(number // size != next_number // size for size in BLOCKS)


def _checksum(encoded: bytes | memoryview) -> int:
    return xxh3_64_intdigest(encoded) >> 1  # which a database takes as an integer


def _as_bytes(number: int) -> bytes:
    return number.to_bytes(_NUMBER_BYTES)


def _compressed(plain: bytes, base: bytes | memoryview | None, level: int) -> bytes:
    set_ = zstd.CompressionParameter
    options: dict[int, int] = {set_.compression_level: level, set_.checksum_flag: True}
    if base is None:
        return zstd.compress(plain, options=options)
    options[set_.window_log] = min(max((len(plain) + len(base)).bit_length(), 10), 30)
    options[set_.enable_long_distance_matching] = len(plain) > _LARGE_BYTES // 8
    return zstd.compress(
        plain, options=options, zstd_dict=zstd.ZstdDict(base, is_raw=True).as_prefix
    )


def _decompressed(packed: bytes, base: memoryview | None) -> tuple[memoryview, memoryview]:
    """Return a version's encoded contents, and its last snapshot."""
    prefix = None if base is None else zstd.ZstdDict(base, is_raw=True).as_prefix
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 30}
    plain = memoryview(zstd.decompress(packed[_NUMBER_BYTES:], prefix, options))
    end = len(plain) - _NUMBER_BYTES - int.from_bytes(plain[-_NUMBER_BYTES:])
    return plain[:end], plain[end:-_NUMBER_BYTES]


class Versions:
    """A seed's versions as one reading of the store found them, with the contents of `loaded`.

    Asking for one that is not kept raises NoData, and for a damaged one DamagedValue.
    """

    def __init__(
        self, seed: Seed, store: Store, loaded: Sequence[int] = (), *, lists_all: bool = True
    ) -> None:
        self._seed, self._store, self.key = seed, store, own_key(seed, "versions")
        rows, self._contents = store.versions(self.key, loaded, lists_all=lists_all)
        self.by_number = {n: row for n in sorted(rows) if isinstance(row := rows[n], Version)}
        self.unreadable = sorted(rows.keys() - self.by_number.keys())

    def numbered(self, number: int) -> Version:
        if type(number) is not int:
            raise ConfigError(f"a version is a whole number, and not {number!r}")
        if number in self.unreadable:
            raise self._damaged(number, "its row is unreadable")
        if number not in self.by_number:
            raise NoData(f"{self._seed.name} has no version {number}; {self.what_is_kept()}")
        return self.by_number[number]

    def served(self) -> Version:
        if found := [one for one in self.by_number.values() if one.state == "served"]:
            return found[-1]
        raise NoData(f"{self._seed.name} has no served version; {self.what_is_kept()}")

    def at(self, moment: int) -> Version:
        """Return the version that was being served at an epoch ms."""
        spans = [(span, one) for one in self.by_number.values() for span in one.served]
        for (start, end), version in sorted(spans, key=lambda pair: pair[0][0], reverse=True):
            if start <= moment and (end is None or moment < end):
                return version
        first = min((start for (start, _), _ in spans), default=None)
        why = self.what_is_kept()
        if first is not None:
            why = f"the oldest that is kept is from {iso(first)}"
            why = why if moment < first else "the one of that time is no longer kept"
        raise NoData(f"{self._seed.name} has no version that was served at {iso(moment)}; {why}")

    def earlier(self) -> list[Version]:
        """Return those that were served before the served one and not withdrawn, latest first."""
        return _earlier(self.by_number.values())

    def back(self, number: int) -> Version:
        """Return the version so many back, counted from 1."""
        if type(number) is not int or number < 1:
            raise ConfigError("the number of versions back must be a whole number, at least 1")
        if number > len(earlier := self.earlier()):
            held = counted(len(earlier), "earlier version") if earlier else "no earlier version"
            hint = f"a new one is kept when its data changes (keep = {self._seed.keep})"
            raise NoData(f"{self._seed.name} has {held}; {self._why_none() or hint}")
        return earlier[number - 1]

    def what_is_kept(self) -> str:
        if not (numbers := list(self.by_number)):
            return self._why_none() or "nothing has been published"
        ends = " to ".join(map(str, dict.fromkeys([numbers[0], numbers[-1]])))
        return f"it keeps {ends}, as `bestbefore versions {self._seed.name}` lists"

    def _why_none(self) -> str | None:
        if self._seed.watched:
            return "it is only watched"
        return None if self._seed.keep_data else "it is only judged (keep_data = false)"

    def unpacked(self, version: Version) -> Unpacked:
        """Return a version with its contents, which are checked."""
        encoded, last_snapshot, number = None, memoryview(b""), version.number
        try:
            for number, packed in reversed(self._chain(version.number).items()):  # noqa: B007
                encoded, last_snapshot = _decompressed(packed, encoded)
            version = self.by_number.get(version.number, version)
            if encoded is None or _checksum(encoded) != version.checksum:
                raise ValueError("it does not match its digest")
        except (zstd.ZstdError, ValueError) as error:
            why = str(error) if number == version.number else f"it needs version {number}: {error}"
            raise self._damaged(version.number, why) from None
        return Unpacked(version, encoded, bytes(last_snapshot))

    def read(self, version: Version) -> Unpacked:
        """As `unpacked`, for a reader. A damaged served version is replaced by the next run."""
        try:
            return self.unpacked(version)
        except DamagedValue:
            if version.state == "served":
                mark_damaged(self.key, version.number, self._store)
            raise

    def readable(self, number: int) -> Unpacked | None:
        """Return a version with its contents; None if it is gone or, with a warning, damaged."""
        try:
            return self.unpacked(self.numbered(number))
        except NoData:
            return None
        except DamagedValue as error:
            log.warning("%s", error)
            return None

    def replacing(self, old: Unpacked, new: Unpacked, pointers: Pointers) -> list[PutVersion]:
        """Return the writes that pack a version once a later one is served in its place, and those
        that have waited for the end of its block. It updates the `block_ends` of the pointers.
        """
        number, ends = old.version.number, list(pointers.block_ends)
        blocks = blocks_ended(number, new.version.number)
        packed = [old.packed(None if blocks else new, for_long=blocks > 1)]
        for size, waiting in enumerate(ends[:blocks]):
            if 0 < waiting < number and (end := self.readable(waiting)) and not end.version.base:
                packed.append(end.packed(old))
            ends[size] = number if size + 1 == blocks else 0
        pointers.block_ends = ends[0], ends[1]
        return [PutVersion(self.key, *one) for one in packed]

    def _chain(self, number: int) -> dict[int, bytes]:
        """Return what is stored for a version, and for each base up to a whole one.

        Each names its base itself, since a run may have packed it again after the rows were read.
        """
        chain: dict[int, bytes] = {}
        while True:
            if number not in self._contents:
                self._load([number, *_bases(self.by_number, number)])
            if not (chain or number in self.by_number):
                raise NoData(f"version {number} of {self._seed.name} is no longer kept")
            packed = self._contents.get(number, Unreadable("its content is missing"))
            if isinstance(packed, Unreadable):
                raise ValueError(packed.reason)
            chain[number] = packed
            if not (base := int.from_bytes(packed[:_NUMBER_BYTES])):
                return chain
            if base <= number:
                raise ValueError("it names no later version as its base")
            number = base

    def _load(self, numbers: list[int]) -> None:
        rows, contents = self._store.versions(self.key, numbers, lists_all=False)
        self._contents |= contents
        if isinstance(row := rows.get(numbers[0]), Version):
            self.by_number[row.number] = row
        elif row is None:
            self.by_number.pop(numbers[0], None)

    def _damaged(self, number: int, why: str) -> DamagedValue:
        return DamagedValue(f"version {number} of {self._seed.name} is damaged ({why})")


def ended(version: Version, now: int) -> Version:
    """Return a version as it stands once it is no longer served."""
    spans = [(start, max(start, now) if end is None else end) for start, end in version.served]
    return replace(version, state="earlier", served=list(spans))


def _earlier(versions: Collection[Version]) -> list[Version]:
    served = next((one.turn for one in versions if one.state == "served"), sys.maxsize)
    earlier = (one for one in versions if one.state == "earlier" and 0 < one.turn < served)
    return sorted(earlier, key=lambda one: one.turn, reverse=True)


def _bases(versions: dict[int, Version], number: int) -> list[int]:
    """Return the versions without which one cannot be read."""
    bases = []
    while number in versions and versions[number].base > number:
        bases.append(number := versions[number].base)
    return bases


def with_differences_from(versions: dict[int, Version], numbers: Iterable[int]) -> set[int]:
    """Return these versions, and all that cannot be read without them."""
    found = set(numbers)
    for number in sorted(versions, reverse=True):
        if versions[number].base in found:
            found.add(number)
    return found


def surplus(
    versions: dict[int, Version],
    pinned: Iterable[int],
    keep: int | Budget | str,
    most_bytes: int | None,
    now: int,
) -> set[int]:
    """Return the versions that `keep` and `keep_size` have no room for, but for the `pinned`.

    Those that were never served are counted apart, and go first, so that a source which keeps
    sending rubbish pushes out no good one.
    """
    before_served = [one.number for one in _earlier(versions.values())[:1] if keep != 0]
    needed = {n for n, one in versions.items() if one.state == "served"} | {
        *pinned,
        *before_served,
    }
    needed |= {base for number in needed for base in _bases(versions, number)}
    others = [one for one in versions.values() if one.state != "served"]
    others.sort(key=lambda one: (one.number in needed, bool(one.served), one.number), reverse=True)
    counts, size, gone = {True: 0, False: 0}, 0, set()
    for version in others:
        counts[bool(version.served)] += 1
        if isinstance(keep, Budget):
            last_used = max([version.seen_at, *(end or now for _, end in version.served)])
            is_surplus = now - last_used > keep.ms
        else:
            is_surplus = isinstance(keep, int) and counts[bool(version.served)] > keep
        size += 0 if is_surplus else version.size
        if is_surplus or (most_bytes is not None and size > most_bytes):
            gone.add(version.number)
    return with_differences_from(versions, gone - needed)
