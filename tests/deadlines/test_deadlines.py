import json
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

from bestbefore import ConfigError, FetchError, Seed, run_seed
from bestbefore.dates.moments import iso
from bestbefore.engine.due import due_at, is_due, jittered
from bestbefore.engine.scheduler import last_runs
from bestbefore.model.deadline import Arrival
from bestbefore.monitor.report import report_on
from bestbefore.monitor.sweeper import Sweeper
from tests.support import Upstream, at, ms, put

NEW_YORK = {"timezone": "America/New_York"}


def short(moment):
    return iso(moment)[5:16]


@pytest.mark.parametrize(
    ("settings", "arrived", "opens", "due"),
    [
        ({"due": "0 6 * * *"}, "2026-05-04T05:00", "05-04T18:00", "05-05T06:00"),
        ({"due": "0 6 * * *"}, "2026-05-04T18:00", "05-05T18:00", "05-06T06:00"),
        ({"due": "0 6 * * *", "early": "4h"}, "2026-05-04T19:00", "05-05T02:00", "05-05T06:00"),
        ({"due": "0 6 * * 1-5"}, "2026-05-08T05:00", "05-08T18:00", "05-11T06:00"),
        ({"due": "0 6 * * MON,FRI"}, "2026-05-08T05:00", "05-09T18:00", "05-11T06:00"),
        ({"due": "0 6 * * *", "calendar": "ECB"}, "2026-04-02T05:00", "04-02T18:00", "04-07T06:00"),
        ({"due": "0 6 1 * *", "calendar": "US"}, "2026-07-01T05:00", "07-17T18:00", "08-03T06:00"),
        (
            {"due": "30 8 * * THU", "calendar": "US"} | NEW_YORK,
            "2026-11-19T13:30",
            "11-23T13:30",
            "11-27T13:30",
        ),
        ({"due": "30 8 * * *"} | NEW_YORK, "2026-03-07T13:30", "03-08T01:00", "03-08T12:30"),
        ({"due": "30 8 * * *"} | NEW_YORK, "2026-10-31T12:30", "11-01T01:00", "11-01T13:30"),
        (
            {"due": "30 2 * * *", "timezone": "Europe/Berlin"},
            "2026-10-25T01:10",
            "10-25T13:00",
            "10-26T01:30",
        ),
        (
            {"due": ["2026-05-10", "2026-05-06 08:30"]} | NEW_YORK,
            "2026-05-06T12:00",
            "05-08T20:14",
            "05-11T03:59",
        ),
    ],
)
def test_the_first_window_that_is_not_met(settings, arrived, opens, due):
    window = Seed("it", **settings).deadline.pending(Arrival(ms(arrived), seen=True))
    assert (short(window.opens), short(window.due)) == (opens, due)


@pytest.fixture
def timeline(run, check, clock):
    """Runs a seed at each moment on the answer beside it, and gives its last check."""

    def play(*steps, **settings):
        upstream = Upstream()
        play.seed = Seed(
            "it", fetch=upstream, **{"content_dates": list, "max_stale": "30d"} | settings
        )
        for moment, answer in steps:
            clock.now = at(moment)
            if answer is not None:
                upstream.answer = answer
                run(play.seed)
        return check(play.seed)

    return play


CLAIMS = {"due": "30 8 * * THU", "grace": "1h"} | NEW_YORK
ON_TIME = ("2026-04-30T12:31", ["2026-04-30T12:30Z"])


def test_a_miss_is_told_in_the_publishers_time_until_the_release_comes(timeline):
    late = timeline(ON_TIME, ("2026-05-07T15:30", ON_TIME[1]), **CLAIMS)
    assert (
        late["reason"]
        == "It was due at 08:30 New York time, and is 3 hours late. The job ran just now."
    )
    assert (late["status"], late["cause"], late["lateMin"]) == ("STALE_CONTENT", "publisher", 180)
    assert (late["dueAt"], late["bestBefore"]) == (ms("2026-05-07T12:30"), "2026-05-07T13:30:00Z")
    assert timeline(("2026-05-20T00:00", ON_TIME[1]), **CLAIMS)["dueAt"] == late["dueAt"]
    come = timeline(("2026-05-21T13:00", ["2026-05-21T12:59Z"]), **CLAIMS)
    assert (come["status"], come["lateMin"], come["dueAt"]) == ("OK", None, ms("2026-05-28T12:30"))


@pytest.mark.parametrize(
    ("moment", "answer", "cause"),
    [
        ("13:29", ON_TIME[1], None),
        ("13:32", None, None),
        ("13:33", None, "job"),
        ("13:30", FetchError("down"), "fetch"),
        ("13:30", ON_TIME[1], "publisher"),
    ],
)
def test_only_a_good_run_after_the_grace_blames_the_publisher(timeline, moment, answer, cause):
    assert timeline(ON_TIME, (f"2026-05-07T{moment}", answer), **CLAIMS)["cause"] == cause


@pytest.mark.parametrize(
    ("newest", "status", "warns"),
    [
        ("2026-05-05T02:00Z", "OK", False),
        ("2026-05-04T11:00Z", "STALE_CONTENT", False),
        ("2026-05-04", "OK", False),
        ("2026-05-03", "STALE_CONTENT", False),
        ("2026-04", "OK", True),
    ],
)
def test_the_first_run_goes_by_the_newest_item(timeline, newest, status, warns):
    found = timeline(("2026-05-05T07:00", [newest]), due="0 6 * * *")
    assert (found["status"], "is judged is 2026-05-06T06:00" in str(found.get("warnings"))) == (
        status,
        warns,
    )
    found = timeline(("2026-05-06T07:00", [newest]), due="0 6 * * *")
    assert (found["status"], "warnings" in found) == ("STALE_CONTENT", False)


def test_a_day_between_two_windows_decides_nothing(timeline):
    found = timeline(("2026-05-07T15:00", ["2026-05-01"]), **CLAIMS)
    assert (found["status"], len(found["warnings"])) == ("OK", 1)


def test_four_oclock_on_the_next_business_day(timeline):
    settings, day = {"due": "0 16 * * 1-5", "calendar": "ECB"}, ["2025-04-17"]
    assert (
        timeline(("2025-04-17T16:30", day), ("2025-04-22T09:00", day), **settings)["status"] == "OK"
    )
    assert timeline(("2025-04-22T16:01", day), **settings)["status"] == "STALE_CONTENT"


@pytest.mark.parametrize(("met_by", "status"), [("advance", "STALE_CONTENT"), ("change", "OK")])
def test_a_revision_meets_it_only_if_changes_count(timeline, met_by, status):
    settings = {"due": "0 6 * * *", "met_by": met_by, "ignore": ["at"]}
    settings["content_dates"] = lambda data: ["2026-05-04T05:00Z"]
    steps = [("2026-05-04T06:00", {"v": 1, "at": 1}), ("2026-05-05T06:00", {"v": 2, "at": 2})]
    assert timeline(*steps, ("2026-05-05T07:00", {"v": 2, "at": 3}), **settings)["status"] == status
    assert (
        timeline(("2026-05-06T06:00", {"v": 2, "at": 4}), **settings)["status"] == "STALE_CONTENT"
    )


@pytest.mark.parametrize(
    ("now", "status", "words"),
    [
        ("2026-05-05T07:00", "OK", None),
        ("2026-06-05T07:00", "OK", "runs out at 2026-07-05"),
        ("2026-07-05T05:30", "OK", "runs out at 2026-07-05"),
        ("2026-07-05T07:00", "STALE_CONTENT", "has run out"),
    ],
)
def test_a_list_warns_before_it_runs_out_and_is_stale_after(now, status, words, timeline):
    due = [f"2026-0{month}-05 06:00" for month in (5, 6, 7)]
    found = timeline((now, [f"{now[:10]}T05:00Z"]), due=due)
    assert (found["status"], found["cause"]) == (status, None if status == "OK" else "fetch")
    assert (
        words in f"{found.get('warnings')} {found['reason']}" if words else "warnings" not in found
    )


@pytest.mark.parametrize("spelling", ["2026-05-0{}T05:50Z", "2026-05-0{}"])
def test_our_outage_hides_no_miss(spelling, timeline):
    """We are down from 05:00 to 19:00, and the next window opens at 18:00."""
    third, fourth = [spelling.format(3)], [spelling.format(4)]
    steps = [("2026-05-03T06:00", third), ("2026-05-04T05:00", third), ("2026-05-04T19:00", fourth)]
    assert timeline(*steps, due="0 6 * * *")["status"] == "OK"
    found = timeline(("2026-05-05T06:01", fourth), due="0 6 * * *")
    assert (found["status"], found["cause"]) == ("STALE_CONTENT", "publisher")


def test_a_release_that_came_early_in_our_outage_meets_its_deadline(timeline):
    old, early = ["2026-05-03T05:50Z"], ["2026-05-04T05:50Z", "2026-05-04T18:30Z"]
    steps = [("2026-05-03T06:00", old), ("2026-05-04T19:00", early), ("2026-05-05T06:01", early)]
    assert timeline(*steps, due="0 6 * * *")["status"] == "OK"


def test_items_that_are_dated_long_before_they_come_meet_their_deadlines(timeline):
    def until(day):
        return [f"2026-05-{day - 2:02}T00:01Z"]

    steps = [("2026-05-03T06:00", until(3)), ("2026-05-03T17:59", until(3))]
    steps += [("2026-05-04T06:00", until(4)), ("2026-05-05T06:01", until(4))]
    assert timeline(*steps[:3], due="0 6 * * *")["status"] == "OK"
    assert timeline(steps[3], due="0 6 * * *")["status"] == "STALE_CONTENT"
    steps = [("2026-05-06T05:00", until(4)), ("2026-05-06T06:01", until(6))]
    assert timeline(*steps, due="0 6 * * *")["status"] == "OK"


def test_an_outage_of_a_watched_seed_s_job_hides_no_miss(live, clock):
    state = live('[seeds.it]\ndue = "0 6 * * *"\nmax_stale = "9d"')
    for now, day in (("03T06:00", 3), ("04T19:00", 4), ("05T06:01", 4)):
        clock.now = at(f"2026-05-{now}")
        meta = {"fetchedAt": ms(clock()), "newestItemAt": ms(f"2026-05-0{day}T05:50")}
        put(state.config.store, {"seed:it": [1], "seed-meta:it": meta})
        Sweeper(state, 1).sweep()
    assert report_on(state.config, at=clock()).checks["it"].late_min == 1


def test_it_runs_when_the_deadline_needs_it(run, store, clock):
    seed = Seed("it", fetch=Upstream(ON_TIME[1]), content_dates=list, every="30d", **CLAIMS)
    clock.now, runs = at(ON_TIME[0]), []
    for _ in range(30):
        run(seed)
        ((_, record),) = last_runs([seed], store)
        runs.append(due := due_at(seed, record, ms(clock())))
        assert (jittered(seed, record, ms(clock())), is_due(seed, record, due - 1)) == (due, False)
        clock.now = datetime.fromtimestamp(due / 1000, UTC)
    assert list(map(short, runs[:5])) == [
        "05-04T00:29",
        "05-07T12:30",
        "05-07T13:30",
        "05-07T13:35",
        "05-07T13:40",
    ]
    assert runs[-1] - runs[-2] == 3_600_000


@pytest.mark.parametrize(("loaded_hours_before", "code"), [(4, 0), (19, 1)])
def test_the_gate_judges_a_table_on_an_empty_store(
    cli, configure, tmp_path, loaded_hours_before, code
):
    due = datetime.now(UTC) - timedelta(hours=1)
    with sqlite3.connect(tmp_path / "dw.db") as db:
        db.execute(
            "create table t as select ? as at", [str(due - timedelta(hours=loaded_hours_before))]
        )
    db.close()
    table = 'sql = "sqlite:///dw.db"\nquery = "select max(at) as at from t"\ndate = "at"'
    configure(f'[seeds.t]\n{table}\ndue = "{due.minute} {due.hour} * * *"')
    done = cli("check", "--run", "--strict")
    assert (done.code, " late=6" in done.out) == (code, bool(code))


def test_a_table_is_due_at_six_whenever_it_loaded_the_day_before(timeline):
    monday = ["2026-05-04T02:00Z"]
    assert timeline(("2026-05-04T06:00", monday), due="0 6 * * *")["status"] == "OK"
    assert timeline(("2026-05-05T06:00", monday), due="0 6 * * *")["status"] == "STALE_CONTENT"
    found = timeline(("2026-05-05T11:05", ["2026-05-05T11:00Z"]), due="0 6 * * *")
    assert (found["status"], found["dueAt"]) == ("OK", ms("2026-05-06T06:00"))


@pytest.mark.parametrize(
    ("dates", "status"),
    [({}, "STALE_SEED"), ({"newestItemAt": ms("2026-05-01T05:00")}, "STALE_CONTENT")],
)
def test_a_watched_seed(store, check, clock, dates, status):
    seed = Seed("it", due="0 6 * * 1-5")
    put(store, {seed.key: "[1]", seed.meta_key: {"fetchedAt": ms("2026-05-01T05:30")} | dates})
    assert (check(seed)["status"], check(seed)["maxStaleMin"]) == (status, 6 * 1440)
    clock.now = at("2026-05-04T05:59")
    assert check(seed)["status"] == "OK"


def test_pages_the_badge_and_metrics_show_it(served, tmp_path, clock):
    client = served('[seeds.it]\njson = "it.json"\ndate = "at"\ndue = "0 11 * * *"')
    (tmp_path / "it.json").write_text(json.dumps([{"at": "2026-05-03T10:00Z"}]))
    for hours in (-1, 1):
        clock.advance(hours=hours)
        run_seed(client.state.config.seeds[0], store=client.state.config.store, clock=clock)
    assert "stale content · 3h late" in client.get("/badge/it.svg").text
    assert "due: 3h late" in client.get("/").text
    assert (
        "Deadline over time: at most 28h, against a budget of 25h" in client.get("/seeds/it").text
    )
    assert 'bestbefore_seed_late_seconds{seed="it"} 11820.0' in client.get("/metrics").text


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"due": "08:30"}, "cron line"),
        ({"due": []}, "list such as"),
        ({"due": ["soon"]}, "no day or time"),
        ({"due": "https://example.org/releases.ics"}, "{ ics = "),
        ({"due": "2027-01-13 08:30"}, "a list such as"),
        ({"due": at("2027-01-13T08:30")}, "goes in a list"),
        ({"due": {"ics": "x", "match": "("}}, "regular expression"),
        ({"due": {"url": "x"}}, "ics"),
        ({"grace": "1h"}, "goes with a deadline"),
        ({"due": "0 6 * * *", "met_by": "revision"}, "change"),
    ],
)
def test_a_wrong_deadline_is_refused(settings, says):
    with pytest.raises(ConfigError, match=says):
        Seed("it", **settings)


@pytest.mark.parametrize("spelling", ["2026-05-{:02}", "2026-05-{:02}T05:00Z"])
@pytest.mark.parametrize("skipped", [3, 5])
def test_a_job_that_skips_a_day_does_not_stay_late(spelling, skipped, served, clock):
    """It reports yesterday's date, ten minutes before it is due."""
    client, statuses = served('[seeds.it]\ndue = "0 6 * * *"\nmax_stale = "9d"'), {}
    for day in range(2, 9):
        clock.now = at(f"2026-05-{day:02}T05:50")
        if day != skipped:
            client.post("/api/report/it", json={"newestItemAt": spelling.format(day - 1)})
        clock.advance(hours=1)
        statuses[day] = client.get("/api/health").json()["checks"]["it"]["status"]
    # Until an advance has been seen, nothing tells how long its items take to appear.
    well_from = 6 if skipped == 5 else 5
    assert statuses[skipped] == "STALE_CONTENT"
    assert {statuses[day] for day in range(well_from, 9)} == {"OK"}


def test_our_outage_blames_no_punctual_publisher_whose_items_lag(timeline):
    steps = [(f"2026-05-0{day}T06:00", [f"2026-05-0{day - 1}T00:01Z"]) for day in (2, 3, 4, 7)]
    assert timeline(*steps, ("2026-05-07T12:00", None), due="0 6 * * *")["status"] == "OK"


def test_a_late_release_that_we_saw_come_meets_the_window_that_it_came_in(timeline):
    looks = [("02T05:00", 1), ("03T05:00", 2), ("05T04:00", 2), ("05T05:00", 3), ("05T06:01", 3)]
    steps = [(f"2026-05-{now}", [f"2026-05-0{day}"]) for now, day in looks]
    assert timeline(*steps, due="0 6 * * *")["status"] == "OK"


def test_a_list_that_has_not_begun_says_so(timeline):
    found = timeline(("2026-05-04T06:00", ["2025-03-01T12:00Z"]), due=["2026-11-13", "2026-12-13"])
    assert "no deadline judges it until then" in found["warnings"][0]


def test_a_first_run_that_proves_nothing_says_so_until_the_first_deadline(timeline):
    (warning,) = timeline(("2026-05-07T11:00", ["2026-04-23"]), **CLAIMS)["warnings"]
    assert "No advance has been seen yet" in warning
