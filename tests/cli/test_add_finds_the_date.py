"""`add` is right, or it asks; and what it can find, a setting can say."""

import io
import json
import os
import pty
import subprocess
import sys
import tomllib
from datetime import UTC, date, datetime, timedelta

import openpyxl
import pytest

from bestbefore import ConfigError, Seed, load_config
from bestbefore.errors import FetchError
from bestbefore.probe import Probe
from bestbefore.runtime.secrets import Secrets
from tests.support import NOW, at, end_of, ms, shared
from tests.support.reading import read_as
from tests.support.regions import as_file


@pytest.fixture
def look(tmp_path):
    def found(content, now=NOW, **given):
        text = json.dumps(content) if isinstance(content, list | dict) else content
        (tmp_path / "it").write_bytes(text.encode() if isinstance(text, str) else text)
        return Probe(Secrets({}), None, tmp_path, ms(now)).look(str(tmp_path / "it"), None, given)

    return found


def as_page(rows):
    lines = [f"<tr>{''.join(f'<th>{name}' for name in rows[0])}"]
    lines += [f"<tr>{''.join(f'<td>{cell}' for cell in row.values())}" for row in rows]
    return f"<!doctype html><html><body><table>{''.join(lines)}</table></body></html>"


def in_form(rows, form):
    return as_page(rows) if form == "page" else as_file(rows, form)


def rows_of(headings, *lines):
    cells = (line.split(",") for line in lines)
    return [
        dict(zip(headings.split(","), own, strict=True)) | {"rate": 1.5 + n}
        for n, own in enumerate(cells)
    ]


FORMS = pytest.mark.parametrize("form", ["table", "json", "xml", "page"])


@pytest.mark.parametrize(
    ("file", "newest"),
    [
        ("x-read-as-month.csv", end_of("2025-02-23")),
        ("seasons-beside-year.txt", end_of("2025-03-31")),
        ("creation-stamp-2.xml", ms("2025-03-01T08:00")),
        ("nested-readings-2.json", ms("2025-03-03")),
        ("rows-ahead.html", ms("2025-06-09T06:00")),
        ("date-and-time-apart.csv", ms("2025-06-10T01:00")),
        ("long-history-no-header.csv", end_of("2024-12-31")),
        ("dutch-period-codes.csv", end_of("2020-12-31")),
        ("date-in-title-line.txt", end_of("2025-03-17")),
        ("station-list-stamp.json", ms("2025-03-03T11:25:40")),
    ],
)
def test_the_recorded_cases(added, clock, file, newest):
    clock.now = at("2025-11-10T09:00")
    added(shared(f"cases/{file}").read_text())
    (project := load_config(clock=clock)).run("it")
    check = project.status().checks["it"]
    assert (check.status, check.newest_item_at) == ("STALE_CONTENT", newest)


@FORMS
@pytest.mark.parametrize(
    ("headings", "lines", "newest"),
    [
        ("date,time", ["2026-03-01,9:00", "2026-03-01,10:30"], "2026-03-01T10:30"),
        ("date,hour", ["20260301,23", "20260301,24"], "2026-03-02T00:00"),
        ("dia,hora", ["28/03/2026,08-09", "28/03/2026,09-10"], "2026-03-28T09:00"),
        ("day,time", ["2026-03-01,0005", "2026-03-01,0930"], "2026-03-01T09:30"),
        ("day,time", ["2026-03-01,09:00 - 10:00", "2026-03-01,23:00 - 00:00"], "2026-03-01T23:00"),
        ("year,month,day,hour,minute", ["2026,3,1,9,0", "2026,3,1,9,5"], "2026-03-01T09:05"),
        ("year,doy,hhmm", ["2026,59,2355", "2026,60,5"], "2026-03-01T00:05"),
        ("time,tz", ["2026-03-01 09:00,EST", "2026-03-09 09:00,EDT"], "2026-03-09T13:00"),
        ("time,zone", ["2026-03-01T09:00,UTC", "2026-03-02T09:00,Asia/Tokyo"], "2026-03-02T00:00"),
        ("time_CET", ["2026-03-01 09:00", "2026-03-01 10:00"], "2026-03-01T09:00"),
        ("t", ["2026030109", "2026030110"], "2026-03-01T10:00"),
        ("span", [f"2026-03-01T0{n}:00Z/2026-03-01T0{n + 1}:00Z" for n in (1, 2)], "2026-03-01T02"),
        (
            "time_ept,time_utc",
            ["2026-03-01 09:00,2026-03-01 14:00", "2026-03-01 10:00,2026-03-01 15:00"],
            "2026-03-01T15:00",
        ),
    ],
)
def test_the_parts_of_a_time_are_joined(look, form, headings, lines, newest):
    found = look(in_form(rows_of(headings, *lines), form))
    assert (found.newest, found.doubts) == (ms(newest), [])


@FORMS
@pytest.mark.parametrize(
    ("headings", "lines", "last_day"),
    [
        ("area,year,week", ["X,2025,52", "X,2026,2"], "2026-01-11"),
        ("month,year", ["Nov,2025", "Dec,2025", "Jan,2026", "Feb,2026", "Mar,2026"], "2026-03-31"),
        ("year,season", ["2025,OND", "2025,NDJ"], "2026-01-31"),
        ("YYYYMMDD", ["20260301", "20260302"], "2026-03-02"),
        ("yearweek", ["202601", "202602"], "2026-01-11"),
        ("Perioden", ["2025MM11", "2025MM12"], "2025-12-31"),
        ("Perioden", [f"2025KW0{n}" for n in (1, 2, 3, 4)], "2025-12-31"),
        ("date", ["01.02.2026", "01.03.2026"], "2026-03-01"),
        ("date", ["03/01/2026", "03/02/2026", "03/03/2026", "03/04/2026"], "2026-03-04"),
        ("date", ["02/03/2026", "03/03/2026", "04/03/2026"], "2026-03-04"),
    ],
)
def test_periods_and_orders_that_the_rows_show(look, form, headings, lines, last_day):
    found = look(in_form(rows_of(headings, *lines), form))
    assert (found.newest, found.doubts) == (end_of(last_day), [])


@FORMS
@pytest.mark.parametrize(
    ("headings", "lines", "says"),
    [
        ("town", ["Bern", "Chur"], "No date was found"),
        ("date", ["01/02/2026", "01/03/2026", "01/04/2026"], "day- or month-first"),
        (
            "sent_time,read_time",
            ["2026-03-01T09:00Z,2026-03-01T09:07Z", "2026-03-01T10:00Z,2026-03-01T10:02Z"],
            "Several dates",
        ),
        ("date,period", ["2026-03-01,47", "2026-03-01,48", "2026-03-02,1"], "only a part"),
        ("start,resolution", ["2026-03-01T23:00Z,PT60M", "2026-03-02T23:00Z,PT60M"], "only a part"),
        ("year", ["2024"] * 12 + ["2025"] * 12, "12 rows for each date"),
        ("year,when", ["2025,114/04/01", "2026,115/04/02", "2026,115/04/03"], "we cannot read"),
        ("fetched", ["2026-03-01T09:00Z", "2026-03-01T09:01Z"], "when the answer was made"),
    ],
)
def test_a_guess_that_fails_a_check_is_a_doubt(look, form, headings, lines, says):
    found = look(in_form(rows_of(headings, *lines), form))
    assert says in found.doubts[0]
    assert "--no-date" in found.doubts[0]


@FORMS
def test_rows_that_are_laid_out_ahead_do_not_count(look, form):
    rows = [
        {"time": f"2026-03-01T{n:02}:00Z", "forecast": 9 + n, "actual": 7 + n if n < 9 else ""}
        for n in range(24)
    ]
    assert look(in_form(rows, form)).newest == ms("2026-03-01T08:00")


def test_lists_side_by_side_are_a_table_in_the_documents_zone(look):
    hourly = {"time": [f"2026-03-01T0{n}:00" for n in range(8)], "mm": [*range(6), None, None]}
    found = look({"timezone": "Asia/Tokyo", "hourly": hourly})
    assert (found.newest, found.doubts) == (ms("2026-02-28T20:00"), [])


@pytest.mark.parametrize("encoding", ["shift_jis", "utf-16"])
def test_a_text_whose_encoding_is_not_declared(look, encoding):
    lines = [f"2026年3月{n}日,東京都,晴れのち曇り,{n}.5" for n in range(1, 21)]
    text = "\n".join(["年月日,地点,天気の概況,平均気温", *lines])
    assert look(text.encode(encoding)).newest == end_of("2026-03-20")


def test_lists_side_by_side_within_each_series(look):
    series = {"days": [20260301, 20260302, 20260303], "values": [1.5, 2.5, None]}
    found = look({"result": [{"code": code, "data": series} for code in "ab"]})
    assert (found.doubts, found.newest) == ([], end_of("2026-03-02"))


def test_a_midnight_among_times_is_no_whole_day(look):
    (book := openpyxl.Workbook()).active.append(["time", "rate"])
    for hours in range(20, 25):
        book.active.append([datetime(2026, 3, 1) + timedelta(hours=hours), hours])
    book.save(file := io.BytesIO())
    assert look(file.getvalue()).newest == ms("2026-03-02")
    assert look("date,rate\n46083,1\n46082.75,2\n46082.5,3\n").newest == ms("2026-03-02")


@pytest.mark.parametrize(
    "text",
    [
        "Rates\nLast updated: 3 May 2026\ncode,rate\nAAA,1.5\nBBB,2.5\n",
        "# Rates as of 2026-05-03\ncode   rate  fee\nAAA     1.5    3\nBBB     2.5    4\n",
        "<html><table><caption>As of 2026-05-03</caption><tr><th>a<th>b<tr><td>A<td>1</table>",
    ],
)
def test_a_date_in_a_title_line(text):
    assert read_as("table", text, date="@title").newest() == {"": end_of("2026-05-03")}
    with pytest.raises(FetchError, match=r"no line above the header|HTML page"):
        read_as("table", text.replace("2026", ""), date="@title")


def test_a_new_title_over_the_same_rows_is_an_advance(source):
    it = source("table", date="@title", max_content_age="2d")
    it.send(*(f"{day}\ncode,rate\nAAA,1.5\nBBB,2.5\n" for day in ("2026-04-01", "2026-05-03")))
    assert it.status().checks["it"].newest_item_at == end_of("2026-05-03")


def test_a_page_is_a_table_only_where_a_setting_points_into_it():
    page = """<html><table><tr><td><table id=x><tr><th>day<th>town<th colspan=2>mm
        <tr><td rowspan=2>2026-05-03<td>Bern<td>1<td>2
        <tr><td>Chur<td>3<td>4</table></table></html>"""
    for settings in ({"date": "day"}, {"sheet": "x", "date": 1}, {"sheet": 1}):
        second = read_as("table", page, **settings).data[1]
        assert second == {"day": "2026-05-03", "town": "Chur", "mm": "3", "#4": "4"}
    for settings in ({}, {"date": "when"}):
        with pytest.raises(FetchError, match="HTML page"):
            read_as("table", page, **settings)


def test_merged_cells_cannot_fill_the_memory():
    page = f"<html><table><tr>{'<td colspan=1000 rowspan=1000>a' * 9}</table></html>"
    with pytest.raises(FetchError, match="the limit"):
        read_as("table", page, sheet=1)


TWO_DATES = rows_of("order_date,ship_date", "2026-03-01,2026-03-05", "2026-03-02,2026-03-09")


def test_the_newest_rows_are_shown_with_their_date_marked(cli, tmp_path):
    (tmp_path / "it").write_text(as_file(TWO_DATES))
    shown = " ".join(cli("probe", "./it").out.split())
    assert "▶ order_date rate ship_date 2026-03-01 1.5 2026-03-05 2026-03-02 2.5" in shown
    assert "2 --date ship_date: 2026-03-09" in shown


@pytest.mark.parametrize(
    ("typed", "code", "date"), [("9\n2\n", 0, "ship_date"), ("3\n", 0, None), ("\n", 2, None)]
)
def test_at_a_terminal_add_takes_a_number(tmp_path, typed, code, date):
    (tmp_path / "it.csv").write_text(as_file(TWO_DATES))
    ours, its = pty.openpty()
    os.write(ours, typed.encode())
    command = [sys.executable, "-m", "bestbefore", "add", "it.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=its, stdout=its, stderr=its) as process:
        os.close(its)
        with pytest.raises(OSError, match="Input/output"):  # the terminal closes
            list(iter(lambda: os.read(ours, 4096), b""))
    os.close(ours)
    assert process.returncode == code
    if not code:
        seed = tomllib.loads((tmp_path / "bestbefore.toml").read_text())["seeds"]["it"]
        assert seed.get("date") == date


def reading(clock, minutes_old=3):
    return {"observed": clock.ago(minutes=minutes_old), "mm": clock().timestamp() % 997}


def test_a_live_reading_gets_a_budget_that_is_learned(added, clock):
    assert added(reading(clock))["max_content_age"] == "36h then auto"


@pytest.mark.parametrize(
    ("hours_apart", "minutes_old", "still_fine", "stale"), [(1, 3, 2, 8), (168, 600, 200, 340)]
)
def test_a_budget_is_learned_from_the_first_advances(
    source, clock, hours_apart, minutes_old, still_fine, stale
):
    it = source("json", date="observed", max_content_age="36h then auto", max_stale="99d")
    it.send(reading(clock, minutes_old))
    assert it.status().checks["it"].max_content_age_min == 36 * 60
    for _ in range(40):
        clock.advance(minutes=60 * hours_apart - 10)
        it.send(last := reading(clock, minutes_old))
    for hours, status in ((still_fine, "OK"), (stale - still_fine, "STALE_CONTENT")):
        clock.advance(hours=hours)
        it.send(last)
        assert it.status().checks["it"].status == status


def test_advances_among_old_dates_are_not_learned_as_usual(source, clock):
    it = source("json", date="observed", max_content_age="auto")
    for _ in range(12):
        clock.advance(hours=3)
        it.send(reading(clock, 60 * 24 * 90))
    assert it.status().checks["it"].status == "STALE_CONTENT"


def test_what_precedes_auto_must_be_a_budget():
    with pytest.raises(ConfigError, match="soon"):
        Seed("it", json="it", date="at", max_content_age="soon then auto")


@pytest.mark.parametrize(
    ("figures_move", "other_moves", "cause"),
    [(True, True, "fetch"), (True, False, "publisher"), (False, True, "publisher")],
)
def test_later_runs_check_the_date(source, clock, figures_move, other_moves, cause):
    it = source("json", date="opened", max_content_age="2d")
    for turn in range(3):
        seen = datetime(2026, 5, 1 + turn * other_moves, tzinfo=UTC).isoformat()
        row = {"opened": str(date(2020, 1, 1)), "seen": seen, "mm": 1.5 + turn * figures_move}
        it.send(answer := [row | {"site": site} for site in "abc"])
    it.send(answer)
    check = it.status().checks["it"]
    assert (check.status, check.cause) == ("STALE_CONTENT", cause)
    assert ("'seen' moves" in check.reason) == (cause == "fetch")


JUST_NOW, LONG_AGO = NOW.isoformat(), "2020-01-03T10:00:00Z"


def days(first, count, **more):
    return [{"date": str(date.fromisoformat(first) + timedelta(n))} | more for n in range(count)]


@pytest.mark.parametrize(
    "content",
    [
        {"updated": JUST_NOW, "date": "2020-01-03", "rate": 1.3},
        {"timestamp": JUST_NOW, "rate": 3.5, "taken": LONG_AGO},
        [{"v": n, "timestamp": f"2026-05-04T14:1{n}:07Z", "updated": LONG_AGO} for n in range(4)],
        "date,rate\n241120,1\n251120,2\n261120,3\n",
        "date,rate\n01012026,1\n01022026,2\n01032026,3\n",
        {"data": days("2024-01-01", 5, rate=1.5), "holidays": days("2026-04-01", 30)},
        {f"list{n}": days("2020-01-01", 9 - n, **{f"v{n}": 1}) for n in range(6)}
        | {"last": days("2026-04-01", 3, v=1)},
        "Year,Rate,Release date\n" + "".join(f"{y},1.5,2026-05-01\n" for y in range(2000, 2020)),
        "date,time,v\n2026-03-01,10:00,1\n2026-03-02,10:00,2\n2026-03-03,,3\n",
        "time,utc_offset,v\n2026-03-01 10:00,9,1\n2026-03-01 11:00,9,2\n",
        f"date,plant,{','.join(map(str, range(24)))}\n2026-03-01,a,5,6\n2026-03-01,b,7,8\n",
        f"date,{','.join(f'HE{n:02}' for n in range(1, 25))}\n2026-03-01,5\n2026-03-02,7\n",
        "time,load\n03.04.2026 17:23 EDT,1\n03.04.2026 17:28 EDT,2\n",
        "Financial year,rate\n2023-24,1\n2024-25,2\n2025-26,3\n",
        {"rates": {"20260301": 1.5, "20260302": 2.5, "20260303": -999}},
        {"now": {"observed": LONG_AGO, "mm": 1}, "outlook": days("2026-05-03", 9, mm=2)},
    ],
    ids=range(16),
)
def test_what_might_be_wrong_is_not_taken_in_silence(look, content):
    assert look(content).doubts


@pytest.mark.parametrize(
    ("content", "newest"),
    [
        ("date et heure,v\n2026-03-01 09:00,1\n2026-03-01 10:00,2\n", ms("2026-03-01T10:00")),
        ("date,downtime\n2026-03-01,120\n2026-03-02,875\n", end_of("2026-03-02")),
        ("date,hours\n2026-03-01,8\n2026-03-02,7\n", end_of("2026-03-02")),
        ("Datum;Uhrzeit;v\n13.03.2026;22.15;1\n13.03.2026;23.59;2\n", ms("2026-03-13T23:59")),
        (
            "a,timezone\n1,Asia/Tokyo\n\ntime,v\n2026-03-01T09:00,1\n2026-03-01T10:00,2\n",
            ms("2026-03-01T01:00"),
        ),
        (
            {
                "meta": {"6. Time Zone": "US/Eastern"},
                "v": {f"2026-03-01 1{n}:00": n for n in (0, 1)},
            },
            ms("2026-03-01T16:00"),
        ),
        (
            {"data": [{"key": ["00", f"2025M0{n}"], "values": ["1"]} for n in (1, 2, 3)]},
            end_of("2025-03-31"),
        ),
        (
            [row | {"releaseTime": "2026-05-01T08:30"} for row in days("2025-01-02", 3, value=1)],
            end_of("2025-01-04"),
        ),
        ({n: {"3/13/26": 1, "3/14/26": 2} for n in ("cases", "deaths")}, end_of("2026-03-14")),
        (
            {str(y): {"rows": days(f"{y}-01-01", 5, v=1)} for y in (2025, 2026)},
            end_of("2026-01-05"),
        ),
        (
            [
                {"from": f"2026-03-01T0{n}:00Z", "to": f"2026-03-01T0{n + 1}:00Z", "v": n}
                for n in range(4)
            ],
            ms("2026-03-01T03:00"),
        ),
        ({"sky": [{"id": 800}], "main": {"temp": 3.5}, "dt": 1772355600}, ms("2026-03-01T09:00")),
        ({"next": "http://127.0.0.1/?page=2", "rows": days("2026-03-01", 3)}, end_of("2026-03-03")),
        (
            "<div><table><tr><td>day<td>v&nbsp;<tr><td>2026-03-01<td>1<tr><td>2026-03-02<td>2</table></div>",
            end_of("2026-03-02"),
        ),
    ],
    ids=range(14),
)
def test_common_answers_draw_no_question(look, content, newest):
    found = look(content)
    assert (found.newest, found.doubts) == (newest, [])


def test_an_answer_to_the_question_keeps_the_flags_that_were_given(tmp_path):
    (tmp_path / "it").write_text(as_file([row | {"plan": 2} for row in TWO_DATES]))
    probe = Probe(Secrets({}), None, tmp_path, ms(NOW), ask=lambda survey: survey.choices[1])
    found = probe.look(str(tmp_path / "it"), None, {"value": "rate"})
    assert (found.settings["date"], found.settings["value"]) == ("ship_date", "rate")


def test_one_late_item_does_not_stretch_the_budget_to_cover_itself(source, clock):
    it = source("json", date="observed", max_content_age="auto")
    for _ in range(40):
        clock.advance(minutes=50)
        it.send(reading(clock))
    clock.advance(hours=30)
    it.send(reading(clock, 29 * 60))
    assert it.status().checks["it"].status == "STALE_CONTENT"


def test_the_time_of_the_request_is_not_taken_for_a_better_date(source, clock):
    it = source("json", date="day", max_content_age="2d")
    for turn in range(4):
        it.send([{"day": "2020-01-01", "retrieved": clock.ago(), "mm": 1.5 + turn}])
    assert it.status().checks["it"].cause == "publisher"


def test_a_rival_that_cannot_be_read_is_a_doubt(look):
    found = look({"old": days("2026-03-01", 5, v=1), "new": days("2026-04-01", 3, v=None)})
    assert "--items new --date date cannot be read" in found.doubts[0]


@pytest.mark.parametrize("day", ["2026-01-01", "2026-04-01", "2026-05-01"])
def test_the_hours_of_a_first_day_are_no_periods(look, day):
    found = look("time,v\n" + "".join(f"{day} 0{hour}:10,{hour}\n" for hour in range(10)))
    assert (found.newest, found.settings.get("period")) == (ms(f"{day}T09:10"), None)


@pytest.mark.parametrize("form", ["{h}{m:02}", "{h}{m:02}00"])
@pytest.mark.parametrize("number", [int, float])
def test_times_without_their_leading_zeros_are_read_as_a_column(look, form, number):
    times = [number(form.format(h=hour, m=minute)) for hour in range(9) for minute in (0, 15, 45)]
    found = look("date,time,v\n" + "".join(f"2026-05-02,{t},{t}\n" for t in times))
    assert (found.oldest, found.newest) == (ms("2026-05-02"), ms("2026-05-02T08:45"))
    assert (found.dated, found.warnings, found.doubts) == (27, [], [])


def test_a_line_of_hxl_tags_is_not_the_header(look):
    rows = "".join(f"ZWE,{year},{year * 3},x\n" for year in range(2001, 2026))
    found = look(f"country,year,value,note\n#country+code,#date+year,#indicator+value,\n{rows}")
    assert (found.settings["date"], found.records, found.reasons) == ("year", 25, [])
    assert list(found.table.rows.columns) == ["country", "year", "value", "note"]


def test_a_copyright_line_is_no_row(look):
    rows = "".join(f"2026-04-{day:02},{day},{day}\n" for day in range(1, 20))
    found = look(f"day,a,b\n{rows}\nSolar atlas (c) The Union, 2001-2021\n")
    assert (found.records, found.warnings) == (19, [])


def test_dates_from_before_1970_are_named_as_the_cause(look):
    found = look([{"date": f"1855-{month:02}-01", "n": month} for month in range(1, 13)])
    assert "before 1970" in found.doubts[0]


@pytest.mark.parametrize(
    "odd", ["Total,276,80", "Records,130\nLines,131", "2026-05-02,999,1", "2026-05-02,100,1"]
)
def test_one_long_number_turns_no_hours_into_minutes(look, odd):
    rows = "".join(f"2026-05-02,{hour},{hour}\n" for hour in range(13))
    assert look(f"date,hour,v\n{rows}{odd}\n", date=[1, 2]).newest == ms("2026-05-02T12:00")


def test_a_row_about_copyright_is_a_row(look):
    rows = "Roads,2026-04-29,5\nDigital copyright reform,,7\n501(c) groups,,9\nWater,2026-04-30,6\n"
    assert look(f"title,date,amount\n{rows}", date="date").records == 4
