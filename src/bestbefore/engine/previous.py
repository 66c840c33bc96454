"""What a run finds in the store: its seed's last good copy and state, and those of its inputs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from bestbefore.dates.moments import DAY
from bestbefore.dates.periods import Stamp
from bestbefore.engine.recall import served_data
from bestbefore.engine.result import Unloaded
from bestbefore.engine.state import SeedState
from bestbefore.errors import ConfigError, StoreError
from bestbefore.model.seed import Seed
from bestbefore.runtime.cached_property import cached_property
from bestbefore.runtime.logs import SeedLog, log
from bestbefore.runtime.payload import digest
from bestbefore.store.envelope import Envelope, meta_from, read_meta
from bestbefore.store.keys import DAMAGED_KEY, HOLDS_KEY, own_key
from bestbefore.store.protocol import Large, Lease, Peeked, Value
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store, decoded, envelope_in, marks_in
from bestbefore.verdict.judge import Facts, read_clocks
from bestbefore.verdict.records import (
    Findings,
    Meta,
    Outline,
    PartCopy,
    PublishState,
    RunRecord,
    Validator,
)


def keeps_part_copies(seed: Seed) -> bool:
    """Return whether its parts' copies need a key of their own, as its code reshapes them."""
    return bool(seed.parts and seed.keep_data and (seed.transform or not seed.source))


class Previous:
    """`values` are those of `keys(seed)`.

    A large value is loaded from `store` only when something asks for its data.
    """

    @staticmethod
    def keys(seed: Seed) -> list[str]:
        """Return the keys that a run needs. The last two hold data."""
        own = own_key(seed, "run"), own_key(seed, "memory")
        return [seed.meta_key, *own, HOLDS_KEY, DAMAGED_KEY, seed.key, own_key(seed, "parts")]

    @classmethod
    def acquired(cls, seed: Seed, store: Store, lease: Lease) -> "Previous | None":
        """Take the lease, and return what is stored; or None, if someone else holds it."""
        keys = cls.keys(seed)
        found = store.acquire_and_peek(lease, keys[:-2], keys[-2:])
        return None if found is None else cls(seed, found, store)

    def __init__(self, seed: Seed, values: Sequence[Any], store: Store | None = None) -> None:
        self._seed, self._store = seed, store
        meta, record, memory, self.holds, self._damaged, value, copies = values
        self._values: dict[str, Peeked] = {seed.key: value, own_key(seed, "parts"): copies}
        self.raw_meta = meta if isinstance(meta, bytes) else None
        self.record = decoded(record, RunRecord, own_key(seed, "run"))
        self.memory = decoded(memory, PublishState, own_key(seed, "memory")) or PublishState()
        self.has_other_ignore = self.memory.ignore != seed.ignore
        if self.has_other_ignore:
            self.memory.digests = {}
        self.is_unloaded = isinstance(value, Large) and self._is_our_last_publish(value)
        """Whether the copy is known to be good without having been loaded."""
        self.has_copy = self.is_unloaded or self.envelope is not None

    def _is_our_last_publish(self, value: Large) -> bool:
        """Return whether a value's ends, the meta and the record all tell of the same publish."""
        meta = read_meta(self.raw_meta) if self.raw_meta else None
        if not (meta and self.record and 0 < self.memory.payload_size < value.size):
            return False
        if marks_in(self._damaged).get(self._seed.key) == meta.fetched_at:
            return False
        start = b'{"_seed":{"fetchedAt":%d,' % (meta.fetched_at or 0)
        is_whole = value.head.startswith(start) and value.tail.endswith(b"}")
        return is_whole and self.record.last.fetched_at == meta.fetched_at

    def _loaded(self, key: str) -> Value:
        if isinstance(value := self._values[key], Large):
            assert self._store
            value = self._values[key] = self._store.value(key)
        return value

    @cached_property
    def envelope(self) -> Envelope | None:
        """The last good copy. A damaged value is none."""
        value = self._loaded(self._seed.key)
        try:
            return envelope_in(value, self._seed.key)
        except StoreError as error:
            log.warning("%s: %s", self._seed.name, error)
            return None

    @cached_property
    def meta(self) -> Meta:
        """What describes the last good copy: its own header, or else the meta beside it."""
        if not self.is_unloaded and self.envelope and self.envelope.header:
            meta = meta_from(self.envelope.header)
        else:
            meta = (read_meta(self.raw_meta) if self.has_copy and self.raw_meta else None) or Meta()
        last = self.record.last if self.record else None
        if last and last.fetched_at == meta.fetched_at:  # a header has dates only with a budget
            meta.newest_item_at, meta.oldest_item_at = last.newest_item_at, last.oldest_item_at
        return meta

    @property
    def is_kept(self) -> bool:
        """Whether there is a good copy, and it has its data."""
        if self.is_unloaded:
            return self.memory.payload_size != len(b"null")
        return self.envelope is not None and self.envelope.is_kept

    @property
    def is_only_a_version(self) -> bool:
        """Whether the good copy is a table that is too large for its key."""
        return self.has_copy and not self.is_kept and self.memory.versions.served > 0

    @property
    def has_damaged_version(self) -> bool:
        """Whether a reader has found the served version damaged."""
        mark = marks_in(self._damaged).get(own_key(self._seed, "versions"))
        return mark == self.memory.versions.served

    @property
    def is_ours(self) -> bool:
        """Whether our last publish wrote the copy, and no other program has since."""
        return self.record is not None and self.record.last.fetched_at == self.meta.fetched_at

    @cached_property
    def comparable(self) -> PublishState | None:
        """The memory that goes with the good copy. A changed source starts afresh, and has none."""
        is_same_source = self.has_copy and self.memory.source == self._seed.fingerprint()
        return self.memory if is_same_source else None

    @property
    def state(self) -> SeedState:
        return SeedState(self.meta if self.has_copy else None, self.record, self.memory)

    def validators_to_send(self, now: int) -> dict[str, Validator]:
        """Return the validators by part; of those whose 304 has been believed long enough, only
        the digest of the body.

        Some servers answer 304 whatever has changed. So a request is plain once a day, and so is
        each from the last before a content budget runs out to the first after.
        """
        validators = {
            p: one for p, one in self._validators().items() if not self._must_come(p, now)
        }
        if not any(validator.request for validator in validators.values()):
            return validators
        next_run = self._seed.schedule.after(now)
        readings = read_clocks(self._seed, Facts(True, self.meta, self.record), now)
        ends = [r.deadline for r in readings if r.kind.of_content and r.deadline]
        since = max([now - DAY, *(end for end in ends if end <= next_run)])
        return {
            part: one if since < (one.plain_at or 0) <= now else Validator(body=one.body)
            for part, one in validators.items()
        }

    def _must_come(self, part: str, now: int) -> bool:
        """Return whether a held answer must be read again: its hold has ended, or another waits."""
        if not (held := self.held.get(part)):
            return False
        waiting = self.memory.versions.waiting.get(part)
        is_waiting = waiting and waiting.version == held.version
        return not is_waiting or now >= self._seed.hold_ends(part, held.since)

    @property
    def held(self) -> dict[str, Findings]:
        return self.record.held if self.record else {}

    def outline_of(self, part: str) -> Outline:
        """Return what is known of a part's served answer, if that is of the same source."""
        return (self.comparable and self.comparable.outlines.get(part)) or Outline()

    @property
    def is_renewable(self) -> bool:
        """Whether the copy is just as our last publish left it, so that a new header will do."""
        is_whole = self.is_unloaded or (
            self.envelope and len(self.envelope.payload) == self.memory.payload_size
        )
        is_kept_alike = (self.is_kept or self.is_only_a_version) == self._seed.keep_data
        return bool(self.is_ours and is_whole and is_kept_alike)

    def _validators(self) -> dict[str, Validator]:
        """Return only those for a copy that is still there, and still read the same way."""
        seed, validators = self._seed, self.memory.validators
        if not (validators and self.record and self.has_copy) or self.has_damaged_version:
            return {}
        is_set_alike = self.record.settings == seed.settings_digest()
        is_set_alike &= self.memory.source == seed.fingerprint() and not self.has_other_ignore
        if not (self.is_renewable and is_set_alike):
            return {}
        if not seed.parts:
            return validators if self.meta.record_count or seed.allow_empty else {}
        copies = self.copies() or {}
        return {part: validator for part, validator in validators.items() if part in copies}

    @property
    def first_dates(self) -> Mapping[str, Stamp]:
        is_same_source = self.memory.first_dates and self.memory.source == self._seed.fingerprint()
        return self.memory.first_dates if is_same_source else {}

    def copies(self) -> dict[str, PartCopy] | None:
        """Return the last good copy of each part; None if they are there, but cannot be read."""
        if keeps_part_copies(self._seed):
            value = self._loaded(key := own_key(self._seed, "parts"))
            return {} if value is None else decoded(value, dict[str, PartCopy], key)
        if self.is_only_a_version:
            parts = (self.meta.parts or {}).items()
            return {n: PartCopy(Raw(b"null"), one.fetched_at) for n, one in parts if one.fetched_at}
        if not (self.envelope and self.envelope.payload.lstrip().startswith(b"{")):
            return {}
        data = msgspec.json.decode(self.envelope.payload, type=dict[str, Raw])
        if self.meta.parts is None:  # another program wrote it
            return {name: PartCopy(one, self.meta.fetched_at or 1) for name, one in data.items()}
        fetched = {name: part.fetched_at for name, part in self.meta.parts.items() if name in data}
        return {name: PartCopy(data[name], at) for name, at in fetched.items() if at}

    def data(self) -> Any:
        """Return the stored data. A damaged value raises, so that it is not taken for none."""
        envelope = self.envelope or envelope_in(self._loaded(self._seed.key), self._seed.key)
        return envelope.data() if envelope else None

    def input_data(self, name: str) -> Any:
        """Return the stored data of one of the seed's inputs, or None."""
        assert self._store
        return input_data(self._seed, name, self._store)

    def served_data(self) -> Any:
        """Return the good copy's data, or None; for a large one, an `Unloaded` that can give it."""
        if self.is_only_a_version and self._store:
            return Unloaded(partial(served_data, self._seed, self._store))
        if self.is_unloaded:
            return Unloaded(self.data)
        return self.data() if self.has_copy else None


def input_data(seed: Seed, name: str, store: Store) -> Any:
    """Return the stored data of a declared input, or None. A damaged value raises StoreError."""
    if name not in seed.depends_on:
        problem = f"run.input({name!r}) asks for a seed that is not listed here; add it"
        raise ConfigError(problem, seed=seed.name, setting="depends_on")
    known = seed.known_inputs.get(name)
    if known and not known.keep_data:
        problem = f"its input {name!r} has keep_data = false, so there is nothing to read"
        raise ConfigError(problem, seed=seed.name, setting="depends_on")
    source = known or Seed(name)
    if (data := served_data(source, store)) is None and known is None:
        hint = "if it has another key, put the Seed itself in depends_on"
        SeedLog(seed.name).warning("its input %s has no data at %s; %s", name, source.key, hint)
    return data


def input_digests(seeds: Sequence[Seed], store: Store) -> dict[str, str]:
    """Return, for each of these seeds, a digest that changes when one of its inputs advances.

    A run stores the one that it began with. So no two machines' clocks are compared, and an
    advance during the run is not missed.
    """
    inputs = {name: one for seed in seeds for name, one in seed.known_inputs.items()}
    stored = as_stored(list(inputs.values()), store)
    run_keys = [own_key(one, "run") for one in stored]
    values, _ = store.read([*run_keys, *(one.meta_key for one in stored if one.watched)])
    metas = iter(values[len(stored) :])
    marks = {}
    for name, one, key, value in zip(inputs, stored, run_keys, values, strict=False):
        raw_meta = next(metas) if one.watched else None
        meta = read_meta(raw_meta) if isinstance(raw_meta, bytes) else None
        marks[name] = _mark(decoded(value, RunRecord, key), meta)
    return {
        seed.name: digest(repr([marks.get(name) for name in sorted(seed.depends_on)]))[:16]
        for seed in seeds
    }


def _mark(record: RunRecord | None, meta: Meta | None) -> tuple[object, object]:
    """Return what changes when an input advances. `meta` is that of a watched seed's writer."""
    advanced_at = record.last.advanced_at if record else None
    if meta:
        return advanced_at, meta.advanced_at or meta.newest_item_at or meta.record_count
    return advanced_at, None


def has_new_input(record: RunRecord | None, inputs_digest: str) -> bool:
    """Return whether an input has advanced since the last run began, and no host forbids a run."""
    if record is None or (record.last.failure and record.last.failure.retry_after):
        return False
    return record.inputs != inputs_digest
