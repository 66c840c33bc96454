"""The tables of a web page, as rows of text."""

from collections.abc import Iterator

from bestbefore.data.cells import Row
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.sources.html import parse_html, visible_text
from bestbefore.sources.markup import Element

_MOST_SPANNED = 1000  # columns, as in HTML itself; and rows
_MAX_CELLS = 2_000_000  # a page of 16 MiB has fewer, but for those that are spanned


def page_tables(found: Download) -> list[tuple[str, Iterator[Row]]]:
    """Return the id, or "", and the rows of each table that holds no other."""
    tables = parse_html(found).xpath("//table[not(.//table)]")
    return [(table.get("id", "").strip(), _rows(table)) for table in tables]


def _rows(table: Element) -> Iterator[Row]:
    """Yield the caption and the rows. A merged cell's text is in each row, and its first column."""
    yield from ([visible_text(caption)] for caption in table.iter("caption"))
    from_above: dict[int, tuple[str, int]] = {}  # by column: a text, and for how many more rows
    cells = 0
    for line in table.xpath(".//tr | thead[th]"):
        row: Row = []
        for cell in [*line.xpath("th | td"), None]:
            while spanned := from_above.pop(len(row), None):
                if spanned[1] > 1:
                    from_above[len(row)] = spanned[0], spanned[1] - 1
                row.append(spanned[0])
            if cell is None:
                break
            texts = [_text(cell), *[""] * (_span(cell, "colspan") - 1)]
            if more := _span(cell, "rowspan") - 1:
                from_above |= {at: (text, more) for at, text in enumerate(texts, len(row))}
            row += texts
            if (cells := cells + len(texts) * (more + 1)) > _MAX_CELLS:
                raise FetchError(f"a table spans over {_MAX_CELLS:,} cells, the limit")
        yield row


def _text(cell: Element) -> str:
    """Return what a cell shows; or its `datetime`, if that is all that it shows."""
    text, time = visible_text(cell), cell.find(".//time[@datetime]")
    return time.get("datetime").strip() if time is not None and visible_text(time) == text else text


def _span(cell: Element, name: str) -> int:
    written = cell.get(name, "").strip()[:9]
    return min(max(int(written), 1), _MOST_SPANNED) if written.isdecimal() else 1
