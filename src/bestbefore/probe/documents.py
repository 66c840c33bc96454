"""Finding a JSON document's items and their date."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from bestbefore.probe.fields import Guess, best_first, date_score, name_score
from bestbefore.sources.json import search

_TIMESTAMP_NAMES = {"timestamp", "time", "ts"}
_WITHIN_A_YEAR = ("month", "period", "quarter")
_MAX_DEPTH, _SAMPLED_ITEMS, _MAX_LISTS = 6, 200, 300  # to stay quick on a huge document


def guess(document: Any, given: dict[str, Any]) -> Guess:
    """Return `items` and `date` for the list that has the best dates and the most items."""
    if "items" in given:
        found = search(given["items"])(document)
        lists = [(given["items"], found if isinstance(found, list) else [found])]
    else:
        lists = [*islice(_lists(document, "", 0), _MAX_LISTS), ("", [document])]
    options = []
    for path, items in lists:
        scores = _date_scores(
            path, items[:: max(len(items) // _SAMPLED_ITEMS, 1)], given.get("date")
        )
        best = max([0, *scores.values()])
        size_bonus = math.log10(len(items) + 1) * (2 if best else 0.01)
        options.append((best + size_bonus, path, items, scores))
    _, path, items, scores = max(options, key=lambda option: option[0])

    settings: dict[str, Any] = {"items": path} if path else {}
    if not path and isinstance(document, dict) and "date" not in given:
        for name in (
            scores.keys() & _TIMESTAMP_NAMES
        ):  # beside other dates, it is likelier the answer's own
            scores[name] /= 3
        empty = [name for name, member in document.items() if member == []]
        if empty and not any(
            score > 0 for name, score in scores.items() if name not in _TIMESTAMP_NAMES
        ):
            return Guess({"items": _child_path("", empty[0])})
    if not (dates := best_first(scores)):
        stamps = [name for name, score in _date_scores("", [document], None).items() if score < 0]
        return Guess(settings | ({"ignore": stamps} if stamps else {}))
    items_with_values = None
    if "items" not in given and all(isinstance(item, dict) and "value" in item for item in items):
        items_with_values = f"{path.removesuffix('[]')}[?value != null && value != '.']"
    return Guess(settings | {"date": dates[0]}, dates[1:], items_with_values=items_with_values)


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
        return {given: abs(date_score("date", [search(given)(item) for item in items]))}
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
