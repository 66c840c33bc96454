"""What `xml` and `html` have in common: a tree, in which selectors find items and their columns."""

from collections.abc import Callable
from typing import Any

from bestbefore.data.dataset import Values
from bestbefore.errors import ConfigError
from bestbefore.sources.source import DOWNLOAD_SETTINGS, Checks, row_settings

Element = Any  # lxml's, which is imported only where a document is read
Select = Callable[[Element], list[Any]]  # returns elements or texts


def markup_settings(selector: Callable[[object], Select]) -> Checks:
    """Return a kind's settings. `selector` compiles an expression, or raises ConfigError."""

    def checked(value: object) -> object:
        selector(value)
        return value

    return DOWNLOAD_SETTINGS | {"items": checked} | row_settings(checked)


def check_are_elements(matches: list[Any]) -> None:
    if any(isinstance(match, str) for match in matches):
        raise ConfigError("it must select elements, not attributes or text", setting="items")


def selected(
    elements: list[Element], select: Select, texts: Callable[[list[Any]], list[str]]
) -> Values:
    """Return for each element the `texts` of what it has at a selector; None if none has any."""
    matches = list(map(select, elements))
    return list(map(texts, matches)) if any(matches) else None


def first_of_each(column: Values) -> Values:
    return column and [next(filter(None, own), None) for own in column]
