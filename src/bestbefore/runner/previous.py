"""What a run found in the store when it took the lease."""

from functools import cached_property
from typing import Any

from bestbefore.core.envelope import Envelope, Meta, meta_from, read_meta
from bestbefore.core.errors import StoreError
from bestbefore.core.records import Memory, RunRecord
from bestbefore.core.seed import Seed
from bestbefore.logs import log
from bestbefore.stores.protocol import Value
from bestbefore.stores.store import decoded, envelope_in


class Previous:
    @staticmethod
    def keys(seed: Seed) -> list[str]:
        return [seed.key, seed.meta_key, seed.own_key("run"), seed.own_key("memory")]

    def __init__(self, seed: Seed, values: list[Value]) -> None:
        self._seed = seed
        self._value, meta, record, memory = values
        self.raw_meta = meta if isinstance(meta, bytes) else None
        self.record = decoded(record, RunRecord, seed.own_key("run"))
        self.memory = decoded(memory, Memory, seed.own_key("memory")) or Memory()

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
            return meta_from(self.envelope.header)
        return (self.envelope and self.raw_meta and read_meta(self.raw_meta)) or Meta()

    def data(self) -> Any:
        """Raises for a damaged value, which a fetch function must not take for "nothing there"."""
        envelope = self.envelope or envelope_in(self._value, self._seed.key)
        return envelope.data() if envelope else None
