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
from bestbefore.probe.names import is_main_value
from bestbefore.sources.json import Cube, cubes_in, names_dimension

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
    found.columns = [] if is_keyed else found.columns
    found.form = "envelope" if any(_lists([value], "", (), 0)) else "object"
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


def _holds_like_objects(value: dict[str, Any]) -> bool:
    inner = list(islice(value.values(), 200))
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
        if is_one and len(first) > 1 and all(map(DateParser().unit_of, islice(first, 200))):
            yield of_items(f"keys({path or '@'})", list(first), ("date",))
        elif is_one and _holds_like_objects(first):
            yield from _lists([list(first.values())], f"values({path or '@'})", words, depth + 1)
        else:
            yield from _members(objects, path, words, depth)


def _members(objects: list[Any], path: str, words: Words, depth: int) -> Iterator[Candidate]:
    """Lists of values that are of one length are the columns of one table."""
    members: dict[str, list[Any]] = defaultdict(list)
    for name, member in (pair for one in objects for pair in one.items()):
        if isinstance(member, list | dict):
            members[name].append(member)
    plain = {n: own[0] for n, own in members.items() if "[]" not in path and _are_values(own[0])}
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
    elif _are_values(value) and is_main_value(words[-1]):
        yield f"{path}[0]", words, as_cell(value[0])
    elif not isinstance(value, dict | list | bool):
        yield path, words, as_cell(value)


def _child(path: str, name: str) -> str:
    step = name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else json.dumps(name)
    return f"{path}.{step}" if path else step
