"""When figures last moved: within each series, or else from one version to the next."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from xxhash import xxh3_64

from bestbefore.data import arrays
from bestbefore.data.arrays import Array
from bestbefore.data.profile import Movement, OtherDates, Profile
from bestbefore.data.series import SeriesTable


def movement_of(
    table: SeriesTable, profile: Profile, before: Movement | None, now: int
) -> Movement:
    """Return the movement after an answer, given that of the served one. `now` is in epoch ms."""
    newest = profile.newest_end or now
    if (
        table.step_ms
        and profile.newest
        and table.oldest <= newest
        and profile.newest <= table.newest
    ):
        return _within_series(table, newest, before)
    names = table.labels or table.words
    if table.figures and any(map(table.is_id, names)):  # under a new id they are still the same
        names = [name for name in table.words if not table.is_id(name)]
    columns = (
        *map(table.numbers, table.figures),
        *(table.rows.texts(name).combine_chunks() for name in names),
    )
    digest = _digest(column.sort() for column in columns)
    return _by_version(Movement(newest, newest, 0, 0, digest, digest), before)


def other_dates_of(
    table: SeriesTable, before: OtherDates | None, now: int, *, is_still: bool, has_moved: bool
) -> OtherDates | None:
    """`is_still` is of the date that `date` names, and `has_moved` of the figures."""
    newest = table.newest_of_other_dates(now)
    moves = {
        name: before.moves.get(name, 0) + (has_moved and at > before.newest.get(name, at))
        for name, at in newest.items()
        if before and is_still
    }
    return OtherDates(newest, moves) if newest else None


def _by_version(new: Movement, before: Movement | None) -> Movement:
    """Return the movement of an answer whose own rows show no move."""
    if before is None:
        return new
    if new.of_all == before.of_all or new.of_last == before.of_last:
        return replace(before, newest=new.newest, of_all=new.of_all, of_last=new.of_last)
    longest_ms = max(before.longest_ms, before.newest - before.since)
    since = max(new.since, min(before.since, new.newest))
    return replace(new, since=since, moves=before.moves + 1, longest_ms=longest_ms)


def _within_series(table: SeriesTable, newest: int, before: Movement | None) -> Movement:
    assert table.dates is not None
    figures, last, dates = [], [], []
    for name in table.figures:
        if len((steps := table.steps(name, newest)).rows):
            figures.append(_digest([steps.figures]))
            last.append(steps.last().figures.sort())
            dates.append(table.dates.take(steps.rows.filter(steps.changes.cast(pa.bool_()))))
    moved = pa.chunked_array(dates, pa.int64()).unique().sort()
    since = table.end_of(moved[-1].as_py() if len(moved) else table.oldest)
    new = Movement(since, newest, len(moved), 0, sum(figures) % 2**63, _digest(last))
    if not len(moved) or (before and new.of_all == before.of_all):  # if only under other dates
        return _by_version(new, before)
    ends = pa.concat_arrays([arrays.integers([table.oldest]), moved])
    new.longest_ms = pc.max(pc.pairwise_diff(ends)).as_py()
    if before:
        later = moved.filter(pc.greater(moved, arrays.integer(before.since)))
        ended_ms = min(later[0].as_py(), before.newest) - before.since if len(later) else 0
        new.moves = max(new.moves, before.moves + len(later))
        new.longest_ms = max(new.longest_ms, before.longest_ms, ended_ms)
    return new


def _digest(columns: Iterable[Array]) -> int:
    digest = xxh3_64()
    for column in columns:
        values = pa.concat_arrays([column.drop_null()])  # whose buffer holds nothing else
        digest.update(values.buffers()[-1] or b"")
    return digest.intdigest() >> 1
