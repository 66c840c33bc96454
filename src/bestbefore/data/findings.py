"""The rules by which a release is found broken, beside an earlier one.

Rows are judged strictly where they are series of figures, and loosely where they are a list or a
snapshot, whose rows come and go. Without rows, only counts, columns and dates are compared.
"""

import re
from collections.abc import Collection, Iterator
from statistics import median_low
from typing import NamedTuple

import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.cells import match_key
from bestbefore.data.figure_findings import FEWEST_CELLS, FigureRules, Pairing, Shares
from bestbefore.data.profile import Finding, Habits, Profile
from bestbefore.data.series import SeriesTable
from bestbefore.data.shape import fields_of, is_another_shape
from bestbefore.dates.moments import DAY, HOUR, from_ms
from bestbefore.dates.words import clipped, counted, day_or_time, listed
from bestbefore.model.declaration import FindingKind
from bestbefore.runtime.cached_property import cached_property

_FEWEST_ROWS = 20  # of a list; fewer may halve by chance
_FEW_ROWS = 5
_VERSIONS_TO_KNOW = 5  # after which a source's habits count
_FOLLOWS_FROM = {"lost": {"shrunk"}, "fallen": {"zeros", "scale"}}


class Release(NamedTuple):
    """One answer. `text` is its file, if that is a table in one piece.

    A new one has the names of all its `columns`, for where there are no rows to compare.
    """

    profile: Profile
    table: SeriesTable | None = None
    text: bytes = b""
    columns: Collection[str] = ()


class Comparison:
    """`findings` are those of `new` that are not `tolerated`. `warnings` tell of small losses."""

    def __init__(
        self,
        old: Release,
        new: Release,
        habits: Habits,
        tolerated: Collection[str],
        now: int,
    ) -> None:
        self._old, self._new = old, new
        self._was, self._is = old.profile, new.profile
        self._pairing = Pairing(old.table, new.table) if old.table and new.table else None
        self._shares, self._is_known = Shares(habits), habits.versions >= _VERSIONS_TO_KNOW
        self._has_never_shrunk = self._is_known and "shrunk" not in habits.shares
        self._lengths = habits.lengths if "shrunk" in habits.shares else []
        self.warnings: list[str] = []
        figures = FigureRules(self._pairing, self._is.newest_end, habits, self._shares, now)
        messages: dict[FindingKind, str | None] = {
            "shrunk": self._shrunk(),
            "lost": self._lost_at_the_start() or self._lost_within(),
            "older": self._older(),
            "columns": self._columns(),
            "duplicates": self._duplicates(),
            "blank": figures.blank(),
            "zeros": figures.zeros(),
            "scale": figures.scale(),
            "fallen": figures.fallen(),
            "garbled": self._stray_lines() or self._cut(),
        }
        found = {kind: message for kind, message in messages.items() if message}
        excused = found.keys() & set(tolerated)
        self.findings = [
            Finding(kind, message)
            for kind, message in found.items()
            if excused.isdisjoint({kind, *_FOLLOWS_FROM.get(kind, ())})
        ]
        self.habits = habits.after(self._shares.found, self._distinct[1])
        self.habits.totals, self.habits.often_zero = figures.totals, figures.often_zero

    @cached_property
    def _step_ms(self) -> int:
        """The time between the old rows of a series, or 0 if they are none."""
        return self._pairing.old.step_ms if self._pairing else self._was.step_ms or 0

    @cached_property
    def _lists_events(self) -> bool:
        """Whether the old rows are things with dates of their own, which may end and leave."""
        if self._pairing is None:
            return self._was.step_ms == 0
        old = self._pairing.old
        return bool(old.dates is not None and old.words and not self._step_ms)

    @cached_property
    def _starts_afresh(self) -> bool:
        """Whether the old rows were of one period of the calendar, and the new of a later."""
        first, last, start = self._was.oldest, self._was.newest, self._is.oldest
        if not (first and last and start) or not first < last < start:
            return False
        periods = zip(*map(_periods_of, (first, last, start)), strict=True)
        is_a_local_day = last - first < DAY and (start - first + HOUR) % DAY <= 2 * HOUR
        return is_a_local_day or any(one == other != later for one, other, later in periods)

    @cached_property
    def _distinct(self) -> tuple[int, int]:
        """The distinct rows of the old answer, and of the new."""
        if self._pairing is None:
            return self._was.records, self._is.records
        old, new = (
            table.distinct(table.columns) if table.repeats else table.count
            for table in (self._pairing.old, self._pairing.new)
        )
        return old, new

    def _shrunk(self) -> str | None:
        before, after = self._distinct
        if self._starts_afresh and not self._is_a_notice():
            return None
        fewest = _FEW_ROWS if self._step_ms or self._has_never_shrunk else _FEWEST_ROWS
        share_left = 1 / 4 if self._lists_events and not self._is_known else 1 / 2
        usual = min(before, median_low(self._lengths or [before]))  # a storm's alerts end together
        is_much = (before >= fewest and after <= share_left * usual) or self._is_a_notice()
        if self._shares.is_unusual("shrunk", before - after, before) and is_much:
            are_all = (before, after) == (self._was.records, self._is.records)
            return f"the {'rows' if are_all else 'distinct rows'} fell from {before:,} to {after:,}"
        return self._lost_series()

    def _is_a_notice(self) -> bool:
        """Return whether one new row, without a figure, stands in the place of several."""
        if not (pairing := self._pairing) or pairing.new.count != 1:
            return False
        return pairing.old.count >= _FEW_ROWS and not (pairing.new.figures or len(pairing.rows[0]))

    def _lost_series(self) -> str | None:
        if not ((pairing := self._pairing) and self._step_ms):
            return None
        old, new = pairing.old, pairing.new
        before, after = old.series_count, new.distinct(pairing.labels)
        if self._shares.is_unusual("series", before - after, before) and 2 * after < before:
            return f"the series fell from {before:,} to {after:,}"
        for name in old.words:
            same = pairing.names.get(name)
            if same and new.distinct([same]) == 1 and (had := old.distinct([name])) >= FEWEST_CELLS:
                return f"all {new.count:,} rows have the same {clipped(name)}, of {had:,} before"
        return None

    def _lost_at_the_start(self) -> str | None:
        """A window that rolls on loses as much at its start as it gains at its end."""
        if not self._step_ms or self._starts_afresh:
            return None
        ends = [self._was.oldest, self._was.newest, self._is.oldest, self._is.newest]
        if (pairing := self._pairing) and pairing.new.dates is not None:
            ends = [pairing.old.oldest, pairing.old.newest, pairing.new.oldest, pairing.new.newest]
        if None in ends:
            return None
        first, last, new_first, new_last = (at or 0 for at in ends)
        lost_ms = new_first - first - max(new_last - last, 0)
        before, after = self._distinct
        if (
            self._shares.is_unusual("start", lost_ms, last - first)
            and lost_ms > max((last - first) / 5, 3 * self._step_ms)
            and after <= 0.9 * before
        ):
            moved = f"from {day_or_time(first)} to {day_or_time(new_first)}"
            return f"{before - after:,} rows went as the oldest date moved {moved}"
        return None

    def _lost_within(self) -> str | None:
        """Rows are counted for each date, so that one under a new label is not lost."""
        if not ((pairing := self._pairing) and self._step_ms and pairing.new.dates is not None):
            return None
        old, new = pairing.old, pairing.new
        first, last = max(old.oldest, new.oldest), min(old.newest, new.newest)
        gone, came = (
            arrays.tally(table.dates.take(rows).filter(table.between(first, last).take(rows)))
            for table, rows in ((old, pairing.unpaired(0)), (new, pairing.unpaired(1)))
            if table.dates is not None
        )
        if not (lost := gone - came):
            return None
        dates = sorted(lost)
        rows, when = lost.total(), listed([day_or_time(date) for date in dates[:4]])
        if len(dates) > 4:
            when = f"{len(dates):,} dates from {day_or_time(dates[0])} to {day_or_time(dates[-1])}"
        message = f"{rows:,} of {old.count:,} rows {'is' if rows == 1 else 'are'} gone, of {when}"
        share = (gone.total() - came.total()) / old.count
        is_much = rows > 2 and (
            share >= (1 / 50 if dates[1:] else 1 / 5)
            or pc.is_in(arrays.integers(dates), new.dates).false_count >= FEWEST_CELLS
        )
        if self._shares.is_unusual("lost", rows, old.count) and is_much:
            return message
        self.warnings.append(f"{message}.")
        return None

    def _older(self) -> str | None:
        was, now = self._was, self._is
        if was.newest and not now.furthest:
            return f"no row has a usable date, where the newest was {day_or_time(was.newest)}"
        reaches_back = bool(was.oldest and now.oldest and now.oldest < was.oldest)
        if was.newest and now.newest and (now.newest_end or 0) < was.newest:
            dates = was.newest, now.newest
        elif was.furthest and now.furthest and now.furthest < was.furthest and reaches_back:
            dates = was.furthest, now.furthest  # of data that lies ahead
        else:
            return None
        if not self._shares.is_unusual("older", 1, 1) or self._have_ended(reaches_back):
            return None
        return f"the newest date moved back from {' to '.join(map(day_or_time, dates))}"

    def _have_ended(self, reaches_back: bool) -> bool:
        """Return whether the date has moved back only because the newest few events have left."""
        if not self._lists_events or (reaches_back and self._was.records > 2):
            return False
        if not (pairing := self._pairing) or pairing.new.dates is None:
            return True
        old = pairing.old
        later = pc.greater(old.dates, arrays.integer(pairing.new.newest))
        if later.take(pairing.rows[0]).true_count:  # one of them is still there
            return False
        gone = int(later.true_count)
        return gone < _FEW_ROWS or len(pairing.unpaired(0)) > gone

    def _columns(self) -> str | None:
        if self._pairing:
            gone = list(_lost_columns(self._pairing))
        else:
            present = set(map(match_key, self._new.columns))
            gone = [
                name for name in self._was.columns if present and match_key(name) not in present
            ]
        if not gone:
            return None
        names = listed([clipped(name) for name in gone], 6)
        return f"the column {names} is gone" if len(gone) == 1 else f"the columns {names} are gone"

    def _duplicates(self) -> str | None:
        if not ((pairing := self._pairing) and pairing.new_repeats):
            return None
        old, new = pairing.old, pairing.new
        doubled = [old.count - self._distinct[0], new.count - self._distinct[1]]
        is_new = doubled[0] == 0 and doubled[1] >= FEWEST_CELLS
        if not is_new and (self._step_ms or not old.repeats) and old.labels:
            # The same row with other figures.
            names = [n for n in dict.fromkeys([*old.labels, *old.words]) if n in pairing.names]
            doubled = [
                old.count - old.distinct(names, with_date=True),
                new.count - new.distinct([pairing.names[n] for n in names], with_date=True),
            ]
        is_many = doubled[1] >= max(3, new.count / 50 + 2 * doubled[0] * new.count / old.count)
        if self._shares.is_unusual("duplicates", doubled[1] - doubled[0], new.count) and (
            is_new or is_many
        ):
            return f"{doubled[1]:,} of {new.count:,} rows repeat another"
        return None

    def _stray_lines(self) -> str | None:
        before, after = self._was.stray_lines, self._is.stray_lines or 0
        if before is None or after <= 2 * before:
            return None
        are_none = "is no row" if after == 1 else "are no rows"
        return f"{counted(after, 'line')} among the rows {are_none}"

    def _cut(self) -> str | None:
        old, new = self._old.text, self._new.text
        before, after = self._was.records, self._is.records
        if not (old and new and (table := self._new.table)) or b"\0" in new[-100:]:
            return None
        if not (last := new[new.rfind(b"\n") + 1 :].strip()):
            # Dates tell a cut between rows from a list that has got shorter.
            is_cut = table.dates is None and before / 2 < after <= before - _FEWEST_ROWS
            if is_cut and old.startswith(new):
                return f"the file breaks off after {after:,} of its {before:,} rows"
            return None
        had_its_end = old.endswith(b"\n")
        goes_on = re.search(b"\n" + re.escape(last) + rb"[.0]*[^\s.0]", old)
        if (goes_on and (had_its_end or after < before)) or (had_its_end and _ends_short(table)):
            return f"the last of its {after:,} rows is cut"
        return None


def _periods_of(at: int) -> tuple[object, ...]:
    day = from_ms(at).date()
    return (
        day,
        day.isocalendar()[:2],
        day.replace(day=1),
        (day.year, (day.month + 2) // 3),
        day.year,
    )


def shares_no_column(old: Release, new: Release) -> bool:
    """Return whether two answers' rows have nothing in common, whatever stands around them.

    One that has its dates, and half as many rows, has only had its columns renamed.
    """
    if new.profile.furthest and 2 * new.profile.records >= old.profile.records:
        return False
    names = new.columns, old.profile.columns
    if old.table and new.table:
        names = new.table.rows.columns, list(old.table.rows.columns)
    return bool(names[0]) and is_another_shape(*(fields_of([dict.fromkeys(n)]) for n in names))


def _lost_columns(pairing: Pairing) -> Iterator[str]:
    """Yield the columns that are gone, or have lost all their words.

    A field of JSON may be optional, so it counts only if enough rows would have had it.
    """
    old, new = pairing.old, pairing.new
    rows = min(old.count, new.count)
    is_halved = len(old.columns) >= max(2 * len(new.columns), _FEWEST_ROWS)
    for name in old.columns:
        if (same := pairing.names.get(name)) and (
            rows < FEWEST_CELLS
            or name not in old.words
            or any(arrays.with_values(own).true_count for own in new.rows.texts(same).chunks)
        ):
            continue
        share = arrays.with_values(old.rows.texts(name).combine_chunks()).true_count / old.count
        is_heading = not (same or isinstance(new.rows.columns[new.columns[0]], list))
        is_expected = (share == 1 and rows > 2) or (share > 1 / 2 and rows >= FEWEST_CELLS)
        if share and (is_heading or is_halved or is_expected):
            yield name


def _ends_short(table: SeriesTable) -> bool:
    """Return whether the very last cell has fewer digits than any of the ten above it."""
    cells = table.rows.texts(list(table.rows.columns)[-1])[-FEWEST_CELLS - 1 :].to_pylist()
    *above, last = (len(re.split(r"\.", cell)[0]) for cell in cells)
    return len(above) == FEWEST_CELLS and 0 < last < min(above)
