"""Finding a JSON document's items and their date."""

import json
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, product
from typing import Any, NamedTuple

from bestbefore.data.cells import as_cell, is_gap
from bestbefore.model.paths import json_path
from bestbefore.probe.fields import Guess, best_first, date_score, name_score
from bestbefore.sources.json import Cube, cubes_in, names_dimension

_TIMESTAMP_NAMES = {"timestamp", "time", "ts"}
_WITHIN_A_YEAR = ("month", "period", "quarter")
_MAX_DEPTH, _SAMPLED_ITEMS, _MAX_LISTS = 6, 200, 300  # to stay quick on a huge document
_LIKE_STRENGTH = 0.85  # of the best score; `updated` beside `created` falls below it
_NAMED_AS_CONTENT = name_score("published")
_MOST_RIVALS = 4  # each is tried on the whole document
_STAMP_NAME = re.compile(r"updat|modif|chang|refresh|sync|buil[dt]|creat|time|^ts$", re.IGNORECASE)
_CLOCK_TIME = re.compile(r"\d\d:\d\d|^\d{10}")
_NUMBER = re.compile(r"\d+(\.\d+)?(e\+?\d+)?")
_EPOCH_OR_DIGITS_OF_A_DAY = re.compile(r"(9|1\d|20)\d{8}(\d{3})*(\.\d+)?|(19|20)\d\d[01]\d{1,9}")
_YEAR_NAME = re.compile(r"year|yr|jahr|a[ñn]+[oé]|^(date|time|period|time_?period)$", re.IGNORECASE)


class _Candidate(NamedTuple):
    """A list that may hold the items. `scores` has the `date_score` of each field."""

    strength: float
    path: str
    items: list[Any]
    scores: dict[str, float]
    is_object: bool  # it is no list, but one object taken for the only item


def guess(document: Any, given: dict[str, Any]) -> Guess:
    """Return `items` and `date` for the list that has the best dates and the most items."""
    if isinstance(given.get("date"), list):  # fields to be joined, which only a person can name
        return Guess({})
    if cubes := _cubes(document, given):
        return Guess({}) if "date" in given else _guess_time_dimension(cubes)
    if "items" in given:
        found = json_path(given["items"]).find(document)
        lists = [(given["items"], found)]
    else:
        lists = [*islice(_lists(document, "", 0), _MAX_LISTS)]
        if not (lists and isinstance(document, list)):
            lists.append(("", document))
    options = []
    for path, value in lists:
        items = value if isinstance(value, list) else [value]
        scores = _date_scores(path, _sample(items), given.get("date"))
        best = max([0, *scores.values()])
        size_bonus = math.log10(len(items) + 1) * (2 if best else 0.01)
        options.append(_Candidate(best + size_bonus, path, items, scores, items is not value))
    options.sort(key=lambda option: -option.strength)
    _, path, items, scores, is_object = options[0]

    settings: dict[str, Any] = {"items": path} if path else {}
    if not path and isinstance(document, dict) and "date" not in given:
        for name in scores.keys() & _TIMESTAMP_NAMES:
            scores[name] /= 3  # beside other dates, it is likelier the answer's own
        empty = [name for name, member in document.items() if member == []]
        if empty and max([0, *(scores[name] for name in scores.keys() - _TIMESTAMP_NAMES)]) == 0:
            return Guess({"items": _child_path("", empty[0])})
    if not (dates := best_first(scores)):
        stamps = [name for name, score in _date_scores("", [document], None).items() if score < 0]
        return Guess(settings | ({"ignore": stamps} if stamps else {}))
    items_with_values = None
    have_values = all(isinstance(item, dict) and "value" in item for item in items)
    if have_values and not (is_object or "items" in given):
        items_with_values = f"{path.removesuffix('[]')}[?value != null && value != '.']"
    found = Guess(settings | {"date": dates[0]}, dates[1:], items_with_values)
    found.rivals = list(islice(_rivals(options, dates), _MOST_RIVALS))
    if "date" not in given:
        _question_date(found, options[0], dates[0])
    return found


def _cubes(document: Any, given: dict[str, Any]) -> list[Cube]:
    """Return the JSON-stat cubes to be read by dimension, unless the settings say otherwise."""
    cubes = cubes_in(document)
    if "items" in given and not given["items"].startswith("[?"):
        cubes = cubes_in(json_path(given["items"]).find(document))
    if "date" in given:
        return [cube for cube in cubes if names_dimension(json_path(given["date"]), cube)]
    return cubes


def _guess_time_dimension(cubes: list[Cube]) -> Guess:
    """Return the dimension with the role of time, or else the one whose categories are dates."""
    scores: dict[str, float] = {}
    for cube in cubes:
        items = _sample(list(cube.observations()))
        for name in cube.time_dimensions():
            scores[_child_path("", name)] = 2 * date_score("date", [item[name] for item in items])
        categories = [{name: item[name] for name in cube.dimensions} for item in items]
        for date, score in _date_scores("", categories, None).items():
            is_finer = date.startswith("join(")  # a year with its month, which beats either
            scores.setdefault(date, 3 * score if is_finer else score)
    if dates := best_first(scores):
        return Guess({"date": dates[0]}, dates[1:])
    if declared := [name for cube in cubes for name in cube.time_dimensions()]:
        return Guess({"date": _child_path("", declared[0])})
    return Guess({})


def _sample(items: list[Any]) -> list[Any]:
    return items[:: max(len(items) // _SAMPLED_ITEMS, 1)]


def _rivals(options: list[_Candidate], dates: list[str]) -> Iterator[dict[str, str]]:
    """Yield the settings for other fields of the first list, and other lists, that are as good."""
    chosen, *others = options
    least = _LIKE_STRENGTH * chosen.scores[dates[0]]
    for date in dates[1:]:
        is_deeper = date.count(".") > dates[0].count(".")  # so of something that the item refers to
        if chosen.scores[date] >= least and not is_deeper:
            yield {"date": date}
    for other in others:
        for date in best_first(other.scores)[:1]:
            if other.path and len(other.items) > 1 and other.scores[date] >= least:
                yield {"items": other.path, "date": date}


def _question_date(found: Guess, chosen: _Candidate, date: str) -> None:
    """Add a doubt or a warning if the date may be a mere number, or the document's own stamp."""
    values = [as_cell(json_path(date).find(item)) for item in _sample(chosen.items)]
    values = [value for value in values if not is_gap(value)]
    name = (re.findall(r"\w+", date) or re.findall(r"\w+", chosen.path) or [""])[-1]
    if not values or chosen.path.startswith("keys("):
        return
    ways = f"give --date {shlex.quote(date)} to use it, another --date, or --no-date"
    if _are_mere_numbers(name, values):
        doubt = f"{date} holds numbers, such as {values[0]}, that may be no dates; {ways}."
        found.doubts.append(doubt)
        return
    is_one_of_a_list = len(chosen.items) == 1 and not chosen.is_object
    if len(set(values)) > 1 or is_one_of_a_list:
        return
    where = "one date for the whole document" if chosen.is_object else "the same in every item"
    stamp = f"{date} is {where}, so it may say when the answer was made, not how old its content is"
    is_named_as_content = name_score(name) == _NAMED_AS_CONTENT
    if not is_named_as_content and (_STAMP_NAME.search(name) or _CLOCK_TIME.search(values[0])):
        found.doubts.append(f"{stamp}; {ways}.")
    else:
        found.warnings.append(f"{stamp}.")


def _are_mere_numbers(name: str, values: list[str]) -> bool:
    """Return whether the values are numbers, and no epochs, days or years that are named so."""
    if not all(map(_NUMBER.fullmatch, values)):
        return False
    times = [value for value in values if _EPOCH_OR_DIGITS_OF_A_DAY.fullmatch(value)]
    return len(times) < len(values) / 2 and not _YEAR_NAME.search(name)


def _lists(value: Any, path: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield the JMESPath and the items of each list, and of each object used as a table."""
    if depth > _MAX_DEPTH or not value:
        return
    if isinstance(value, dict):
        if len(value) > 1 and date_score("date", list(islice(value, _SAMPLED_ITEMS))) > 0:
            yield f"keys({path or '@'})", list(value)
            return
        inner = list(islice(value.values(), _SAMPLED_ITEMS))
        same_fields = all(isinstance(v, dict) and v.keys() == inner[0].keys() for v in inner)
        if len(inner) > 1 and same_fields:
            yield f"values({path or '@'})", list(value.values())
            return
        for name, member in value.items():
            yield from _lists(member, _child_path(path, name), depth + 1)
    elif isinstance(value, list):
        yield path, value
        if len(value) > 1 and all(isinstance(item, dict) for item in value):
            for name in value[0]:
                if nested := [x for i in value if isinstance(i.get(name), list) for x in i[name]]:
                    yield f"{_child_path(path + '[]', name)}[]", nested
        elif len(value) <= 3:
            for index, item in enumerate(value):
                if len(value) == 1 or not isinstance(item, list) or isinstance(value[0], dict):
                    yield from _lists(item, f"{path}[{index}]", depth + 1)


def _date_scores(path: str, items: list[Any], given: str | None) -> dict[str, float]:
    """Return the `date_score` of each field of the items, by its JMESPath."""
    if given:
        return {given: abs(date_score("date", [json_path(given).find(item) for item in items]))}
    fields: dict[str, list[Any]] = defaultdict(list)
    for item in items:
        for name, value in islice(_leaves(item, "", 0), 300):
            fields[name].append(value)
    scores = {}
    years = [name for name in fields if name.lower() == "year"]
    for year, within in product(years, [name for name in fields if name.lower() in _WITHIN_A_YEAR]):
        mark = "-Q" if within.lower() == "quarter" and str(fields[within][0]).isdecimal() else "-"
        joined = [f"{y}{mark}{w}" for y, w in zip(fields[year], fields[within], strict=False)]
        expression = f"join('{mark}', [to_string({year}), to_string({within})])"
        scores[expression] = date_score("date", joined)
    for name, values in fields.items():
        words = re.findall(r"\w+", name) or re.findall(r"\w+", path)[-1:] or [""]
        telling_word = max(reversed(words), key=lambda word: name_score(word) != 1)
        label = "date" if path.startswith("keys(") else telling_word
        scores[name or "@"] = date_score(label, values + [None] * (len(items) - len(values)))
    return scores


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the JMESPath and the value of each text, number or null near the top of an item."""
    if isinstance(value, dict) and depth < 4:
        for name, member in value.items():
            yield from _leaves(member, _child_path(path, name), depth + 1)
    elif isinstance(value, list) and depth == 0:
        for index, member in enumerate(value[:10]):
            yield from _leaves(member, f"[{index}]", 4)
    elif not isinstance(value, dict | list | bool):
        yield path, value


def _child_path(path: str, name: str) -> str:
    step = name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else json.dumps(name)
    return f"{path}.{step}" if path else step
