"""Reading a whole batch of instants that are spelled alike: in ISO 8601, or as epoch numbers.

A reader is used only if it reads some examples exactly as `DateParser` does. So a seed's
`date_format` or `period`, and every doubt of the parser's, hands the texts over to the parser.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from operator import sub
from typing import Any

from bestbefore.dates.daytime import LARGEST_OFFSET
from bestbefore.dates.moments import SECOND, YEAR, from_ms, to_ms
from bestbefore.dates.parser import DateParser
from bestbefore.dates.stamp import Stamp

Moment = Any
"""An instant to the millisecond, in the form that is quickest to get: an int or a datetime."""

# Outside these years lie placeholders, other calendars, and numbers that are no epoch numbers.
_FIRST_MS, _LAST_MS = 7 * YEAR, 200 * YEAR
_ISO_SHAPE = re.compile(
    r"(?P<clock>9999-99-99[T ]99:99(?::99(?:\.9{1,9})?)?)(?P<zone>Z| UTC| ?[+-]99(?::?99)?)?"
)
_OFFSET_OR_RANGE_SHAPE = "9999-99-99 99:99-99:99"  # which one it is depends on the digits
_EPOCH_SHAPE = re.compile(r"9{9,10}(?:\.9{1,9})?|9{13}|9{16}|9{19}")
_ISO_EXAMPLES = ("2001-02-03T00:00:04.567891234", "2012-07-25T18:39:47.987654321")
_EPOCH_EXAMPLE = "1234567891234567891"
_DIGITS_TO_MS = 13
_CHARS_TO_MS = len("2001-02-03T04:05:06.789")


class InstantReader(ABC):
    """How to read the texts of one shape."""

    @abstractmethod
    def moment_at(self, ms: int) -> Moment:
        """Return an epoch ms in the form that `moments` gives."""

    @abstractmethod
    def ms_of(self, moment: Moment) -> int:
        """Return a moment's epoch ms."""

    @abstractmethod
    def _read(self, texts: Sequence[str]) -> list[Moment]:
        """Return each text's moment. Raise ValueError if any has none, as on the 31st of June."""

    def moments(self, texts: Sequence[str]) -> list[Moment]:
        """Return each text's moment; for one that only the parser can judge, that of the epoch."""
        try:
            return self._read(texts)
        except (ValueError, OverflowError):
            if len(texts) == 1:
                return [self.moment_at(0)]
        size = max(len(texts) // 16, 1)  # few are wrong as a rule, so most pieces are read whole
        pieces = (texts[start : start + size] for start in range(0, len(texts), size))
        return [moment for piece in pieces for moment in self.moments(piece)]

    def trusted(self) -> tuple[Moment, Moment]:
        """Return the first and the last moment that is sure to be what the parser would give."""
        return self.moment_at(_FIRST_MS), self.moment_at(_LAST_MS)


@dataclass(frozen=True)
class _EpochNumber(InstantReader):
    """Seconds, perhaps with a fraction; or milli-, micro- or nanoseconds."""

    shape: str

    def moment_at(self, ms: int) -> int:
        return ms

    def ms_of(self, moment: int) -> int:
        return moment

    def _read(self, texts: Sequence[str]) -> list[int]:
        whole, _, fraction = self.shape.partition(".")
        if len(whole) == _DIGITS_TO_MS:
            return list(map(int, texts))
        if len(whole) > _DIGITS_TO_MS:
            return [int(text[:_DIGITS_TO_MS]) for text in texts]
        if not fraction:
            return [int(text) * SECOND for text in texts]
        end, ms_in_last_digit = len(whole) + 4, 10 ** max(3 - len(fraction), 0)
        return [int(text[:end].replace(".", "")) * ms_in_last_digit for text in texts]


@dataclass(frozen=True)
class _Iso(InstantReader):
    """A day and a time, which have the shape `clock`, and then perhaps a zone."""

    parser: DateParser
    clock: str
    zone: str

    def moment_at(self, ms: int) -> datetime:
        return from_ms(ms)

    def ms_of(self, moment: datetime) -> int:
        return to_ms(moment)

    def _read(self, texts: Sequence[str]) -> list[datetime]:
        # All are read as if in UTC, since times in one zone compare far quicker.
        zone_at = len(self.clock)
        end = min(zone_at, _CHARS_TO_MS)
        is_plain = self.zone == "Z" and end == zone_at
        in_utc = texts if is_plain else [f"{text[:end]}Z" for text in texts]
        clocks = list(map(datetime.fromisoformat, in_utc))
        if "9" in self.zone:
            return list(map(sub, clocks, map(_offset, [text[zone_at:] for text in texts])))
        if self.zone or self.parser.zone is UTC:
            return clocks
        return list(map(sub, clocks, map(self.parser.zone.utcoffset, clocks)))


@lru_cache(maxsize=256)
def _offset(zone: str) -> timedelta:
    """Return the offset of a zone such as `+02:00`. Raise ValueError if no place has it."""
    offset = datetime.fromisoformat(f"2000-01-01T00:00{zone.strip()}").utcoffset() or timedelta()
    if abs(offset) > LARGEST_OFFSET:
        raise ValueError(f"no zone has the offset {zone}")
    return offset


@lru_cache(maxsize=1024)
def reader_of(shape: str, parser: DateParser) -> InstantReader | None:
    """Return the quick way to read the texts of a shape, or None if there is none."""
    if shape == _OFFSET_OR_RANGE_SHAPE:
        return None
    reader: InstantReader
    if found := _ISO_SHAPE.fullmatch(shape):
        clock, zone = found["clock"], found["zone"] or ""
        reader = _Iso(parser, clock, zone)
        offset = zone.replace("99", "05", 1).replace("99", "30")
        examples = [text[: len(clock)].replace("T", clock[10]) + offset for text in _ISO_EXAMPLES]
    elif _EPOCH_SHAPE.fullmatch(shape):
        reader = _EpochNumber(shape)
        digits = iter(_EPOCH_EXAMPLE)
        examples = ["".join(next(digits) if char == "9" else char for char in shape)]
    else:
        return None
    for text, moment in zip(examples, reader.moments(examples), strict=True):
        stamp = parser.read(text)
        if not isinstance(stamp, Stamp) or stamp.unit != "instant":
            return None
        if reader.ms_of(moment) != stamp.start:
            return None
    return reader
