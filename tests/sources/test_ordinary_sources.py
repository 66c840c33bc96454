"""Sources as they really are, which must neither fail nor look fresher than they are."""

import resource
import subprocess
import sys
from datetime import UTC
from urllib.parse import parse_qs

import duckdb
import pytest

from bestbefore.dates.ics import due_moments
from tests.support import NOW, Reply, Upstream, dated_seed, end_of, ms


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("2026-05-04.csv", "1", "OK"),
        ("2026-05-04/_SUCCESS", "", "OK"),
        ("2026-05-04.done", "", "OK"),
        ("2026-05-04/_STARTED", "", "STALE_CONTENT"),
        ("2026-05-04.tmp/a.csv", "1", "STALE_CONTENT"),
        ("2026-05-04.csv.6eF3a9Bc", "1", "STALE_CONTENT"),
        ("2026-05-04/export", "", "STALE_CONTENT"),
        ("2026-05-04.csv", "", "STALE_CONTENT"),
        ("2026-05-04.csv.part", "1", "STALE_CONTENT"),
        ("2026-05-04.csv.crdownload", "1", "STALE_CONTENT"),
        (".2026-05-04.csv.Ab3xQz", "1", "STALE_CONTENT"),
        ("2026-05-04/_temporary/0/part-0.csv", "1", "STALE_CONTENT"),
    ],
)
def test_only_a_finished_file_makes_a_folder_fresh(
    name, content, status, declare, run, check, tmp_path
):
    for path, text in (("2026-04-01.csv", "1"), (name, content)):
        (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / path).write_text(text)
    run(seed := declare('files = "in"', 'date = "name"', 'max_content_age = "2d"'))
    assert check(seed)["status"] == status


@pytest.mark.parametrize("mark", "-/.")
@pytest.mark.parametrize("kind", ["json", "table"])
def test_short_dates_that_may_start_with_their_year(mark, kind, declare, run, check, cli, tmp_path):
    dates = [mark.join(["24", "11", f"{day:02}"]) for day in range(1, 27)]
    rows = "".join(f"{date},1\n" for date in dates)
    text = str([{"at": d} for d in dates]).replace("'", '"') if kind == "json" else f"at,n\n{rows}"
    (tmp_path / "dates").write_text(text)
    lines = f'{kind} = "dates"', 'date = "at"', 'max_content_age = "9d"'
    run(seed := declare(*lines))
    found = check(seed)
    assert (found["status"], found["cause"], found["newestItemAt"]) == (
        "STALE_CONTENT",
        "fetch",
        None,
    )
    year_first = f"%y{mark}%m{mark}%d"
    assert year_first in found["warnings"][0]
    assert cli("add", "dates").code == 2
    run(seed := declare(*lines, f'date_format = "{year_first}"'))
    assert check(seed)["newestItemAt"] == end_of("2024-11-26")


@pytest.mark.parametrize(
    ("dates", "has_doubt"),
    [
        (["20/04/26", "21/04/26"], True),
        (["20/04/26", "30/04/26"], False),
        (["20.04.99", "21.04.26"], False),
    ],
)
def test_short_dates_that_end_in_their_year(dates, has_doubt, run, check):
    run(seed := dated_seed(Upstream(dates), max_content_age="30d"))
    assert (check(seed)["status"], "warnings" in check(seed)) == ("OK", has_doubt)


@pytest.mark.parametrize(("has_length", "outcome"), [(True, "published"), (False, "failed")])
def test_a_page_without_its_optional_end(has_length, outcome, declare, run, publisher):
    page = "<html><head><title>News</title></head><body><ul><li>4 May 2026</li></ul>"
    unframed = f"HTTP/1.0 200 OK\r\n\r\n{page}".encode()
    publisher.routes["/"] = page if has_length else lambda r: r.wfile.write(unframed) and None
    assert run(declare(f'html = "{publisher.url}"', 'items = "li"')).outcome == outcome


def test_look_back_goes_on_after_a_403(declare, run, publisher):
    publisher.routes = {"/2026-05-02": [1], "/": Reply("<Error>AccessDenied</Error>", 403)}
    place = f'json = "{publisher.url}/{{today:%Y-%m-%d}}"'
    assert "403" in run(declare(place, "look_back = 1")).error
    assert run(declare(place, "look_back = 3")).data == [1]


def test_oauth_sends_further_fields(declare, run, publisher):
    publisher.routes = {"/token": {"access_token": "a-token"}, "/": [1]}
    client = f'token_url = "{publisher.url}/token", client_id = "me", client_secret = "s3cret"'
    oauth = f'oauth = {{ {client}, audience = "https://api.example", scope = "a b" }}'
    assert run(declare(f'json = "{publisher.url}/data"', oauth)).outcome == "published"
    sent = {
        "grant_type": ["client_credentials"],
        "audience": ["https://api.example"],
        "scope": ["a b"],
    }
    assert parse_qs(publisher.requests[0].body.decode()) == sent


def test_a_duckdb_file_is_beside_the_configuration(declare, run, tmp_path, monkeypatch):
    seed = declare('sql = "duckdb:///wh.duckdb"', 'query = "select * from t"')
    writer = declare('sql = "duckdb:///wh.duckdb"', 'query = "delete from t"')
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    assert "there is no database" in run(seed).error
    assert list(tmp_path.rglob("*.duckdb")) == []
    duckdb.connect(tmp_path / "wh.duckdb").execute("create table t as select 1").close()
    assert run(seed).records == 1
    assert "read-only" in run(writer).error


@pytest.mark.parametrize(
    ("start", "moment"),
    [("20260507T083000", "2026-05-07T12:30"), ("20260507T083000Z", "2026-05-07T08:30")],
)
@pytest.mark.parametrize("zone", ["America/New_York", "Eastern Standard Time"])
def test_a_calendar_s_own_time_zone(start, moment, zone):
    event = f"BEGIN:VEVENT\nUID:1\nDTSTART:{start}\nEND:VEVENT"
    text = f"BEGIN:VCALENDAR\nX-WR-TIMEZONE:{zone}\n{event}\nEND:VCALENDAR"
    assert due_moments(text.encode(), None, UTC, ms(NOW)) == (ms(moment),)


@pytest.mark.parametrize("before", [None, "[seeds.other]\n"])
def test_add_on_a_full_disk_leaves_the_file_as_it_was(before, tmp_path):
    (tmp_path / "it.json").write_text("[1, 2]")
    file = tmp_path / "bestbefore.toml"
    if before:
        file.write_text(before)
    done = subprocess.run(
        [sys.executable, "-B", "-m", "bestbefore", "add", "it.json", "--no-date"],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30, 30)),
    )
    assert (done.returncode, b"cannot be written" in done.stderr) == (2, True)
    assert (file.read_text() if file.exists() else None) == before


def test_a_folder_with_only_an_unfinished_file_is_a_stale_part(declare, run, check, tmp_path):
    for name in ("eu/2026-05-04.csv", "us/2026-05-04.csv.part"):
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        (tmp_path / "in" / name).write_text("1")
    lines = 'date = "name"', 'group_by = "folder"', 'max_part_age = "2d"'
    run(seed := declare('files = "in"', *lines))
    assert check(seed)["staleParts"] == ["us"]


def test_a_hidden_marker_that_is_asked_for_counts(declare, run, check, tmp_path):
    (tmp_path / ".done-2026-05-04").touch()
    run(seed := declare('files = ".done*"', 'date = "name"', 'max_content_age = "2d"'))
    assert check(seed)["status"] == "OK"
