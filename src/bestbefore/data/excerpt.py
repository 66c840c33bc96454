"""The corner of a table that a person looks at first: its newest rows, and the telling columns."""

from collections.abc import Sequence
from typing import NamedTuple

from bestbefore.data.cells import TITLE_COLUMN, ColumnName
from bestbefore.data.series import SeriesTable


class NewestRows(NamedTuple):
    """`rows` are oldest first. The first `date_columns` of the `headings` give their date."""

    headings: list[str]
    date_columns: int
    rows: list[tuple[str, ...]]
    row_count: int  # of the whole table
    column_count: int


def newest_rows(
    table: SeriesTable, until: int | None, values: Sequence[ColumnName], size: tuple[int, int]
) -> NewestRows:
    """Return so many rows and columns, up to an epoch ms; the first rows if that is None.

    The columns are the date, two that name a series, `values`, the other figures, and the rest.
    """
    dates = table.date_columns if until is not None and TITLE_COLUMN not in table.rows.date else []
    named = [*dates, *table.labels[:2], *map(table.rows.named, values), *table.figures]
    names = list(filter(None, dict.fromkeys([*named, *table.columns, *table.rows.columns])))
    names, rows = names[: max(size[1], len(dates) + 1)], table.latest_rows(until, size[0])
    cells = [table.rows.texts(name).take(rows).to_pylist() for name in names]
    return NewestRows(
        names, len(dates), list(zip(*cells, strict=True)), table.count, len(table.rows.columns)
    )
