"""What is stored is the publisher's data: every row, with its types and its letters."""

import io
import json
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bestbefore import FetchError, Project, Seed, load_config
from tests.support import Upstream, end_of, ms, shared
from tests.support.reading import read_as


def table(content, **settings):
    return read_as("table", content, **{"date": "day"} | settings)


def parquet(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


def test_the_settings_that_add_writes_store_every_row(cli, configure):
    path = shared("tables/eurostat-unemployment.xlsx")
    assert cli("add", path, "--name", "it").code == 0
    with load_config() as project:
        rows = project.run("it").data
    assert len(rows) == 419
    assert not any(name.startswith("#") for name in rows[0])


def test_a_row_counts_if_any_of_its_values_is_there():
    read = table("day,a,b\n2026-01-01,1,\n2026-01-02,,2\n2026-01-03,.,\n", value=["a", "b"])
    assert (len(read.data), read.records) == (3, 2)
    assert read.newest() == {"": end_of("2026-01-02")}


def test_require_asks_only_of_the_rows_with_a_value():
    rows = "day,a,unit\n2026-01-01,1,kg\n2026-01-02,,\n2026-01-03,,\n"
    assert table(rows, value="a", require=["unit"]).content.filled == {"unit": 1}


def test_words_that_a_footer_might_have_drop_no_row():
    rows = "event,day\nCreated,2026-01-01\nUpdated,2026-02-01\nExported,2026-03-01\n"
    assert [row["event"] for row in table(rows).data] == ["Created", "Updated", "Exported"]


def test_a_figure_that_is_called_error_is_data():
    assert read_as("json", {"rmse": 1.2, "error": 0.31}).data == {"rmse": 1.2, "error": 0.31}


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ("title,day\nFirst,2026-01-01\nSecond,\nThird,2026-01-03\n", 3),
        ("title,day\nFirst,2026-01-01\nSecond,2026-01-02\nAll figures are provisional\n", 2),
        ("name,day,n\nShell,2026-01-01,1\nTotal,yesterday,2\nEni,2026-01-02,3\n", 3),
        ("name,day,n\nShell,2026-01-01,1\nEni,2026-01-02,3\nTotal,,4\n", 2),
        ("site,day,n\n5s,20d,14n\nA,2026-01-01,1\nA,2026-01-02,3\n", 2),
        ("site,day,n\n-,-,-\nA,2026-01-01,1\nA,2026-01-02,3\n", 2),
    ],
)
def test_a_line_without_a_date_is_a_row_unless_it_is_a_note(rows, count):
    assert len(table(rows).data) == count


def test_na_among_words_is_a_word():
    rows = "day,country\n2026-01-01,DE\n2026-01-02,NA\n"
    assert table(rows, value="country").newest() == {"": end_of("2026-01-02")}
    rows = "day,rain\n2026-01-01,1\n2026-01-02,NA\n"
    assert table(rows, value="rain").newest() == {"": end_of("2026-01-01")}


def test_where_takes_a_number_however_it_is_written():
    rows = "day,size\n2026-01-01,1.0\n2026-01-02,1\n2026-01-03,10\n"
    assert [table(rows, where={"size": size}).records for size in (1, 1.0, "1.0")] == [2] * 3


def test_lists_of_dates_and_of_values_are_paired():
    days, rules = ["2026-01-01", "2026-01-02"], {"date": "time", "value": "rain"}
    read = read_as("json", {"time": days, "rain": [1.5, None]}, **rules)
    assert read.newest() == {"": end_of("2026-01-01")}
    with pytest.raises(FetchError, match="2 dates and 3 values"):
        read_as("json", {"time": days, "rain": [1.5, None, 2]}, **rules)


@pytest.mark.parametrize(
    ("kind", "body", "items"),
    [
        ("xml", "<a><r><y>2026</y><m>3</m><v>1</v></r></a>", {"items": "r"}),
        ("json", [{"y": 2026, "m": 3, "v": 1}], {}),
        ("table", "y,m,v\n2026,3,1\n", {}),
    ],
)
def test_a_date_in_two_columns(kind, body, items):
    assert read_as(kind, body, date=["y", "m"], **items).newest() == {"": end_of("2026-03-31")}


def test_parquet_keeps_its_types():
    columns = {
        "day": [date(2026, 1, 1), date(2026, 1, 2)],
        "is_final": [True, None],
        "shares": [[0.1, 0.2], []],
        "note": pa.array(["a", None], pa.string_view()),
        "price": [Decimal("1.10"), None],
    }
    assert [list(row.values()) for row in table(parquet(columns)).data] == [
        ["2026-01-01", True, [0.1, 0.2], "a", "1.10"],
        ["2026-01-02", None, [], None, None],
    ]


def test_parquets_old_timestamps_are_in_utc():
    moments = {"day": [datetime(2026, 1, 1, 12, tzinfo=UTC)], "n": [1]}
    content = parquet(moments, use_deprecated_int96_timestamps=True, store_schema=False)
    assert table(content, timezone="Asia/Tokyo").newest() == {"": ms("2026-01-01T12:00")}


@pytest.mark.parametrize("header", ["", "day,n\n"])
def test_rows_from_before_1970_are_ordinary(header):
    rows = "".join(f"{year}-01-01,1.5\n" for year in range(1880, 2026))
    read = table(header + rows, date=1, max_content_age="9d")
    assert (read.records, read.content.dates.warnings()) == (146, [])
    assert read.newest() == {"": end_of("2025-01-01")}


@pytest.mark.parametrize(
    ("kind", "body", "settings"),
    [
        ("table", "day,n\n2026-01-01,1\nyesterday,2\n", {"date": "day"}),
        ("json", [{"day": day, "n": 1} for day in ("2026-01-01", "yesterday")], {"date": "day"}),
        (
            "xml",
            '<a><r day="2026-01-01">1</r><r day="yesterday">2</r></a>',
            {"items": "r", "date": "@day"},
        ),
        (
            "html",
            "<html><li><i>2026-01-01</i> one</li><li><i>yesterday</i> two</li></html>",
            {"items": "li", "date": "i"},
        ),
    ],
)
def test_a_date_that_we_cannot_read_is_our_fault(kind, body, settings, tmp_path, run, check):
    (tmp_path / "it").write_text(body if isinstance(body, str) else json.dumps(body))
    run(seed := Seed("it", **{kind: tmp_path / "it"}, max_content_age="9d", **settings))
    found = check(seed)
    assert (found["status"], found["cause"]) == ("STALE_CONTENT", "fetch")
    assert "yesterday" in found["warnings"][0]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("Москва и Санкт-Петербург", "cp1251"),
        ("東京都の人口と世帯数について", "cp932"),
        ("Łódź, Kraków i Częstochowa są duże", "cp1250"),
        *((word, "cp1252") for word in ("España", "Cataluña Año", "Zürich", "São Tomé", "1 €")),
    ],
)
def test_an_undeclared_encoding_is_found(word, encoding):
    read = table(f"day;place\n2026-01-01;{word}\n".encode(encoding))
    assert read.data == [{"day": "2026-01-01", "place": word}]


def test_add_writes_an_encoding_that_is_not_utf_8(cli, tmp_path):
    rows = "".join(f"2026-01-0{n},Москва и область,{n}\n" for n in range(1, 9))
    (tmp_path / "it.csv").write_bytes(f"day,town,n\n{rows}".encode("cp1251"))
    assert cli("add", "it.csv", "--name", "it").code == 0
    assert 'encoding = "cp1251"' in (tmp_path / "bestbefore.toml").read_text()


DAYS = pd.to_datetime(["2026-01-01", "2026-01-02"])
ROWS = [{"day": "2026-01-01T00:00:00", "n": 1.5}, {"day": "2026-01-02T00:00:00", "n": None}]


@pytest.mark.parametrize(
    ("answer", "data"),
    [
        (pd.DataFrame({"day": DAYS, "n": [1.5, np.nan]}), ROWS),
        (pd.DataFrame({"day": DAYS, "n": [1.5, np.nan]}).set_index("day"), ROWS),
        (pd.DataFrame({"day": DAYS, "n": [1.5, np.nan]}).to_dict("records"), ROWS),
        (pd.Series([1.5, np.nan], DAYS.rename("day"), name="n"), ROWS),
        (pd.Series([1, 2]), [1, 2]),
        (pd.DataFrame({"n": [1]}, index=[2025]), [{"index": 2025, "n": 1}]),
        (pd.DataFrame({"q": pd.period_range("2026Q1", periods=1, freq="Q")}), [{"q": "2026Q1"}]),
        (pa.table({"n": [1]}), [{"n": 1}]),
        ({"n": np.int64(1), "all": np.array([1.5])}, {"n": 1, "all": [1.5]}),
    ],
)
def test_a_fetch_function_may_return_a_frame(answer, data, run):
    assert run(Seed("it", fetch=Upstream(answer))).data == data


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (b"a,b", "bytes"),
        ([{"file": b"a,b"}], "bytes"),
        (pd.DataFrame([[1, 2]], columns=["n", "n"]), "two columns named 'n'"),
    ],
)
def test_what_json_cannot_hold_is_refused(answer, said, run):
    result = run(Seed("it", fetch=Upstream(answer)))
    assert (result.outcome, said in result.error) == ("failed", True)


STAMPS = ("Data as of:", "Run date", "Report Date", "Refreshed", "Source: ONS")
FOOTERS = ("Last updated,2026-05-04", "2026-05-04,Last updated", "YTD,3", "Max,2", "DE Total,3")
FIGURES = "A,2025-01-01,1\nB,2025-01-02,2\n"


@pytest.mark.parametrize(
    "rows",
    [
        f"geo,day,v\nLast updated,2026-05-04,\n{FIGURES}",
        f"geo,day,v\n{FIGURES}Last updated,2026-05-04,\nTotal,,3\n",
        "title,day\nOne,2025-01-01\nTwo,2025-01-02\nLast updated,2026-05-04\n",
        "title,day,by\nOne,2025-01-01,us\nTwo,2025-01-02,us\nGenerated on,2026-05-04,\n",
        f"geo,day,v\n{FIGURES}Last updated,2026-05-04,09:00\n",
        *(f"geo,day,v\n{FIGURES}{label},2026-05-04,\n" for label in STAMPS),
        *(f"day,v\n2025-01-01,1\n2025-01-02,2\n{line}\n" for line in FOOTERS),
        "geo,v,day\nA,1,2025-01-01\nB,2,2025-01-02\nGenerated,2026-05-04,\n",
    ],
)
def test_a_files_own_stamp_is_no_row(rows):
    read = table(rows, max_content_age="9d")
    assert (len(read.data), read.newest()) == (2, {"": end_of("2025-01-02")})
    assert read.content.dates.doubt() is None


def test_a_mark_before_a_name_drops_no_row_of_figures():
    assert (
        len(table(f"geo,day,v\n{FIGURES}#2,,3\n(x) a,,4\nMax,,5\nEnd of Rd,,5\n# A note\n").data)
        == 6
    )


@pytest.mark.parametrize(
    "answer",
    [
        {"error": 1, "data": None, "msg": "quota exceeded"},
        {"error": "404", "data": [1], "reason": "not found"},
        {"error": 503, "data": [], "time": 1700000000},
        {"error": 7},
    ],
)
def test_a_code_under_error_is_no_figure(answer):
    with pytest.raises(FetchError, match="answered with an error"):
        read_as("json", answer)
    assert read_as("json", {"estimate": 120, "error": 5}).records == 1


@pytest.mark.parametrize("items", ["rows", "rows[?v != `9`]", "rows[*].{g: g, v: v}"])
def test_only_the_rows_that_count_are_a_change_or_withdrawn(items, tmp_path, store, clock):
    def run(*rows):
        clock.advance(days=2)
        listed = [{"g": g, "v": v, "seen": clock.ago()} for g, v in rows]
        (tmp_path / "it").write_text(json.dumps({"rows": listed}))
        return project.run("it").outcome, project.status().checks["it"].status

    rules = {"items": items, "value": "v", "where": {"g": "a"}, "ignore": ["rows[*].seen"]}
    seed = Seed("it", json=tmp_path / "it", max_silence="1d", max_stale="9d", **rules)
    project = Project([seed], store, clock=clock)
    run(("a", 1))
    assert run(("a", 1), ("a", None), ("b", 2)) == ("published", "STALE_CONTENT")
    assert run(("a", 2)) == ("published", "OK")
    project.rollback("it")
    assert run(("a", 2), ("b", 3))[0] == "kept"


def test_whether_values_are_figures_goes_by_the_rows_that_are_kept():
    rows = "day,k,v\n2026-01-01,state,up\n" + "2026-01-01,n,1\n" * 3
    assert table(rows, value="v", where={"k": "state"}).records == 1


@pytest.mark.parametrize(("day", "spelling"), [("26123", "%y%j"), ("50326", "%m%d%y")])
def test_a_date_format_outranks_a_spreadsheets_count_of_days(day, spelling):
    read = read_as("json", [{"day": day, "n": 1}], date="day", date_format=spelling)
    assert read.newest() == {"": end_of("2026-05-03")}


def test_states_are_words_and_bytes_are_kept_whole():
    assert table("day,state\n2026-01-01,ND\n2026-01-02,TX\n", value="state").records == 2
    content = parquet({"id": [b"A\xff\x00", b"plain"]})
    assert read_as("table", content).data == [{"id": "41ff00"}, {"id": "plain"}]


def test_a_line_with_no_group_and_no_date_is_no_part(tmp_path, run, check):
    (tmp_path / "it").write_text("geo,day,v\nA,2026-05-03,1\nB,2026-05-03,2\n,,3\n")
    run(seed := Seed("it", table=tmp_path / "it", date="day", group_by="geo", max_part_age="9d"))
    assert list(check(seed)["parts"]) == ["A", "B"]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_long_parquet_file_of_every_type(zone):
    hours = range(1, 301)
    columns = {
        "day": pa.array(
            [hour * 3_600_000 + ms("2026-01-01") for hour in hours], pa.timestamp("ms", zone)
        ),
        "n": [*hours[:-1], None],
        "kind": pa.array(["a"] * 300).dictionary_encode(),
        "half": pa.array(np.ones(300, np.float16)),
        "clock": pa.array([0] * 300, pa.time64("ns")),
        "place": [{"x": 1.5}] * 300,
    }
    read = table(parquet(columns), value="n")
    assert (read.records, read.newest()) == (299, {"": ms("2026-01-13T11:00")})
    assert list(read.data[0].values())[1:] == [1, "a", 1.0, "00:00:00", {"x": 1.5}]


@pytest.mark.parametrize(
    "data", [{"rows": [{"n": None}], "n": 1}, {"a": {"n": None}}, {"n": None, "m": 1}]
)
def test_require_finds_the_records_of_a_fetch_function(data, run):
    assert "only 0%" in run(Seed("it", fetch=Upstream(data), require=["n"])).error


def test_an_answer_whose_rows_are_all_blank_is_rejected(tmp_path, run):
    (tmp_path / "it").write_text("day,n\n2026-05-01,\n2026-05-02,\n")
    assert "beside its date" in run(Seed("it", table=tmp_path / "it", date="day")).error


def test_require_on_a_wide_table_and_a_named_member_of_a_zip():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("large.csv", "a,b\n" * 99)
        archive.writestr("wide.csv", "geo,2024,2025\nDE,1,2\n,3,\n")
    read = read_as("table", file.getvalue(), sheet="wide.csv", layout="wide", require=["geo"])
    assert (read.records, read.newest()) == (2, {"": end_of("2025-12-31")})
    assert read.content.filled["geo"] == 2 / 3  # of the figures
    with pytest.raises(FetchError, match="holds no"):
        read_as("table", file.getvalue(), sheet="none.csv")


@pytest.mark.parametrize(("blank", "last"), [(0, "#DIV/0!"), (250, "withheld")])
def test_an_error_or_a_remark_is_no_figure(blank, last):
    rows = "2025-01-01,\n" * blank + "2025-01-02,1.5\n" * 300 + f"2026-05-03,{last}\n"
    assert table(f"day,v\n{rows}", value="v").newest() == {"": end_of("2025-01-02")}


OBSERVATIONS = [
    {"day": "2026-03-01", "g": "DE", "v": 1},
    {"day": "2026-05-03", "g": "DE", "v": None},
    {"day": None, "g": "FR", "v": 2},
    {"day": "2026-02-01", "g": "FR", "v": 2},
]


def test_lists_within_an_item_are_read_side_by_side():
    rules = {"date": "obs.day", "value": "obs.v", "group_by": "obs.g"}
    newest = read_as("json", [{"obs": OBSERVATIONS}], **rules).newest()
    assert newest == {"DE": end_of("2026-03-01"), "FR": end_of("2026-02-01")}
    body = '<r><s><o d="2026-03-01" v="1"/><o d="2026-05-03" v=""/></s></r>'
    read = read_as("xml", body, items="s", date="o/@d", value="o/@v")
    assert read.newest() == {"": end_of("2026-03-01")}


@pytest.mark.parametrize("hollow", [{"a": None}, [None, None]])
def test_what_holds_only_nulls_is_no_value(hollow):
    rows = [{"day": "2026-03-01", "m": {"a": "x"}}, {"day": "2026-05-03", "m": hollow}]
    assert read_as("json", rows, date="day", value="m").newest() == {"": end_of("2026-03-01")}


def test_a_stray_quote_swallows_no_rows():
    with pytest.raises(FetchError, match="malformed at line 4"):
        table('day,name\n2026-03-02,"Big\n2026-03-03,c\n2026-03-05,12" pipe\n2026-03-06,d\n')
    assert len(table('day,name\n2026-03-02,"Big\npipe" \n2026-03-03,"5" pipe\n').data) == 2


def test_rows_past_the_limit_need_a_file_to_stand_for_them(monkeypatch):
    monkeypatch.setattr("bestbefore.sources.source.MAX_KEPT_BYTES", 100)
    rows = "day,n\n" + "2026-01-01,1\n" * 20
    with pytest.raises(FetchError, match="keep_data = false"):
        table(rows, transform=list)
    assert [table(rows, keep_data=keeps).records for keeps in (True, False)] == [20, 20]


def test_an_aligned_table_may_start_with_gaps():
    full = "".join(f"2026-01-0{day}   1.5   2.5\n" for day in (2, 3, 4))
    rows = table(f"day          min   max\n2026-01-01   1.0\n{full}").data
    assert (len(rows), rows[0]["day"], rows[0]["min"]) == (4, "2026-01-01", "1.0")
