import json
import random
import sqlite3
import sys
from datetime import UTC, datetime, timedelta

import pytest

from bestbefore import load_config
from bestbefore.dates.moments import to_ms
from bestbefore.fetch.answer import Download
from bestbefore.probe import Probe
from bestbefore.probe.kinds import feed_link, kind_of
from bestbefore.runtime.secrets import Secrets
from tests.support import NOW, end_of, manifest, ms, rss, shared


@pytest.fixture
def probe(cli):
    def found(*arguments):
        code, out, err = cli("probe", "--json", *arguments)
        assert code == 0, err
        return json.loads(out)

    return found


def weekly(late):
    days = (datetime.now(UTC) - timedelta(days=late + 7 * n) for n in range(25))
    return rss(*enumerate(days))


@pytest.mark.parametrize("row", manifest("tables"))
def test_every_real_table(probe, row):
    found = probe(shared(f"tables/{row['file']}"))
    # The manifest goes by one column of this file, and three others have a later month.
    newest = "2024-11-30" if row["file"] == "eurostat-unemployment.xlsx" else row["newest"]
    assert (found["kind"], found["newestItemAt"]) == ("table", end_of(newest))
    assert found["doubts"] == []


@pytest.mark.parametrize("row", manifest("feeds"))
def test_every_real_feed(probe, cli, row):
    path = shared(f"feeds/{row['file']}")
    if row["newest"] == "not-a-feed":  # its link leads to a real host, so it is not followed
        with path.open("rb") as file:
            assert (kind_of(Download(file)), feed_link(Download(file))[:4]) == ("page", "http")
    elif "truncated" in path.name:
        assert "truncated" in cli("probe", path).err
    else:
        found = probe(path)
        assert (found["kind"], found["records"]) == ("feed", int(row["items"]))
        assert (found["newestItemAt"] is None) == (row["dated"] == "0")


@pytest.mark.parametrize(
    ("file", "items", "date", "newest"),
    [
        ("who/don_2024-10.json", "value", "PublicationDateAndTime", ms("2024-10-18T18:00")),
        ("gdelt/artlist_2026-05.json", "articles", "seendate", ms("2026-05-21T19:30")),
        ("usgs/4.5_week_2020-10-10.geojson", "features", "properties.time", 1602335697000),
        ("worldbank/gdp_all_2020-2024.json", "[1]", "date", end_of("2024-12-31")),
        ("fred/dexcaus_observations.json", "observations", "date", end_of("2026-03-13")),
        ("fred/gdp_observations_2025-01-20.json", "observations", "date", end_of("2024-09-30")),
    ],
)
def test_the_recorded_responses(probe, file, items, date, newest):
    found = probe(shared(f"samples/{file}"))
    assert (found["items"], found["date"]) == (items, date)
    assert found["newestItemAt"] // 1000 == newest // 1000
    assert found["doubts"] == []


@pytest.mark.parametrize(
    "document",
    [
        {"generatedAt": "2026-05-04", "a b": [{"fetchedAt": "2026-05-04", "on": "2026-05-01"}]},
        "geo,2026-04-30,2026-05-01\nDE,1.5E+00,2.5E+00",
        {"series": {"2026-04-30": {"v": 1}, "2026-05-01": {"v": 2}}},
        {"rows": [["2026-04-30", 1777000000123], ["2026-05-01", 5]]},
        {"topics": [{"items": [{"date": day}]} for day in ("2026-04-30", "2026-05-01")]},
        [{"date": "2026-05-02", "value": None}, {"date": "2026-05-01", "value": 0}],
        {"generated": "2026-05-04", "asOf": "2026-05-01", "population": 1777000000},
    ],
)
def test_an_items_own_date_wins(probe, publisher, document):
    publisher.routes["/"] = document
    assert probe(publisher.url)["newestItemAt"] == end_of("2026-05-01")


def test_two_plausible_fields_are_both_shown(cli, probe, publisher):
    publisher.routes["/"] = [{"updated": "2026-05-02", "created": "2026-05-01"}]
    assert "or, with --date updated: 2026-05-02" in cli("probe", publisher.url).out
    assert probe(publisher.url, "--date", "updated")["newestItemAt"] == end_of("2026-05-02")


def test_a_query_and_a_command(probe, tmp_path):
    sqlite3.connect(tmp_path / "a.db").execute("create table t as select 7 id, '2026-05-01' day")
    command = f"{sys.executable} -c \"print('[1777593600]')\""
    assert probe("sqlite:///a.db", "--query", "select * from t")["date"] == "day"
    assert probe(command, "--kind", "command")["newestItemAt"] == ms("2026-05-01")


@pytest.mark.parametrize(
    ("body", "code", "says"),
    [
        ('<html><link type="application/rss+xml" href="file:///etc/passwd">', 1, "no http"),
        ("Just some words.", 1, "prose, not a table"),
        ('```json\n{"a": 1}\n```', 1, "not JSON"),
        ("[" * 10_000, 1, "200 levels"),
    ],
    ids=range(4),
)
def test_what_cannot_be_read(cli, publisher, body, code, says):
    publisher.routes["/"] = body
    result = cli("probe", publisher.url)
    assert (result.code, says in result.err) == (code, True)


@pytest.mark.parametrize(("late", "status"), [(1, "OK"), (11, "STALE_CONTENT")])
def test_the_first_minute(cli, publisher, late, status):
    page = '<!doctype html><link rel="alternate" type="application/rss+xml" href="/news.xml">'
    publisher.routes = {"news.xml": weekly(late), "/": page}
    assert cli("add", publisher.url, "--name", "news").code == cli("run").code == 0
    assert json.loads(cli("status", "--json").out)["checks"]["news"]["status"] == status
    row = " ".join(cli("suggest").out.splitlines()[1].split())
    assert row.startswith("news max_content_age 9 days 0 8 days 19 hours 0 24 gaps")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_add_keeps_the_file_and_writes_no_credential(
    cli, publisher, tmp_path, monkeypatch, encoding
):
    path, before = tmp_path / "bestbefore.toml", "# Zürich\r\n[seeds.old]  # stays"
    path.write_bytes(before.encode(encoding))
    publisher.routes["/"] = lambda request: [{"at": "2026-05-01", "echo": request.path}]
    monkeypatch.setenv("MY_TOKEN", "s3cr3t-three")
    url = f"{publisher.url}/s3cr3t-three/rates.json?api_key=s3cr3t-one&keyword=a"
    added = cli("add", url, "--header", "Authorization: Bearer s3cr3t-two")
    assert cli("add", "earthquakes").code == added.code == 0
    text = path.read_bytes().decode(encoding)
    assert (text.startswith(before), "s3cr3t" in text + added.out + added.err) == (True, False)
    assert "/${MY_TOKEN}/rates.json?api_key=${RATES_API_KEY}&keyword=a" in text
    assert list(load_config(path).config.by_name) == ["old", "rates", "earthquakes"]
    assert (cli("add", "earthquakes").code, cli("add", "earthquake").code) == (2, 2)
    assert "too little history" in cli("suggest", "rates").out


DAYS = [f"2026-03-{day:02}" for day in range(1, 31)]


@pytest.mark.parametrize(
    ("body", "newest", "budget"),
    [
        ("Year,Rate\n2023,3.6\n2024,4.1\n2025,4.2", "2025-12-31", "36 months"),
        ("Day,Month,Year,Rate\n13,1,2026,3.6\n2,3,2026,4.1", "2026-03-02", None),
        ("Year,Region,Month,Value\n2026,N,2,1\n2026,N,3,1", "2026-03-31", "120 days"),
        ("Month,2025,2026\nJan,1,1\nFeb,1,1\nMar,1,\nApr,1,", "2026-02-28", "120 days"),
        ([{"year": "2026", "period": f"M0{n}"} for n in (1, 2, 3)], "2026-03-31", "120 days"),
        (
            "\n".join(["d,v", *(f"{y}-07-01,1" for y in range(2020, 2026))]),
            "2025-07-01",
            "36 months",
        ),
        ("Apr,Mar,Feb,Jan,Year\n,,2,1,2026", "2026-02-28", "120 days"),
        ("Date,Week,Sales\n2026-03-01,9,5\n2026-03-09,10,", "2026-03-01", None),
        (
            "\n".join(["Date,Old,New", *(f"{d},{'1' * (d < DAYS[9])},2" for d in DAYS)]),
            DAYS[-1],
            "2 days",
        ),
        ({"timestamp": "2026-05-04T10:00Z", "data": {"updated": "2026-01-02"}}, "2026-01-02", None),
    ],
    ids=range(10),
)
def test_what_could_be_misread(probe, publisher, body, newest, budget):
    publisher.routes["/"] = body
    found = probe(publisher.url)
    assert (found["newestItemAt"], found["suggestion"]) == (end_of(newest), budget)


def test_an_empty_list_beside_a_stamp_is_not_added(cli, publisher):
    publisher.routes["/"] = {"timestamp": "2026-05-04T10:00Z", "data": []}
    assert "nothing was added" in cli("add", publisher.url).err


def test_add_writes_what_was_asked_for(cli, tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/it.json").write_text("[1]")
    (tmp_path / "it.csv").write_text("d,geo\n2026-01-01,DE\n2026-01-02,FR\n2026-01-03,IT")
    file = ("-c", "app/a.toml")
    cli("add", "it.csv", "--where", "geo=DE", "--where", "geo=FR", *file)
    secrets = "-H 'Authorization: Bearer s3cr3t-1' -u me:s3cr3t-2 'a?pass=s3cr3t-3&pass=s3cr3t-4'"
    command = f"sh -c 'cat it.json' {secrets}"
    added = cli("add", command, "--kind", "command", "--no-date", "--name", "x", *file)
    text = (tmp_path / "app/a.toml").read_text()
    assert "s3cr3t" not in text + added.out
    for name in ("AUTHORIZATION", "PASSWORD", "PASS", "PASS_2"):
        assert f"${{X_{name}}}" in text
        monkeypatch.setenv(f"X_{name}", "exported")
    assert [row.split()[2] for row in cli("run", *file).out.splitlines()[1:]] == ["2", "1"]


def test_a_probe_reads_a_table_at_the_time_that_it_is_given(tmp_path):
    times = [NOW + timedelta(minutes=n) for n in (-900, -3, *range(100, 4000))]
    (tmp_path / "it.csv").write_text("Date,Value\n" + "".join(f"{at},1\n" for at in times))
    probe = Probe(Secrets({}), None, tmp_path, to_ms(NOW))
    assert probe.look(str(tmp_path / "it.csv"), None, {}).newest == to_ms(times[1])


def dated(days, name="date"):
    return [{name: day} for day in days]


@pytest.mark.parametrize(
    ("document", "says", "flags"),
    [
        ({"updated": "2026-05-04T08:00Z", "rows": [1, 2]}, "whole document", "--date updated"),
        ({"set": {"timestamp": 1777593600, "rows": [1, 2]}}, "whole document", "--no-date"),
        ([{"id": n, "at": "2026-05-04T08:00Z"} for n in range(5)], "every row", "--date at"),
        ([{"runtime": n} for n in (1990, 2010, 2004)], "numbers", "--no-date"),
        (dated(["1947-01-01", "1948-01-01"]), "before 1970", "--no-date"),
        (
            [{"date": day, "replies": dated([day.replace("-03-", "-04-")])} for day in DAYS],
            "--items @ --date date gives 2026-03-30",
            "--items @ --date date",
        ),
        (
            [{"order_date": day, "ship_date": day.replace("-03-", "-04-")} for day in DAYS],
            "--date ship_date gives 2026-04-30",
            "--date ship_date",
        ),
        (
            {"archive": dated(DAYS[:20]), "latest": dated(DAYS[27:])},
            "--items latest --date date gives 2026-03-30",
            "--items latest",
        ),
    ],
    ids=range(8),
)
def test_add_asks_for_a_flag_instead_of_guessing(cli, probe, tmp_path, document, says, flags):
    (tmp_path / "it.json").write_text(json.dumps(document))
    assert says in probe("it.json")["doubts"][0]
    assert "Unsure" in cli("probe", "it.json").out
    assert cli("add", "it.json").code == 2
    assert not (tmp_path / "bestbefore.toml").exists()
    assert cli("add", "it.json", *flags.split()).code == cli("run", "--strict").code == 0
    assert ("\ndate =" in (tmp_path / "bestbefore.toml").read_text()) == (flags != "--no-date")


@pytest.mark.parametrize(
    ("document", "warnings"),
    [
        ({"updated": "2026-05-04T08:00Z", "rows": dated(DAYS)}, 0),
        ([{"created_at": day, "updated_at": "2026-05-04"} for day in DAYS], 0),
        ([{"date": day, "time": f"{day}T10:00Z"} for day in DAYS], 0),
        ([{"t": 1777593600 + n} for n in range(5)], 0),
        ([{"year": year} for year in (2023, 2024, 2025)], 0),
        ([{"time": "2026-05-04T08:00Z"}], 0),
        ({"base": "EUR", "date": "2026-05-04", "rates": {"USD": 1.1}}, 1),
    ],
    ids=range(7),
)
def test_a_clear_document_draws_no_question(probe, tmp_path, document, warnings):
    (tmp_path / "it.json").write_text(json.dumps(document))
    found = probe("it.json")
    assert (found["doubts"], len(found["warnings"])) == ([], warnings)


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (b"BEGIN:VCALENDAR\nDTSTART:20260501\nEND:VCALENDAR\n", "ICS"),
        (b'<?xml version="1.0"?>\n<svg></svg>', "SVG"),
        (b"%PDF-1.7\n1 0 obj\n", "PDF"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "PNG"),
        (b"name: rates\nitems:\n  - at: 2026-05-01\n    value: 1\n", "YAML"),
        (random.Random(1).randbytes(5000), "binary"),
        (
            b"We are sorry, but the service is closed today.\nIt will be back as soon as we can.",
            "prose",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_refused_by_name(cli, tmp_path, body, name):
    (tmp_path / "it.txt").write_bytes(body)
    result = cli("add", "it.txt")
    assert (result.code, name in result.err) == (1, True)


def test_more_pages_are_told_of_and_do_not_stop_add(cli, probe, publisher):
    publisher.routes["/"] = {"next": f"{publisher.url}/?page=2", "results": dated(DAYS)}
    assert "more pages" in " ".join(probe(publisher.url)["warnings"])
    added = cli("add", publisher.url)
    assert (added.code, "more pages" in " ".join(added.out.split())) == (0, True)


def test_a_release_calendar_is_pointed_to_its_setting(cli, tmp_path):
    (tmp_path / "it.ics").write_text("BEGIN:VCALENDAR\nEND:VCALENDAR\n")
    assert "due = { ics = " in cli("add", "it.ics").err


def hourly(tmp_path, hours):
    now = datetime.now(UTC)
    items = [{"at": (now + timedelta(hours=hour, minutes=-5)).isoformat()} for hour in hours]
    (tmp_path / "it.json").write_text(json.dumps(items))
    return "it.json"


def test_the_least_budget_is_not_put_down_to_the_gaps(cli, tmp_path):
    assert "too few days to show a weekend" in cli("add", hourly(tmp_path, range(-40, 0))).out


def test_dates_in_the_future_are_counted(probe, tmp_path):
    (warning,) = probe(hourly(tmp_path, [*range(-24, 0), *range(3, 49)]))["warnings"]
    assert warning.startswith("It has 46 dates in the future")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("ftp://127.0.0.1/rates.csv", "ftp:// is not read"),
        ("file:///rates.csv", "file:// is not read"),
        ("feed://127.0.0.1/news", "feed:// is not read"),
        ("example.org/feed.xml", "start it with https://"),
        ("www.example.org", "start it with https://"),
    ],
)
def test_an_address_that_cannot_be_fetched_is_not_taken_for_something_else(cli, source, words):
    assert words in cli("add", source).err


def test_a_missing_file_is_not_taken_for_an_address(cli):
    assert "No such file" in cli("add", "rates.csv").err


def test_a_local_time_that_seems_to_lie_ahead_asks_for_its_zone(probe, tmp_path):
    in_tokyo = datetime.now(UTC) + timedelta(hours=9)
    (tmp_path / "it.json").write_text(json.dumps([{"at": f"{in_tokyo:%Y-%m-%d %H:%M}"}]))
    found = probe("it.json")
    assert ("--timezone" in found["warnings"][0], "--timezone" in found["doubts"][0]) == (
        True,
        True,
    )
    assert probe("it.json", "--timezone", "Asia/Tokyo")["doubts"] == []
