"""An answer's rows as series: which columns name a series, which hold figures, and their order."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Array, Mask
from bestbefore.data.cells import ColumnName, DateCells
from bestbefore.data.digests import NAMES_A_TIME, NAMES_THE_ANSWERS_TIME
from bestbefore.data.profile import usual_gap
from bestbefore.data.rows import ID_COLUMN, Rows
from bestbefore.data.spellings import ColumnKind, Spelling, column_kind
from bestbefore.dates.parser import AmbiguousDate, DateParser
from bestbefore.runtime.cached_property import cached_property

_NAMES_AN_ID = re.compile(r"(?i:(^|[\W_])(id|code|key))$|[a-z](Id|ID|Code)$")
_NAMES_ROW_NUMBERS = re.compile(
    r"\W*(#\d*|row.*|line|index|idx|_?id|n|no|nr|num)\W*", re.IGNORECASE
)
_UNHEADED = re.compile(r"#\d+|Unnamed: \d+")
_LEAST_EPOCH_NUMBER = 10**9
_MOST_OTHER_DATES = 5
_MOST_PERIODS = 20_000  # more distinct dates are days or instants
_SAMPLED_GAPS = 1000
_MOST_COLUMNS = 500  # that are read as figures; an object may have any number of fields


class RowSettings(NamedTuple):
    """What a seed says of its rows. `missing` is as `as_figure` gives it."""

    parser: DateParser
    row_key: Sequence[ColumnName] = ()
    missing: Collection[str] = ()
    day_first: bool | None = None  # where no date of the rows shows it


class Steps(NamedTuple):
    """The rows with a figure in one column, by series and then by date.

    `changes` has each one's difference from the one before, and null for the first of a series.
    """

    rows: Array
    figures: Array
    changes: Array

    def are_last(self) -> Mask:
        return pa.concat_arrays([self.changes.is_null(), arrays.mask_of([True])])[1:]

    def last(self) -> "Steps":
        """Return the last step of each series."""
        are_last = self.are_last()
        return Steps(*(own.filter(are_last) for own in self))


class SeriesTable:
    """Everything is worked out when it is first asked for."""

    def __init__(self, rows: Rows, settings: RowSettings) -> None:
        self.rows, self.count, self._settings = rows, rows.count, settings
        self._kinds: dict[str, ColumnKind] = {}
        self._commas: dict[str, bool | None] = {}
        self._numbers: dict[str, Array] = {}
        self._last_coded: tuple[list[str], tuple[Array, int]] | None = None  # mostly the labels

    def kind(self, name: str) -> ColumnKind:
        if name not in self._kinds:
            parser, _, missing, _ = self._settings
            self._kinds[name] = column_kind(self.rows.texts(name), parser, missing)
        return self._kinds[name]

    def numbers(self, name: str) -> Array:
        """Return a column's figures, and null where a cell has none."""
        if name not in self._numbers:
            spelling = Spelling("figures", has_decimal_comma=self.has_decimal_comma(name))
            self._numbers[name] = spelling.numbers(self.rows.texts(name), self._settings.missing)
        return self._numbers[name]

    def has_decimal_comma(self, name: str) -> bool | None:
        """Return what a column of figures shows; or, if its `1.234` could be either, the others.

        Those say nothing of a point where commas part the cells, or numbers have a type.
        """
        shown = self._shows_decimal_comma(name)
        marks = "," if self.rows.separator in (None, ",") else "[,.]"
        if shown is None and re.search(marks, "".join(self._first_cells(name))):
            figures = (other for other in self._others if self.kind(other) == "figures")
            return max(
                set(map(self._shows_decimal_comma, figures)) - {None}, key=bool, default=None
            )
        return shown

    def _shows_decimal_comma(self, name: str) -> bool | None:
        if name not in self._commas:
            self._commas[name] = Spelling.of(self.rows.texts(name), "figures").has_decimal_comma
        return self._commas[name]

    def _first_cells(self, name: str) -> list[str]:
        cells: list[str] = self.rows.texts(name)[: arrays.LONG_ROWS].to_pylist()
        return cells

    @cached_property
    def date_columns(self) -> list[str]:
        """Those that `date` names; or else the first that holds dates."""
        named = [self.rows.named(name) for name in self.rows.date]
        if named and None not in named:
            return list(filter(None, named))
        names = list(self.rows.columns)[:_MOST_COLUMNS]
        return [name for name in names if self.kind(name) == "dates"][:1]

    @cached_property
    def written_dates(self) -> tuple[Array, bool]:
        """Each row's date as one text, dictionary-encoded; and whether those have the day first."""
        names, parser = self.date_columns, self._settings.parser
        columns = [self.rows.texts(name).combine_chunks() for name in names]
        coded = pc.dictionary_encode(columns[0])
        if columns[1:] or arrays.whole_dates(coded.dictionary).false_count:
            cells = DateCells.for_format(names, parser.format)
            coded = pc.dictionary_encode(arrays.dates_in(cells, columns))
        day_first = Spelling.of(pa.chunked_array([coded.dictionary]), "dates").day_first
        return coded, bool(self._settings.day_first if day_first is None else day_first)

    @cached_property
    def dates(self) -> Array | None:
        """The start of each row's date in epoch ms, or null; None if no row has one."""
        if not (self.date_columns and self.count):
            return None
        coded, day_first = self.written_dates
        starts = Spelling("dates", day_first).starts(coded.dictionary, self._settings.parser)
        return starts.take(coded.indices) if starts.null_count < len(starts) else None

    def newest_of_other_dates(self, now: int) -> dict[str, int]:
        """Return the latest epoch ms, up to `now`, of the first few columns that `date` leaves."""
        found = {}
        for name in islice(filter(self._holds_dates, self._others), _MOST_OTHER_DATES):
            texts = self.rows.texts(name)
            starts = Spelling.of(texts, "dates").starts(texts.unique(), self._settings.parser)
            if newest := pc.max(starts.filter(pc.less_equal(starts, arrays.integer(now)))).as_py():
                found[name] = newest
        return found

    def _holds_dates(self, name: str) -> bool:
        is_a_date = self.kind(name) == "dates" or self._is_epoch(name)
        return is_a_date and not NAMES_THE_ANSWERS_TIME.search(name)

    def _is_epoch(self, name: str) -> bool:
        if not (NAMES_A_TIME.search(name) and self.kind(name) == "figures"):
            return False
        return bool((pc.min(self.numbers(name)).as_py() or 0) > _LEAST_EPOCH_NUMBER)

    def end_of(self, start: int) -> int:
        """Return the last epoch ms of one of its dates."""
        texts, day_first = self.written_dates
        (row, *_) = arrays.indexes_of(self.on(start))
        stamp = self._settings.parser.read(texts[row].as_py())
        stamp = stamp[not day_first] if isinstance(stamp, AmbiguousDate) else stamp
        return stamp.end if stamp else start

    def last_date_by(self, moment: int) -> int | None:
        """Return the latest of its dates that starts by an epoch ms."""
        assert self.dates is not None
        come = self.dates.filter(pc.less_equal(self.dates, arrays.integer(moment)))
        last: int | None = pc.max(come).as_py()
        return last

    def latest_rows(self, among: Mask, number: int) -> Array:
        """Return the indexes of the last few of some dated rows, by date."""
        assert self.dates is not None
        rows = pc.indices_nonzero(among)
        return rows.take(pc.sort_indices(self.dates.take(rows))[-number:])

    @cached_property
    def of_usual_period(self) -> Mask:
        """The dated rows; or, where years stand among months, say, those of the commonest kind."""
        assert self.dates is not None
        texts, is_dated = self.written_dates[0], self.dates.is_valid()
        if len(texts.dictionary) > _MOST_PERIODS:
            return is_dated
        units = [self._settings.parser.unit_of(text) for text in texts.dictionary.to_pylist()]
        periods = Counter(unit for unit in units if unit)
        if periods.keys() <= {"day", "instant"}:
            return is_dated
        ((usual, _),) = periods.most_common(1)
        is_usual = arrays.mask_of([unit == usual for unit in units])
        return pc.and_(is_dated, arrays.is_true(is_usual.take(texts.indices)))

    def on(self, date: int) -> Mask:
        """Return the rows of one date."""
        return self.between(date, date)

    def between(self, first: int, last: int) -> Mask:
        start, end = map(arrays.integer, (first, last))
        is_within = pc.and_(pc.greater_equal(self.dates, start), pc.less_equal(self.dates, end))
        return arrays.is_true(is_within)

    @cached_property
    def oldest(self) -> int:
        return int(pc.min(self.dates).as_py())

    @cached_property
    def newest(self) -> int:
        return int(pc.max(self.dates).as_py())

    @cached_property
    def _declared(self) -> list[str]:
        named = map(self.rows.named, [*self._settings.row_key, *self.rows.group])
        names = [ID_COLUMN] if ID_COLUMN in self.rows.columns else []
        return [n for n in dict.fromkeys([*names, *named]) if n and n not in self.date_columns]

    @cached_property
    def columns(self) -> list[str]:
        """All but those that only number the rows."""
        keeps = {*self._declared, *self.date_columns}
        return [name for name in self.rows.columns if name in keeps or not self._counts_rows(name)]

    def _counts_rows(self, name: str) -> bool:
        """Return whether a column is first or named for it, and runs 1, 2, 3; or is first, with no
        heading, and has another number in each row.
        """
        is_first = name == next(iter(self.rows.columns))
        cells = self._first_cells(name) if is_first or _NAMES_ROW_NUMBERS.fullmatch(name) else []
        if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
            return False
        numbers = list(map(int, cells))
        if numbers[0] < 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers))):
            return True
        return bool(is_first and _UNHEADED.fullmatch(name)) and self._is_unique(name)

    def _is_unique(self, name: str) -> bool:
        cells = self._first_cells(name)
        return len(set(cells)) == len(cells) and self.distinct([name]) == self.count

    def distinct(self, names: Sequence[str], *, with_date: bool = False) -> int:
        """Return how many distinct rows there are in some columns."""
        return arrays.count_distinct(*self._codes(names, with_date=with_date))

    def _codes(self, names: Sequence[str], *, with_date: bool = False) -> tuple[Array, int]:
        if self._last_coded is None or self._last_coded[0] != list(names):
            self._last_coded = list(names), arrays.codes_of(map(self.rows.texts, names), self.count)
        coded = self._last_coded[1]
        return (
            arrays.with_codes_of(self.dates, *coded)
            if with_date and self.dates is not None
            else coded
        )

    @cached_property
    def _others(self) -> list[str]:
        return [name for name in self.columns[:_MOST_COLUMNS] if name not in self.date_columns]

    @cached_property
    def words(self) -> list[str]:
        """The columns of text, and those of numbers that are named as ids."""
        return [
            name
            for name in self._others
            if self.kind(name) == "text" or (self.kind(name) != "dates" and self.is_id(name))
        ]

    def is_id(self, name: str) -> bool:
        return bool(_NAMES_AN_ID.search(name)) and all(self._first_cells(name))

    @cached_property
    def _labelled(self) -> tuple[list[str], int]:
        """The `labels`, and how many rows those tell apart with the date."""
        if not self._settings.row_key and self.count > 1:
            ids_first = sorted(self.words, key=lambda name: not self.is_id(name))
            for name in filter(self._is_unique, ids_first):
                return [name], self.count
        labels = list(self._declared)
        told_apart = self.distinct(labels, with_date=True)
        for name in (*self.words, *self._numbered_labels()):
            if told_apart == self.count:
                break
            more = told_apart if name in labels else self.distinct([*labels, name], with_date=True)
            if more == self.count or (more > told_apart and name in self.words):
                labels, told_apart = [*labels, name], more
        return labels, told_apart

    def _numbered_labels(self) -> Iterator[str]:
        """Yield the columns of whole numbers that could name a series, as a postal code does."""
        numbers = [name for name in self._others if name not in self.words]
        for name in numbers[:-1][:2]:
            cells = self._first_cells(name)
            if 10 * sum(map(str.isdecimal, cells)) > 9 * len(cells) and (
                name == self.columns[0] or 2 * self.distinct([name]) <= self.count
            ):
                yield name

    @property
    def labels(self) -> list[str]:
        """The fewest columns that, with the date, say which row is which."""
        return self._labelled[0]

    @property
    def repeats(self) -> int:
        """How many rows have the date and the labels of another before them."""
        return self.count - self._labelled[1]

    @cached_property
    def figures(self) -> list[str]:
        """The columns of figures. A number that is a time is none."""
        found = []
        for name in self._others:
            if name in self.labels or name in self.words or self.kind(name) != "figures":
                continue
            if self.numbers(name).null_count < self.count and not self._is_epoch(name):
                found.append(name)
        return found

    @cached_property
    def series(self) -> Array:
        """A number for each row, the same where the labels are."""
        return self._codes(self.labels)[0]

    @cached_property
    def series_count(self) -> int:
        return len(self.series.unique())

    @cached_property
    def _order(self) -> Array:
        """The indexes of the dated rows, by series and then by date."""
        assert self.dates is not None
        by_date = pc.sort_indices(self.dates)[: self.count - self.dates.null_count]
        return by_date.take(pc.sort_indices(self.series.take(by_date)))  # which is stable

    @cached_property
    def step_ms(self) -> int:
        """The usual time between two rows of a series; 0 unless the rows are series of figures.

        They are if most rows follow another with the same labels, most of those at the same gap.
        """
        if self.dates is None or 5 * self.repeats > self.count or not self.figures:
            return 0
        if 2 * self.series_count > self.count:
            return 0
        gaps = self._changes(self._order, self.dates.take(self._order)).drop_null()
        return usual_gap(gaps[:: len(gaps) // _SAMPLED_GAPS + 1].to_pylist())

    def steps(self, name: str, until: int | None = None) -> Steps:
        """Return the steps of a column, up to a date."""
        counts = self.numbers(name).is_valid()
        if until is not None and until < self.newest:
            counts = pc.and_(counts, pc.less_equal(self.dates, arrays.integer(until)))
        rows = self._order.filter(counts.take(self._order))
        figures = self.numbers(name).take(rows)
        return Steps(rows, figures, self._changes(rows, figures))

    def _changes(self, rows: Array, values: Array) -> Array:
        is_next_series = pc.pairwise_diff(self.series.take(rows)).cast(pa.bool_())
        changes = pc.pairwise_diff(values)
        return pc.if_else(is_next_series, pa.nulls(len(rows), changes.type), changes)
