"""SDMX-JSON, in which the ECB and the IMF answer: every label is an index into a structure."""

from collections.abc import Iterator
from typing import Any

from bestbefore import FetchError
from bestbefore.catalog._answers import expect
from bestbefore.catalog._values import number


def series_in(message: Any, structure: Any) -> Iterator[tuple[dict[str, str], dict[str, float]]]:
    """Each series: its dimensions by id, and its values by period."""
    series = expect(message, "dataSets", 0).get("series")
    if not series:
        raise FetchError("the answer has no series, so nothing matched the request")
    dimensions = expect(structure, "dimensions", "series")
    values = expect(structure, "dimensions", "observation", 0, "values")
    periods = [period.get("id") or period["value"] for period in values]
    for key, one in series.items():
        indexes = zip(dimensions, map(int, key.split(":")), strict=False)
        labels = {dimension["id"]: dimension["values"][i]["id"] for dimension, i in indexes}
        cells = ((int(i), number(c[0])) for i, c in one.get("observations", {}).items() if c)
        yield labels, {periods[i]: value for i, value in cells if value is not None}
