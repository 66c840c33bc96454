"""The findings that look at figures: `blank`, `zeros`, `scale` and `fallen`."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Array, Mask
from bestbefore.data.cells import is_figure, is_gap, match_key
from bestbefore.data.profile import Habits, RunningTotal
from bestbefore.data.series import SeriesTable
from bestbefore.dates.moments import DAY, HOUR, from_ms
from bestbefore.dates.words import clipped, counted, day_or_time, listed
from bestbefore.runtime.cached_property import cached_property

FEWEST_CELLS = 10

_NEARLY_TENFOLD = 9.9  # figures are rounded
_ANOTHER_UNIT = 500  # times; a new period may jump, or be incomplete, by less
_LONGEST_DAY_MS = 26 * HOUR
_RISING_VERSIONS = 5  # that make a snapshot's column a running total
_MOST_TOTALS = 50  # columns of a snapshot that are followed


class Shares:
    """Notes how much of a version each thing has touched, in percent."""

    def __init__(self, habits: Habits) -> None:
        self._habits = habits
        self.found: dict[str, int] = {}

    def is_unusual(self, what: str, part: float, whole: float) -> bool:
        """Note a share, and return whether it is more than the source usually does."""
        if part <= 0 or whole <= 0:
            return False
        percent = min(math.ceil(100 * part / whole), 100)
        self.found[what] = max(self.found.get(what, 0), percent)
        return self._habits.exceeds(what, percent)


class _Cells(NamedTuple):
    """How many of a column's cells have gone wrong."""

    wrong: int
    among: int
    is_much: bool


def _of_a_snapshot(wrong: int, among: int) -> _Cells:
    return _Cells(wrong, among, 4 * wrong >= among)


class Pairing:
    """Which new row is which old one. `names` has each old column's name among the new."""

    def __init__(self, old: SeriesTable, new: SeriesTable) -> None:
        self.old, self.new = old, new
        respelled = {match_key(name): name for name in new.rows.columns}
        names = (
            (name, name if name in new.rows.columns else respelled.get(match_key(name)))
            for name in old.rows.columns
        )
        self.names = {name: same for name, same in names if same}
        self._labels = [name for name in old.labels if name in self.names]
        self.labels = [self.names[name] for name in self._labels]

    def _codes(self, *, with_date: bool) -> tuple[Array, Array, int]:
        """Return a number for each old row and each new one, and a limit to those."""
        old, new = self.old, self.new
        columns = [
            pa.chunked_array([*old.rows.texts(was).chunks, *new.rows.texts(name).chunks])
            for was, name in zip(self._labels, self.labels, strict=True)
        ]
        if with_date and old.dates is not None and new.dates is not None:
            columns.append(pa.chunked_array([old.dates, new.dates]))
        codes, limit = arrays.codes_of(columns, old.count + new.count)
        return codes[: old.count], codes[old.count :], limit

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """For each key, an old row that has it, and a new one; null where none has."""
        *sides, limit = self._codes(with_date=self.old.series_count < self.old.count)
        old, new = (pc.inverse_permutation(codes, limit) for codes in sides)
        return old, new

    @cached_property
    def rows(self) -> tuple[Array, Array]:
        """The indexes of the old rows that are still there, and of their new ones."""
        old, new = self._places
        in_both = pc.and_(old.is_valid(), new.is_valid())
        return old.filter(in_both), new.filter(in_both)

    def unpaired(self, side: int) -> Array:
        """Return the distinct old rows that are gone, for 0; or for 1 the new ones that came."""
        return self._places[side].filter(self._places[1 - side].is_null()).drop_null()

    @property
    def new_repeats(self) -> int:
        """How many new rows have the key of another."""
        return self.new.count - len(self._places[1]) + int(self._places[1].null_count)

    @cached_property
    def series(self) -> tuple[Array, Array, int]:
        return self._codes(with_date=False)


class FigureRules:
    """Each rule returns its message, or None. `newest` ends the new answer's newest date."""

    def __init__(
        self, pairing: Pairing | None, newest: int | None, habits: Habits, shares: Shares, now: int
    ) -> None:
        self._newest, self._shares, self._now = newest, shares, now
        self.totals, self.often_zero = dict(habits.totals), list(habits.often_zero)
        self._columns: dict[str, str] = {}
        if pairing and pairing.old.count > 1:
            self._pairing, self._old, self._new = pairing, pairing.old, pairing.new
            self._columns = {n: pairing.names[n] for n in self._old.figures if n in pairing.names}
            for name in list(filter(self._starts_again, self._columns)):
                del self._columns[name]
                self.totals[name] = RunningTotal(since=now)

    @cached_property
    def _are_series(self) -> bool:
        """Whether the rows are past figures. A forecast's may all change, as a snapshot's do."""
        old = self._old
        if not old.step_ms or len(self._pairing.rows[0]) < FEWEST_CELLS:
            return False
        return bool(2 * old.between(old.oldest, self._now).true_count > old.count)

    @cached_property
    def _turns_the_month(self) -> bool:
        """Whether the newest date is in another month; in another year, for monthly figures."""
        if self._old.dates is None or self._new.dates is None:
            return False
        one, other = from_ms(self._old.newest), from_ms(self._new.newest)
        return one.year < other.year or (one.month < other.month and self._old.step_ms < 20 * DAY)

    def _starts_again(self, name: str) -> bool:
        """Return whether a snapshot's column has risen through one day or month, and now halved."""
        known = self.totals.get(name)
        if not known or 10 * known.falls > known.rises:
            return False
        before, after = (pc.sum(own, min_count=0).as_py() for own in self._sides(name))
        is_time = self._now - known.since <= _LONGEST_DAY_MS or self._turns_the_month
        return is_time and known.versions > 1 and bool(2 * after <= before)

    def _sides(self, name: str) -> tuple[Array, Array]:
        return self._old.numbers(name), self._new.numbers(self._columns[name])

    def _paired(self, name: str) -> tuple[Array, Array]:
        old, new = map(pa.Array.take, self._sides(name), self._pairing.rows)
        return old, new

    def _many(self, what: str, count: Callable[[str], _Cells], became: str) -> str | None:
        """Return a message on the columns in which many cells have gone wrong."""
        found = []
        for name in self._columns:
            wrong, among, is_much = count(name)
            is_unusual = wrong >= FEWEST_CELLS and self._shares.is_unusual(
                f"{what} {name}", wrong, among
            )
            if is_unusual and is_much:
                found.append((wrong, among, name))
        if not found:
            return None
        wrong, among, name = max(found, key=lambda one: one[0])
        others = f" (and so in {counted(len(found) - 1, 'more column')})" if found[1:] else ""
        return f"{wrong:,} of {among:,} figures in {clipped(name)} {became}{others}"

    def _of_pairs(self, among: Mask, is_wrong: Mask) -> _Cells:
        """Past figures should stay: a twentieth is much, as is most of a series or a stretch."""
        among = arrays.is_true(among)
        is_wrong = pc.and_(among, arrays.is_true(is_wrong))
        wrong, cells = is_wrong.true_count, among.true_count
        if not self._are_series:
            return _of_a_snapshot(wrong, cells)
        if wrong < FEWEST_CELLS or 20 * wrong >= cells:
            return _Cells(wrong, cells, 20 * wrong >= cells)
        old, rows = self._old, self._pairing.rows[0]
        assert old.dates is not None
        ends = pc.min_max(old.dates.take(rows).filter(is_wrong)).as_py()
        stretch = pc.and_(among, old.between(ends["min"] or 0, ends["max"] or 0).take(rows))
        if 10 * wrong > 9 * stretch.true_count:
            return _Cells(wrong, cells, True)
        series = old.series.take(rows)
        of_all, of_wrong = (arrays.tally(series.filter(own)) for own in (among, is_wrong))
        has_one = any(n >= FEWEST_CELLS and 2 * n > of_all[one] for one, n in of_wrong.items())
        return _Cells(wrong, cells, has_one)

    def blank(self) -> str | None:
        def count(name: str) -> _Cells:
            if self._are_series:
                old, new = self._paired(name)
                return self._of_pairs(old.is_valid(), new.is_null())
            old, new = self._sides(name)
            expected = _figures_in(old) * len(new) // len(old)
            return _of_a_snapshot(expected - _figures_in(new), expected)

        return self._many("blank", count, "are now blank or text") or self._in_new_periods("blank")

    def zeros(self) -> str | None:
        def count(name: str) -> _Cells:
            if self._are_series:
                old, new = map(_not_zero, self._paired(name))
                cells = self._of_pairs(old.is_valid(), pc.and_not(old, new))
            else:
                old, new = map(_not_zero, self._sides(name))
                is_usual = self._is_often_zero(name, 10 * old.false_count > _figures_in(old) + 10)
                wrong = 0 if is_usual else new.false_count - old.false_count
                cells = _of_a_snapshot(wrong, _figures_in(new))
            return _of_a_snapshot(0, 1) if cells.is_much and self._is_a_flag(name) else cells

        return self._many("zeros", count, "are now zero") or self._in_new_periods("zero")

    def _is_often_zero(self, name: str, is_so_now: bool) -> bool:
        if is_so_now and name not in self.often_zero:
            self.often_zero.append(name)
        return name in self.often_zero

    def _is_a_flag(self, name: str) -> bool:
        """Return whether a column has only ones, or zeros and one other figure."""
        figures = set(self._old.numbers(name).drop_null().unique()[:3].to_pylist())
        return figures == {1} or (len(figures) == 2 and 0 in figures)

    @cached_property
    def _new_rows(self) -> tuple[Array, int] | None:
        """The rows of the new periods, or else of the newest; and its date."""
        if not (self._columns and self._old.step_ms and self._newest) or self._new.dates is None:
            return None
        if (last := self._new.last_date_by(self._newest)) is None:
            return None
        return pc.indices_nonzero(self._new.between(min(self._old.newest + 1, last), last)), last

    def _in_new_periods(self, state: Literal["blank", "zero"]) -> str | None:
        """Return a message on new periods in which a column has nothing but blanks, or zeros."""
        if not self._new_rows:
            return None
        rows, last = self._new_rows
        found = {name: self._void_periods(name, rows, state, last) for name in self._columns}
        if sum(periods.total() for periods in found.values()) < FEWEST_CELLS:
            return None
        shares = {name: self._share_void(name, state) for name in found if found[name]}
        rare = sum(found[name].total() for name, share in shares.items() if share < 1 / 2)
        if state == "zero":  # a window may roll past its last dry spell
            shares |= {
                n: 1 for n, share in shares.items() if self._is_often_zero(n, share > 1 / 10)
            }
        names = [name for name, share in shares.items() if not share]
        periods = sum(map(found.__getitem__, names), Counter[int]())
        is_unusual = rare >= FEWEST_CELLS and self._shares.is_unusual(f"{state} periods", 1, 1)
        if not is_unusual or periods.total() < FEWEST_CELLS:
            return None
        when = listed(list(map(day_or_time, sorted(periods))), 3)
        where = listed(list(map(clipped, names)), 3)
        what = "zero" if state == "zero" else "blank or text"
        return f"all {periods.total():,} figures of {when} are {what} in {where}"

    def _void_periods(self, name: str, rows: Array, state: str, last: int) -> Counter[int]:
        """The newest period may be incomplete, so gaps in that alone do not count."""
        assert self._new.dates is not None
        name = self._columns[name]
        void = _without_figures(
            self._new.dates.take(rows), self._new.numbers(name).take(rows), state
        )
        if state == "blank" and void.keys() == {last}:
            cells = self._new.rows.texts(name).filter(self._new.on(last)).unique().to_pylist()
            if all(cell[:1] != "#" and (is_gap(cell) or is_figure(cell)) for cell in cells):
                return Counter()
        return void

    def _share_void(self, name: str, state: str) -> float:
        """Return how many of the old rows' later periods were so too, from 0 to 1.

        It is 1 for a column in which most cells were.
        """
        old = self._old
        assert old.dates is not None
        is_late = old.between((old.oldest + old.newest) // 2, old.newest)
        dates, numbers = old.dates.filter(is_late), old.numbers(name).filter(is_late)
        cells = _not_zero(numbers) if state == "zero" else numbers.is_valid()
        if cells.false_count >= cells.true_count:
            return 1
        return len(_without_figures(dates, numbers, state)) / len(dates.unique())

    def scale(self) -> str | None:
        def count(name: str) -> _Cells:
            if name in self.totals and not (self.totals[name].rises or self.totals[name].falls):
                return _of_a_snapshot(0, 1)  # it has just started again, from next to nothing
            old, new = map(pc.abs, self._paired(name))
            among = pc.and_(_not_zero(old), _not_zero(new))
            if self._old.step_ms:  # its newest period may have been incomplete
                among = pc.and_not(
                    among, self._old.on(self._old.newest).take(self._pairing.rows[0])
                )
            least = pc.multiply(pc.min_element_wise(old, new), arrays.floats([_NEARLY_TENFOLD])[0])
            is_far = arrays.is_true(pc.greater_equal(pc.max_element_wise(old, new), least))
            if is_far.true_count >= FEWEST_CELLS:  # `1,234` may only now be known as a decimal
                texts = self._old.rows.texts(name), self._new.rows.texts(self._columns[name])
                differs = pc.not_equal(*map(pc.take, texts, self._pairing.rows))
                is_far = pc.and_(is_far, differs.combine_chunks())
            return self._of_pairs(among, is_far)

        past = self._many("scale", count, "are ten or more times larger or smaller")
        return past or self._in_another_unit()

    def _in_another_unit(self) -> str | None:
        """Return a message on new periods whose middle figure is far from the last ten's."""
        if not self._new_rows or self._new_rows[1] <= self._old.newest:
            return None
        (rows, last), old = self._new_rows, self._old
        recent = pc.indices_nonzero(old.between(old.newest - 10 * old.step_ms, old.newest))
        for name, same in self._columns.items():
            was, now = (
                _sizes(old.numbers(name).take(recent)),
                _sizes(self._new.numbers(same).take(rows)),
            )
            if min(len(was), len(now)) < FEWEST_CELLS:
                continue
            middles = [own[len(own) // 2].as_py() for own in (was, now)]
            if max(middles) >= _ANOTHER_UNIT * min(middles) and self._shares.is_unusual(
                "unit", 1, 1
            ):
                moved = " to ".join(map(_as_number, middles))
                return (
                    f"the middle figure in {clipped(name)} went from {moved} on {day_or_time(last)}"
                )
        return None

    def fallen(self) -> str | None:
        falling = running = 0
        by_much = None
        for name, old, new in self._running_totals():
            falls = pc.less(new, old).true_count
            falling, running = falling + falls, running + len(old)
            before, after = (pc.sum(own, min_count=0).as_py() for own in (old, new))
            if self._shares.is_unusual("fallen", before - after, before) and after <= 0.9 * before:
                sums = f"from {_as_number(before)} to {_as_number(after)}"
                by_much = by_much or f"the running totals in {clipped(name)} fell {sums}"
        if self._shares.is_unusual("falling", falling, running) and falling > max(2, running / 2):
            return f"{falling:,} of {running:,} running totals have fallen"
        return by_much

    def _running_totals(self) -> Iterator[tuple[str, Array, Array]]:
        """Yield each column that has such, with their old figures and their new ones.

        One that is no lower than before its last rise has only had that corrected.
        """
        for name in self._columns:
            if self._old.step_ms:
                found = self._totals_of_series(name)
            else:
                found = self._totals_of_snapshot(name)
            if found:
                yield name, *found

    def _totals_of_series(self, name: str) -> tuple[Array, Array] | None:
        """A series is a running total if it has risen ten times and hardly ever fallen, and a
        quarter of its column's have too.
        """
        old, new = self._old, self._new
        if new.dates is None or new.newest < old.newest or not len((steps := old.steps(name)).rows):
            return None
        zero, last = arrays.integer(0), steps.last()
        rises, falls = (
            _in_each_run(arrays.is_true(compare(steps.changes, zero)), steps.are_last())
            for compare in (pc.greater, pc.less)
        )
        least_rises = pc.max_element_wise(
            pc.multiply(falls, arrays.integer(100)), arrays.integer(FEWEST_CELLS)
        )
        is_total = pc.and_(
            pc.greater_equal(rises, least_rises), pc.greater_equal(last.changes, zero)
        )
        if 4 * is_total.true_count < len(is_total):
            return None
        later, (of_old, of_new, limit) = new.steps(self._columns[name]).last(), self._pairing.series
        places = pc.inverse_permutation(of_new.take(later.rows), limit).take(of_old.take(last.rows))
        figures, changes = later.figures.take(places), later.changes.take(places)
        is_corrected = pc.and_(
            pc.greater_equal(changes, zero),
            pc.greater_equal(figures, pc.subtract(last.figures, last.changes)),
        )
        figures = pc.if_else(is_corrected, pc.max_element_wise(figures, last.figures), figures)
        counts = pc.and_(is_total, figures.is_valid())
        before, after = last.figures.filter(counts), figures.filter(counts)
        is_halved = 2 * pc.sum(after, min_count=0).as_py() <= pc.sum(before, min_count=0).as_py()
        return None if is_halved and self._turns_the_month else (before, after)

    def _totals_of_snapshot(self, name: str) -> tuple[Array, Array] | None:
        """A column is of running totals once it has risen in five versions, and seldom fallen."""
        old, new = self._paired(name)
        in_both = pc.and_(old.is_valid(), new.is_valid())
        old, new = old.filter(in_both), new.filter(in_both)
        rises, falls = pc.greater(new, old).true_count, pc.less(new, old).true_count
        is_followed = name in self.totals or len(self.totals) < _MOST_TOTALS
        if len(old) < FEWEST_CELLS or not (rises or falls) or not is_followed:
            return None
        known = self.totals.get(name, RunningTotal(since=self._now))
        former_sum, present_sum = (pc.sum(own).as_py() for own in self._sides(name))
        is_total = known.versions >= _RISING_VERSIONS and 10 * known.falls <= known.rises
        if is_total and known.former_sum < present_sum < former_sum:
            return None
        self.totals[name] = RunningTotal(
            known.versions + (rises > falls),
            known.rises + rises,
            known.falls + falls,
            former_sum,
            known.since,
        )
        return (old, new) if is_total else None


def _figures_in(numbers: Array) -> int:
    return len(numbers) - int(numbers.null_count)


def _sizes(numbers: Array) -> Array:
    """Return the figures other than zero, without their signs, in order."""
    return pc.abs(numbers.filter(_not_zero(numbers))).sort()


def _not_zero(numbers: Array) -> Array:
    """Return true for a figure, false for a zero, and null where there is neither."""
    return numbers.cast(pa.bool_())


def _without_figures(dates: Array, numbers: Array, state: str) -> Counter[int]:
    """Return the number of cells on each date at which all are blank, or all figures are zero."""
    cells = _not_zero(numbers) if state == "zero" else numbers.is_valid()
    void = dates.filter(pc.invert(cells))
    return arrays.tally(void.filter(pc.invert(pc.is_in(void, dates.filter(cells)))))


def _in_each_run(mask: Mask, are_last: Mask) -> Array:
    """Return how often a mask is true in each run of rows."""
    sums = pc.cumulative_sum(mask.cast(pa.int64())).filter(are_last)
    return pc.pairwise_diff(pa.concat_arrays([arrays.integers([0]), sums]))[1:]


def _as_number(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:g}"
