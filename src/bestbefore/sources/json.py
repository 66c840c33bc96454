"""`json`: a document, JSON Lines or a JSON-stat cube, with paths to its items and their dates."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from bestbefore.data.cells import is_gap
from bestbefore.data.dataset import Dataset, Items
from bestbefore.dates.parser import DateParser
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import glimpse, parse_flawless_json, parse_json
from bestbefore.model.paths import JsonPath, checked_path, json_path
from bestbefore.runtime.encoding import declared_encodings
from bestbefore.runtime.payload import MAX_KEPT_BYTES, MIB
from bestbefore.sources.source import DOWNLOAD_SETTINGS, Checks, FileSource, Source, row_settings

_SAMPLED_CATEGORIES = 20  # enough to tell whether a dimension's labels are dates
JSON_SETTINGS: Checks = {"items": checked_path, **row_settings(checked_path)}

_ERROR_FIELDS = ("error", "errors", "error_message", "errormessage", "error message")
_STATUS_FIELDS = ("status", "statuscode", "status_code", "code", "error_code", "cod")
_NOTICE_FIELDS = {"message", "detail", "title", "type", "information", "note", "documentation_url"}
_MARK = "\0"  # stands for a category, to see whether an expression passes it on
_LINE_END = re.compile(r"\r\n|\r|\n")  # `splitlines` would also split at U+2028 within a text
_OPENING = re.compile(r"\s*+[\[{]")
_CONTENT_TYPE = re.compile(r"nd-?json|json-?l(ines)?\b", re.IGNORECASE)


@dataclass
class Cube:
    """One cube. `layout` has its `id`, `size` and `role`, which version 1 puts in `dimension`."""

    content: dict[str, Any]
    layout: dict[str, Any]

    @property
    def dimensions(self) -> list[str]:
        return [str(name) for name in self.layout["id"]]

    def time_dimensions(self) -> list[str]:
        """Return the dimensions that the publisher gave the role of time; perhaps none."""
        role = self.layout.get("role")
        names = role.get("time") if isinstance(role, dict) else None
        names = names if isinstance(names, list) else [names]
        return [name for name in self.dimensions if name in names]

    def observations(self) -> Iterator[dict[str, Any]]:
        """Yield each value that is not missing, as `value`, with its category in each dimension."""
        sizes = self.layout["size"]
        if len(sizes) != len(self.dimensions):
            raise _malformed("`id` and `size` differ in length")
        axes = [
            (name, self.categories(name, size))
            for name, size in zip(self.dimensions, sizes, strict=True)
        ]
        for position, value in self._values(math.prod(len(names) for _, names in axes)):
            if value is None or (isinstance(value, str) and is_gap(value)):
                continue
            observation = {}
            for name, categories in reversed(axes):  # the last dimension changes fastest
                position, at = divmod(position, len(categories))
                observation[name] = categories[at]
            yield observation | {"value": value}

    def categories(self, name: str, size: object) -> list[str]:
        """Return a dimension's ids in order; or its labels, where those are the dates."""
        dimension = self.content["dimension"].get(name)
        category = dimension.get("category") if isinstance(dimension, dict) else None
        if not isinstance(category, dict):
            raise _malformed(f"the dimension {name!r} has no categories")
        labels = category["label"] if isinstance(category.get("label"), dict) else {}
        index = category.get("index", list(labels) if size == 1 else None)
        if isinstance(index, dict):
            by_position = {at: key for key, at in index.items() if isinstance(at, int)}
            index = [by_position.get(at) for at in range(len(index))]
        if not isinstance(index, list) or len(index) != size or None in index:
            raise _malformed(f"the index of {name!r} does not list its {size} categories")
        ids = [str(key) for key in index]
        if name not in (self.time_dimensions() or self.dimensions):
            return ids
        # An id may be a counter, or ambiguous: 202401 is labelled 2024W01 in a weekly table.
        texts = [str(labels.get(key, key)) for key in ids]
        return texts if _count_dates(texts) >= max(_count_dates(ids), 1) else ids

    def _values(self, cells: int) -> Iterator[tuple[int, Any]]:
        """Yield the position in the cube and the value of each cell that is given."""
        values = self.content["value"]
        if isinstance(values, list):
            if len(values) != cells:
                raise _malformed(f"it has {len(values):,} values for {cells:,} cells")
            yield from enumerate(values)
            return
        for key, value in values.items():
            if not (key.isdecimal() and len(key) < 30 and int(key) < cells):
                raise _malformed(f"{key[:30]!r} is the position of no cell")
            yield int(key), value


def cubes_in(document: Any) -> list[Cube]:
    """Return a document's dataset, or those of a version 1 bundle; none if it is no JSON-stat."""
    if not isinstance(document, dict):
        return []
    if own := _cube(document):
        return [own]
    return [found for member in document.values() if (found := _cube(member))]


def _cube(content: Any) -> Cube | None:
    if not (isinstance(content, dict) and isinstance(content.get("dimension"), dict)):
        return None
    if not isinstance(content.get("value"), list | dict):
        return None
    for layout in (content, content["dimension"]):
        if isinstance(layout.get("id"), list) and isinstance(layout.get("size"), list):
            return Cube(content, layout)
    return None


def _count_dates(texts: list[str]) -> int:
    return sum(DateParser().unit_of(text) is not None for text in texts[-_SAMPLED_CATEGORIES:])


def _malformed(problem: str) -> FetchError:
    return FetchError(f"the JSON-stat is malformed: {problem}")


class JsonSource(FileSource):
    settings: ClassVar[Checks] = DOWNLOAD_SETTINGS | JSON_SETTINGS
    max_inline_bytes = 20_000

    def read(self, found: Download) -> Dataset:
        return JsonReader(self).dataset(found)

    def stored_dataset(self, data: Any) -> Dataset:
        return JsonReader(self).dataset_of(data)


class JsonReader:
    """Reads JSON by a source's `items` and `date`."""

    def __init__(self, source: Source) -> None:
        self._keeps_data = source.seed.keep_data
        self._items = json_path(source.given["items"]) if "items" in source.given else None
        self._dates = list(map(json_path, source.given.get("date", ())))

    def dataset(self, found: Download) -> Dataset:
        """Return the items, and the whole document. Raise FetchError if that is an error."""
        return self.dataset_of(self.parse(found), found.headers)

    def dataset_of(self, document: Any, headers: Mapping[str, str] = {}) -> Dataset:
        from bestbefore.fetch.paging import sign_of_more

        found = self._select(document)
        if not (self._items and found) and self._is_error(document):
            raise FetchError(f"the source answered with an error{_start_of(document)}")
        if not isinstance(found, list | dict):
            problem = "the answer is no JSON list or object"
            if self._items:
                problem = f"the answer has no list at items = {self._items.text!r}"
            raise FetchError(problem).quoting(_start_of(document))
        if isinstance(found, list):
            batch = Items(found)
        elif all(isinstance(value, dict) for value in found.values()) and not self._is_dated(found):
            batch = Items(list(found.values()))  # it holds its items under their ids
        else:
            batch = Items([found], stands_alone=True)
        return Dataset([batch], document, sign_of_more=sign_of_more(document, batch.items, headers))

    def _is_dated(self, item: Any) -> bool:
        return any(date.find(item) is not None for date in self._dates)

    def parse(self, found: Download) -> Any:
        """Return the document, which for JSON Lines is the list of its lines."""
        if self._keeps_data and found.size() > MAX_KEPT_BYTES:
            _refuse_if_too_large(found)
        declared = found.encoding or declared_encodings(found.start(4), found.content_type)[0]
        is_plain = declared == "utf-8" and not declares_json_lines(found.content_type)
        if is_plain and (document := parse_flawless_json(found.start(-1))) is not None:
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

        `items` then either picks a cube, or is applied to the list of observations.
        """
        found = self._items.find(document) if self._items else document
        if cubes := self._dated_cubes(found):
            return [observation for cube in cubes for observation in cube.observations()]
        if self._items and (cubes := self._dated_cubes(document)):
            return self._items.find([item for cube in cubes for item in cube.observations()])
        return found

    def _dated_cubes(self, document: Any) -> list[Cube]:
        cubes = cubes_in(document) if self._dates else []
        return [cube for cube in cubes if names_dimension(self._dates[0], cube)]

    def _is_error(self, document: Any) -> bool:
        """Return whether a document is an API's error message, though sent with status 200."""
        if isinstance(document, list) and len(document) == 1:
            (document,) = document
        if not isinstance(document, dict) or self._is_dated(document):
            return False
        fields = {name.lower(): value for name, value in document.items()}
        statuses = [str(fields.get(name)).lower() for name in _STATUS_FIELDS]
        errors = [fields[name] for name in _ERROR_FIELDS if fields.get(name)]
        if (
            not all(map(_is_measurement, errors))
            or (any(str(error).lstrip("-").isdecimal() for error in errors) and _lacks_data(fields))
            or any(fields.get(name) is False for name in ("success", "ok"))
            or any(status in ("error", "fail") for status in statuses)
        ):
            return True
        if not fields or not fields.keys() <= _NOTICE_FIELDS.union(_STATUS_FIELDS, _ERROR_FIELDS):
            return False
        # A bare `{"message": …}` may be a document in its own right, unless more was expected.
        return bool(
            self._items
            or self._dates
            or fields.keys() & {"information", "documentation_url"}
            or isinstance(fields.get("message"), list)
            or any(re.fullmatch(r"[45]\d\d", status) for status in statuses)
        )


def _lacks_data(fields: dict[str, Any]) -> bool:
    """Return whether the fields beside a whole number under `error` show that to be a code."""
    rest = [value for name, value in fields.items() if name not in _ERROR_FIELDS + _STATUS_FIELDS]
    is_told = fields.keys() & {"msg", "message", "reason", "detail"}
    is_empty = any(value in (None, "", [], {}) for value in rest)
    return bool(is_told) or is_empty or not any(map(_is_measurement, rest))


def _is_measurement(value: Any) -> bool:
    """Return whether a value is made of numbers, as a margin of error is, and has no words."""
    if isinstance(value, list):
        return all(map(_is_measurement, value))
    if isinstance(value, dict):
        return "code" not in value and all(map(_is_measurement, value.values()))
    return re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?%?", str(value)) is not None


def names_dimension(date: JsonPath, cube: Cube) -> bool:
    """Return whether a `date` is made of one or more of a JSON-stat dataset's dimensions."""
    found = date.find(dict.fromkeys(cube.dimensions, _MARK))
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
            problem = f"line {number} of the JSON Lines is no object or list"
            raise FetchError(problem).quoting(glimpse(line))
        values.append(value)
    return values
