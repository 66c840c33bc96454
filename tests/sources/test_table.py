import gc
import gzip
import io
import tracemalloc
import zipfile
from datetime import timedelta

import pyarrow as pa
import pytest

from bestbefore.data import sieve
from bestbefore.dates.moments import to_ms
from bestbefore.sources.table import plain_text
from tests.support import NOW, end_of, manifest, shared
from tests.support.reading import read_as

CLEAN = "Date,Region,Value\n2026-01-31,Zürich,1.5\n2026-02-27,Bern,2.5\n2026-03-31,Bern,\n"
SETTINGS = ('date = "Date"', 'value = "Value"')


def zipped(**files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.fixture
def table(declare, tmp_path, run, check):
    def read(content, *settings):
        (tmp_path / "it").write_bytes(content.encode() if isinstance(content, str) else content)
        seed = declare('table = "it"', 'max_content_age = "9d"', *settings)
        result = run(seed)
        return result.error or check(seed) | {"data": result.data}

    return read


@pytest.mark.parametrize("row", manifest("tables"))
def test_real_tables_with_their_manifests_settings(table, row):
    date, value = row["date column"], row["value column"]
    settings = [f'date = "{date}"', f'value = "{value}"']
    if "header" in date:
        settings = [f'layout = "{"grid" if "+" in date else "wide"}"']
    found = table(shared(f"tables/{row['file']}").read_bytes(), *settings)
    assert found["newestItemAt"] == end_of(row["newest"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".5", ",5").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=|\n" + CLEAN.replace(",", " | ").upper(),
        "Value\nExported,2026-05-01\n\n"
        + CLEAN
        + ",,\nTotal,,4\nLast updated,2026-05-01\nSource: us",
        CLEAN.replace("Bern,\n", "Bern,: c\n").replace("2026-02-27", "46080"),
        CLEAN.replace("2026-01-31", "31.01.2026").replace("2026-02-27", "27 février 2026"),
        gzip.compress(CLEAN.encode()),
        zipped(**{"Metadata.csv": "a,b\n" * 99, "it.csv": CLEAN}),
    ],
    ids=range(9),
)
def test_as_people_save_it(table, content):
    found = table(content, *SETTINGS)
    assert (found["records"], found["newestItemAt"]) == (2, end_of("2026-02-27"))


@pytest.mark.parametrize(
    ("content", "settings", "newest"),
    [
        ("y,m,v\n2025,12,1\n2026,1,1\n,2,1\n,3,.", 'date = ["y", "m"]', "2026-02-28"),
        ("y,Quarter,v\n2025,3,1\n2025,4,1", "date = [1, 2]", "2025-12-31"),
        ("geo,2024,2025\nDE,1,:\nFR,1,2", 'layout = "wide"\nwhere.geo = "de"', "2024-12-31"),
        ("Year,Q1,Q2,Q3,Q4,Annual\n2025,1,2,,,3", 'layout = "grid"', "2025-06-30"),
        ("Year;Q1;Q2;Q3;Q4\n2025,0;1,5;;;", 'layout = "grid"', "2025-03-31"),
        ("geo,2024,2025\nDE,1,\nTotal,1,0", 'layout = "wide"', "2024-12-31"),
        ("Year,Nov,Dec,Jan,Feb\n2025/26,1,2,3,", 'layout = "grid"', "2026-01-31"),
        ("Month,2025,2026\nJan,1,1\nFeb,1,\nMar,1,\nApr,1,", 'layout = "grid"', "2026-01-31"),
        (
            "d,v\n2026-01-01,1\n2026-01-02,$2\n2026-01-03,By SAP",
            "date = 1\nvalue = 2",
            "2026-01-02",
        ),
        ("d,a,b,c,e\n2026-01-02,1,,,\n2026-01-03,[x],(NA),tbd,$ -", 'date = "d"', "2026-01-02"),
        ("id,d\n1,2026-01-02\n2,2026-01-01\nLast updated,2026-05-01", "date = 2", "2026-01-02"),
    ],
)
def test_layouts(table, content, settings, newest):
    assert table(content, settings)["newestItemAt"] == end_of(newest)


def test_rows_are_stored_by_heading_and_groups_judged_apart(table):
    found = table(CLEAN, *SETTINGS, 'group_by = "region"', 'max_part_age = "80d"')
    assert found["data"][0] == {"Date": "2026-01-31", "Region": "Zürich", "Value": "1.5"}
    assert found["staleParts"] == ["Zürich"]


def test_an_ambiguous_column_asks_for_its_format(table):
    content = "Date,Value\n01/02/2026,1\n01/03/2026,1"
    assert "date_format" in table(content, *SETTINGS)
    found = table(content, *SETTINGS, 'date_format = "%d/%m/%Y"')
    assert found["newestItemAt"] == end_of("2026-03-01")


SPARSE = {"[Content_Types].xml": "", "xl/a.xml": '<c r="A1"/><c r="XFD1048576"/>'}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (lambda: CLEAN.replace("Value", "Values"), "did you mean 'Values'"),
        (lambda: "<html><title>Log in</title>", "HTML page"),
        (lambda: '{"error": "no"}', "not a table"),
        (lambda: "", "empty"),
        (lambda: "Date,Value\n", "zero records"),
        (lambda: "Date,Value\nsoon,1", "'soon'"),
        (lambda: CLEAN.replace("Bern", '"Bern', 1), "quote"),
        (lambda: "," * 2**21, "1 MiB"),
        (lambda: gzip.compress(CLEAN.encode())[:-9], "truncated"),
        (lambda: gzip.compress(bytes(2**20)) * 300, "256 MiB"),
        (lambda: zipped(**SPARSE), "cells"),
        (lambda: zipped(mimetype="no"), "spreadsheet"),
    ],
    ids=range(12),
)
def test_what_is_refused(table, content, says):
    assert says in table(content(), *SETTINGS)


def test_memory_does_not_grow_with_the_rows(declare, tmp_path, run, check, monkeypatch):
    """Both Python's memory and Arrow's, with batches a tenth of their usual size.

    Both are counted for the whole process. So garbage is collected first, and the lesser of two
    runs counts, as any one may load a library or grow a table of the interpreter's.
    """
    monkeypatch.setattr(plain_text, "_BATCH_CHARS", 60_000)
    monkeypatch.setattr(sieve, "_HELD_KEYS", 5000)
    seed = declare('table = "it"', *SETTINGS, "keep_data = false", 'max_content_age = "9d"')
    held, add = [], sieve.Sieve.add
    monkeypatch.setattr(
        sieve.Sieve, "add", lambda *given: (held.append(pa.total_allocated_bytes()), add(*given))
    )

    def peaks_for(rows):
        with (tmp_path / "it").open("w") as file:
            file.write("Date,Value\n")
            file.writelines(f"{NOW - timedelta(hours=n):%Y-%m-%dT%H:%M},1\n" for n in range(rows))
        gc.collect()
        held[:] = [pa.total_allocated_bytes()]
        tracemalloc.start()
        run(seed)
        peaks = tracemalloc.get_traced_memory()[1], max(held) - held[0]
        tracemalloc.stop()
        assert (check(seed)["records"], check(seed)["contentAgeMin"]) == (rows, 1)
        return peaks

    few, many = (list(map(min, peaks_for(rows), peaks_for(rows + 1))) for rows in (20_000, 80_000))
    assert all(larger < 1.3 * smaller for smaller, larger in zip(few, many, strict=True)), (
        few,
        many,
    )


def test_a_where_that_matches_nothing_is_named(table):
    assert "`where`" in table(CLEAN, *SETTINGS, 'where.Region = "Basel"')


def test_a_long_schedule_is_split_into_past_and_future_by_the_runs_clock(table):
    """Only a sample of the dates is kept, and it must hold the newest that has come."""
    times = [NOW + timedelta(minutes=n) for n in (-900, -3, *range(100, 4000))]
    found = table("Date,Value\n" + "".join(f"{at},1\n" for at in times), *SETTINGS)
    assert found["newestItemAt"] == to_ms(times[1])


@pytest.mark.parametrize("keep_data", [True, False])
def test_headings_and_filled_shares_are_known_with_or_without_the_rows(keep_data):
    settings = {"date": "Date", "value": "Value", "require": ["région", "4", "gone"]}
    text = "Date,Region,Value,\n2026-01-31,n/a,1,0\n2026-02-27,Bern,2,0\n"
    content = read_as("table", text, keep_data=keep_data, **settings).content
    assert content.shape == [dict.fromkeys(["Date", "Region", "Value", "#4"])]
    assert list(content.filled.values()) == [0.5, 1, 0]


@pytest.mark.parametrize(
    ("headings", "newest"),
    [("I,II,III,IV,V,VI,VII,VIII,IX,X,XI,XII", "2025-02-28"), ("I,II,III,IV", "2025-06-30")],
)
def test_roman_numerals_are_quarters_unless_there_are_more_than_four(table, headings, newest):
    found = table(f"Year,{headings}\n2024,1,2,3,4\n2025,1,2,,\n", 'layout = "grid"')
    assert found["newestItemAt"] == end_of(newest)
