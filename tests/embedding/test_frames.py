"""Copies and changes as frames."""

import pickle
import subprocess
import sys
from datetime import UTC, date, datetime
from io import BytesIO

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bestbefore
from bestbefore import Project, Seed
from tests.support import Upstream, manifest, shared


@pytest.fixture
def frame(source):
    def columns(content, kind="table", **settings):
        (it := source(kind, **settings)).send(content)
        return pa.table(it.get(on_stale="ignore")).to_pydict()

    return columns


@pytest.mark.parametrize("row", manifest("tables"))
def test_real_tables_even_once_they_are_gone(row, tmp_path):
    (path := tmp_path / row["file"]).write_bytes(shared(f"tables/{row['file']}").read_bytes())
    frame = bestbefore.get(path, on_stale="ignore").to_pandas()
    dates, figure = frame.select_dtypes("datetime").iloc[:, 0], row["value column"]
    figure = {"any": "value", "#2": frame.columns[-1]}.get(figure, figure)
    assert frame[figure].dtype.kind in "if"
    start, end = dates[frame[figure].notna()].max(), pd.Timestamp(row["newest"])
    assert end in [start.to_period(unit).end_time.floor("D") for unit in "DMQY"]
    path.unlink()
    assert bestbefore.get(path, refresh="always", on_stale="ignore").to_pandas().equals(frame)


def column_of(cells, mark=";"):
    return f"day{mark}it\n" + "".join(f"2026-05-0{n + 1}{mark}{c}\n" for n, c in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1|-2|", [1, -2, None]),
        ("1.5|.|NA|NaN", [1.5, None, None, None]),
        ("1.234,5|2|-0,25", [1234.5, 2, -0.25]),
        ("1,234.5|1 000|−3", [1234.5, 1000, -3]),
        ("1.234.567|1.234", [1234567, 1234]),
        ("$1,200.50|-$3|$4", [1200.5, -3, 4]),
        ("12,50 €|1.200,00 €", [12.5, 1200]),
        ("4.5%|-1 %", [4.5, -1]),
        ("1e3|2.5E-1", [1000, 0.25]),
        ("12|007|3", ["12", "007", "3"]),
        ("10001|02134", ["10001", "02134"]),
        ("1|-007", ["1", "-007"]),
        ("+4915112345678|+4915112345679", ["+4915112345678", "+4915112345679"]),
        ("1|-12345678901234567891", ["1", "-12345678901234567891"]),
        ("1.5|123456789012345678", ["1.5", "123456789012345678"]),
        ("1,5|2.5|1.234", ["1,5", "2.5", "1.234"]),
        ("5%|6%|0.2", ["5%", "6%", "0.2"]),
        ("13/02/2020|03/14/2020", ["13/02/2020", "03/14/2020"]),
        ("13/01/55|14/02/68", ["13/01/55", "14/02/68"]),
        ("1|0x1F", ["1", "0x1F"]),
        ("1|12345678901234567890", ["1", "12345678901234567890"]),
        ("1|2|<5", ["1", "2", "<5"]),
        ("1|2|81K", ["1", "2", "81K"]),
        ("5 kg|500 g", ["5 kg", "500 g"]),
        ("$5|€5", ["$5", "€5"]),
        ("10.0.0.1|10.0.0.2", ["10.0.0.1", "10.0.0.2"]),
        ("DE|NA|", ["DE", "NA", None]),
        ("X||X", ["X", None, "X"]),
        ("13/01/2026|02/03/2026|-", [date(2026, 1, 13), date(2026, 3, 2), None]),
        ("01/02/2026|02/03/2026", ["01/02/2026", "02/03/2026"]),
        ("2026-01-02|2026-01-03|soon", ["2026-01-02", "2026-01-03", "soon"]),
        ("2026-01-02T10:00+02:00", [datetime(2026, 1, 2, 8, tzinfo=UTC)]),
    ],
)
def test_a_column_is_converted_only_if_all_of_it_fits(frame, cells, values):
    found = frame(column_of(cells.split("|"), "\t"), date="day", value="day")
    assert (list(found), found["it"]) == (["day", "it"], values)


@pytest.mark.parametrize(("odd", "value"), [("007", "007"), ("1,5", 1.5), ("n/a", None)])
def test_one_odd_cell_in_the_middle_counts(frame, odd, value):
    cells = [*map(str, range(1, 900)), odd, *map(str, range(1, 900))]
    assert frame("a;it\n" + "".join(f"r{n};{c}\n" for n, c in enumerate(cells)))["it"][899] == value


def test_a_lone_mark_that_could_be_either(frame):
    assert frame(column_of(['"1,789"', '"1,812"'], ","))["it"] == [1789, 1812]
    with pytest.warns(UserWarning, match="'1,789' in 'it' has thousands or decimals") as caught:
        assert frame(column_of(["1,789", "1,812"]), key="other")["it"] == [1.789, 1.812]
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_what_does_not_fit_a_named_column_stands_beside_it(frame):
    found = frame(column_of(["5.3 p", "<5", "-99", "2"]), date="day", value="it", missing=["-99"])
    assert (found["it"], found["it note"]) == ([5.3, None, None, 2], ["p", "<5", None, None])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "kind", "value"),
    [
        ('it,rooms\n52.104,"1,2"\n', "table", 52.104),
        ([{"it": "52.104", "rooms": "1,2"}], "json", 52.104),
        ("it;price\n52.104;1,2\n", "table", 52104),
        ('it,tags\n"1,234",a;b;c\n', "table", 1234),
    ],
)
def test_another_column_tells_only_where_points_may_part_thousands(frame, content, kind, value):
    assert frame(content, kind)["it"] == [value]


def test_codes_stay_text_though_value_names_them(frame):
    assert frame(column_of(["10001", "02134"]), date="day", value="it")["it"] == ["10001", "02134"]


DAYS = ["2026-05-01", "2026-05-02"]


@pytest.mark.parametrize(
    ("document", "items", "date", "name"),
    [
        (dict(zip(DAYS, [1.5, 2.5], strict=True)), "keys(@)", "@", "value"),
        ({"a": {DAYS[0]: {"usd": 1.5}, DAYS[1]: {"usd": 2.5}}}, "keys(a)", "@", "a.usd"),
        ({"r": [{"t": DAYS, "q": [{"close": [1.5, 2.5]}]}]}, "r[0].t", "@", "r.q.close"),
        ({"r": [{"code": "x", "t": DAYS, "v": [1.5, 2.5]}]}, "r", "t", "v"),
    ],
)
def test_figures_that_stand_apart_from_their_dates(frame, document, items, date, name):
    found = frame(document, "json", items=items, date=date)
    assert (found[name], [str(day) for day in found.get("date") or found["t"]]) == (
        [1.5, 2.5],
        DAYS,
    )


def test_changes_are_read_as_the_copy_is(source):
    it = source("table", date="day", tolerate="all")
    it.send(
        "day;it\n13/03/2026;1,5\n01/04/2026;1,789\n", "day;it\n01/04/2026;1,789\n02/04/2026;4,567\n"
    )
    with pytest.warns(UserWarning, match="thousands or decimals"):
        assert it.changes().to_polars().rows()[0] == ("added", date(2026, 4, 2), 4.567)


def test_an_order_of_day_and_month_is_never_guessed(frame):
    with pytest.warns(UserWarning, match="give a date_format"):
        assert frame("day,n\n01/02/2026,1\n", date="day")["day"] == ["01/02/2026"]


def test_a_copy_can_go_to_another_process(source):
    (it := source("table", date="day")).send("day,n\n2026-05-01,1\n")
    assert pickle.loads(pickle.dumps(it.get())).to_polars().rows() == [(date(2026, 5, 1), 1)]


def test_periods_parts_and_zones(frame):
    found = frame("when,n\n1965,1\n1965 Q2,2\n2026 Q1,3\n", date="when")
    assert found["when"] == [date(1965, 1, 1), date(1965, 4, 1), date(2026, 1, 1)]
    assert found["when unit"] == ["year", "quarter", "quarter"]
    settings = {"date": ["date", "time"], "timezone": "Asia/Tokyo", "key": "other"}
    found = frame("date,time,n\n2026-05-01,09:00,1\n", **settings)
    assert (found["@date"], found["date"]) == (
        [datetime(2026, 5, 1, tzinfo=UTC)],
        [date(2026, 5, 1)],
    )


def test_a_grid_is_in_the_order_of_time(frame):
    found = frame("year,Jan,Feb,Mar,Apr\n2025,1,2,3,4\n2026,5,6,,\n", layout="grid")
    assert (found["value"], found["date"][4]) == ([1, 2, 3, 4, 5, 6], date(2026, 1, 1))


def test_json_keeps_its_types_and_shows_what_is_ignored_as_it_is_now(source):
    it = source("json", items="rows", date="at", ignore=["rows[].hits"])
    item = {"at": 1777000000, "geo": {"id": "01"}, "ok": True, "tags": ["a"], "price": "1.50"}
    it.send(*({"rows": [item | {"hits": hits}]} for hits in (1, 2)))
    moment = datetime.fromtimestamp(1777000000, UTC)
    assert it.get().to_polars().to_dicts() == [
        {"at": moment, "geo.id": "01", "ok": True, "tags": ["a"], "price": 1.5, "hits": 2}
    ]


def test_parquet_keeps_its_types(frame):
    columns = {"day": [20260501] * 3, "zip": ["1", "1", "2"], "x": [1.0, -999, 3]}
    pq.write_table(pa.table(columns), file := BytesIO())
    found = frame(file.getvalue(), date="day", missing=["-999"], where={"zip": "1"})
    assert found == {"day": [date(2026, 5, 1)] * 2, "zip": ["1", "1"], "x": [1.0, None]}


def test_parts_are_stacked(tmp_path, store):
    (tmp_path / "a").write_text("x,y\n1,2\n")
    (tmp_path / "b").write_text("x,z\nword,2.5\n")
    copy = Project([Seed("it", table={n: str(tmp_path / n) for n in "ab"})], store).get("it")
    assert duckdb.sql("FROM copy").fetchall() == [("a", "1", 2, None), ("b", "word", None, 2.5)]
    assert sorted(one.name for one in copy.path.iterdir()) == ["it-v1-a.csv", "it-v1-b.csv"]


def test_a_long_id_with_gaps_is_not_rounded(store):
    rows = [{"id": 2**60 + 1}, {"id": None, "a": 1}]
    copy = Project([Seed("it", fetch=Upstream(rows))], store).get("it")
    assert (copy.to_pandas()["id"][0], copy.path) == (2**60 + 1, None)


def test_changes(source):
    it = source("table", date="day", tolerate="all")
    it.send("day;it\n13/04/2026;1,5\n01/05/2026;2\n", "day;it\n13/04/2026;1,75\n02/05/2026;3\n")
    assert it.changes().to_polars().rows() == [
        ("added", date(2026, 5, 2), 3, None),
        ("removed", date(2026, 5, 1), 2, None),
        ("revised", date(2026, 4, 13), 1.75, 1.5),
    ]
    assert list(it.changes().to_pandas()) == ["change", "day", "it", "it (old)"]
    assert it.changes(1, 1).to_pandas().empty


def test_a_notebook_shows_its_age_and_its_cells_as_text(source):
    it = source("table", date="day", max_content_age="9d")
    it.send("day,<i>\n2026-05-01,<script>\n")
    shown = it.get()._repr_html_()
    assert ("2026-05-01, 2 days old" in shown, "&lt;script&gt;" in shown) == (True, True)
    assert "<i>" not in shown


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_missing_library_is_named_with_its_command(tmp_path, library):
    (tmp_path / "it.csv").write_text("day,n\n2026-05-01,1\n")
    code = f"import sys, bestbefore; sys.modules['{library}'] = None\n"
    code += f"bestbefore.get('it.csv').to_{library}()"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stderr.endswith(f"run: pip install {library}\n")
