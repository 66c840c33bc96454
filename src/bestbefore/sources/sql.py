"""`sql`: the rows of a query."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from bestbefore.data.dataset import Batch, Dataset, Header, RowTable
from bestbefore.errors import ConfigError, FetchError
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.seed import Seed
from bestbefore.sources.source import Checks, LoadedSource

if TYPE_CHECKING:
    from bestbefore.fetch.run import Run

_BATCH_ROWS = 2000


class SqlSource(LoadedSource):
    settings: ClassVar[Checks] = {
        "query": lambda value: valid.text(value).strip().rstrip(";"),
        **LoadedSource.settings,
        "empty_is_stale": valid.flag,
    }
    keeps_data_by_default = False

    def __init__(self, kind: str, seed: Seed, declared: Declaration) -> None:
        super().__init__(kind, seed, declared)
        if "query" not in self.given:
            raise declared.error("query", 'it is missing; write query = "select …"')

    def place(self, value: object) -> str:
        if not isinstance(value, str) or not ("://" in value or "${" in value):
            raise ConfigError('it must be a database URL, such as "sqlite:///shop.db"')
        return value.strip()

    async def load(self, place: str, run: "Run") -> Dataset:
        batches = self._batches(run.secrets.expand(place), run.http.deadline)
        return Dataset(batches, has_null_groups=True)

    def _batches(self, address: str, deadline: float) -> Iterator[Batch]:
        from bestbefore.sources.sql_pool import connected

        query, options = self.given["query"], {"stream_results": True, "no_parameters": True}
        with (
            connected(address, self.seed.origin.folder, deadline) as connection,
            connection.exec_driver_sql(query, execution_options=options) as result,
        ):
            header = Header(list(result.keys()))
            try:
                header.check(self.rules.named())
            except FetchError as error:  # the query is the user's own
                raise ConfigError(str(error).replace("table has", "query gives", 1)) from None
            yield RowTable([], header)
            for number, rows in enumerate(result.partitions(_BATCH_ROWS)):
                if number or len(rows) > 1 or not self._sums_up_nothing(rows[0], header):
                    yield RowTable(rows, header)

    def _sums_up_nothing(self, row: Sequence[Any], header: Header) -> bool:
        """Return whether a row is what `max(at)`, perhaps beside `count(*)`, gives for no rows."""
        dates = [row[header.position(name) or 0] for name in self.rules.date]
        return all(value is None for value in dates or row) and all(v in (None, 0) for v in row)
