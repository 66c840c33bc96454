"""JSON Lines, JSON-stat, Parquet and aligned columns."""

import io
import json
import math
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bestbefore import load_config
from bestbefore.errors import FetchError
from tests.support import end_of, ms, shared
from tests.support.reading import read_as

LINES = '{"at": "2026-05-01", "n": "a\u2028b"}\r\n\r\n{"at": "2026-05-02", "n": "c"}\r\n'
GAUGE = """Pier tide gauge
  year  month   high
                  cm
  2025     10  161.0
  2025     11   98.5
  2025     12
"""
BUOY = """# Buoy 7, hourly. Use freely, with credit.
#YY  MM DD hh mm WDIR WSPD
#yr  mo dy hr mn degT m/s
2026 03 02 10 50  120  5.0
2026 03 01 09 50   MM 14.0
2026 02 28 09 50   90  4.0
"""
UNHEADED = "# Means, by month.\n#           decimal    mean\n" + "".join(
    f" {2024 + n // 12}   {n % 12 + 1:2}  {2024.04 + n / 12:.4f}  {420 + n}.5\n" for n in range(15)
)


def cube(value=(1, 2, None, 3, None, None), index=("2022", "2023", "2024"), **time):
    dimension = {
        "area": {"category": {"index": {"west": 1, "east": 0}}},
        "Tid": {"category": {"index": index, **time}},
    }
    layout = {"id": ["area", "Tid"], "size": [2, 3], "role": {"time": ["Tid"]}}
    return {"updated": "2026-01-09T08:00:00Z", "dimension": dimension, "value": value, **layout}


def bundle():
    dataset = cube()
    dataset["dimension"] |= {name: dataset.pop(name) for name in ("id", "size", "role")}
    return {"dataset": dataset}


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, row_group_size=7000)
    return file.getvalue()


def as_bytes(content):
    content = json.dumps(content) if isinstance(content, dict) else content
    return content.encode() if isinstance(content, str) else content


def read(kind, content, **settings):
    return read_as(kind, as_bytes(content), **settings)


@pytest.fixture
def newest(cli, tmp_path, run, check, clock):
    """The newest date of a file, on which `probe` and the seed that `add` writes must agree."""

    def found(content):
        (tmp_path / "it.dat").write_bytes(as_bytes(content))
        code, out, err = cli("probe", "--json", "it.dat")
        assert code == 0, err
        assert json.loads(out)["doubts"] == []
        added = cli("add", "it.dat")
        assert added.code == 0, added.err
        (seed,) = load_config(tmp_path / "bestbefore.toml").seeds
        clock.now = datetime(2026, 9, 1, tzinfo=UTC)
        assert run(seed).error is None
        assert check(seed)["newestItemAt"] == json.loads(out)["newestItemAt"]
        return json.loads(out)["newestItemAt"]

    return found


def test_real_json_lines(newest):
    found = newest(shared("fleets/weather-log.jsonl").read_bytes())
    assert found // 1000 == ms("2026-08-22T11:40:37Z") // 1000


def test_real_parquet(newest):
    assert newest(shared("fleets/temperature.parquet").read_bytes()) == end_of("2024-07-11")


@pytest.mark.parametrize(
    ("content", "day"),
    [
        (LINES, "2026-05-02"),
        (cube(), "2023-12-31"),
        (bundle(), "2023-12-31"),
        (cube({"0": 1, "4": 0}, {"2024": 2, "2022": 0, "2023": 1}), "2023-12-31"),
        (cube(index=["0", "1", "2"], label={"0": "2024Q1", "1": "2024Q2"}), "2024-06-30"),
        (cube() | {"role": {}}, "2023-12-31"),
        (GAUGE, "2025-11-30"),
        (UNHEADED, "2025-03-31"),
        (parquet(year=[2025] * 3, month=[1, 2, 3], value=[1.0, 2.0, math.nan]), "2025-02-28"),
    ],
    ids=range(9),
)
def test_probe_add_and_run_find_the_newest_date(newest, content, day):
    assert newest(content) == end_of(day)


def test_a_header_in_a_comment_names_the_parts_of_a_time(newest):
    assert newest(BUOY) == ms("2026-03-02T10:50")


@pytest.mark.parametrize("end", ['{"at": "2026-05-0', "{", "<html>", '{"error": "timeout"}', "12"])
def test_json_lines_that_break_off_fail(end):
    with pytest.raises(FetchError, match="JSON Lines"):
        read("json", LINES + end, date="at")


def test_a_document_with_an_item_on_each_line_is_no_json_lines():
    assert read("json", '[{"a": 1},\n{"a": 2}]').data == [{"a": 1}, {"a": 2}]


def test_json_stat_has_groups_and_filters_and_is_stored_whole():
    found = read("json", bundle(), date="Tid", group_by="area")
    assert found.newest() == {"east": end_of("2023-12-31"), "west": end_of("2022-12-31")}
    assert (found.records, found.data) == (3, json.loads(json.dumps(bundle())))
    found = read("json", cube(), date="Tid", items="[?area == 'west']")
    assert (found.records, found.newest()) == (1, {"": end_of("2022-12-31")})


def test_json_stat_read_as_plain_json_stays_so():
    found = read("json", cube(), items="dimension.Tid.category.index", date="@")
    assert (found.records, found.newest()) == (3, {"": end_of("2024-12-31")})


@pytest.mark.parametrize("broken", [cube([1, 2]), cube({"6": 1}), cube(index=["2022"])])
def test_json_stat_that_does_not_add_up_fails(broken):
    with pytest.raises(FetchError, match="JSON-stat is malformed"):
        read("json", broken, date="Tid")


def test_aligned_cells_may_be_blank_or_hold_spaces():
    text = (
        "observed          town       rain  wind\n"
        "2026-01-05 10:00  Le Locle    1.5     3\n"
        "2026-01-06 10:00  Le Locle            4\n"
        "2026-01-07 10:00  Lausanne   12.5     5\n"
    )
    rows = read("table", text, date="observed", value="rain", where={"town": "Le Locle"}).data
    assert rows == [
        {"observed": "2026-01-05 10:00", "town": "Le Locle", "rain": "1.5", "wind": "3"},
        {"observed": "2026-01-06 10:00", "town": "Le Locle", "rain": "", "wind": "4"},
    ]


@pytest.mark.parametrize("cell", ["5 Jan 2026", "2026-01-05 10:00", "Route 66"])
def test_one_column_with_spaces_stays_one(cell):
    assert read("table", f"it\n{cell}\n{cell}\n").data == [{"it": cell}] * 2


@pytest.mark.parametrize("end", ["2026 02 27 09", "Fatal error: out of memory on line 5\n"])
def test_aligned_columns_that_break_off_fail(end):
    with pytest.raises(FetchError, match="cut short"):
        read("table", BUOY + end, date=["YY", "MM", "DD"])


def test_parquet_rows_with_only_a_date_do_not_count():
    content = parquet(day=[date(2026, 1, 1), date(2026, 1, 2), None], rain=[1, None, 2])
    found = read("table", content, date="day", keep_data=False)
    assert (found.records, found.newest()) == (3, {"": end_of("2026-01-01")})


def test_parquet_columns_that_are_not_needed_are_not_read():
    content = bytearray(parquet(day=[date(2026, 1, 1)], other=["x" * 99]))
    start = pq.read_metadata(io.BytesIO(content)).row_group(0).column(1).dictionary_page_offset
    content[start : start + 9] = b"\xff" * 9
    assert read("table", bytes(content), date="day", value="day", keep_data=False).records == 1
    with pytest.raises(FetchError, match="Parquet file cannot be read"):
        read("table", bytes(content), date="day")


def test_parquet_that_is_cut_or_lacks_its_dates_fails():
    content = parquet(day=["soon"], rain=[1])
    for body, name, message in [
        (content[:-9], "day", "cannot be read"),
        (content, "dya", "no column 'dya'"),
    ]:
        with pytest.raises(FetchError, match=message):
            read("table", body, date=name)
