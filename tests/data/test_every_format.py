"""The same rows are judged alike, whatever they are written as."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bestbefore import Project, Seed
from tests.support import NOW, Clock, end_of

COLUMNS = ("day", "town", "kind", "rain")
TODAY = NOW.date()


def as_csv(rows, path):
    csv.writer(text := io.StringIO()).writerows([COLUMNS, *rows])
    path.write_text(text.getvalue(), "utf-8")
    return {"table": path}


def as_xlsx(rows, path):
    book = openpyxl.Workbook()
    for row in [COLUMNS, *rows]:
        book.active.append(row)
    book.save(path)
    return {"table": path}


def as_parquet(rows, path):
    schema = pa.schema(zip(COLUMNS, ("date32", "string", "string", "float64"), strict=True))
    pq.write_table(pa.Table.from_pylist(objects(rows), schema), path)
    return {"table": path}


def as_json(rows, path):
    path.write_text(json.dumps({"rows": objects(rows)}, default=str))
    return {"json": path, "items": "rows"}


def as_json_lines(rows, path):
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in objects(rows)))
    return {"json": path}


def as_xml(rows, path):
    def element(row):
        cells = (f"<{n}>{'' if v is None else escape(str(v))}</{n}>" for n, v in row.items())
        return f"<row>{''.join(cells)}</row>"

    path.write_text(f"<rows>{''.join(map(element, objects(rows)))}</rows>", "utf-8")
    return {"xml": path, "items": "row"}


def as_sql(rows, path):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE rows (day TEXT, town TEXT, kind TEXT, rain REAL)")
        dated = [(day and day.isoformat(), *rest) for day, *rest in rows]
        database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", dated)
    return {"sql": f"sqlite:///{path}", "query": "SELECT * FROM rows", "keep_data": True}


def objects(rows):
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


FORMATS = (as_csv, as_xlsx, as_parquet, as_json, as_json_lines, as_xml, as_sql)


def ago(days):
    return TODAY - timedelta(days)


def rows_with(days):
    towns, kinds = st.sampled_from(["Bern", "Zürich", "A & B", None]), st.sampled_from("ab")
    return st.tuples(days, towns, kinds, st.sampled_from([None, 0.0, 1.5, -3.0, 1200.25]))


past = st.integers(1, 40).map(ago)
any_day = past | st.sampled_from([None, ago(-400), date(1950, 1, 1)])
tables = st.builds(
    lambda first, rest: [first, *rest], rows_with(past), st.lists(rows_with(any_day), min_size=1)
)
settings = st.fixed_dictionaries(
    {},
    optional={
        "value": st.just("rain"),
        "where": st.just({"kind": "a"}),
        "group_by": st.just("town"),
        "require": st.just(["rain"]),
    },
)


def judged(source, **settings):
    budget = {"max_part_age" if "group_by" in settings else "max_content_age": "9d"}
    seed = Seed("it", date="day", **source | budget | settings)
    with Project([seed], "sqlite:///:memory:", clock=Clock()) as project:
        result, check = project.run("it"), project.status().to_dict()["checks"]["it"]
    fields = ("status", "cause", "records", "newestItemAt", "oldestItemAt", "parts")
    return {"outcome": result.outcome} | {name: check.get(name) for name in fields}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@given(tables, settings)
@example([(ago(30), "Bern", "a", 1.5), (ago(1), "Chur", "a", None)], {"value": "rain"})
def test_the_same_dates_groups_count_and_verdict(folder, rows, settings):
    found = {
        write.__name__: judged(write(rows, folder / write.__name__), **settings)
        for write in FORMATS
    }
    assert found == dict.fromkeys(found, found["as_csv"])


@pytest.mark.parametrize("write", FORMATS)
def test_what_they_agree_on_is_right(write, tmp_path):
    rows = [
        (ago(30), "Bern", "a", 1.5),
        (ago(2), "Chur", "a", 0.0),
        (ago(1), "Bern", "a", None),  # its date is there, and its figure not yet
        (ago(1), "Bern", "b", 2.0),
        (None, "Sion", "a", 2.0),
    ]
    rules = {"value": "rain", "where": {"kind": "a"}, "group_by": "town"}
    check = judged(write(rows, tmp_path / "it"), **rules)
    assert (check["status"], check["records"]) == ("STALE_CONTENT", 3)
    assert check["newestItemAt"] == end_of(ago(2).isoformat())
    newest = {name: part["newestItemAt"] for name, part in check["parts"].items()}
    assert newest == {"Bern": end_of(str(ago(30))), "Chur": end_of(str(ago(2))), "Sion": None}


@pytest.mark.parametrize("write", FORMATS)
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_row_without_a_value_is_stored_and_is_no_news(write, in_parts, tmp_path, clock):
    rows = [(ago(3), "Bern", "a", 1.5), (ago(2), "Bern", "a", 2.5)]
    source = write(rows, tmp_path / "it")
    if in_parts:
        (kind, place), *_ = source.items()
        source[kind] = {"only": place}
    with Project(
        [Seed("it", value="rain", max_silence="1d", **source)], "sqlite:///:memory:", clock=clock
    ) as project:

        def status_after(*more):
            clock.advance(days=2)
            write([*rows, *more], tmp_path / "it")
            data = project.run("it").data
            assert json.dumps(data).count("Bern") == len(rows) + len(more)
            return project.status().checks["it"].status

        status_after()
        assert status_after((ago(1), "Bern", "a", None)) == "STALE_CONTENT"
        assert status_after((ago(1), "Bern", "a", 3.5)) == "OK"


@pytest.mark.parametrize("write", FORMATS)
@pytest.mark.parametrize("value", [{}, {"value": "rain"}])
def test_rows_that_have_lost_their_values_have_shrunk(write, value, tmp_path, run):
    source = write([(ago(n), "Bern", "a", 1.5) for n in range(1, 11)], tmp_path / "it")
    seed = Seed("it", date="day", max_content_age="9d", reject={"shrink": "50%"}, **source | value)
    assert run(seed).records == 10
    blank = [(ago(n), None, None, None) for n in range(2, 11)]
    write([(ago(1), "Bern", "a", 1.5), *blank], tmp_path / "it")
    assert "fell from 10 to 1" in run(seed).error


def test_a_row_that_is_only_a_date_and_no_group_is_no_news(source, clock):
    it = source("json", date="at", group_by="region", max_content_age="2d")
    it.send([{"region": "n", "at": clock.ago(days=9)}, {"at": clock.ago(hours=1)}])
    assert it.project.status().checks["it"].content_age_min // (24 * 60) == 9
