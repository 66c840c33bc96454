"""A stored copy, or the changes between two, as a typed table."""

from collections.abc import Callable, Mapping, Sequence
from io import BytesIO

import msgspec
import pyarrow as pa
from msgspec import Raw

from bestbefore.data.cells import ColumnName
from bestbefore.data.date_column import WHOLE
from bestbefore.data.difference import Difference
from bestbefore.data.frames import PLAIN_NAMES, stacked, typed
from bestbefore.data.rows import PERIOD_COLUMN, Rows
from bestbefore.data.series import RowSettings
from bestbefore.data.spellings import as_figure
from bestbefore.engine.recall import rows_of
from bestbefore.fetch.answer import SAMPLE_BYTES
from bestbefore.fetch.formats import PARQUET, container_of
from bestbefore.model.seed import Seed
from bestbefore.store.versions import KeptAnswer, Unpacked


def table_of(seed: Seed, kept: Unpacked | None, public_json: Callable[[], bytes]) -> pa.Table:
    """Return a copy's rows: of a table, from the files of its version; else from its JSON.

    `ignore` paths are among them, and may have changed since the version came.
    """
    is_of_files = kept and seed.source and seed.source.kind == "table"
    is_of_files = is_of_files and (seed.is_wide or not seed.ignore or public_json() == b"null")
    seed = seed.replace(ignore=None) if seed.ignore else seed
    if kept and is_of_files:
        answers = kept.contents().answers
    elif seed.parts and not seed.reshapes_parts:
        parts = msgspec.json.decode(public_json(), type=dict[str, Raw])
        answers = {part: KeptAnswer(bytes(encoded)) for part, encoded in parts.items()}
    else:
        answers = {WHOLE: KeptAnswer(public_json())}
    settings = _settings(seed, kept.snapshot().memory.day_first if kept else None)
    tables = {part: _table(seed, answer, part, settings) for part, answer in answers.items()}
    return _of_parts(tables)


def table_of_changes(seed: Seed, by_part: Mapping[str, Difference]) -> pa.Table:
    """Return each changed row's last values, and after them the old ones of a revised row."""
    tables = {}
    for part, difference in by_part.items():
        old, new = (typed(rows, _settings(seed), _values(seed)) for rows in difference.sides)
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


def _settings(seed: Seed, day_first: bool | None = None) -> RowSettings:
    return RowSettings(seed.date_parser, (), set(map(as_figure, seed.missing)), day_first)


def _table(seed: Seed, answer: KeptAnswer, part: str, settings: RowSettings) -> pa.Table:
    given = seed.source.given if seed.source else {}
    content = answer.files[0].content if answer.files else b""
    is_whole = len(answer.files) == 1 and not (seed.is_wide or "where" in given)
    if is_whole and container_of(BytesIO(content)) == PARQUET:
        import pyarrow.parquet as pq

        own = pq.ParquetFile(pa.BufferReader(content)).read()
        columns = dict(zip(own.column_names, own.columns, strict=True))
        return typed(Rows(len(own), columns, given.get("date", ())), settings, has_types=True)
    start = content[:SAMPLE_BYTES]
    has_semicolons = b"\0" not in start and 2 * start.count(b";") > start.count(b"\n")
    rows = rows_of(seed, answer, part)
    table = typed(rows, settings, _values(seed), has_semicolons=has_semicolons)
    dates = [one.name for one in table.schema if pa.types.is_temporal(one.type)]
    return table.sort_by(dates[-1]) if PERIOD_COLUMN in rows.columns and dates else table
