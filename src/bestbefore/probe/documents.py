"""Finding a JSON document's items and their date."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from bestbefore.probe.fields import Guess, best_first, likeness, name_worth
from bestbefore.sources.json import search

_STAMPS = {"timestamp", "time", "ts"}
_WITHIN_A_YEAR = ("month", "period", "quarter")
_DEEPEST, _MOST_ITEMS, _MOST_LISTS = 6, 200, 300


def guess(document: Any, given: dict[str, Any]) -> Guess:
    if "items" in given:
        found = search(given["items"])(document)
        lists = [(given["items"], found if isinstance(found, list) else [found])]
    else:
        lists = [*islice(_lists(document, "", 0), _MOST_LISTS), ("", [document])]
    options = []
    for path, items in lists:
        scores = _dates(path, items[:: max(len(items) // _MOST_ITEMS, 1)], given.get("date"))
        best = max([0, *scores.values()])
        options.append(
            (best + math.log10(len(items) + 1) * (2 if best else 0.01), path, items, scores)
        )
    _, path, items, scores = max(options, key=lambda option: option[0])

    settings: dict[str, Any] = {"items": path} if path else {}
    if not path and isinstance(document, dict) and "date" not in given:
        for name in scores.keys() & _STAMPS:  # beside other dates, it is likelier the answer's own
            scores[name] /= 3
        empty = [name for name, member in document.items() if member == []]
        if empty and not any(score > 0 for name, score in scores.items() if name not in _STAMPS):
            return Guess({"items": _joined("", empty[0])})
    if not (dates := best_first(scores)):
        stamps = [name for name, score in _dates("", [document], None).items() if score < 0]
        return Guess(settings | ({"ignore": stamps} if stamps else {}))
    narrower = None
    if "items" not in given and all(isinstance(item, dict) and "value" in item for item in items):
        narrower = f"{path.removesuffix('[]')}[?value != null && value != '.']"
    return Guess(settings | {"date": dates[0]}, dates[1:], narrower=narrower)


def _lists(value: Any, path: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """Each list, and each object that is a table, with the JMESPath that gives its items."""
    if depth > _DEEPEST or not value:
        return
    if isinstance(value, dict):
        if len(value) > 1 and likeness("date", list(islice(value, _MOST_ITEMS))) > 0:
            yield f"keys({path or '@'})", list(value)
            return
        inner = list(islice(value.values(), _MOST_ITEMS))
        if len(inner) > 1 and all(
            isinstance(v, dict) and v.keys() == inner[0].keys() for v in inner
        ):
            yield f"values({path or '@'})", list(value.values())
            return
        for name, member in value.items():
            yield from _lists(member, _joined(path, name), depth + 1)
    elif isinstance(value, list):
        yield path, value
        if len(value) > 1 and all(isinstance(item, dict) for item in value):
            for name in value[0]:
                if nested := [x for i in value if isinstance(i.get(name), list) for x in i[name]]:
                    yield f"{_joined(path + '[]', name)}[]", nested
        elif len(value) <= 3:
            for index, item in enumerate(value):
                if len(value) == 1 or not isinstance(item, list) or isinstance(value[0], dict):
                    yield from _lists(item, f"{path}[{index}]", depth + 1)


def _dates(path: str, items: list[Any], given: str | None) -> dict[str, float]:
    if given:
        return {given: abs(likeness("date", [search(given)(item) for item in items]))}
    fields: dict[str, list[Any]] = defaultdict(list)
    for item in items:
        for name, value in islice(_leaves(item, "", 0), 300):
            fields[name].append(value)
    scores = {}
    years = [name for name in fields if name.lower() == "year"]
    for year, within in product(years, [name for name in fields if name.lower() in _WITHIN_A_YEAR]):
        mark = "-Q" if within.lower() == "quarter" and str(fields[within][0]).isdecimal() else "-"
        joined = [f"{y}{mark}{w}" for y, w in zip(fields[year], fields[within], strict=False)]
        scores[f"join('{mark}', [to_string({year}), to_string({within})])"] = likeness(
            "date", joined
        )
    for name, values in fields.items():
        words = re.findall(r"\w+", name) or re.findall(r"\w+", path)[-1:] or [""]
        label = (
            "date"
            if path.startswith("keys(")
            else max(words[::-1], key=lambda w: name_worth(w) != 1)
        )
        scores[name or "@"] = likeness(label, values + [None] * (len(items) - len(values)))
    return scores


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, member in value.items() if depth < 4 else ():
            yield from _leaves(member, _joined(path, name), depth + 1)
    elif isinstance(value, list):
        for index, member in enumerate(value[:10] if not depth else ()):
            yield from _leaves(member, f"[{index}]", 4)
    elif not isinstance(value, bool):
        yield path, value


def _joined(path: str, name: str) -> str:
    step = name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else json.dumps(name)
    return f"{path}.{step}" if path else step
