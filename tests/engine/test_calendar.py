import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from bestbefore import open_store
from bestbefore.dates.moments import MINUTE, from_ms
from bestbefore.engine.due import due_at
from bestbefore.engine.run import run_seed
from bestbefore.monitor.report import health
from tests.support import Clock, Reply, Upstream, at, dated_seed, ms, shared
from tests.support.calendars import noons


@pytest.fixture
def seed(publisher):
    publisher.routes["/releases"] = noons(1, 5, 12)
    due = {"ics": f"{publisher.url}/releases.ics"}
    return dated_seed(Upstream(["2026-05-01T12:00Z"]), due=due, grace="1h", every="1d")


def test_it_is_fetched_every_six_hours(seed, run, check, clock, publisher):
    for _ in range(7):
        run(seed)
        clock.advance(hours=1)
    assert (len(publisher.requests), check(seed)["dueAt"]) == (2, ms("2026-05-05T12:00"))


@pytest.mark.parametrize(("days", "status"), [((1, 7, 12), "OK"), ((1, 5, 12), "STALE_CONTENT")])
def test_a_last_look_finds_a_moved_release(seed, run, check, clock, publisher, days, status):
    clock.now = at("2026-05-05T12:00")
    run(seed)
    publisher.routes["/releases"] = noons(*days)
    clock.advance(hours=1)
    run(seed)
    assert check(seed)["status"] == status


def test_a_miss_outlives_its_event(seed, run, check, clock, publisher):
    clock.now = at("2026-05-05T13:00")
    run(seed)
    publisher.routes["/releases"] = noons(12, 19)
    clock.advance(hours=7)
    run(seed)
    assert (check(seed)["status"], check(seed)["lateMin"]) == ("STALE_CONTENT", 480)


@pytest.mark.parametrize(("reply", "words"), [("<html>", "HTML"), (Reply("", 404), "404")])
def test_a_failure_keeps_the_last_good_copy(seed, run, check, clock, publisher, reply, words):
    run(seed)
    publisher.routes["/releases"] = reply
    clock.advance(hours=6)
    assert run(seed).outcome == "published"
    assert check(seed)["dueAt"] == ms("2026-05-05T12:00")
    assert words in check(seed)["warnings"][0]
    publisher.routes["/releases"] = noons(1, 5, 12, 26)
    clock.advance(minutes=15)
    run(seed)
    assert not check(seed).get("warnings")


def test_a_calendar_that_hangs_does_not_fail_the_run(seed, run, check, publisher):
    publisher.routes["/releases"] = publisher.hang
    assert run(seed.replace(timeout="1s")).outcome == "published"
    assert "calendar could not be read" in check(seed)["warnings"][0]


def test_it_is_fetched_though_the_data_fails(seed, run, check, clock, publisher):
    run(seed)
    seed.fetch.answer, publisher.routes["/releases"] = OSError("down"), noons(1, 7, 12)
    clock.advance(hours=6)
    assert (run(seed).outcome, check(seed)["dueAt"]) == ("kept", ms("2026-05-07T12:00"))


def test_another_calendar_starts_afresh(seed, run, check, publisher):
    run(seed)
    other = seed.replace(due={"ics": f"{publisher.url}/gone.ics"})
    run(other)
    assert check(other)["dueAt"] is None


def test_variables_apply_but_not_the_sources_headers(declare, run, publisher):
    publisher.routes = {"/data": [{"at": "2026-05-01T12:00Z"}], "/releases": noons(1, 5)}
    seed = declare(
        f'json = "{publisher.url}/data"',
        'date = "at"',
        'headers = { X-Key = "for the data" }',
        f'due = {{ ics = "{publisher.url}/releases-${{YEAR}}.ics" }}',
    )
    run(seed, env={"YEAR": "2026"})
    (request,) = [r for r in publisher.requests if "releases-2026" in r.path]
    assert "X-Key" not in request.headers


def test_the_mirror_applies(live, run, publisher):
    publisher.routes["/mirror/"] = noons(1, 5)
    (seed,) = live(f"""
        mirror = "{publisher.url}/mirror"
        [seeds.it]
        json = "absent.json"
        due = {{ ics = "{publisher.url.replace("http:", "https:")}/releases.ics" }}
    """).config.seeds
    run(seed)
    assert [request.path[:8] for request in publisher.requests] == ["/mirror/"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_it_is_saved(declare, tmp_path, monkeypatch, run, check, encoding):
    (tmp_path / "it.ics").write_bytes(noons(1, 5, 12).replace("Jobs", "Löhne").encode(encoding))
    (tmp_path / "it.json").write_text('[{"at": "2026-05-01T12:00Z"}]')
    seed = declare('json = "it.json"', 'date = "at"', 'due = { ics = "it.ics", match = "Löhne" }')
    monkeypatch.chdir(tmp_path.parent)
    run(seed)
    assert check(seed)["dueAt"] == ms("2026-05-05T12:00")


def jobs_reports():
    days = shared("histories/bls-employment-situation.txt").read_text().split()
    zone = ZoneInfo("America/New_York")
    recent = [datetime.fromisoformat(day) for day in days if "2022-12" <= day < "2025"]
    return [datetime.combine(day, time(8, 30), zone) for day in recent]


def first_alarm(publisher, releases, start, end):
    """Run when the planner says so, and return when the seed is first not OK, if ever."""
    clock, upstream = Clock(start), Upstream()
    due = {"ics": f"{publisher.url}/bls.ics", "match": "^Employment Situation$"}
    settings = {"grace": "1h", "every": "60d", "timezone": "America/New_York"}
    seed = dated_seed(upstream, due=due, max_content_age="200d", **settings)
    with open_store("sqlite:///:memory:") as store:
        while clock.now < end:
            upstream.answer = [one.isoformat() for one in releases if one <= clock.now]
            before = health([seed], store=store, at=clock.now).checks["news"]
            run_seed(seed, store=store, clock=clock)
            report = health([seed], store=store, at=clock.now)
            if report.overall != "ok" or (clock.now > start and before.status != "OK"):
                return ms(clock.now)
            clock.now = from_ms(due_at(seed, report.facts["news"].record, ms(clock.now)))
    return None


def test_the_jobs_report_raises_no_false_alarm(publisher):
    releases = jobs_reports()
    publisher.routes["/bls"] = shared("fleets/ics-bls.ics")
    assert len(releases) == 25
    assert first_alarm(publisher, releases, at("2022-12-10"), at("2024-12-31")) is None


@pytest.mark.parametrize("number", range(1, 25))
def test_a_withheld_jobs_report_is_noticed_within_61_minutes(publisher, number):
    releases = jobs_reports()
    # The other 295 events take most of the time to parse, and the test above has them.
    pieces = re.split(r"(?=BEGIN:VEVENT|END:VCALENDAR)", shared("fleets/ics-bls.ics").read_text())
    wanted = [piece for piece in pieces if "VEVENT" not in piece or "Employment Situation" in piece]
    publisher.routes["/bls"] = "".join(wanted)
    withheld, day = releases.pop(number), timedelta(days=1)
    start = max(releases[number - 1] - day, at("2022-12-10"))
    alarm = first_alarm(publisher, releases, start, withheld + day)
    assert 60 * MINUTE <= alarm - ms(withheld) <= 61 * MINUTE
