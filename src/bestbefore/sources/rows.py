"""What tables and queries share: rows, gathered in memory that grows only if they are kept."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

from bestbefore.data.cells import as_cell, column, columns, is_gap, position_of
from bestbefore.dates.column import WHOLE, Dates
from bestbefore.dates.sample import Sample
from bestbefore.dates.shapes import picked
from bestbefore.dates.sieve import Sieve
from bestbefore.errors import FetchError, start_of
from bestbefore.fetch.answer import Remarks
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.seed import MAX_GROUPS
from bestbefore.sources.source import MAX_KEPT_BYTES, Source, date_parser, group_name


class RowSource(Source):
    """A source of rows. Its data is what `RowCollector.result` returns."""

    samples_dates = True

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        self.date = declared.get("date", columns) or []
        self.value = declared.get("value", column)
        self.group_by = declared.get("group_by", column)
        self.required = declared.get("require", valid.texts) or ()
        self.has_dates = bool(self.date)
        self.follows_changes = str(declared.given.get("met_by")).strip().lower() == "change"
        self.parser = replace(date_parser(declared), period=declared.get("period", valid.period))

    def public(self, data: dict[str, Any]) -> Any:
        return data["rows"] if self.keep_data else {key: data[key] for key in ("count", "digest")}

    def count(self, public: Any) -> int:
        return len(public) if self.keep_data else int(public["count"])

    def dates(self, data: dict[str, Any]) -> Dates:
        by_group: dict[str, list[str]] = data["dates"]
        return by_group.get(WHOLE, []) if self.group_by is None else by_group

    def shape(self, data: dict[str, Any]) -> Any:
        return [dict.fromkeys(data.get("headings", ()))]

    def share_filled(self, data: dict[str, Any], field: str) -> float:
        return int(data.get("filled", {}).get(field, 0)) / max(int(data["count"]), 1)


class RowCollector:
    """Counts rows, samples their dates by group, and keeps the rows if they are to be stored.

    `now` is in epoch ms, and `deadline` in seconds of `time.monotonic()`. `above` are the other
    rows of a header that has several, in which a required column may be named too.
    """

    def __init__(
        self,
        source: RowSource,
        headings: Sequence[str],
        now: int,
        deadline: float,
        above: Sequence[Sequence[str]] = (),
    ) -> None:
        self._source = source
        self.now = now
        self._deadline = deadline
        self._names: list[str] = []
        for position, heading in enumerate(headings, 1):
            is_usable = heading and heading not in self._names
            self._names.append(heading if is_usable else f"#{position}")
        self.required: dict[str, int] = {}  # the index of each column that is there
        for name in source.required:
            found = (position_of(name, row) for row in (headings, *reversed(above)))
            if (index := next((at for at in found if at is not None), None)) is not None:
                self.required[name] = index
        self._filled = dict.fromkeys(self.required, 0)
        self._samples: dict[str, Sample] = {}
        self._sieve = Sieve(source.parser, now)
        self._group_name = lru_cache(MAX_GROUPS)(group_name)
        self._rows: list[dict[str, Any]] = []
        self._unreadable_count, self._unreadable_example = 0, ""
        self._has_broken_date = False
        self.count = self._dated = self._size = self._digest = 0

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise FetchError("reading the rows timed out; raise `timeout`")

    def add_date(self, text: str, group: str | None) -> bool:
        """Add a text to its group's dates, and return whether it is a date."""
        return self._sample(text, WHOLE if group is None else self._group_name(group))

    def add_dates(self, texts: Sequence[str], groups: Sequence[str] | None) -> set[str]:
        """Add many texts, each to its group's dates. Return those that are no dates."""
        names = WHOLE if groups is None else list(map(self._group_name, groups))
        left = self._sieve.take(texts, names)
        if self._sieve.count_groups() > MAX_GROUPS:
            raise _too_many_groups()
        by_name: dict[str, list[str]] = defaultdict(list)
        if groups is None:
            by_name[WHOLE] += picked(texts, left)
        else:
            for at in left:
                by_name[names[at]].append(texts[at])
        undated = set()
        for name, own in by_name.items():
            new = self._samples[name].unseen(own) if name in self._samples else own
            undated |= {text for text in dict.fromkeys(new) if not self._sample(text, name)}
        return undated

    def _sample(self, text: str, name: str) -> bool:
        if (sample := self._samples.get(name)) is None:
            if not self._source.parser.unit_of(text):
                return False  # a footer is no group
            sample = self.add_group(name)
        return sample.add(text)

    def add_unreadable(self, text: str, rows: int = 1) -> None:
        """Note rows of data whose date cannot be read."""
        self._unreadable_count += rows
        if not self._has_broken_date:
            self._unreadable_example, self._has_broken_date = start_of(text, 100), not is_gap(text)

    def report(self, remarks: Remarks) -> None:
        """Warn of unreadable dates. They raise a doubt, unless they are gaps among good dates."""
        if not self._unreadable_count:
            return
        name = " + ".join(map(repr, self._source.date))
        problem = f"the column {name} holds {self._unreadable_example!r}, which is no date"
        rows = "1 row" if self._unreadable_count == 1 else f"{self._unreadable_count:,} rows"
        remarks.warn(f"the date of {rows} cannot be read: {problem}")
        if self._has_broken_date or not self._dated:
            remarks.doubt = remarks.doubt or problem

    def add_group(self, group: str) -> Sample:
        """Return a group's sample, made if it is new. A group that gets no dates is stale."""
        if group not in self._samples:
            if len(self._samples) >= MAX_GROUPS:
                raise _too_many_groups()
            self._samples[group] = Sample(self._source.parser, self.now)
        return self._samples[group]

    @property
    def needs_rows(self) -> bool:
        """Whether each row is stored or goes into the digest, so that a count will not do."""
        source = self._source
        return source.keep_data or source.follows_changes or not source.has_dates

    def add_dated_count(self, rows: int, filled: dict[str, int]) -> None:
        """Count dated rows unseen. `filled` says how many have a value in each required column."""
        self.count += rows
        self._dated += rows
        for name, count in filled.items():
            self._filled[name] += count

    def add_row(self, values: Sequence[Any], is_dated: bool) -> None:
        self.count += 1
        self._dated += is_dated
        for name, at in self.required.items():
            self._filled[name] += at < len(values) and not is_gap(as_cell(values[at]))
        if self._source.keep_data:
            self._rows.append(row := dict(zip(self._names, values, strict=False)))
            self._size += len(str(row))
            if self._size > MAX_KEPT_BYTES * 1.25:  # a repr has more spaces than JSON
                raise too_much_to_keep()
        elif self.needs_rows:
            # A sum, since the order of the rows does not count.
            self._digest += int.from_bytes(blake2b(repr(values).encode(), digest_size=12).digest())

    def result(self) -> dict[str, Any]:
        """Return the kept rows, the sampled dates by group, the counts, headings and a digest."""
        dates = {group: sample.texts() for group, sample in self._samples.items()}
        for group, instants in self._sieve.kept():
            dates[group] = [instant.text for instant in instants] + dates.get(group, [])
        if len(dates) > MAX_GROUPS:
            raise _too_many_groups()
        counts = {"count": self.count, "dated": self._dated, "digest": f"{self._digest:x}"}
        by_column = {"headings": self._names, "filled": self._filled}
        return {"rows": self._rows, "dates": dates, **counts, **by_column}


def _too_many_groups() -> FetchError:
    return FetchError(f"there are more than {MAX_GROUPS:,} groups, which is the limit")


def too_much_to_keep() -> FetchError:
    return FetchError("the rows are over 64 MiB, the limit for stored data; set keep_data = false")
