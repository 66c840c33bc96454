"""The shapes of texts, by which a whole batch is checked at once: `2026-05` has `9999-99`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

T = TypeVar("T")

_AS_NINES = bytes.maketrans(b"012345678", b"9" * 9)


class ShapedTexts(list[str]):
    """Texts whose shapes are worked out once, however many readers ask. It must not be changed."""

    @cached_property
    def shapes(self) -> dict[str, Sequence[int]]:
        return _indexes_by_shape(self)


def by_shape(texts: Sequence[str]) -> dict[str, Sequence[int]]:
    """Return the indexes of the texts of each shape, in which a line end is a ? too."""
    return texts.shapes if isinstance(texts, ShapedTexts) else _indexes_by_shape(texts)


def _indexes_by_shape(texts: Sequence[str]) -> dict[str, Sequence[int]]:
    if not texts:
        return {}
    shapes = shape_of("\n".join(texts))
    first = shape_of(texts[0].replace("\n", "?"))
    if len(shapes) + 1 == (len(first) + 1) * len(texts) and (
        f"{shapes}\n" == f"{first}\n" * len(texts)
    ):
        return {first: range(len(texts))}
    if shapes.count("\n") >= len(texts):
        shapes = shape_of("\n".join(text.replace("\n", "?") for text in texts))
    indexes = defaultdict(list)
    for at, shape in enumerate(shapes.split("\n")):
        indexes[shape].append(at)
    return dict(indexes)


def shape_of(text: str) -> str:
    """Return a text with 9 for each ASCII digit, and ? for whatever is not ASCII."""
    return text.encode("ascii", "replace").translate(_AS_NINES).decode()


def picked(values: Sequence[T], indexes: Sequence[int]) -> Sequence[T]:
    """Return the values at some indexes, which are distinct and in ascending order."""
    return values if len(indexes) == len(values) else [values[at] for at in indexes]
