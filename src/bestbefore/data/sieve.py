"""Giving a `DateColumn` very many dates, in memory that does not grow with them.

Timestamps, ISO 8601 instants and epoch numbers are converted by Arrow, and only those that decide a
part's summary go on: the earliest, the latest that have come, and the latest of all. Whatever else
there is goes to `DateParser`, once for each distinct text. A property test holds the two ways to
the same result.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, tzinfo
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data.arrays import LONG_ROWS, Array, Mask, integer, integers, strings, texts_of
from bestbefore.data.date_column import KEPT_DATES, DateColumn
from bestbefore.dates.moments import DAY, SECOND, SKEW, YEAR, from_ms
from bestbefore.dates.parser import DateParser

# Outside these years lie placeholders, other calendars, and numbers that are no epoch numbers.
_FIRST_MS, _LAST_MS = 7 * YEAR, 200 * YEAR
_DAY = r"^(?:19[89]|20\d)\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
_MINUTE, _SECOND = rf"{_DAY}[T ](?:[01]\d|2[0-3]):[0-5]\d", r":[0-5]\d(?:\.\d{1,9})?"
_OFFSET = r"[+-](?:0\d|1[0-3])(?::?[0-5]\d)?"  # only after seconds: `10:00-12:00` is a range
_WITH_ZONE = rf"{_MINUTE}(?:Z|{_SECOND}(?:Z|{_OFFSET}))$"
_WITH_ZONE_APART = rf"{_MINUTE}{_SECOND} (?:UTC|{_OFFSET})$"
_WITHOUT_ZONE = rf"{_MINUTE}(?:{_SECOND})?$"
_EPOCH = r"^[1-9](?:\d{9}(?:\.\d{1,9})?|\d{12}|\d{15}|\d{18})$"  # seconds, ms, µs or ns

_MINUTE_CHARS = len("2026-05-04T14:16")
_HELD_KEYS, _HELD_ROWS = 50_000, 250_000  # that wait to be thinned out, and to be counted
_HELD_TEXTS = 20_000  # distinct ones, which the parser's cache still has when their turn comes
_MS_BITS = 43  # a key is a part's number, whether the instant is in the future, and its epoch ms


class Sieve:
    """Takes batches of dates for one column. `now` is in epoch ms. Call `finish` at the end."""

    def __init__(self, column: DateColumn, now: int) -> None:
        self._column, self._parser, self._now = column, column.parser, now
        self._parts: dict[str, int] = {}  # each one's number
        self._kept: Array = integers([])  # keys
        self._keys: list[Array] = []
        self._widest_cut = (0, 0)  # two kept keys, between which no other is needed
        self._texts: list[Array] = []  # each is a part's number in seven places, and the text
        self._distinct: Array = strings([])  # of those
        self._dated: set[str] = set()  # texts that are known to be dates

    def instants(self, dates: Array) -> Array:
        """Return the epoch ms of texts or timestamps; null where only the parser can tell."""
        parser, found = self._parser, pa.nulls(len(dates), pa.int64())
        if len(dates) < LONG_ROWS or parser.period or (parser.format or "").startswith("%Y-%d"):
            return found
        if pa.types.is_timestamp(dates.type):
            found = _within_range(_ms_of(dates))
            return found if dates.type.tz else _in_utc(found, parser.zone)
        if _are_in_utc(dates):  # the usual case, in which Arrow's own check is enough
            with suppress(pa.ArrowInvalid):
                return _within_range(_ms_of(dates.cast(pa.timestamp("ns", "UTC"))))
        longest, first = pc.max(pc.binary_length(dates)).as_py(), dates[0].as_py()
        forms = [_WITH_ZONE, _WITHOUT_ZONE, _WITH_ZONE_APART] if longest >= _MINUTE_CHARS else []
        if not parser.format and (longest > 10 or pc.ascii_is_decimal(dates).true_count):
            forms.append(_EPOCH)
        for form in sorted(forms, key=lambda form: not re.match(form, first)):  # the likely first
            if found.null_count and (fits := pc.match_substring_regex(dates, form)).true_count:
                found = pc.replace_with_mask(found, fits, self._read(dates.filter(fits), form))
        return found

    def _read(self, texts: Array, form: str) -> Array:
        if form == _EPOCH:
            digits = pc.utf8_rpad(pc.replace_substring(texts, ".", ""), 13, "0")
            return _within_range(pc.utf8_slice_codeunits(digits, 0, 13).cast(pa.int64()))
        if form == _WITH_ZONE_APART:
            texts = pc.replace_substring(texts, " UTC", "Z")
            texts = pc.replace_substring_regex(texts, " ([+-])", r"\1")
        kind = pa.timestamp("ns", None if form == _WITHOUT_ZONE else "UTC")
        try:
            found = _ms_of(texts.cast(kind))
        except pa.ArrowInvalid:  # a day that its month lacks
            is_late = pc.match_substring_regex(texts, r"^\d{4}-(?:02-(?:29|30)|\d\d-31)")
            found = _ms_of(pc.if_else(is_late, pa.nulls(len(texts), texts.type), texts).cast(kind))
        return _in_utc(found, self._parser.zone) if form == _WITHOUT_ZONE else found

    def undated(self, dates: Array, instants: Array) -> Mask:
        """Return which rows have no date of any year. `instants` are what that method gave."""
        if not (unread := instants.is_null()).true_count:
            return unread
        texts = texts_of(dates.filter(unread))
        new = set(texts.unique().to_pylist()) - self._dated
        lacking = [text for text in new if not self._parser.is_date(text)]
        if len(self._dated) >= _HELD_TEXTS:
            self._dated.clear()
        self._dated |= new.difference(lacking)
        return pc.replace_with_mask(unread, unread, pc.is_in(texts, strings(lacking)))

    def numbers(self, parts: Sequence[str]) -> Array:
        """Return the number of each of these parts."""
        return integers(self._parts.setdefault(part, len(self._parts)) for part in parts)

    def add(self, dates: Array, instants: Array, parts: Array) -> None:
        """Take dates, with what `instants` gave for them, and the number of each one's part."""
        if instants.null_count < len(instants):
            is_future = pc.greater(instants, integer(self._now + SKEW))
            self._column.count_sifted(is_future.false_count, is_future.true_count)
            runs = pc.add(pc.add(parts, parts), is_future.cast(pa.int64()))
            keys = pc.add(pc.shift_left(runs, integer(_MS_BITS)), instants)
            low, high = map(integer, self._widest_cut)
            self._keys.append(keys.filter(pc.or_(pc.less(keys, low), pc.greater(keys, high))))
            if sum(map(len, self._keys)) > max(_HELD_KEYS, len(self._kept)):
                self._thin_out()
        if instants.null_count:
            texts = texts_of(dates.filter(unread := instants.is_null()))
            coded = pc.dictionary_encode(parts.filter(unread))
            prefixes = pc.utf8_rpad(coded.dictionary.cast(pa.string()), 7, " ").take(coded.indices)
            self._texts.append(pc.binary_join_element_wise(prefixes, texts, texts_of([""])[0]))
            self._distinct = pa.concat_arrays([self._distinct, texts]).unique()
            if len(self._distinct) > _HELD_TEXTS or sum(map(len, self._texts)) > _HELD_ROWS:
                self._parse_texts()

    def finish(self) -> None:
        self._parse_texts()
        if self._keys:
            self._thin_out()
        parts = list(self._parts)
        for key in self._kept.to_pylist():
            self._column.add_sifted(key % (1 << _MS_BITS), parts[key >> _MS_BITS + 1])

    def _parse_texts(self) -> None:
        if self._texts:
            parts = list(self._parts)
            texts, counts = pc.value_counts(pa.concat_arrays(self._texts)).flatten()
            for text, count in zip(texts.to_pylist(), counts.to_pylist(), strict=True):
                self._column.add(text[7:], parts[int(text[:7])], times=count)
        self._texts, self._distinct = [], strings([])

    def _thin_out(self) -> None:
        """Keep the first and the last distinct keys of each part's past, and of its future."""
        keys = pc.run_end_encode(pa.concat_arrays([self._kept, *self._keys]).sort()).values
        pieces, start, uncut = [], 0, 0
        for end in pc.run_end_encode(pc.shift_right(keys, integer(_MS_BITS))).run_ends.to_pylist():
            if end - start > KEPT_DATES + 1:
                pieces.append(keys[uncut : start + 1])
                uncut = end - KEPT_DATES
                cut = keys[start].as_py(), keys[uncut].as_py()
                self._widest_cut = max(self._widest_cut, cut, key=lambda ends: ends[1] - ends[0])
            start = end
        self._kept, self._keys = pa.concat_arrays([*pieces, keys[uncut:]]), []


def _are_in_utc(texts: Array) -> bool:
    """Return whether the first text is an ISO instant, and all end in Z and could have minutes."""
    if not re.match(_WITH_ZONE, texts[0].as_py()) or pc.ends_with(texts, "Z").false_count:
        return False
    return bool(pc.min(pc.binary_length(texts)).as_py() > _MINUTE_CHARS)


def _ms_of(timestamps: Array) -> Array:
    return timestamps.cast(pa.timestamp("ms", timestamps.type.tz), safe=False).cast(pa.int64())


def _within_range(ms: Array) -> Array:
    is_within = pc.and_(pc.greater(ms, integer(_FIRST_MS)), pc.less(ms, integer(_LAST_MS)))
    return pc.if_else(is_within, ms, pa.nulls(len(ms), pa.int64()))


def _in_utc(local_ms: Array, zone: tzinfo) -> Array:
    """Return local times as epoch ms; null for those of a day on which the clocks were changed."""
    if zone is UTC:
        return local_ms
    days = pc.dictionary_encode(pc.divide(local_ms, integer(DAY)))
    numbers = days.dictionary.to_pylist()
    first, last = (integers(_offset_ms(day + n, zone) for day in numbers) for n in (0, 1))
    steady = pc.if_else(pc.equal(first, last), first, pa.nulls(len(first), pa.int64()))
    return pc.subtract(local_ms, steady.take(days.indices))


@lru_cache(maxsize=32_768)
def _offset_ms(day: int, zone: tzinfo) -> int:
    """Return a zone's offset at the start of a local day, counted from the epoch."""
    offset = from_ms(day * DAY).replace(tzinfo=zone).utcoffset()
    return round(offset.total_seconds() * SECOND) if offset else 0


def sift(column: DateColumn, values: Sequence[object], part: str, now: int) -> None:
    """Add many texts or numbers to one part of a column."""
    sieve = Sieve(column, now)
    dates = texts_of(values)
    sieve.add(dates, sieve.instants(dates), pa.repeat(sieve.numbers([part])[0], len(dates)))
    sieve.finish()


def instants_in(dates: Array, parser: DateParser) -> Array:
    """As `Sieve.instants`, for dates that are only to be read."""
    return Sieve(DateColumn(parser, 0), 0).instants(dates)
