"""What a run found in the store when it took the lease."""

from functools import cached_property
from typing import Any

from bestbefore.core.envelope import Envelope, Meta, meta_from, read_meta
from bestbefore.core.records import Copy, PublishState, RunRecord, Validator
from bestbefore.core.seed import Seed
from bestbefore.errors import StoreError
from bestbefore.runtime.logs import log
from bestbefore.stores.keys import own_key
from bestbefore.stores.protocol import Value
from bestbefore.stores.store import decoded, envelope_in


class Previous:
    @staticmethod
    def keys(seed: Seed) -> list[str]:
        return [
            seed.key,
            seed.meta_key,
            own_key(seed, "run"),
            own_key(seed, "memory"),
            own_key(seed, "parts"),
        ]

    def __init__(self, seed: Seed, values: list[Value]) -> None:
        self._seed = seed
        self._value, meta, record, memory, self._copies = values
        self.raw_meta = meta if isinstance(meta, bytes) else None
        self.record = decoded(record, RunRecord, own_key(seed, "run"))
        self.memory = decoded(memory, PublishState, own_key(seed, "memory")) or PublishState()

    @cached_property
    def envelope(self) -> Envelope | None:
        """The last good copy. A damaged value is none."""
        try:
            return envelope_in(self._value, self._seed.key)
        except StoreError as error:
            log.warning("%s: %s", self._seed.name, error)
            return None

    @cached_property
    def meta(self) -> Meta:
        """What describes the last good copy: its own header, or else the meta beside it."""
        if self.envelope and self.envelope.header:
            meta = meta_from(self.envelope.header)
            last = self.record.last if self.record else None
            if last and last.fetched_at == meta.fetched_at:  # a header has dates only with a budget
                meta.newest_item_at, meta.oldest_item_at = last.newest_item_at, last.oldest_item_at
            return meta
        return (self.envelope and self.raw_meta and read_meta(self.raw_meta)) or Meta()

    @cached_property
    def validators(self) -> dict[str, Validator]:
        """Only those that stand for a copy which is still there, and still read the same way."""
        seed, validators, last = (
            self._seed,
            self.memory.validators,
            self.record and self.record.last,
        )
        if not (validators and last and self.envelope and self.memory.source == seed.fingerprint()):
            return {}
        if (
            last.fetched_at != self.meta.fetched_at
            or self.envelope.is_kept != seed.origin.keep_data
        ):
            return {}
        if not seed.parts:
            return validators if self.meta.record_count or seed.allow_empty else {}
        copies = self.copies() or {}
        return {part: validator for part, validator in validators.items() if part in copies}

    def copies(self) -> dict[str, Copy] | None:
        """The last good copy of each part. None if they are there, but cannot be read."""
        if self._copies is None:
            return {}
        return decoded(self._copies, dict[str, Copy], own_key(self._seed, "parts"))

    def data(self) -> Any:
        """Raises for a damaged value, which a fetch function must not take for "nothing there"."""
        envelope = self.envelope or envelope_in(self._value, self._seed.key)
        return envelope.data() if envelope else None
