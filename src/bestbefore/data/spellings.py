"""Cells by their value: `5.0` is `5`, and `7/1/2020` is `2020-07-01`."""

import math
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import LONG_ROWS, Array
from bestbefore.data.cells import DateCells, is_day_number, is_gap
from bestbefore.data.sieve import instants_in
from bestbefore.dates.parser import DateParser
from bestbefore.dates.periods import Stamp

ColumnKind = Literal["figures", "dates", "text"]

_DATES_TRIED = 9  # of a column, to tell whether it holds dates
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[,'’\s]\d{3})+(?:\.\d*)?")
_WITH_FRACTION = r"^-?(?:[1-9]\d*\.\d+|0\.0*[1-9]\d*)$"
_WHOLE_NUMBER = r"^-?[1-9]\d*$"
# Numbers in which a comma cannot part thousands; and the same for a point.
_DECIMAL = r"^[-+]?(?:[\d{1}\pZ]*\d{0}(?:\d\d?|\d{{4,}})|(?:0|\d{{4,}}|.*{1}\d{{3}}){0}\d+)$"
_DECIMAL += r"|^[-+]?\d{{1,3}}(?:{1}\d{{3}}){{2,}}$"  # or in which the other mark does
_DECIMAL_MARKS = [_DECIMAL.format(",", r"\."), _DECIMAL.format(r"\.", ",")]
# With any sign, currency, unit or flag. JSON's lists and flags tell no rows apart either.
_FIGURE = re.compile(
    r"\W{0,3}\d[\d.,'’\s]*(e[-+]?\d+)?\W?[a-z%]{0,3}|true|false|\[.*\]", re.IGNORECASE
)
_WITH_UNIT = re.compile(
    r"([-+\u2212])?[^\w\[.,+\u2212-]{0,3}([-+\u2212]?[\d.,'’\s]*\d(?:e[-+]?\d+)?)\W?[a-z%]{0,3}",
    re.IGNORECASE,
)
_CODE = re.compile(r"0\d+")
_MAY_BE_DATE = re.compile(r"(?<!\d)(1[6-9]|2[01])\d\d|\d[-/.]\d\d?[-/.]\d")
DAY_FIRST = r"^(?:1[3-9]|2\d|3[01])[-/.]\d\d?[-/.]"
MONTH_FIRST = r"^\d\d?[-/.](?:1[3-9]|2\d|3[01])[-/.]"


def column_kind(texts: Array, parser: DateParser, missing: Collection[str]) -> ColumnKind:
    """Return what most of the values at a column's two ends are. One without any has figures."""
    filled = texts.filter(pc.binary_length(texts).cast(pa.bool_()))
    ends = arrays.ends_of(filled)
    sample = [t for end in ends for t in end.to_pylist() if not (is_gap(t) or t in missing)]
    tried = [
        t for t in sample[:_DATES_TRIED] if _MAY_BE_DATE.search(t) and not _NUMBER.fullmatch(t)
    ]
    if 2 * sum(map(bool, map(parser.unit_of, tried))) > len(sample[:_DATES_TRIED]):
        return "dates"
    figures = sum(map(bool, map(_FIGURE.fullmatch, sample)))
    is_text = any(map(_CODE.fullmatch, sample)) or (sample and 2 * figures <= len(sample))
    return "text" if is_text else "figures"


class Spelling(NamedTuple):
    """How one version writes one column."""

    kind: ColumnKind
    day_first: bool | None = None  # None where no date shows it
    has_decimal_comma: bool | None = None  # likewise

    @classmethod
    def of(cls, texts: Array, kind: ColumnKind) -> "Spelling":
        if kind == "dates":
            return cls(kind, day_first=_which(texts, r"^\d\d?[-/.]", DAY_FIRST, MONTH_FIRST))
        comma = _which(texts, "[,.]", *_DECIMAL_MARKS) if kind == "figures" else None
        return cls(kind, has_decimal_comma=comma)

    def settled(self, day_first: bool | None, has_decimal_comma: bool | None) -> "Spelling":
        """Return the spelling with these, where it has shown none itself."""
        if self.kind == "dates" and self.day_first is None:
            return self._replace(day_first=day_first)
        if self.kind == "figures" and self.has_decimal_comma is None:
            return self._replace(has_decimal_comma=has_decimal_comma)
        return self

    def values(self, texts: Array, parser: DateParser, missing: Collection[str]) -> Array:
        """Return texts that are equal where the cells' values are."""
        if self.kind == "text":
            return pc.utf8_normalize(texts, "NFD")  # `ü` may be one letter, or two
        coded = pc.dictionary_encode(texts.combine_chunks())
        distinct = coded.dictionary
        if self.kind == "dates":
            found = instants_in(distinct, parser).cast(pa.string())
        else:
            found = self._plain_figures(distinct, missing)
        rest = distinct.filter(found.is_null()).to_pylist()
        if self.kind == "dates":
            days = [DateCells([0]).single_text(t) if is_day_number(t) else t for t in rest]
            rest = [parser.value_of(text, bool(self.day_first)) or text for text in days]
        else:
            are_gaps = [is_gap(text) or (missing and is_missing(text, missing)) for text in rest]
            figures = [as_figure(text, bool(self.has_decimal_comma)) for text in rest]
            rest = ["" if gap else one for gap, one in zip(are_gaps, figures, strict=True)]
        found = pc.replace_with_mask(found, found.is_null(), arrays.strings(rest))
        return pa.chunked_array([found.take(coded.indices)])

    def starts(self, texts: Array, parser: DateParser) -> Array:
        """Return the first epoch ms of each date, be it from before 1970; null for other texts."""

        def start_of(text: str) -> int | None:
            if isinstance(stamp := parser.read(text), Stamp):  # which the reader has just parsed
                return stamp.start
            value = parser.value_of(text, bool(self.day_first))
            return int(value.partition(" ")[0]) if value else None

        found = instants_in(texts, parser)
        rest = list(map(start_of, texts.filter(found.is_null()).to_pylist()))
        is_date = arrays.mask_of(start is not None for start in rest)
        starts = arrays.integers(start or 0 for start in rest)
        starts = pc.if_else(is_date, starts, pa.nulls(1, pa.int64())[0])
        return pc.replace_with_mask(found, found.is_null(), starts)

    def numbers(self, texts: Array, missing: Collection[str]) -> Array:
        """Return each cell's figure, without any currency or unit; null where it has none."""
        found, texts = None, texts.combine_chunks()
        if not self.has_decimal_comma:
            with suppress(pa.ArrowInvalid):  # then some are no plain numbers
                is_filled = pc.binary_length(texts).cast(pa.bool_())
                found = pc.if_else(is_filled, texts, pa.nulls(1, pa.string())[0]).cast(pa.float64())
        if found is None:
            found = self._unplain_numbers(texts)
        stand_ins = arrays.floats(float(text) for text in missing if _NUMBER.fullmatch(text))
        is_figure = pc.and_not(pc.is_finite(found), pc.is_in(found, stand_ins))
        return pc.if_else(is_figure, found, pa.nulls(1, pa.float64())[0])

    def _unplain_numbers(self, texts: Array) -> Array:
        coded, found = pc.dictionary_encode(texts), []
        plain = self._plain_figures(coded.dictionary, ()).cast(pa.float64())
        for text in coded.dictionary.filter(plain.is_null()).to_pylist():
            digits = _WITH_UNIT.fullmatch(unicodedata.normalize("NFKC", text))
            figure = (
                as_figure("".join(digits.groups("")), bool(self.has_decimal_comma))
                if digits
                else ""
            )
            found.append(float(figure) if _NUMBER.fullmatch(figure) else math.nan)
        return pc.replace_with_mask(plain, plain.is_null(), arrays.floats(found)).take(
            coded.indices
        )

    def _plain_figures(self, texts: Array, missing: Collection[str]) -> Array:
        """Return what `as_figure` gives for the usual numbers, and null for all else."""
        found = nulls = pa.nulls(len(texts), pa.string())
        if len(texts) < LONG_ROWS or self.has_decimal_comma:
            return found
        trimmed = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
        found = pc.if_else(pc.match_substring_regex(texts, _WITH_FRACTION), trimmed, found)
        found = pc.if_else(pc.match_substring_regex(texts, _WHOLE_NUMBER), texts, found)
        return pc.if_else(pc.is_in(found, arrays.strings(missing)), nulls, found)


def _which(texts: Array, sign: str, yes: str, no: str) -> bool | None:
    """Return which of two patterns a column shows; None if neither, or its ends lack a sign."""

    def has(some: Array, pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(some, pattern)).as_py())

    ends = pa.chunked_array([*texts[:LONG_ROWS].chunks, *texts[-LONG_ROWS:].chunks], pa.string())
    for some in (ends, texts) if has(ends, sign) else ():
        if (is_yes := has(some, yes)) or has(some, no):
            return is_yes
    return None


def as_figure(text: str, has_decimal_comma: bool = False) -> str:
    """Return a number in its plainest spelling; any other text, such as `007`, as it is."""
    number = text.translate(str.maketrans(",.", ".,")) if has_decimal_comma else text
    number = number.replace("\u2212", "-")
    if _THOUSANDS.fullmatch(number):
        number = re.sub(r"[^-+.\d]", "", number)
    if not _NUMBER.fullmatch(number):
        return text
    plain = f"{Decimal(number):f}"
    plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
    return "0" if plain == "-0" else plain


def is_missing(text: str, missing: Collection[str]) -> bool:
    """Return whether a cell is one of `missing`, which are as `as_figure` gives them."""
    return as_figure(text) in missing or as_figure(text, has_decimal_comma=True) in missing
