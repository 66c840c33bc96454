"""What a source's rows say of its settings: `missing`, `row_key` and `group_by`."""

import re
from collections import Counter

import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Array
from bestbefore.data.rows import ID_COLUMN
from bestbefore.data.series import SeriesTable

_STAND_IN = re.compile(r"-9\.99+|-99+(\.9+)?|999+(\.9+)?")
_MOST_GROUPS = 1000  # each is read by every sweep
_RECENT_DATES = 10


def stand_ins(table: SeriesTable) -> list[str]:
    """Return the numbers such as -99.99 that lie far from the real figures, in every column."""
    far, near = set[float](), set[float]()
    for name in table.figures:
        numbers, counts = pc.value_counts(table.numbers(name).drop_null()).flatten()
        ends = pc.sort_indices(numbers).to_pylist()
        ends = list(dict.fromkeys([*ends[:3], *ends[-3:]]))
        found = {numbers[at].as_py(): counts[at].as_py() for at in ends}
        nines = [number for number in found if _STAND_IN.fullmatch(f"{number:.15g}")]
        real = [number for number in found if number not in nines]
        for number in nines:
            is_beyond = real and abs(number) > 2 * max(map(abs, real))
            if number < 0:
                is_far = is_beyond or min(real, default=0) >= 0
            else:
                is_far = is_beyond and 1 < found[number] < table.count / 2  # or it is a cap
            (far if is_far else near).add(number)
        near |= {one for one in far - set(nines) if _holds(numbers, one)}
    return [f"{number:.15g}" for number in sorted(far - near)]


def _holds(numbers: Array, number: float) -> bool:
    return bool(pc.is_in(numbers, arrays.floats([number])).true_count)


def row_key(table: SeriesTable, has_date: bool) -> list[str]:
    """Return the columns that tell the rows apart; none if nothing does, or there is just one.

    A thing with a name of its own is known by that alone, unless all rows are of one date.
    """
    if table.repeats or table.count < 2 or ID_COLUMN in table.labels:
        return []
    is_dated = table.dates is not None
    is_of_one_date = is_dated and has_date and table.oldest == table.newest
    needs_date = is_dated and (table.series_count < table.count or is_of_one_date)
    return [*(table.date_columns if needs_date else ()), *table.labels]


def group_by(table: SeriesTable, newest: int) -> str | None:
    """Return a column whose every value has a figure at nearly all recent dates.

    `newest` is the epoch ms of the newest item, which each must have reached.
    """
    if not table.step_ms or table.dates is None or (last := table.last_date_by(newest)) is None:
        return None
    dates = [date for date in table.dates.unique().drop_null().to_pylist() if date <= last]
    recent = sorted(dates)[-_RECENT_DATES:]
    has_figure = arrays.everywhere(False, table.count)
    for name in table.figures:
        has_figure = pc.or_(has_figure, table.numbers(name).is_valid())
    for name in table.labels:
        texts = table.rows.texts(name)
        at_dates = [texts.filter(pc.and_(has_figure, table.on(date))).unique() for date in recent]
        seen = Counter(group for groups in at_dates for group in groups.to_pylist())
        is_steady = all(5 * times >= 4 * len(recent) for times in seen.values())
        if is_steady and 1 < len(at_dates[-1]) == len(texts.unique()) <= _MOST_GROUPS:
            return name
    return None
