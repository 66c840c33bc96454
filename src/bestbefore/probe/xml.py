"""The candidates in XML: the elements that repeat, at any depth, and the document."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from bestbefore.dates.parser import DateParser
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.probe.candidates import Candidate, Leaf, Words, columns_of
from bestbefore.probe.names import SILENT, name_score
from bestbefore.sources.markup import Element
from bestbefore.sources.xml import parse_xml, refuse_error, xpath

_MOST_PATHS = 2000
_NAMING_ATTRIBUTES = ("name", "id", "type", "key", "concept")


def candidates(found: Download, given: dict[str, Any]) -> list[Candidate]:
    root = parse_xml(found)
    if "items" in given:
        items = [item for item in xpath(given["items"])(root) if not isinstance(item, str)]
        return [_of_elements({}, items)]
    lists = list(islice(_lists([root], f"/{root.tag}"), _MOST_PATHS + 1))
    if len(lists) > _MOST_PATHS:
        raise FetchError(f"it has over {_MOST_PATHS:,} lists; give --items and --date")
    if not lists:
        refuse_error(root)
    document = _of_elements({"items": f"/{root.tag}"}, [root])
    document.form = "envelope" if lists else "object"
    return [*lists, document]


def _lists(elements: list[Element], path: str) -> Iterator[Candidate]:
    children: dict[tuple[str, str], list[Element]] = defaultdict(list)
    for child in (child for element in elements for child in element):
        children[_step(child)].append(child)
    for (step, word), own in children.items():
        if len({child.getparent() for child in own}) < len(own):
            yield _of_elements({"items": f"{path}/{step}"}, own, (word,))
        yield from _lists(own, f"{path}/{step}")


def _step(element: Element) -> tuple[str, str]:
    """Return an element's step in a path, and its name: of `<Item Name="PubDate">`, the latter."""
    for attribute, name in element.items():
        names_it = attribute.lower() in _NAMING_ATTRIBUTES and re.fullmatch(r"[\w -]{1,40}", name)
        if names_it and name_score(name) != SILENT:
            texts = (element.text or "").strip(), element.get("value")
            if name_score(element.tag) != SILENT or any(map(DateParser().unit_of, texts)):
                return f"{element.tag}[@{attribute}='{name}']", name
    return element.tag, element.tag


def _of_elements(settings: dict[str, str], elements: list[Element], words: Words = ()) -> Candidate:
    return Candidate(
        settings, columns_of(elements, lambda one: _leaves(one, "", words)), len(elements)
    )


def _leaves(element: Element, path: str, words: Words) -> Iterator[Leaf]:
    """Yield the path, its names and the text of all within an element that does not repeat."""
    yield from ((f"{path}@{name}", (*words, name), text) for name, text in element.items())
    if text := (element.text or "").strip():
        yield path.removesuffix("/") or ".", words, text
    steps = list(map(_step, element))
    uses = Counter(steps)
    for child, (step, word) in zip(element, steps, strict=True):
        if uses[step, word] == 1:
            yield from _leaves(child, f"{path}{step}/", (*words, word))
