"""A seed's versions, and the changes between two, as users get them."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice, takewhile
from operator import eq
from typing import TYPE_CHECKING, Any, Literal, get_args

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.json import decode, encode

from bestbefore.data.date_column import WHOLE
from bestbefore.data.tabular import Tabular
from bestbefore.dates.moments import SECOND, iso
from bestbefore.dates.words import listed
from bestbefore.engine import recall
from bestbefore.errors import ConfigError, FetchError, NoData, Unusable, nearest
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.spreadsheets import csv_pieces
from bestbefore.store.versions import Snapshot, Versions
from bestbefore.verdict.records import RowCounts, Version, VersionState

if TYPE_CHECKING:
    from bestbefore.data.difference import Difference

RowChange = Literal["added", "removed", "revised"]

_ROWS_IN_A_PIECE = 1000


class ListedVersion(Struct, rename="camel", frozen=True):
    """`added`, `removed` and `revised` are against the version that was served when it came."""

    version: int
    seen_at: str
    state: VersionState
    records: int | None
    newest_item_at: int | None
    added: int | None
    removed: int | None
    revised: int | None
    findings: list[dict[str, str]]
    files: int
    redacted: bool
    parts: list[str] | UnsetType = UNSET

    @property
    def remarks(self) -> list[str]:
        """What changed, and what is odd about it but for its findings."""
        remarks = []
        if self.added is not None:
            remarks.append(RowCounts(self.added, self.removed or 0, self.revised or 0).text)
        if isinstance(self.parts, list):
            remarks.append(f"only {listed(self.parts)}")
        return remarks + ["a credential was replaced in its file"] * self.redacted


def listed_versions(seed: Seed, versions: Versions) -> list[ListedVersion]:
    for number in versions.unreadable:
        SeedLog(seed.name).warning("version %d is damaged, and is not listed", number)
    return list(map(_listed, versions.by_number.values()))


def _listed(one: Version) -> ListedVersion:
    ms = one.seen_at % SECOND  # so that `--at` with this very time finds it
    seen_at = iso(one.seen_at).replace("Z", f".{ms:03}Z" if ms else "Z")
    counts = one.added, one.removed, one.revised
    figures = one.number, seen_at, one.state, one.records, one.newest_item_at
    findings = [{"kind": found.kind, "message": found.message} for found in one.findings]
    return ListedVersion(
        *figures, *counts, findings, one.files, one.is_redacted, one.parts or UNSET
    )


class ChangedRow(Struct, omit_defaults=True):
    """`old` and `new` are whole rows. `columns` are those of a revised one that differ."""

    change: RowChange
    old: dict[str, Any] | None
    new: dict[str, Any] | None
    columns: list[str] = []
    part: str = ""


class ChangesReply(Struct, rename="camel"):
    start: int = field(name="from")
    end: int = field(name="to")
    added: int
    removed: int
    revised: int
    columns_added: list[str]
    columns_removed: list[str]
    key: list[str] | None
    rows: list[ChangedRow]


class Changes(Tabular):
    """From the version numbered `start` to `end`: how many rows were `added`, `removed` and
    `revised`, and which columns came and went. Iterating gives each `ChangedRow`.

    `key` has the columns that identified the rows; it is None where only whole rows did.
    """

    def __init__(
        self,
        seed: Seed,
        start: int,
        end: int,
        by_part: Mapping[str, "Difference"],
        day_first: bool | None,
    ) -> None:
        self._day_first = day_first
        self._seed, self.start, self.end, self._by_part = seed, start, end, by_part
        counts, found = recall.counts_of(by_part), by_part.values()
        self.added, self.removed, self.revised = counts.added, counts.removed, counts.revised
        self.columns_added = list(dict.fromkeys(n for one in found for n in one.columns_added))
        self.columns_removed = list(dict.fromkeys(n for one in found for n in one.columns_removed))
        keys = [one.key for one in found if one.key is not None]
        self.key = list(dict.fromkeys(name for key in keys for name in key)) if keys else None

    def __iter__(self) -> Iterator[ChangedRow]:
        return chain.from_iterable(map(self.rows, get_args(RowChange)))

    def rows(self, change: RowChange, skip: int = 0) -> Iterator[ChangedRow]:
        """Yield the rows that were added, or removed, or revised; but for the first `skip`."""
        for part, difference in self._by_part.items():
            for old, new, columns in difference.rows(change, skip):
                yield ChangedRow(change, old, new, columns, part)
            skip = max(skip - getattr(difference, change), 0)

    def __repr__(self) -> str:
        return f"<Changes from version {self.start} to {self.end}: {self.text}>"

    @property
    def text(self) -> str:
        """`3 added, 12 revised`."""
        return RowCounts(self.added, self.removed, self.revised).text

    @property
    def columns(self) -> list[str]:
        """The names of all columns of both versions."""
        return list(dict.fromkeys(n for one in self._by_part.values() for n in one.names))

    @property
    def revised_columns(self) -> list[str]:
        return list(dict.fromkeys(n for one in self._by_part.values() for n in one.revised_columns))

    @property
    def is_in_parts(self) -> bool:
        return any(self._by_part)

    def _table(self) -> Any:
        from bestbefore.engine.framing import table_of_changes

        return table_of_changes(self._seed, self._by_part, self._day_first)

    def csv_pieces(self) -> Iterator[str]:
        """Yield CSV: each row's last values, and after them the old ones of a revised row."""
        names, revised = self.columns, self.revised_columns
        part = ["part"] if self.is_in_parts else []

        def cells(row: ChangedRow) -> list[object]:
            values, old = row.new or row.old or {}, row.old or {}
            was = [old.get(name) if row.change == "revised" else None for name in revised]
            own = map(cell_text, [*map(values.get, names), *was])
            return [row.change, *[row.part][: len(part)], *own]

        own = [f"@{name}" if name in names else name for name in ("change", *part)]
        headings: list[object] = [*own, *names, *(f"{name} (old)" for name in revised)]
        return csv_pieces(chain([headings], map(cells, self)))

    def json_pieces(self) -> Iterator[bytes]:
        """Yield a `ChangesReply` as JSON, a piece at a time."""
        counts, columns = (
            (self.added, self.removed, self.revised),
            (self.columns_added, self.columns_removed),
        )
        reply = ChangesReply(self.start, self.end, *counts, *columns, self.key, [])
        yield encode(reply).removesuffix(b"]}")
        rows, before = iter(self), b"\n"
        while some := list(islice(rows, _ROWS_IN_A_PIECE)):
            yield before + b",\n".join(map(encode, some))
            before = b",\n"
        yield b"]}"


def cell_text(value: Any) -> str:
    """Return a stored value as text. A list is its JSON, and None is blank."""
    if isinstance(value, list | dict | bool):
        return encode(value).decode()
    return "" if value is None else str(value)


def where_they_differ(old: Any, new: Any, room_chars: int) -> list[str]:
    """Return two values as text; long ones from a little before their first difference."""
    texts = [cell_text(old), cell_text(new)]
    alike = sum(takewhile(bool, map(eq, *texts))) - room_chars // 2
    return [f"…{text[alike:]}" for text in texts] if alike > 0 else texts


def changes_between(
    seed: Seed, versions: Versions, start: Version | None, end: Version | None, part: str | None
) -> Changes:
    """Return the changes between two versions, or those of one part.

    By default they are to the last version, from the one that was served when that came.
    """
    if not (rows := list(versions.by_number.values())):
        raise NoData(f"{seed.name} has no versions; {versions.what_is_kept()}")
    end = end or rows[-1]
    before = (one for one in reversed(rows) if one.number < end.number and not one.parts)
    start = start or versions.by_number.get(end.compared_with) or next(before, end)
    old, new = (versions.read(one).contents() for one in (start, end))
    known = (old.answers | new.answers).keys() - {WHOLE} if new.public is old.public is None else ()
    if part is not None and part not in known:
        hint = nearest(part, known) if known else "its data is not stored by part"
        raise ConfigError(f"it has no stored part {part!r}; {hint}", seed=seed.name)
    only = [part] if part else [*start.parts, *end.parts]
    try:
        found = recall.differences(seed, old, new, only=only)
        snapshot = new.snapshot and decode(new.snapshot, type=Snapshot)
        day_first = snapshot.memory.day_first if snapshot else None
        return Changes(seed, start.number, end.number, found, day_first)
    except FetchError as error:
        problem = f"versions {start.number} and {end.number} of {seed.name} cannot be compared"
        raise Unusable(f"{problem}: {error}") from None
