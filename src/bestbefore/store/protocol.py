"""The little that a kind of store must be able to do. Every call is safe to repeat."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from bestbefore.errors import StoreError
from bestbefore.verdict.records import Version

FORMAT = 2
MIGRATING = 1002  # the format from the start of the migration to its end: too new for an old writer
OLDER_FORMATS = (1, MIGRATING)


class OlderFormat(StoreError):
    """The store takes no write but the migration's."""


def newer_format(found: object) -> StoreError:
    return StoreError(f"it has the newer format {found}; upgrade bestbefore to open it")


class Unreadable(NamedTuple):
    """The store answered, but could not give this one key. Never to be taken for "absent"."""

    reason: str


LARGE_BYTES = 256 * 1024  # a smaller value costs less to load than a second round trip would
EDGE_BYTES = 4096  # holds the header of an envelope, unless it has dozens of parts
HURRIED_SECONDS = 0.1  # the try of an event loop, whose other runs stand still meanwhile


class Large(NamedTuple):
    """A value of over `LARGE_BYTES` that was not loaded: its length, and its two ends."""

    size: int
    head: bytes
    tail: bytes


Value = bytes | Unreadable | None
Peeked = Value | Large
Size = int | Unreadable

LIST_SIZE = -1
"""The size given for a list with entries: there is data, but no value to read."""


class Lease(NamedTuple):
    key: str
    holder: str
    ms: int


class Put(NamedTuple):
    """Set a value, which lasts `ttl` milliseconds or for good."""

    key: str
    value: bytes
    ttl: int | None = None


class Keep(NamedTuple):
    """Make a key last at least `ttl` milliseconds more, or for good. A TTL is never shortened."""

    key: str
    ttl: int | None


class Drop(NamedTuple):
    key: str


class Move(NamedTuple):
    """Rename a key, with its TTL, so that its value is not sent again. An absent one stays so."""

    key: str
    to: str


class Splice(NamedTuple):
    """Put `head` in place of all but the last `tail_size` bytes of a value, which are not sent."""

    key: str
    head: bytes
    tail_size: int


class Append(NamedTuple):
    """Add to a list, of which the last `limit` entries are kept."""

    key: str
    value: bytes
    limit: int


class PutVersion(NamedTuple):
    """Set one row among the versions under `key`. Without `content`, the stored one stays.

    `Drop`, `Move` and `ExpireWith` of that key apply to all of its rows.
    """

    key: str
    version: Version
    content: bytes | None = None


class DropVersion(NamedTuple):
    key: str
    number: int


class ExpireWith(NamedTuple):
    """Make the versions under `key` last as long as the value under `other`, if there is one."""

    key: str
    other: str


class SetFormat(NamedTuple):
    format: int


Write = (
    Put | Keep | Drop | Move | Splice | Append | PutVersion | DropVersion | ExpireWith | SetFormat
)


class VersionRows(NamedTuple):
    """What was read of one seed's versions, by number. An absent one is left out."""

    versions: dict[int, Version | Unreadable]
    contents: dict[int, bytes | Unreadable]


class Listed(NamedTuple):
    """A key, and the milliseconds that it has left. `other` is a type of another program's."""

    key: str
    kind: Literal["value", "list", "versions", "other"]
    ttl: int | None = None


class Backend(Protocol):
    """Each call is one try, which waits `seconds` for an answer. It raises Transient where
    another try may help, and StoreError where none will.

    There are three kinds of thing, each of which can be a table: values, the entries of lists
    (runs and other history), and versions. A store of one of the `OLDER_FORMATS` is read as it is,
    and raises OlderFormat for any lease but `MIGRATION_LOCK`.
    """

    name: str
    format: int  # as the last call found it
    largest_value: int  # bytes
    largest_content: int  # bytes of one version
    default_keep_size: int  # bytes
    is_shared: bool  # other programs may keep keys in it
    is_local: bool  # a call takes less time than handing it to a thread would

    @property
    def is_unmade(self) -> bool:
        """Whether it is a file that the first call would create."""

    def read(
        self, keys: Sequence[str], sized: Sequence[str], seconds: float
    ) -> tuple[list[Value], list[Size]]:
        """Return the values of `keys`, and the lengths of those of `sized` (0 where absent)."""

    def peek(self, key: str, seconds: float) -> Peeked:
        """Return a key's value, or only the ends of a large one."""

    def entries(self, key: str, last: int, seconds: float) -> list[bytes]:
        """Return the last entries of a list, oldest first."""

    def versions(
        self, key: str, loaded: Sequence[int], lists_all: bool, seconds: float
    ) -> VersionRows:
        """Return the `loaded` versions with their contents; and, if asked, all others without."""

    def listing(self, prefix: str, seconds: float) -> list[Listed]:
        """Return the keys that start so. Only the migration and a move ask."""

    def acquire(
        self, lease: Lease, keys: Sequence[str], peeked: Sequence[str], seconds: float
    ) -> list[Peeked] | None:
        """Take the lease, read `keys` and peek at `peeked`, in one step. None if it is held."""

    def write(self, lease: Lease, writes: Sequence[Write], seconds: float) -> bool:
        """Apply all the writes in one step; or none, and False, if the lease is not ours."""

    def close(self) -> None: ...
