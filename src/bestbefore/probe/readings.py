"""What a source's readings say of its settings: `value`, `missing`, `row_key` and `group_by`."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Array
from bestbefore.data.cells import is_gap
from bestbefore.data.rows import ID_COLUMN
from bestbefore.data.series import SeriesTable
from bestbefore.probe.candidates import Candidate, Choice, Column
from bestbefore.probe.names import PLANNED, is_counter, is_main_value

STAND_IN = re.compile(r"-9\.99+|-99+(\.9+)?|999+(\.9+)?")
_NUMBER_ALONE = re.compile(
    r"[-+−(]?[$€£]?\d[\d.,'\s]*(e[-+]?\d+)?[-)%]?( ?\(?[^\W\d]{1,3}\)?)?", re.IGNORECASE
)
_MOST_GROUPS = 1000  # each is read by every sweep
_RECENT_DATES = 10


def are_figures(cells: list[str]) -> bool:
    """Return whether over 70% of the cells that are not gaps are numbers."""
    return _are_figures(tuple(cells))


@lru_cache(maxsize=512)  # each choice asks of all the other columns
def _are_figures(cells: tuple[str, ...]) -> bool:
    filled = [text for text in cells if not is_gap(text)]
    return sum(bool(_NUMBER_ALONE.fullmatch(text[:60])) for text in filled) > 0.7 * len(filled)


def figures_in(candidate: Candidate, date: Sequence[Column]) -> list[Column]:
    """Return the columns beside a date that hold readings."""
    others = (one for one in candidate.columns if one not in date and not is_counter(one.heading))
    return [one for one in others if are_figures(one.cells)]


def has_figures(choice: Choice) -> bool:
    return bool(figures_in(choice.candidate, choice.columns))


def value_of(candidate: Candidate, date: Sequence[Column]) -> dict[str, Any]:
    """Return `value`: a column that is named so; or, in a table, the figures after the date."""
    figures = figures_in(candidate, date) if candidate.form == "list" else []
    value = [one for one in figures if is_main_value(one.heading)]
    if candidate.is_table and not value:
        last = max(map(candidate.columns.index, date))
        value = [one for one in figures if one in candidate.columns[last:]]
        if len(value) > 1 and len(value) + len(date) == len(candidate.columns):
            return {}  # any cell counts as it is
    return _as_value(value)


def _as_value(columns: list[Column]) -> dict[str, Any]:
    names = [one.name for one in columns]
    return {"value": names if names[1:] else names[0]} if names else {}


def of_series(table: SeriesTable, choice: Choice, now: int) -> dict[str, Any]:
    """Return a `value` that rows laid out ahead lack: it is no plan, varies, and ends by `now`."""
    if not table.step_ms or is_main_value(str(choice.settings.get("value"))):
        return {}
    stored = ((c, table.rows.named(c.name)) for c in figures_in(choice.candidate, choice.columns))
    figures = [(column, table.numbers(name)) for column, name in stored if name in table.figures]
    is_ahead = table.between(now, table.newest)
    tests: list[Callable[[Column, Array], bool]] = [
        lambda column, _: not PLANNED.search(column.heading),
        lambda _, numbers: len(numbers.drop_null().unique()) > 1,
        lambda _, numbers: not len(numbers.filter(is_ahead).drop_null()),
    ]
    for test in tests:
        figures = [pair for pair in figures if test(*pair)] or figures
    return _as_value([column for column, _ in figures])


def stand_ins(table: SeriesTable, now: int) -> list[str]:
    """Return the numbers such as -99.99 that lie far from the real figures, in every column.

    So does -1 if it fills the rows after the epoch ms `now`.
    """
    far, near, fillers = set[float](), set[float](), set[float]()
    for name in table.figures:
        if table.step_ms:
            ahead = table.numbers(name).filter(table.between(now, table.newest))
            fillers |= {-1} if ahead.unique().to_pylist() == [-1] and len(ahead) > 2 else set()
        numbers, counts = pc.value_counts(table.numbers(name).drop_null()).flatten()
        ends = pc.sort_indices(numbers).to_pylist()
        ends = list(dict.fromkeys([*ends[:3], *ends[-3:]]))
        found = {numbers[at].as_py(): counts[at].as_py() for at in ends}
        nines = [number for number in found if STAND_IN.fullmatch(f"{number:.15g}")]
        real = [number for number in found if number not in nines]
        for number in nines:
            is_beyond = real and abs(number) > 2 * max(map(abs, real))
            if number < 0:
                is_far = is_beyond or min(real, default=0) >= 0
            else:
                is_far = is_beyond and 1 < found[number] < table.count / 2  # or it is a cap
            (far if is_far else near).add(number)
        near |= {one for one in far - set(nines) if _holds(numbers, one)}
    return [f"{number:.15g}" for number in sorted(far - near | fillers)]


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
