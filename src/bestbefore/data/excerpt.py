"""The corner of a table that a person looks at first: its newest rows, and the telling columns."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Mask
from bestbefore.data.cells import TITLE_COLUMN, ColumnName
from bestbefore.data.series import SeriesTable


class NewestRows(NamedTuple):
    """`rows` are oldest first. The first `date_columns` of the `headings` give their date."""

    headings: list[str]
    date_columns: int
    rows: list[tuple[str, ...]]
    row_count: int  # of the whole table
    column_count: int
    are_newest: bool  # or else they are the first
    later_count: int  # of the rows with later dates, which lie ahead or have no value yet


def newest_rows(
    table: SeriesTable,
    until: int | None,
    values: Sequence[ColumnName],
    size: tuple[int, int],
    among: Mask | None = None,
) -> NewestRows:
    """Return so many rows and columns, up to an epoch ms; the first rows if none is that old.

    The columns are the date, two that name a series, `values`, the other figures, and the rest.
    """
    dates = table.date_columns if until is not None and TITLE_COLUMN not in table.rows.date else []
    named = [*dates, *table.labels[:2], *map(table.rows.named, values), *table.figures]
    names = list(filter(None, dict.fromkeys([*named, *table.columns, *table.rows.columns])))
    rows, later = arrays.integers(range(min(size[0], table.count))), 0
    if are_newest := bool(until and table.dates is not None and until >= table.oldest):
        among = table.of_usual_period if among is None else among
        come = pc.and_(among, table.between(table.oldest, until or 0))
        rows, later = table.latest_rows(come, size[0]), among.true_count - come.true_count
    names = names[: max(size[1], len(dates) + 1)]
    cells = zip(*(table.rows.texts(name).take(rows).to_pylist() for name in names), strict=True)
    whole = table.count, len(table.rows.columns)
    return NewestRows(names, len(dates), list(cells), *whole, are_newest, later)
