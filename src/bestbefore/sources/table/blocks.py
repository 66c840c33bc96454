"""Some thousand rows at a time, so that a column is dealt with at once and not cell by cell."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice

from bestbefore.data.cells import Row

HEAD_ROWS = 200  # rows, within which the header and the first data must lie
_ROWS = 1000  # in a block that is made of rows


class Block(ABC):
    """Consecutive rows, of which some may be blank."""

    width: int  # of the widest row

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def row(self, index: int) -> Row:
        """Return a row's cells, without the space around them."""

    @abstractmethod
    def column(self, position: int) -> list[str]:
        """Return each row's cell at an index from 0, with any space around it; or "" for none."""

    def rows(self) -> Iterator[Row]:
        """Yield the rows that are not blank."""
        return filter(any, map(self.row, range(len(self))))


class RowBlock(Block):
    """Rows of any widths."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self.width = max(map(len, rows), default=0)

    def __len__(self) -> int:
        return len(self._rows)

    def row(self, index: int) -> Row:
        return list(map(str.strip, self._rows[index]))

    def column(self, position: int) -> list[str]:
        return [row[position] if position < len(row) else "" for row in self._rows]


class EvenBlock(Block):
    """Rows of one width, as one list of cells in which each row is followed by its line end."""

    def __init__(self, cells: list[str], width: int) -> None:
        self._cells = cells
        self.width = width

    def __len__(self) -> int:
        return len(self._cells) // (self.width + 1)

    def row(self, index: int) -> Row:
        start = index * (self.width + 1)
        return list(map(str.strip, self._cells[start : start + self.width]))

    def column(self, position: int) -> list[str]:
        if position >= self.width:
            return [""] * len(self)
        return self._cells[position :: self.width + 1]


def in_blocks(rows: Iterable[Row]) -> Iterator[Block]:
    rest = iter(rows)
    while some := list(islice(rest, _ROWS)):
        yield RowBlock(some)
