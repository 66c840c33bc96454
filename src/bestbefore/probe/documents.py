"""The candidates in JSON: lists at any depth, objects used as tables, cubes and the document."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from bestbefore.data.cells import as_cell
from bestbefore.dates.parser import DateParser
from bestbefore.model.paths import json_path
from bestbefore.probe.candidates import Candidate, Column, Leaf, Words, columns_of, sample
from bestbefore.probe.names import OF_A_DATE, name_score
from bestbefore.probe.readings import STAND_IN
from bestbefore.sources.json import Cube, cubes_in, names_dimension

_MOST_KEYS = 6  # in a list within an item that is taken for columns, as `["DE", "2026M01"]` is
_MAX_DEPTH, _MAX_LISTS = 10, 300  # to stay quick on a huge document


def candidates(document: Any, given: dict[str, Any]) -> list[Candidate]:
    found = json_path(given["items"]).find(document) if "items" in given else document
    cubes = cubes_in(found) or (cubes_in(document) if given.get("items", "")[:2] == "[?" else [])
    if isinstance(date := given.get("date"), str):
        cubes = [cube for cube in cubes if names_dimension(json_path(date), cube)]
    if cubes:
        return list(map(_of_cube, cubes))
    if "items" in given:
        is_object = isinstance(found, dict) and not _holds_like_objects(found)
        items = list(found.values()) if isinstance(found, dict) else found
        return [
            _of_object(found)
            if is_object
            else of_items("", items if isinstance(items, list) else [])
        ]
    lists = list(islice(_lists([document], "", (), 0), _MAX_LISTS))
    return lists + ([_of_object(document)] if isinstance(document, dict) else [])


def of_items(path: str, items: list[Any], words: Words = ()) -> Candidate:
    """Return a list's candidate. `words` name its items, if they are mere values."""
    columns = columns_of(items, lambda item: _leaves(item, "", ()))
    columns = [one if one.name else Column("@", words[-1:], one.cells) for one in columns]
    return Candidate({"items": path} if path else {}, columns, len(items))


def _of_object(value: dict[str, Any]) -> Candidate:
    found = of_items("", [value])
    is_keyed = any(map(DateParser().unit_of, islice(value, 3)))
    found.columns = [one for one in found.columns if not (is_keyed or one.name.endswith("]"))]
    found.form = "envelope" if any(one.rows > 1 for one in _lists([value], "", (), 0)) else "object"
    return found


def _of_cube(cube: Cube) -> Candidate:
    """A dimension with the role of time is as good as named so."""
    found, times = of_items("", list(cube.observations())), cube.time_dimensions()
    found.columns = [
        one._replace(words=["observed"]) if one.heading in times else one
        for one in found.columns
        if one.heading != "value"
    ]
    return found


def _is_keyed_by_date(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and len(value) > 1
        and all(map(DateParser().unit_of, islice(value, 200)))
    )


def _of_keys(path: str, value: dict[str, Any]) -> Candidate:
    found, ends = of_items(path, list(value), ("date",)), sample(list(value.values()))
    if any(one is None or STAND_IN.fullmatch(as_cell(one)) for one in (ends[0], ends[-1])):
        found.columns = [found.columns[0]._replace(weakness="counts dates that have no reading")]
    return found


def _holds_like_objects(value: dict[str, Any]) -> bool:
    inner = [one for one in islice(value.values(), 200) if not _is_keyed_by_date(one)]
    return len(inner) > 1 and all(
        isinstance(v, dict) and v.keys() == inner[0].keys() for v in inner
    )


def _lists(values: list[Any], path: str, words: Words, depth: int) -> Iterator[Candidate]:
    """Yield the candidates within the values at a path; it gives a list of them if it has `[]`."""
    if depth > _MAX_DEPTH:
        return
    if lists := [value for value in values if isinstance(value, list)]:
        items = [item for own in lists for item in own]
        yield of_items(f"{path}[]" if "[]" in path else path, items, words)
        if any(isinstance(item, list) for item in items) and isinstance(items[0], dict):
            for index, item in enumerate(items[:3] if "[]" not in path else ()):
                yield from _lists([item], f"{path}[{index}]", words, depth + 1)  # as [meta, rows]
        else:
            objects = [item for item in items if isinstance(item, dict)]
            inner = f"{path}[]" if objects[1:] or "[]" in path else f"{path}[0]"
            yield from _members(objects, inner, words, depth)
    elif objects := [value for value in values if isinstance(value, dict) and value]:
        first, is_one = objects[0], "[]" not in path
        is_keyed = is_one and _is_keyed_by_date(first)
        if is_keyed or (is_one and _holds_like_objects(first)):
            within = list(
                _lists([list(first.values())], f"values({path or '@'})", words, depth + 1)
            )
            below = (column for one in within[1:] for column in one.columns)
            if is_keyed and not any(name_score(column.heading) >= OF_A_DATE for column in below):
                yield _of_keys(f"keys({path or '@'})", first)
            yield from within
        else:
            yield from _members(objects, path, words, depth)


def _members(objects: list[Any], path: str, words: Words, depth: int) -> Iterator[Candidate]:
    """Lists of values that are of one length are the columns of one table."""
    members: dict[str, list[Any]] = defaultdict(list)
    for name, member in (pair for one in objects for pair in one.items()):
        if isinstance(member, list | dict):
            members[name].append(member)
    plain = {
        name: [value for values in own for value in values]
        for name, own in members.items()
        if all(map(_are_values, own)) and ("[]" not in path or len(own[0]) > 2)
    }
    if len(plain) > 1 and len(lengths := set(map(len, plain.values()))) == 1:
        columns = [
            Column(_child("", n), [*words, n], list(map(as_cell, sample(v))))
            for n, v in plain.items()
        ]
        yield Candidate({"items": path} if path else {}, columns, lengths.pop())
        members = {name: own for name, own in members.items() if name not in plain}
    for name, own in members.items():
        yield from _lists(own, _child(path, name), (*words, name), depth + 1)


def _are_values(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not isinstance(value[0], list | dict)


def _leaves(value: Any, path: str, words: Words) -> Iterator[Leaf]:
    """Yield the path, its names and the value of each text, number or null in an item."""
    if isinstance(value, dict) and len(words) < 4:
        for name, member in value.items():
            yield from _leaves(member, _child(path, name), (*words, name))
    elif isinstance(value, list) and not path:
        cells = (pair for pair in enumerate(value[:20]) if not isinstance(pair[1], list | dict))
        yield from ((f"[{index}]", ("",), as_cell(member)) for index, member in cells)
    elif _are_values(value) and len(value) <= _MOST_KEYS:
        yield from ((f"{path}[{at}]", words, as_cell(one)) for at, one in enumerate(value))
    elif not isinstance(value, dict | list | bool):
        yield path, words, as_cell(value)


def _child(path: str, name: str) -> str:
    step = name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else json.dumps(name)
    return f"{path}.{step}" if path else step
