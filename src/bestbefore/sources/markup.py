"""What `xml` and `html` have in common: a tree, in which selectors find items and their dates."""

import gzip
import time
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterable
from io import BytesIO
from pathlib import Path
from typing import Any, ClassVar, TypedDict

from bestbefore.data.items import share_filled
from bestbefore.dates.column import WHOLE, Dated
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download
from bestbefore.model.declaration import Declaration
from bestbefore.runtime.encoding import declared_encoding
from bestbefore.runtime.payload import MIB
from bestbefore.sources.source import FileSource, date_parser, group_name

Element = Any  # lxml's, which is imported only where a document is read
Select = Callable[[Element], list[Any]]  # returns elements or texts

GZIP_MARK = b"\x1f\x8b"


class MarkupData(TypedDict):
    """`dates` pairs each date with its group. `filled` is the share for each of `require`."""

    items: list[dict[str, Any]]
    dates: list[tuple[str | None, str]]
    filled: dict[str, float]


class MarkupSource(FileSource):
    settings: ClassVar[tuple[str, ...]] = (*FileSource.settings, "items", "date", "group_by")

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        self._given = declared.given
        self._items = declared.get("items", self.selector)
        self._date = declared.get("date", self.selector)
        self._group = declared.get("group_by", self.selector)
        self._parser = date_parser(declared)
        self.has_dates = self._date is not None

    @abstractmethod
    def selector(self, expression: object) -> Select:
        """Return the function for the value of a setting, or raise ConfigError."""

    @abstractmethod
    def elements(self, found: Download) -> list[Element]:
        """Return the items' elements, or raise FetchError if this is not the document expected."""

    @abstractmethod
    def dates_at(self, matches: list[Any]) -> list[str]:
        """Return the dates, as written, in what `date` matched within an item."""

    @abstractmethod
    def text(self, match: Any) -> str:
        """Return the text of what a selector matched, on one line."""

    @abstractmethod
    def record(self, element: Element, dates: list[str]) -> dict[str, Any]:
        """Return an item as it is stored."""

    def read(self, found: Download, now: int, deadline: float) -> MarkupData:
        elements = self.elements(found)
        if any(isinstance(element, str) for element in elements):
            raise ConfigError("it must select elements, not attributes or text", setting="items")
        data = MarkupData(items=[], dates=[], filled=self._required_shares(elements))
        has_date_field = has_group = False
        for element in elements:
            if time.monotonic() > deadline:
                raise FetchError("reading the items took longer than the seed's timeout")
            matches = self._date(element) if self._date else []
            has_date_field |= bool(matches)
            dates, group = self.dates_at(matches), WHOLE
            if self._group:
                names = self._group(element)
                has_group |= bool(names)
                group = group_name(self.text(names[0]) if names else None)
            data["items"].append(self.record(element, dates))
            data["dates"].extend([(date, group) for date in dates] or [(None, group)])
        if elements and self._group and not has_group:
            raise FetchError(f"no item has what group_by = {self._given['group_by']!r} names")
        if elements and self._date and not has_date_field:
            found.remarks.doubt = f"no item has the field that date = {self._given['date']!r} names"
        if not self.paging and self._date:
            from bestbefore.fetch.paging import remark_on_a_cap

            remark_on_a_cap(
                found, len(elements), lambda: [d for d, _ in data["dates"]], self._parser
            )
        return data

    def join(self, pages: list[MarkupData]) -> MarkupData:
        whole = MarkupData(items=[], dates=[], filled={})
        count = max(sum(len(page["items"]) for page in pages), 1)
        for page in pages:
            whole["items"] += page["items"]
            whole["dates"] += page["dates"]
            for field, share in page["filled"].items():
                before = whole["filled"].get(field, 0)
                whole["filled"][field] = before + share * len(page["items"]) / count
        return whole

    def _required_shares(self, elements: list[Element]) -> dict[str, float]:
        required = self._given.get("require") or []
        shares = {}
        for field in [required] if isinstance(required, str) else required:
            try:
                select = self.selector(field)
            except ConfigError:  # no selector, so it is judged as the name of a stored field
                continue
            filled = sum(any(map(self.text, select(element))) for element in elements)
            shares[field] = filled / max(len(elements), 1)
        return shares

    def public(self, data: MarkupData) -> list[dict[str, Any]]:
        return data["items"]

    def count(self, public: list[dict[str, Any]]) -> int:
        return len(public)

    def dates(self, data: MarkupData) -> Iterable[Dated]:
        return (Dated(date, group) for date, group in data["dates"])

    def shape(self, data: MarkupData) -> Any:
        return data["items"]

    def share_filled(self, data: MarkupData, field: str) -> float:
        """Return the share of the items with a value at a selector, or in a stored field."""
        return data["filled"].get(field) or share_filled(data["items"], field)


def text_of(
    found: Download, largest_bytes: int, own_encoding: Callable[[bytes], str | None]
) -> str:
    """Return a document's text, unpacked if it is gzipped. Raise FetchError if it is too large.

    `own_encoding` returns what the document's start declares, which counts if nothing else does.
    """
    found.file.seek(0)
    is_packed = found.file.read(2) == GZIP_MARK
    found.file.seek(0)
    try:
        file = gzip.GzipFile(fileobj=found.file, mode="rb") if is_packed else found.file
        content = file.read(largest_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise FetchError(f"the gzip file is truncated or damaged: {error}") from None
    if len(content) > largest_bytes:
        raise FetchError(f"the document is larger than {largest_bytes // MIB} MiB, the limit")
    encoding = found.encoding or declared_encoding(content, "")
    if encoding is None and not content.startswith(b"\xef\xbb\xbf"):
        encoding = own_encoding(content)
        if encoding and encoding.startswith(("utf-16", "utf-32")):  # yet it was read as ASCII
            encoding = None
    return Download(BytesIO(content), remarks=found.remarks, encoding=encoding).text()


def one_line(text: str) -> str:
    return " ".join(text.split())
