"""What tables and queries share: rows, gathered in memory that grows only if they are kept."""

import time
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

from bestbefore.core import declaration as valid
from bestbefore.core.declaration import Declaration
from bestbefore.core.payload import MIB
from bestbefore.dates.column import WHOLE, Dated
from bestbefore.dates.moments import zone
from bestbefore.dates.parser import DateParser
from bestbefore.dates.periods import period_name
from bestbefore.dates.sample import Sample
from bestbefore.errors import FetchError
from bestbefore.sources.columns import column, columns
from bestbefore.sources.source import Source, group_name

_MOST_GROUPS = 10_000
_MOST_KEPT = 64 * MIB


class RowSource(Source):
    """Its data is what `Gathering.result` gives."""

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        self.date = declared.get("date", columns) or []
        self.value = declared.get("value", column)
        self.group_by = declared.get("group_by", column)
        self.has_dates = bool(self.date)
        self.spelling = DateParser(
            declared.get("timezone", lambda name: zone(valid.text(name))) or zone("UTC"),
            declared.get("date_format", valid.text),
            declared.get("period", lambda unit: period_name(valid.text(unit))),
        )

    def public(self, data: dict[str, Any]) -> Any:
        return data["rows"] if self.keep_data else {key: data[key] for key in ("count", "digest")}

    def count(self, public: Any) -> int:
        return len(public) if self.keep_data else int(public["count"])

    def dates(self, data: dict[str, Any]) -> Iterable[Dated]:
        return (
            Dated(text, group) for group, texts in data["dates"].items() for text in texts or [None]
        )


class Gathering:
    def __init__(
        self, source: RowSource, headings: Sequence[str], now: int, deadline: float
    ) -> None:
        self._source = source
        self._now = now
        self._deadline = deadline
        self._names: list[str] = []
        for position, heading in enumerate(headings, 1):
            self._names.append(
                heading if heading and heading not in self._names else f"#{position}"
            )
        self._samples: dict[str, Sample] = {}
        self._rows: list[dict[str, Any]] = []
        self.count = self._dated = self._size = self._digest = 0

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise FetchError("reading the rows timed out; raise `timeout`")

    def date(self, text: str, group: str | None) -> bool:
        """Note a date, and say whether it is one."""
        name = WHOLE if group is None else group_name(group)
        if name not in self._samples and not self._source.spelling.unit_of(text):
            return False  # a footer is no group
        return self.expect(name).add(text)

    def expect(self, group: str) -> Sample:
        """A group's dates. Without any, it is stale."""
        if group not in self._samples:
            if len(self._samples) >= _MOST_GROUPS:
                raise FetchError(f"there are more than {_MOST_GROUPS:,} groups, which is the limit")
            self._samples[group] = Sample(self._source.spelling, self._now)
        return self._samples[group]

    def row(self, values: Sequence[Any], dated: bool) -> None:
        self.count += 1
        self._dated += dated
        if not self._source.keep_data:  # a sum, since the order of the rows does not count
            if not self._source.has_dates:
                self._digest += int.from_bytes(
                    blake2b(repr(values).encode(), digest_size=12).digest()
                )
            return
        self._rows.append(row := dict(zip(self._names, values, strict=False)))
        self._size += len(str(row))
        if self._size > _MOST_KEPT * 1.25:  # a repr has more spaces than JSON
            raise too_much_to_keep()

    def result(self) -> dict[str, Any]:
        dates = {group: sample.texts() for group, sample in self._samples.items()}
        counts = {"count": self.count, "dated": self._dated, "digest": f"{self._digest:x}"}
        return {"rows": self._rows, "dates": dates, **counts}


def too_much_to_keep() -> FetchError:
    return FetchError("the rows are over 64 MiB, the limit for stored data; set keep_data = false")
