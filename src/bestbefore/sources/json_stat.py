"""JSON-stat (json-stat.org): a cube of values, read as a list of observations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bestbefore.data.cells import is_gap
from bestbefore.dates.parser import DateParser
from bestbefore.errors import FetchError

_SAMPLED_CATEGORIES = 20  # enough to tell whether a dimension's labels are dates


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
