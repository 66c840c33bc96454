"""What a `Copy` and `Changes` share: they turn into frames."""

from abc import ABC, abstractmethod
from typing import Any

from bestbefore.errors import optional


class Tabular(ABC):
    @abstractmethod
    def _table(self) -> Any:
        """Return the rows as an Arrow table."""

    def to_pandas(self) -> Any:
        """Return a new `pandas.DataFrame`. Whole numbers with gaps are `Int64`."""
        pandas, table = optional("pandas"), self._table()
        frame = table.to_pandas(date_as_object=False)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type == "int64" and column.null_count:  # floats would round a long id
                frame[name] = pandas.Int64Dtype().__from_arrow__(column)
        return frame

    def to_polars(self) -> Any:
        """Return a new `polars.DataFrame`."""
        return optional("polars").DataFrame(self._table())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table().__arrow_c_stream__(requested_schema)
