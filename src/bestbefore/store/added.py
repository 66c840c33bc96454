"""The seeds that were added on the page, as the store holds them: in one record, by name."""

from collections.abc import Callable
from typing import Any

import msgspec

from bestbefore.errors import DamagedValue
from bestbefore.store.keys import ADDED_KEY
from bestbefore.store.protocol import Put, Unreadable, Value
from bestbefore.store.store import Store
from bestbefore.verdict.records import StoredRecord


class AddedSeed(StoredRecord, gc=True):
    """`settings` are its table. One that `is_removed` stays listed for as long as its data does."""

    settings: dict[str, Any] = msgspec.field(default_factory=dict)
    on_loopback: bool = False  # it was saved on a server that only its own machine could reach
    is_removed: bool = False


Added = dict[str, AddedSeed]


def read_added(store: Store) -> Value:
    """Return the record as it is stored. Looking creates no file."""
    return None if store.backend.is_unmade else store.value(ADDED_KEY)


def added_in(value: Value) -> Added:
    """Return the seeds in the record. Raises DamagedValue, so that nothing is written over it."""
    try:
        if isinstance(value, Unreadable):
            raise ValueError(value.reason)
        return msgspec.json.decode(value or b"{}", type=Added)
    except ValueError as error:
        raise DamagedValue(f"{ADDED_KEY} is unreadable ({error}); mend or delete it") from None


def change_added(store: Store, now: int, change: Callable[[Added], Added]) -> None:
    """Store what `change` makes of the seeds, under a lease."""
    store.rewrite(
        ADDED_KEY, now, lambda value: [Put(ADDED_KEY, msgspec.json.encode(change(added_in(value))))]
    )
