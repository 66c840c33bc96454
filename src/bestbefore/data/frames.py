"""Rows with types, for pandas, Polars and Arrow: dates as dates, and figures as numbers.

No cell is lost to a type. A column is converted only if all of it fits, and else stays text. One
that a setting names is always converted, and what does not fit goes into a column beside it.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Array
from bestbefore.data.cells import ColumnName, is_gap
from bestbefore.data.rows import ID_COLUMN, PERIOD_COLUMN, VALUE_COLUMN, Rows
from bestbefore.data.series import RowSettings, SeriesTable
from bestbefore.data.sieve import instants_in
from bestbefore.data.spellings import DAY_FIRST, MONTH_FIRST, Spelling, as_figure, is_missing
from bestbefore.dates.moments import from_ms
from bestbefore.errors import warn_the_caller

Columns = dict[str, Array]

PLAIN_NAMES = {PERIOD_COLUMN: "date", VALUE_COLUMN: "value", ID_COLUMN: "id"}
_PLAIN_NUMBER = r"^-?\d+(\.\d+)?$"
_WITH_DECIMAL_COMMA = r"^-?\d+(,\d+)?$"
_CODE = r"^-?0[\dxX]|^\+\d{9,}$|^[-+]?\d{19,}$"  # `007`, `0x1F`, a phone's number, a long id
_TOO_LONG_FOR_A_FLOAT = r"^[-+]?\d{16,}$"
_WRITTEN_FIGURE = re.compile(
    r"""(?P<sign>[-+\u2212]?)(?P<before>[$€£¥]?)\s?(?P<digits>[-+\u2212]?[\d.,'’\s]*\d(?:[eE][-+]?\d+)?)
    \s?(?P<after>[%$€£¥]?) (?:\s+(?P<flag>[a-z]{1,3})|\s?(?P<mark>\([A-Za-z]{1,3}\)|\*+))?""",
    re.VERBOSE,
)


def typed(
    rows: Rows,
    settings: RowSettings,
    values: Collection[ColumnName] = (),
    *,
    has_types: bool = False,
) -> pa.Table:
    """Return the rows as a table. `values` are the columns that a setting calls figures.

    Where the file `has_types` of its own, as Parquet does, only its date is converted.
    """
    named = [rows.named(name) for name in rows.date]
    dates = [] if None in named else list(filter(None, named))
    texts = rows
    if has_types:
        cells = (arrays.texts_of(rows.columns[name].combine_chunks()) for name in dates)
        texts = Rows(
            rows.count,
            {n: pa.chunked_array([one]) for n, one in zip(dates, cells, strict=True)},
            dates,
        )
    typist = _Typist(SeriesTable(texts, settings), settings)
    figures = {VALUE_COLUMN, *map(rows.named, values)}
    columns: Columns = {}

    def add(name: str, found: Mapping[str, Array]) -> None:
        for suffix, column in found.items():
            own = name + suffix
            while own in columns or own in rows.columns:
                own = f"@{own}"
            columns[own] = column

    if dates[1:]:
        add("date", typist.declared_dates(dates))
    for name, written in rows.columns.items():
        if has_types and ([name] != dates or pa.types.is_temporal(written.type)):
            is_number = pa.types.is_floating(written.type) or pa.types.is_integer(written.type)
            found = {"": typist.without_stand_ins(written) if is_number else written}
        elif [name] == dates:
            found = typist.declared_dates(dates)
        else:
            found = typist.column(name, is_of_figures=name in figures)
        if name == "@" and pa.types.is_null(found[""].type):  # the items that are no lists: none
            continue
        is_unheaded_date = [name] == dates and re.fullmatch(r"#\d+|@", name)
        plain = "date" if is_unheaded_date else PLAIN_NAMES.get(name, name)
        plain = name if plain in rows.columns or plain in columns else plain
        columns[plain] = found.pop("")
        add(plain, found)
    return pa.table(columns)


def shown_order(rows: Rows) -> bool | None:
    """Return whether the rows' own date shows the day first; None if it shows neither order."""
    name = rows.named(rows.date[0]) if rows.date else None
    return Spelling.of(rows.texts(name), "dates").day_first if name else None


def stacked(tables: Mapping[str, pa.Table], heading: str) -> pa.Table:
    """Return some tables as one, with their names in a first column."""
    names = dict.fromkeys(name for table in tables.values() for name in table.column_names)
    pieces = list(tables.values())
    for name in names:
        schemas = [pa.schema([one.field(name)]) for one in pieces if name in one.column_names]
        try:
            pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException:  # such as figures in one part, and words in another
            pieces = [_with_texts(one, name) for one in pieces]
    heading = f"@{heading}" if heading in names else heading
    pieces = [
        pa.table([pa.repeat(part, len(one)), *one.columns], [heading, *one.column_names])
        for part, one in zip(tables, pieces, strict=True)
    ]
    return pa.concat_tables(pieces, promote_options="permissive") if pieces else pa.table({})


def _with_texts(table: pa.Table, name: str) -> pa.Table:
    if name not in table.column_names:
        return table
    texts = _without_blanks(arrays.texts_of(table[name].combine_chunks()))
    return table.set_column(table.column_names.index(name), name, texts)


class _Typist:
    """Each conversion returns columns by the suffix of their names; "" is the column itself."""

    def __init__(self, table: SeriesTable, settings: RowSettings) -> None:
        self._table, self._rows, self._settings = table, table.rows, settings
        self._has_semicolons = table.rows.separator == ";"

    def column(self, name: str, *, is_of_figures: bool) -> Columns:
        written = self._rows.columns[name]
        if isinstance(written, list) and (own := self._with_own_type(written)) is not None:
            return {"": own}
        texts, found = self._rows.texts(name), None
        if is_of_figures or self._table.kind(name) == "figures":
            found = self._figures(name, texts, is_of_figures)
        elif self._table.kind(name) == "dates":
            found = self._other_dates(name, texts)
        return found or {"": _without_blanks(texts)}

    def _with_own_type(self, values: list[Any]) -> Array | None:
        """Return a column in which JSON has no text; None if it has, or mixes its types."""
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {int, float} and any(abs(one) > 2**53 for one in values if type(one) is int):
            return None
        if kinds <= {int, float} or kinds in ({bool}, {list}):
            with suppress(pa.ArrowException, OverflowError):
                found = pa.array(values)
                return self.without_stand_ins(found) if kinds & {int, float} else found
        return None

    def declared_dates(self, names: list[str]) -> Columns:
        if len(names) == 1 and (times := self._plain_times(self._rows.texts(names[0]))):
            return times
        coded, _ = self._table.written_dates
        if found := self._dates_in_a_known_order(coded):
            return found
        problem = f"the dates in {names[0]!r} could be day- or month-first, and stay text"
        warn_the_caller(UserWarning(f"{problem}; give a date_format"))
        return {"": _without_blanks(coded.dictionary.take(coded.indices))}

    def _dates_in_a_known_order(self, coded: Array) -> Columns | None:
        """Return None if day and month could be swapped, and neither they nor the date show how."""
        shown = Spelling.of(pa.chunked_array([coded.dictionary]), "dates").day_first
        known = (shown, shown_order(self._rows), self._settings.day_first)
        day_first = next((one for one in known if one is not None), None)
        found = self._dates(coded, bool(day_first))
        may_be_swapped = day_first is None and _has(coded.dictionary, r"^\d\d?[-/.]")
        return None if may_be_swapped and found[""] != self._dates(coded, True)[""] else found

    def _other_dates(self, name: str, texts: Array) -> Columns | None:
        if times := self._plain_times(texts):
            return times
        coded = pc.dictionary_encode(texts.combine_chunks())
        lacks_a_century = not _has(coded.dictionary, r"\d{4}")
        if lacks_a_century or all(_has(coded.dictionary, one) for one in (DAY_FIRST, MONTH_FIRST)):
            return None
        found = self._dates_in_a_known_order(coded)
        return found if found and len(found) == 1 else None

    def _plain_times(self, texts: Array) -> Columns | None:
        """Return the times of a long column in which Arrow can read every one."""
        if (
            not len(texts)
            or instants_in(
                texts[: arrays.LONG_ROWS].combine_chunks(), self._settings.parser
            ).null_count
        ):
            return None
        found = instants_in(texts.combine_chunks(), self._settings.parser)
        return None if found.null_count else {"": found.cast(self._time_type)}

    @property
    def _time_type(self) -> Any:
        return pa.timestamp("ms", self._settings.parser.zone)

    def _dates(self, coded: Array, day_first: bool) -> Columns:
        """A period is its first day. Where lengths are mixed, a column says what each is."""
        parser, distinct = self._settings.parser, coded.dictionary
        starts = Spelling("dates", day_first).starts(distinct, parser)
        by_parser = instants_in(distinct, parser).is_null()
        texts = distinct.filter(by_parser).to_pylist()
        units = list(map(parser.unit_of, texts))
        if parser.period is None and (by_parser.false_count or "instant" in units):
            found = {"": starts.cast(self._time_type)}
        else:
            moments = (None if ms is None else from_ms(ms) for ms in starts.to_pylist())
            days = [moment and moment.astimezone(parser.zone).date() for moment in moments]
            found = {"": pa.array(days, pa.date32())}

        def beside(cells: list[Any]) -> Array:
            nulls = pa.nulls(len(distinct), pa.string())
            return pc.replace_with_mask(nulls, by_parser, pa.array(cells, pa.string()))

        if len(set(units) - {None, "instant"}) > 1:
            found[" unit"] = beside(units)
        are_unread = starts.filter(by_parser).is_null().to_pylist()
        notes = [
            t if unread and not is_gap(t) else None
            for t, unread in zip(texts, are_unread, strict=True)
        ]
        if any(notes):
            found[" note"] = beside(notes)
        return {suffix: column.take(coded.indices) for suffix, column in found.items()}

    def _figures(self, name: str, texts: Array, is_declared: bool) -> Columns | None:
        if _has(texts, _CODE):
            return None
        has_comma = self._table.has_decimal_comma(name)
        if not has_comma and not (has_comma is None and self._has_semicolons):
            with suppress(pa.ArrowInvalid):
                return self._as_numbers(_without_blanks(texts))
        texts = texts.combine_chunks()
        if has_comma is None:
            has_comma = self._has_decimal_comma(name, texts)
        is_plain = pc.match_substring_regex(
            texts, _WITH_DECIMAL_COMMA if has_comma else _PLAIN_NUMBER
        )
        odd = pc.dictionary_encode(texts.filter(is_odd := pc.invert(is_plain)))
        cells = [self._figure(text, has_comma) for text in odd.dictionary.to_pylist()]
        figures, signs, notes = zip(*cells, strict=True) if cells else ((), (), ())
        shown = {sign for sign, figure in zip(signs, figures, strict=True) if figure}
        if len(shown | {""} if _has(texts.filter(is_plain), "[1-9]") else shown) > 1:
            notes = tuple(f"{sign} {note}".strip() for sign, note in zip(signs, notes, strict=True))

        def by_row(plain: Array, others: tuple[str, ...]) -> Array:
            own = arrays.strings(others).take(odd.indices)
            return _without_blanks(pc.replace_with_mask(plain, is_odd, own))

        written = by_row(pc.replace_substring(texts, ",", ".") if has_comma else texts, figures)
        beside = by_row(pa.nulls(len(texts), pa.string()), notes)
        noted, filled = beside.is_valid().true_count, written.is_valid().true_count
        has_words = any(note and not figure for figure, note in zip(figures, notes, strict=True))
        is_all_gaps = not filled and _without_blanks(texts).is_valid().true_count
        if not is_declared and (has_words or is_all_gaps or 2 * noted > filled):
            return None
        found = self._as_numbers(written)
        return found | {" note": beside} if found and noted else found

    def _has_decimal_comma(self, name: str, texts: Array) -> bool:
        """Decide where neither the ends of a column nor its neighbours show it."""
        marked = texts.filter(pc.match_substring_regex(texts, r"\d[,.]\d"))
        marked = pc.replace_substring_regex(marked, r"^\D+|\D+$", "")  # any currency or flag
        shown = Spelling.of(pa.chunked_array([marked]), "figures").has_decimal_comma
        if shown is not None or not (self._has_semicolons and len(marked)):
            return bool(shown)
        example = marked[0].as_py()
        warn_the_caller(
            UserWarning(
                f"nothing shows whether {example!r} in {name!r} has thousands or decimals;"
                " it is read with decimals, as the file has semicolons"
            )
        )
        return "," in example

    def _figure(self, text: str, has_comma: bool) -> tuple[str, str, str]:
        """Return a cell's number in its plainest spelling, its currency or `%`, and its note."""
        if is_gap(text) or is_missing(text, self._settings.missing):
            return "", "", ""
        if found := _WRITTEN_FIGURE.fullmatch(text):
            figure = as_figure(found["sign"] + found["digits"], has_comma)
            has_other_mark = has_comma and "." in figure and "," not in found["digits"]
            if re.fullmatch(_PLAIN_NUMBER, figure, re.ASCII) and not has_other_mark:
                return (
                    figure,
                    found["before"] + found["after"],
                    found["flag"] or found["mark"] or "",
                )
        return "", "", text

    def _as_numbers(self, texts: Array) -> Columns | None:
        """Return None where a long whole number would be rounded. Raises ArrowInvalid."""
        with suppress(pa.ArrowInvalid):
            texts[: arrays.LONG_ROWS].cast(pa.int64())  # which mostly spares trying them all
            return {"": self.without_stand_ins(texts.cast(pa.int64()))}
        numbers = texts.cast(pa.float64())
        if _has(texts, _TOO_LONG_FOR_A_FLOAT):
            return None
        if pc.any(pc.is_nan(numbers)).as_py():
            numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
        return {"": self.without_stand_ins(numbers)}

    def without_stand_ins(self, numbers: Array) -> Array:
        stand_ins = [
            float(text) for text in self._settings.missing if re.fullmatch(_PLAIN_NUMBER, text)
        ]
        if not stand_ins:
            return numbers
        is_a_stand_in = pc.is_in(numbers.cast(pa.float64(), safe=False), arrays.floats(stand_ins))
        return pc.if_else(is_a_stand_in, None, numbers)


def _without_blanks(texts: Array) -> Array:
    is_blank = pc.equal(pc.binary_length(texts), 0)
    return pc.if_else(is_blank, None, texts) if pc.any(is_blank).as_py() else texts


def _has(texts: Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())
