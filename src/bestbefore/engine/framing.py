"""A stored copy, or the changes between two, as a typed table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Raw

from bestbefore.data import arrays
from bestbefore.data.cells import ColumnName, position_of
from bestbefore.data.dataset import Items, Values
from bestbefore.data.date_column import WHOLE
from bestbefore.data.difference import Difference
from bestbefore.data.frames import PLAIN_NAMES, shown_order, stacked, typed
from bestbefore.data.rows import PERIOD_COLUMN, Rows
from bestbefore.data.series import RowSettings, SeriesTable
from bestbefore.data.spellings import as_figure
from bestbefore.engine.recall import row_key_of, rows_of
from bestbefore.fetch.formats import PARQUET, container_of
from bestbefore.model.seed import Seed
from bestbefore.store.versions import KeptAnswer, Unpacked


def table_of(seed: Seed, kept: Unpacked | None, public_json: Callable[[], bytes]) -> pa.Table:
    """Return a copy's rows, typed. Those of parts stand one below another."""
    seed, answers, settings = _to_read(seed, kept, public_json)
    tables = {part: _table(seed, answer, part, settings) for part, answer in answers.items()}
    return _of_parts(tables)


def series_of(
    seed: Seed, kept: Unpacked | None, public_json: Callable[[], bytes], part: str
) -> tuple[list[str], str, SeriesTable]:
    """Return a copy's parts; and that one of them, or else the first, with its rows as written."""
    seed, answers, settings = _to_read(seed, kept, public_json)
    part = part if part in answers else next(iter(answers), WHOLE)
    rows = _rows(seed, answers.get(part, KeptAnswer(b"[]")), part)
    return list(answers), part, SeriesTable(rows, settings._replace(row_key=row_key_of(seed)))


def _to_read(
    seed: Seed, kept: Unpacked | None, public_json: Callable[[], bytes]
) -> tuple[Seed, dict[str, KeptAnswer], RowSettings]:
    """Return a copy's answers, and how to read them: a table's files, or else its JSON.

    `ignore` paths are among the rows, and may have changed since the version came.
    """
    is_of_files = kept and seed.source and seed.source.kind == "table"
    is_of_files = is_of_files and (seed.is_wide or not seed.ignore or public_json() == b"null")
    seed = seed.replace(ignore=None) if seed.ignore else seed
    if kept and is_of_files:
        answers = kept.contents().answers
    elif seed.parts and not seed.reshapes_parts and public_json().startswith(b"{"):
        parts = msgspec.json.decode(public_json(), type=dict[str, Raw])
        answers = {part: KeptAnswer(bytes(encoded)) for part, encoded in parts.items()}
    else:
        answers = {WHOLE: KeptAnswer(public_json())}
    has_snapshot = kept and (kept.last_snapshot or kept.contents().snapshot)
    day_first = kept.snapshot().memory.day_first if kept and has_snapshot else None
    return seed, answers, _settings(seed, day_first)


def table_of_changes(
    seed: Seed, by_part: Mapping[str, Difference], day_first: bool | None
) -> pa.Table:
    """Return each changed row's last values, and after them the old ones of a revised row."""
    tables = {}
    for part, difference in by_part.items():
        shown = (order for order in map(shown_order, difference.sides) if order is not None)
        settings = _settings(seed, next(shown, day_first))
        old, new = (typed(rows, settings, _values(seed)) for rows in difference.sides)
        (removed, added), (before, after) = difference.unpaired, difference.revised_pairs
        revised = new.take(after)
        for name in difference.revised_columns:
            if (
                own := name if name in old.column_names else PLAIN_NAMES.get(name)
            ) in old.column_names:
                revised = revised.append_column(f"{own} (old)", old[own].take(before))
        changed = {"added": new.take(added), "removed": old.take(removed), "revised": revised}
        tables[part] = stacked(
            {n: t for n, t in changed.items() if len(t)} or {"added": new[:0]}, "change"
        )
    return _of_parts(tables) if tables else pa.table({"change": pa.array([], pa.string())})


def _of_parts(tables: Mapping[str, pa.Table]) -> pa.Table:
    return tables[WHOLE] if WHOLE in tables else stacked(tables, "part")


def _values(seed: Seed) -> Sequence[ColumnName]:
    return seed.source.given.get("value", ()) if seed.source and not seed.transform else ()


def _settings(seed: Seed, day_first: bool | None) -> RowSettings:
    return RowSettings(seed.date_parser, (), set(map(as_figure, seed.missing)), day_first)


def _table(seed: Seed, answer: KeptAnswer, part: str, settings: RowSettings) -> pa.Table:
    is_one_file = len(answer.files) == 1 and not seed.is_wide
    if is_one_file and container_of(BytesIO(answer.files[0].content)) == PARQUET:
        return typed(_rows_of_parquet(seed, answer.files[0].content), settings, has_types=True)
    table = typed(rows := _rows(seed, answer, part), settings, _values(seed))
    dates = [one.name for one in table.schema if pa.types.is_temporal(one.type)]
    return table.sort_by(dates[-1]) if PERIOD_COLUMN in rows.columns and dates else table


def _rows(seed: Seed, answer: KeptAnswer, part: str) -> Rows:
    rows = rows_of(seed, answer, part)
    if answer.json and [rows.named(name) for name in rows.date] == list(rows.columns) == ["@"]:
        beside = _columns_beside(msgspec.json.decode(answer.json), list(rows.columns["@"]))
        rows.columns |= dict(beside)
    return _one_for_each_date(rows)


def _rows_of_parquet(seed: Seed, content: bytes) -> Rows:
    import pyarrow.parquet as pq

    table, given = (
        pq.ParquetFile(pa.BufferReader(content)).read(),
        seed.source.given if seed.source else {},
    )
    for name, wanted in given.get("where", {}).items():
        cells = table[position_of(name, table.column_names) or 0].combine_chunks()
        table = table.filter(arrays.matching(cells, wanted))
    return Rows(
        len(table), dict(zip(table.column_names, table.columns, strict=True)), given.get("date", ())
    )


def _columns_beside(value: Any, dates: list[Any], path: str = "") -> Iterator[tuple[str, Values]]:
    """Yield what a document holds for each of some bare dates: by those keys, or in that order."""
    if isinstance(value, dict) and list(value) == dates:
        for name, values in Items(list(value.values())).columns():
            yield ".".join(filter(None, [path, name.strip("@")])) or "value", values
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _columns_beside(member, dates, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        yield from _columns_beside(value[0], dates, path)
    elif isinstance(value, list) and len(value) == len(dates) and value != dates:
        yield path, value


def _one_for_each_date(rows: Rows) -> Rows:
    """Return a row for each date, where an item has a list of them and lists of figures beside."""
    dates = rows.columns.get(rows.named(rows.date[0]) or "") if len(rows.date) == 1 else None
    if not (isinstance(dates, list) and set(map(type, dates)) == {list}):
        return rows

    def spread(cell: Any, count: int) -> list[Any]:
        return cell if isinstance(cell, list) and len(cell) == count else [cell] * count

    counts = list(map(len, dates))
    columns = {
        n: list(chain.from_iterable(map(spread, own, counts))) for n, own in rows.columns.items()
    }
    return Rows(sum(counts), columns, rows.date)
