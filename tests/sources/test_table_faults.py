"""What is no table, what is only part of one, and layouts that invite a wrong date."""

import gzip
import io
import random
from datetime import date, timedelta

import pytest

from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.probe.budgets import budgets_for
from tests.support import end_of, manifest, shared
from tests.support.reading import read_as

WHOLE = "day,town,rain\n2026-01-05,Bern,1.5\n2026-01-06,Chur,2.5\n2026-01-07,Sion,3.5\n"


def download(content):
    return Download(io.BytesIO(content.encode() if isinstance(content, str) else content))


def read(content, **settings):
    return read_as("table", content, **settings)


@pytest.mark.parametrize(
    "content",
    [
        WHOLE + "<br />\n<b>Fatal error</b>:  Out of memory in <b>/x.php</b> on line <b>3</b>\n",
        WHOLE[:-1] + "<b>Fatal error</b>: Out of memory",
        WHOLE + "2026-01-08,Be<!DOCTYPE html>\n<title>Oops</title>\n" + "<p>Sorry</p>\n" * 300,
        WHOLE + 'Traceback (most recent call last):\n  File "a.py", line 3, in f\nKeyError: 1\n',
        WHOLE + "java.io.IOException: closed\n\tat a.B.c(B.java:3)\n",
        WHOLE + '{"error":"timeout","code":5,"retry":true}\n',
        WHOLE + "ERROR: canceling statement due to statement timeout\n",
        "host\na.example\nb.example\nPHP Fatal error:  Out of memory\n",
        WHOLE + "2026-01-08,Be",
        WHOLE + "2026-01-08,",
        WHOLE + "2026-0",
        WHOLE + "20",
        "id,day\n1,2026-01-05\n2,2026-01-06\n3,2026",
        "a,b,c,d\nx,..,1,2\ny,..,3,4\nz (new),5,6",
    ],
    ids=range(14),
)
def test_a_cut_table_is_refused(content):
    with pytest.raises(FetchError, match="cut short"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        WHOLE[:-1],
        WHOLE + "Source: the weather office",
        WHOLE + "Warning: figures are provisional.<br>See <a href=x>notes</a>",
        WHOLE + "Total,7.5",
        WHOLE + "3",
        WHOLE + "(3 rows)",
        WHOLE + "1) Provisional",
        WHOLE + "2026-01-08,Bern\n",
        WHOLE + "2026-01-08,Bern\n2026-01-09,Bern,1\n2026-01-10,Bern",
        WHOLE + '2026-01-08,"<html>\nTraceback (most recent call last):",1\n',
        "message,count\nKeyError: a,1\nValueError: b,2\nOSError: c,3\n",
        "BMI,age\n21,30\n",
        "<TICKER>,<DATE>\nA,20260105\n",
        "host\na.example\nb.example\n",
        "title\nIt rained all day in Bern.\nIt was dry in Chur today.\n",
        "Site: Bern\nUnit: mm\nOwner: us\nKind: rain\nStep: day\n" + WHOLE,
        "name, note\nBern, It rained all day long.\nChur, It was dry all day.\n",
    ],
    ids=range(17),
)
def test_footers_short_rows_and_odd_cells_are_fine(content):
    assert read(content).records


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"%PDF-1.7\n1,2\n", "PDF"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(30), "PNG"),
        (gzip.compress(b"SQLite format 3\0" + bytes(99)), "SQLite"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + random.Random(1).randbytes(999), "MP4"),
        *((random.Random(seed).randbytes(500), "binary data") for seed in range(3)),
        ("name: rain\ndays:\n  - at: 2026-01-05\n    tags: [a,b]\n    mm: [1,2]\n", "YAML"),
        ("[rain]\nday = 2026-01-05\nmm = 2\n", "settings"),
        ("We are down for repairs, sorry.\nPlease try again in an hour, or call us.\n", "prose"),
        ("<rows>\n<row>1,2</row>\n</rows>", "XML"),
        ("[[1,2],\n[3,4]]", "JSON"),
        ("# Rain\n\n```\na,1\nb,2\n```\n", "Markdown"),
    ],
    ids=range(13),
)
def test_other_formats_are_refused_by_name(content, name):
    with pytest.raises(FetchError, match=f"{name}.*not a table"):
        read(content)


def test_text_is_read_as_set_or_else_as_detected_however_late_its_first_accent():
    assert read("город,b\n Київ,1".encode("cp1251"), encoding="cp1251").data[0]["город"] == "Київ"
    found = read(("a,b\n" + "Bern,1\n" * 30_000 + "Zürich,2\n").encode("cp1252"))
    assert found.data[-1]["a"] == "Zürich"
    assert 'set encoding = "cp1252"' in found.warnings[0]


def test_a_row_with_an_unreadable_date_is_named_and_a_footnote_is_not():
    found = read(WHOLE + "2026-01-99,Bern,1\n1 Provisional,,\n", date="day")
    assert found.records == 4
    assert found.content.dates.doubt() == "'2026-01-99' in 'day' cannot be read as a date"
    assert found.content.dates.warnings() == [
        "1 date in 'day' cannot be read, such as '2026-01-99'."
    ]


@pytest.mark.parametrize(
    ("content", "newest"),
    [
        ("Site,a,b\nMade,2026-03-01,2026-03-01\n2026-01-05,1,2\n2026-01-06,1,2\n", "2026-01-06"),
        (
            "Site,a,b\nMade,2026-03-01,2026-03-02\nId,1,2\n2026-01-05,1,2\n2026-01-06,1,2\n",
            "2026-01-06",
        ),
        ("kind,a,b,c\nx,42000,39000,45000\ny,42500,39100,45300\nz,1,2,3\n", None),
        ("geo,45658,45689,45717\nx,1,2,\n", "2025-02-01"),
        (",2024,,2025,,\ngeo,Q3,Q4,Q1,Q2,Q3\nx,1,2,3,4,\n", "2025-06-30"),
        (",2025,,,\ngeo,I,II,III,IV\nx,1,2,,\n", "2025-06-30"),
        (",2025,,,,,\ngeo,I,II,III,IV,V,VI\nx,1,2,3,4,5,\n", "2025-05-31"),
        (",2025,,\ngeo,Jan,Feb,Mar\nx,1,2,\n", "2025-02-28"),
        ("geo,Nov,Dec,Jan\n,2024,2024,2025\nx,1,2,3\n", "2025-01-31"),
        (",2024/25,,,\ngeo,Nov,Dec,Jan,Feb\nx,1,2,3,\n", "2025-01-31"),
        (",2024,,,,2025,\ngeo,1,2,3,4,1,2\nx,5,5,5,5,5,\n", "2025-03-31"),
        (",2023,,2024,\ngeo,men,women,men,women\nx,1,2,,4\n", "2024-12-31"),
        ("period,v\n2024/ 7- 9.,1\n10-12.,2\n2025/ 1- 3.,3\n4- 6.,4\n7- 9.,5\n", "2025-09-30"),
        ("period,v\n2024 Q4,1\n2025 Q1,3\nQ2,4\n", "2025-06-30"),
        ("when,v\nDec 2024,1\nJan 2025,3\nFeb,4\n", "2025-02-28"),
        ("period,v\n2025 Q2,1\n2025 Q1,1\nQ4,3\n2024 Q3,4\n", "2025-06-30"),
        ("Made,2026-03-01,2026-03-01\ngeo,2023,2024\nx,1,2\n", "2024-12-31"),
    ],
    ids=range(17),
)
def test_layouts_that_invite_a_wrong_date(look, content, newest):
    assert look(content).newest == (newest and end_of(newest))


@pytest.mark.parametrize("form", ["{}-{:02}-01", "{}-{:02}"])
@pytest.mark.parametrize("months", [(3, 6, 9, 12), (2, 5, 8, 11)])
def test_quarters_written_as_months_get_a_quarters_budgets(look, form, months):
    rows = "".join(f"{form.format(y, m)},1\n" for y in (2024, 2025) for m in months)
    assert budgets_for(look("date,v\n" + rows))[0]["max_silence"] == "120d"


@pytest.mark.parametrize(
    ("content", "says", "given"),
    [
        (
            "order date,ship date\n1/13/2026,2/3/2026\n1/14/2026,2/14/2026\n",
            "'ship date'",
            {"date": 1},
        ),
        ("id,as of\na,2026-01-05\nb,2026-01-05\nc,2026-01-05\n", "every row", {"date": 2}),
        ("a,b\nx,1\ny,2\nz,3\nw,4\nMade,2026-01-05\n", "few rows", {"date": 2}),
        ("id,time\na,41000\nb,45000\nc,39000\n", "bare numbers", {"date": 2}),
        ("id,weight\na,1950\nb,2013\nc,1987\n", "bare numbers", {"date": 2}),
        ("x,2012,2009,2015\ny,1,2,3\n", "--layout wide", {"layout": "wide"}),
        (",2026-03-01,2026-03-02\n2026-01-05,1,2\n2026-01-06,1,2\n", "--layout wide", {"date": 1}),
    ],
    ids=range(7),
)
def test_weak_evidence_raises_a_doubt_that_a_flag_settles(look, content, says, given):
    assert says in " ".join(look(content).doubts)
    assert not look(content, **given).doubts


@pytest.mark.parametrize("row", manifest("tables"))
def test_real_tables_raise_no_doubt(look, row):
    content = shared(f"tables/{row['file']}").read_bytes()
    guess = look(content)
    found = read(content, **{n: v for n, v in guess.settings.items() if n != "table"})
    assert (guess.doubts, found.doubt, found.content.dates.doubt()) == ([], None, None)


def test_the_log_counts_the_dates_that_were_left_out(declare, run, tmp_path, caplog):
    (tmp_path / "it.csv").write_text(WHOLE + "2099-01-01,Bern,1\n,Chur,2\n" * 30)
    run(declare('table = "it.csv"', 'date = "day"', 'every = "1h"', 'max_content_age = "9d"'))
    assert "left out 60 dates (30 missing, 30 in the future)" in caplog.text


def test_probe_counts_all_the_future_dates_of_a_long_table(look):
    days = (date(2030, 1, 1) + timedelta(days=n) for n in range(1500))
    (warning,) = look(WHOLE + "".join(f"{day},Bern,1\n" for day in days)).warnings
    assert warning.startswith("It has 1,500 dates in the future")
