"""What a run found in the store when it took the lease."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from bestbefore.core.envelope import Envelope, Meta, meta_from, read_meta
from bestbefore.core.records import Copy, PublishState, RunRecord, Validator
from bestbefore.core.seed import Seed
from bestbefore.core.state import SeedState
from bestbefore.core.verdict import Facts, read_clocks
from bestbefore.dates.moments import DAY
from bestbefore.errors import StoreError
from bestbefore.runtime.logs import log
from bestbefore.stores.keys import HOLDS_KEY, own_key
from bestbefore.stores.protocol import Value
from bestbefore.stores.store import decoded, envelope_in


class Previous:
    """`values` are those of `keys(seed)`. Without them, it stands for a seed that has no past."""

    @staticmethod
    def keys(seed: Seed) -> list[str]:
        own = own_key(seed, "run"), own_key(seed, "memory"), own_key(seed, "parts")
        return [seed.key, seed.meta_key, *own, HOLDS_KEY]

    def __init__(self, seed: Seed, values: Sequence[Value] = (None,) * 6) -> None:
        self._seed = seed
        self._value, meta, record, memory, self._copies, self.holds = values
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

    @property
    def has_copy(self) -> bool:
        return self.envelope is not None

    @property
    def is_kept(self) -> bool:
        """Whether there is a good copy, and it has its data."""
        return self.envelope is not None and self.envelope.is_kept

    @property
    def is_ours(self) -> bool:
        """Whether our last publish wrote the copy, and no other program has since."""
        return self.record is not None and self.record.last.fetched_at == self.meta.fetched_at

    @property
    def state(self) -> SeedState:
        return SeedState(self.meta if self.envelope else None, self.record, self.memory)

    def validators_to_send(self, now: int) -> dict[str, Validator]:
        """Return the validators by part, less those whose 304 has been believed long enough.

        Some servers answer 304 whatever has changed. So a request is plain once a day, and so is
        each from the last before a content budget runs out to the first after.
        """
        if not (validators := self._validators()):
            return {}
        next_run = self._seed.schedule.after(now)
        readings = read_clocks(self._seed, Facts(True, self.meta, self.record), now)
        ends = [r.deadline for r in readings if r.kind.of_content and r.deadline]
        since = max([now - DAY, *(end for end in ends if end <= next_run)])
        return {part: v for part, v in validators.items() if since < (v.plain_at or 0) <= now}

    def _validators(self) -> dict[str, Validator]:
        """Return only those for a copy that is still there, and still read the same way."""
        seed, validators = self._seed, self.memory.validators
        if not (validators and self.record and self.envelope):
            return {}
        is_kept_alike = self.envelope.is_kept == seed.origin.keep_data
        if not (self.is_ours and is_kept_alike and self.memory.source == seed.fingerprint()):
            return {}
        if not seed.parts:
            return validators if self.meta.record_count or seed.allow_empty else {}
        copies = self.copies() or {}
        return {part: validator for part, validator in validators.items() if part in copies}

    def copies(self) -> dict[str, Copy] | None:
        """Return the last good copy of each part; None if they are there, but cannot be read."""
        if self._copies is None:
            return {}
        return decoded(self._copies, dict[str, Copy], own_key(self._seed, "parts"))

    def data(self) -> Any:
        """Return the stored data. A damaged value raises, so that it is not taken for none."""
        envelope = self.envelope or envelope_in(self._value, self._seed.key)
        return envelope.data() if envelope else None
