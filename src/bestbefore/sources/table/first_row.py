"""Where the data starts in a table that has a date in each row, though some rows may lack one."""

from itertools import pairwise

from bestbefore.dates.parser import DateParser
from bestbefore.sources.columns import DateColumns, Row
from bestbefore.sources.values import cell, is_figure, is_gap


def first_dated_row(
    head: list[Row], date: DateColumns, parser: DateParser, header: int | None = None
) -> int | None:
    """Return the index of the first row of dated data, or None.

    Below a `header`, which is an index, every dated row is data. Where none is known, a lone date
    may be the file's own. Then the data is the first run of dates, and the rows like it just above.
    """
    below = range(0 if header is None else header + 1, len(head))
    dated = [at for at in below if parser.unit_of(date.text(head[at]))]
    if header is not None or not dated:
        return next(iter(dated), None)
    start = run = next((at for at, after in pairwise(dated) if after == at + 1), dated[-1])
    for at in reversed(range(run)):
        is_heading = at not in dated and not is_gap(cell(head[at], date.positions[0]))
        if is_heading or not is_like_data(head[at], head[run], date.positions[0]):
            break
        start = at if at in dated else start
    return start


def is_like_data(row: Row, data: Row, date_position: int) -> bool:
    """Return whether a row, dated or not, is of a kind with a row of `data`.

    It is if it has figures, and no words, in the columns where that has figures.
    """
    figures = (at for at, text in enumerate(data) if at != date_position and is_figure(text))
    values = [text for at in figures if not is_gap(text := cell(row, at))]
    return bool(values) and all(map(is_figure, values))
