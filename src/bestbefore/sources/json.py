"""`json`: a document or JSON Lines, with paths to say where its items and their dates are."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any, ClassVar

from bestbefore.data.items import share_filled
from bestbefore.dates.column import Dates
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import glimpse, parse_flawless_json, parse_json
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.runtime.payload import MIB
from bestbefore.sources.json_stat import Cube, datasets
from bestbefore.sources.source import MAX_KEPT_BYTES, FileSource, date_parser, group_name

Search = Callable[[Any], Any]

_ERROR_FIELDS = ("error", "errors", "error_message", "errormessage", "error message")
_STATUS_FIELDS = ("status", "statuscode", "status_code", "code", "error_code", "cod")
_NOTICE_FIELDS = {"message", "detail", "title", "type", "information", "note", "documentation_url"}
_MARK = "\0"  # stands for a category, to see whether an expression passes it on
_LINE_END = re.compile(r"\r\n|\r|\n")  # `splitlines` would also split at U+2028 within a text
_OPENING = re.compile(r"\s*+[\[{]")
_CONTENT_TYPE = re.compile(r"nd-?json|json-?l(ines)?\b", re.IGNORECASE)


class JsonSource(FileSource):
    kind = "json"
    settings: ClassVar[tuple[str, ...]] = (*FileSource.settings, "items", "date", "group_by")
    max_inline_bytes = 20_000

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        self._items_path = declared.given.get("items")
        self._items = declared.get("items", search)
        self._date = declared.get("date", search)
        self._date_path = declared.given.get("date")
        self._parser = date_parser(declared)
        self._group = declared.get("group_by", search)
        self.has_dates = self._date is not None

    def read(self, found: Download, now: int, deadline: float) -> Any:
        """Return the whole document. Raise FetchError if it is an error or lacks its items."""
        if self.keep_data and found.size() > MAX_KEPT_BYTES:
            _refuse_if_too_large(found)
        document = self._parse(found)
        items = self._select(document) if self._items else None
        if not items and self._is_error(document):
            raise FetchError(f"the source answered with an error{_start_of(document)}")
        if self._items and not isinstance(items, list | dict):
            problem = f"the answer has no list at items = {self._items_path!r}"
            raise FetchError(problem).quoting(_start_of(document))
        if not self._items and not isinstance(document, list | dict):
            raise FetchError("the answer is no JSON list or object").quoting(_start_of(document))
        listed = self._items_in(document) if self._group else []
        if listed and self._group and all(self._group(item) is None for item in listed):
            raise FetchError("no item has what group_by names").quoting(_start_of(listed[0]))
        self._remark_on(document, found)
        return document

    def _parse(self, found: Download) -> Any:
        """Return the document, which for JSON Lines is the list of its lines."""
        if found.encoding in (None, "utf-8") and not declares_json_lines(found.content_type):
            found.file.seek(0)
            if (document := parse_flawless_json(found.file.read())) is not None:
                return document
        text = found.text()
        if not is_json_lines(text, found.content_type):
            return parse_json(text)
        lines = parse_lines(text)
        # A server that fails while it streams can only append the error.
        fields = {name for line in lines[:-1] if isinstance(line, dict) for name in line}
        if self._is_error(lines[-1]) and not fields.issuperset(lines[-1]):
            raise FetchError(f"the JSON Lines end in an error{_start_of(lines[-1])}")
        return lines

    def _select(self, document: Any) -> Any:
        """Return what `items` finds. Where `date` names a JSON-stat dimension, observations.

        `items` then either picks a dataset, or is applied to the list of observations.
        """
        found = self._items(document) if self._items else document
        if cubes := self._dated_cubes(found):
            return [observation for cube in cubes for observation in cube.observations()]
        if self._items and (cubes := self._dated_cubes(document)):
            return self._items([item for cube in cubes for item in cube.observations()])
        return found

    def _dated_cubes(self, document: Any) -> list[Cube]:
        if self._date is None:
            return []
        return [cube for cube in datasets(document) if names_dimension(self._date, cube)]

    def _remark_on(self, document: Any, found: Download) -> None:
        """Note what may hide the source's newest date: unread pages, or a `date` that has gone."""
        from bestbefore.fetch.paging import is_newest_first, remark_on_a_cap, sign_of_more

        items = self._items_in(document)
        if not self.paging and (sign := sign_of_more(document, items, found.headers)):
            more = f"the answer was cut short or has more pages ({sign})"
            found.remarks.warn(f"{more}; only this page is read, unless you set `pages`")
            if not is_newest_first(self._dates_of(items), self._parser):
                found.remarks.doubt_the_rest(more)
        elif not self.paging:
            remark_on_a_cap(
                found, len(items), lambda: self._dates_of(items), self._parser, document
            )
        if items and self._date and not any(map(self._has_date_field, items)):
            found.remarks.doubt = f"no item has the field that date = {self._date_path!r} names"

    def _has_date_field(self, item: Any) -> bool:
        """Return whether an item has the field, be it null: an empty date is the publisher's."""
        assert self._date
        if self._date(item) is not None:
            return True
        for name in str(self._date_path).split("."):
            if not isinstance(item, dict) or name.strip('"') not in item:
                return False
            if (item := item[name.strip('"')]) is None:
                break
        return True

    def _is_error(self, document: Any) -> bool:
        """Return whether a document is an API's error message, though sent with status 200."""
        if isinstance(document, list) and len(document) == 1:
            (document,) = document
        if not isinstance(document, dict) or (self._date and self._date(document) is not None):
            return False
        fields = {name.lower(): value for name, value in document.items()}
        statuses = [str(fields.get(name)).lower() for name in _STATUS_FIELDS]
        if (
            any(fields.get(name) for name in _ERROR_FIELDS)
            or any(fields.get(name) is False for name in ("success", "ok"))
            or any(status in ("error", "fail") for status in statuses)
        ):
            return True
        if not fields or not fields.keys() <= _NOTICE_FIELDS.union(_STATUS_FIELDS):
            return False
        # A bare `{"message": …}` may be a document in its own right, unless more was expected.
        return bool(
            self._items
            or self._date
            or fields.keys() & {"information", "documentation_url"}
            or isinstance(fields.get("message"), list)
            or any(re.fullmatch(r"[45]\d\d", status) for status in statuses)
        )

    def read_page(self, found: Download, now: int, deadline: float) -> list[Any]:
        return self._items_in(self.read(found, now, deadline))

    def envelope(self, found: Download) -> Any:
        return self.read(found, 0, math.inf)

    def items(self, data: Any) -> list[Any]:
        """Return the items of the data, which with `pages` is their list already."""
        return list(data) if self.paging else self._items_in(data)

    def _items_in(self, document: Any) -> list[Any]:
        """Return the items. An object is one item, unless it holds items under their ids."""
        found = self._select(document)
        if isinstance(found, list):
            return found
        by_id = all(isinstance(value, dict) for value in found.values())
        if by_id and (self._date is None or self._date(found) is None):
            return list(found.values())
        return [found]

    def count(self, public: Any) -> int:
        return len(self.items(public))

    def shape(self, data: Any) -> Any:
        return data

    def share_filled(self, data: Any, field: str) -> float:
        """Return the share of the items with a value under a name, a dotted path or a JMESPath."""
        items = self.items(data)
        if share := share_filled(items, field):
            return share
        try:
            find = search(field)
        except ConfigError:  # a plain name such as "unit price", which no item has
            return 0
        return share_filled([{"value": find(item)} for item in items], "value")

    def dates(self, data: Any) -> Dates:
        items = self.items(data)
        if self._group is None:
            return self._dates_of(items)
        by_group, name_of = defaultdict(list), cache(group_name)
        for item, value in zip(items, _found_in_each(self._group, items), strict=True):
            by_group[name_of(value if value is None else str(value))].append(item)
        return {name: dates for name, own in by_group.items() if (dates := self._dates_of(own))}

    def _dates_of(self, items: list[Any]) -> list[Any]:
        """Return what `date` finds in each item, which may be a list of dates."""
        return _flattened(_found_in_each(self._date, items)) if self._date else []


def _flattened(values: list[Any]) -> list[Any]:
    """Return the values, with the members of each list among them in its place."""
    if list not in set(map(type, values)):
        return values
    return [one for value in values for one in (value if isinstance(value, list) else [value])]


def names_dimension(date: Search, cube: Cube) -> bool:
    """Return whether a `date` is made of one or more of a JSON-stat dataset's dimensions."""
    found = date(dict.fromkeys(cube.dimensions, _MARK))
    return isinstance(found, str) and _MARK in found


def _refuse_if_too_large(found: Download) -> None:
    """Raise FetchError, before parsing, if the JSON is too large even without its white space."""
    size = 0
    while chunk := found.file.read(MIB):  # `\\u00e9` is stored as two bytes
        size += len(chunk.translate(None, b" \t\r\n\0")) - 4 * chunk.count(b"\\u")
    found.file.seek(0)
    if size > MAX_KEPT_BYTES:
        raise FetchError(
            f"the JSON is {size / MIB:.1f} MiB, over the store's limit of"
            f" {MAX_KEPT_BYTES // MIB} MiB; store less, or set keep_data = false"
        )


def search(expression: object) -> Search:
    """Return a function that applies a JMESPath. A plain dotted path needs no library."""
    path = valid.text(expression)
    if re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*", path):
        return _PlainPath(path.split("."))
    import jmespath

    try:
        compiled = jmespath.compile(path)
    except jmespath.exceptions.JMESPathError as error:
        why = str(error).splitlines()[0].rstrip(":")
        hint = """put a name with spaces or dashes in double quotes: '"dc:date"'"""
        raise ConfigError(f"{path!r} is not JMESPath ({why}); {hint}") from None

    def find(value: Any) -> Any:
        try:
            return compiled.search(value)
        except (jmespath.exceptions.UnknownFunctionError, jmespath.exceptions.ArityError) as error:
            raise ConfigError(f"{path!r} is not JMESPath: {error}") from None
        except jmespath.exceptions.JMESPathTypeError:  # as `keys(days)` without any days
            return None

    return find


class _PlainPath:
    """Names within names, as in `properties.time`."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def __call__(self, value: Any) -> Any:
        for name in self.names:
            value = value.get(name) if isinstance(value, dict) else None
        return value


def _found_in_each(find: Search, items: list[Any]) -> list[Any]:
    if isinstance(find, _PlainPath):
        with suppress(TypeError):  # which shows that not all are objects
            values = items
            for name in find.names:
                values = list(map(dict.get, values, repeat(name)))
            return values
    return list(map(find, items))


def _start_of(document: Any) -> str:
    return glimpse(json.dumps(document, ensure_ascii=False))


def declares_json_lines(content_type: str) -> bool:
    return _CONTENT_TYPE.search(content_type) is not None


def is_json_lines(text: str, content_type: str = "") -> bool:
    """Return whether a text's first line is whole JSON, with more below it.

    A single line is a document, unless the content type says otherwise.
    """
    if not (opening := _OPENING.match(text)):
        return False
    line_ends = (text.find(mark, opening.end()) for mark in "\r\n")
    end = min((at for at in line_ends if at >= 0), default=len(text))
    is_declared = declares_json_lines(content_type) and opening[0].endswith("{")
    if not (is_declared or _OPENING.match(text, end)):
        return False
    try:
        json.loads(text[opening.end() - 1 : end], strict=False)
    except (ValueError, RecursionError):  # the start of a document of many lines
        return False
    return True


def parse_lines(text: str) -> list[Any]:
    """Return the value of each line that is not blank. Raise FetchError if any is not whole."""
    values = []
    for number, line in enumerate(_LINE_END.split(text), 1):
        if not line.strip():
            continue
        try:
            value = parse_json(line)
        except FetchError as error:
            raise FetchError(f"line {number} of the JSON Lines cannot be read: {error}") from None
        if not isinstance(value, dict | list):
            raise FetchError(f"line {number} of the JSON Lines is no object or list").quoting(
                glimpse(line)
            )
        values.append(value)
    return values
