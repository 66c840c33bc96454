"""The shapes of texts, by which a whole batch is checked at once: `2026-05` has `9999-99`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")

_AS_NINES = bytes.maketrans(b"012345678", b"9" * 9)


def by_shape(texts: Sequence[str]) -> dict[str, Sequence[int]]:
    """Return the indexes of the texts of each shape.

    A shape has 9 for each ASCII digit, and ? for a line end and for whatever is not ASCII.
    """
    if not texts:
        return {}
    shapes = _shape("\n".join(texts))
    first = _shape(texts[0].replace("\n", "?"))
    if len(shapes) + 1 == (len(first) + 1) * len(texts) and (
        f"{shapes}\n" == f"{first}\n" * len(texts)
    ):
        return {first: range(len(texts))}
    if shapes.count("\n") >= len(texts):
        shapes = _shape("\n".join(text.replace("\n", "?") for text in texts))
    indexes = defaultdict(list)
    for at, shape in enumerate(shapes.split("\n")):
        indexes[shape].append(at)
    return dict(indexes)


def _shape(text: str) -> str:
    return text.encode("ascii", "replace").translate(_AS_NINES).decode()


def picked(values: Sequence[T], indexes: Sequence[int]) -> Sequence[T]:
    """Return the values at some indexes, which are distinct and in ascending order."""
    return values if len(indexes) == len(values) else [values[at] for at in indexes]
