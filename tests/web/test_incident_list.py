import html
import re

import msgspec
import pytest

from bestbefore import run_seed
from bestbefore.dates.moments import HOUR, MINUTE
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.store.keys import lease_on, own_key
from bestbefore.store.protocol import Append
from bestbefore.verdict.records import HISTORY_LIMIT, Attempt
from bestbefore.web.views import CAUSE_WORDS, STATUS_WORDS
from tests.support import Reply, ms

FILE = """
[seeds.it]
json = "it.json"
date = "at"
every = "1m"
max_stale = "30m"
max_content_age = "9d"
"""


class Watched:
    """A served seed named `it`, with the steps that make its history."""

    def __init__(self, client, clock, folder):
        self.client, self.clock, self.file = client, clock, folder / "it.json"
        self.seed, self.store = client.state.config.seeds[0], client.state.config.store
        self.sweep = Sweeper(client.state, HOUR).sweep

    def run(self, day="2026-05-01"):
        self.file.write_text(f'[{{"at": "{day}"}}]' if day else "broken")
        return run_seed(self.seed, store=self.store, clock=self.clock)

    def page(self, query=""):
        reply = self.client.get(f"/seeds/it{query}")
        assert reply.status_code == 200
        return reply.text

    def section(self, name, query=""):
        return re.search(f'id="{name}">(.*?)</section>', self.page(query), re.S)[1]

    def incidents(self):
        return self.client.get("/api/history/it").json()["incidents"]

    def check(self):
        return self.client.get("/api/health?keys=it").json()["checks"]["it"]

    def append(self, runs):
        lease, key = lease_on(self.seed, 0), own_key(self.seed, "runs")
        self.store.acquire(lease, [])
        writes = [Append(key, msgspec.json.encode(run), HISTORY_LIMIT) for run in runs]
        assert self.store.commit(lease, writes)


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


@pytest.fixture
def it(served, clock, tmp_path):
    return Watched(served(FILE), clock, tmp_path)


def assert_agreement(it, status, cause):
    check, page = it.check(), it.page()
    assert (check["status"], check["cause"]) == (status, cause)
    open_ones = [(i["status"], i["cause"], i["reason"]) for i in it.incidents() if not i["until"]]
    titles = re.findall(r'class="incident open">\s*<h3>(.*?)<span class="lasted"', page, re.S)
    assert STATUS_WORDS[status].lower() in it.client.get("/badge/it.svg").text
    assert STATUS_WORDS[status] in page.partition('id="incidents"')[0]
    if cause is None:
        assert open_ones == titles == []
    else:
        assert open_ones == [(status, cause, check["reason"])]
        assert [text_of(t) for t in titles] == [f"{STATUS_WORDS[status]} {CAUSE_WORDS[cause]}"]


@pytest.mark.parametrize("sweeps", [True, False])
def test_the_list_agrees_with_the_present_before_and_after_each_sweep(it, clock, sweeps):
    for minutes, day, status, cause in [
        (0, None, "EMPTY", "job"),
        (1, "2026-04-20", "STALE_CONTENT", "publisher"),
        (5, None, "STALE_CONTENT", "publisher"),
        (1, "", "STALE_CONTENT", "fetch"),
        (40, None, "STALE_SEED", "job"),
        (1, "2026-04-20", "STALE_CONTENT", "publisher"),
        (1, "2026-05-01", "OK", None),
        (40, None, "STALE_SEED", "job"),
    ]:
        clock.advance(minutes=minutes)
        if day is not None:
            it.run(day)
        assert_agreement(it, status, cause)
        if sweeps:
            it.sweep()
            assert_agreement(it, status, cause)


def test_an_incident_is_a_timeline_and_ends_under_its_worst_status(it, clock):
    for minutes, day in [(0, "2026-04-20"), (40, None), (5, "2026-05-01")]:
        clock.advance(minutes=minutes)
        if day:
            it.run(day)
        it.sweep()
    (incident,) = it.incidents()
    assert incident["status"] == "STALE_SEED"
    assert [step["status"] for step in incident["steps"]] == ["STALE_CONTENT", "STALE_SEED"]
    assert re.search(
        r"lasted 45 minutes .*14:16 UTC Stale content.*14:56 UTC Stale job"
        r".*15:01 UTC Recovered",
        text_of(it.section("incidents")),
    )


def test_a_first_run_is_said_to_be_under_way_and_leaves_no_incident(it, clock):
    it.sweep()
    lease = lease_on(it.seed, ms(clock()))
    it.store.acquire(lease, [])
    for _ in range(2):
        clock.advance(seconds=10)
        assert (it.check()["status"], it.check()["reason"]) == (
            "EMPTY",
            "Its first run is under way.",
        )
        assert "First run under way" in it.page()
        assert CAUSE_WORDS["job"] not in it.page()
        assert "first run under way" in it.client.get("/badge/it.svg").text
        assert it.incidents() == []
        it.sweep()
    it.store.release(lease)
    it.run()
    for _ in range(2):
        assert it.incidents() == []
        it.sweep()
        clock.advance(minutes=1)
    assert '<rect class="critical"' not in it.page()
    (row,) = it.client.get("/api/scorecard").json()["rows"]
    assert not any(row["incidents"].values())


def test_a_first_run_that_comes_late_or_fails_is_an_incident(it, clock):
    it.sweep()
    clock.advance(minutes=31)
    it.run("")
    it.sweep()
    (incident,) = it.incidents()
    assert [step["cause"] for step in incident["steps"]] == ["job", "fetch"]


def test_a_short_stop_in_a_long_history_is_told_and_drawn(it, clock):
    it.run()
    for _ in range(160):
        it.sweep()
        clock.advance(hours=1)
    it.sweep()
    clock.advance(minutes=5)
    Sweeper(it.client.state, MINUTE).sweep()
    assert "Not observed for 5 minutes." in text_of(it.section("incidents"))
    (width,) = re.findall(r'<rect class="unknown"[^>]* width="([\d.]+)%"', it.page())
    assert float(width) >= 0.5


def test_a_run_with_a_failed_part_is_not_listed_as_clean(served, clock, tmp_path, publisher):
    publisher.routes |= {"/a": "[1]", "/b": Reply("no", 404)}
    text = f'[seeds.it]\njson.a = "{publisher.url}/a"\njson.b = "{publisher.url}/b"'
    it = Watched(served(text), clock, tmp_path)
    assert it.run().outcome == "published"
    assert re.search("Published, 1 part failed .* b: HTTP 404", text_of(it.section("runs")))
    publisher.routes["/b"] = "[2]"
    for _ in range(12):
        clock.advance(minutes=1)
        it.run()
    assert "Show the 1 with a failure" in it.section("runs")
    assert "b: HTTP 404" in it.section("runs", "?runs=failed")
    assert '<rect class="tick"' in it.page()
    runs = it.client.get("/api/history/it").json()["runs"]
    assert [run["failedParts"]["count"] for run in runs if "failedParts" in run] == [1]


def test_no_list_is_cut_without_an_offer_of_the_rest(it, clock):
    for _ in range(14):
        it.run()
        it.sweep()
        clock.advance(minutes=70)
        it.sweep()
        clock.advance(minutes=1)
    page = it.page()
    for name, says, marker in [
        ("incidents", "10 of 14 incidents", "<article"),
        ("runs", "12 of the 14", "Published"),
        ("gaps", "3 of 14 gaps", "(70 minutes)</li>"),
    ]:
        assert says in page
        assert f'href="?{name}=all#{name}"' in page
        assert it.section(name, f"?{name}=all").count(marker) == 14


def test_a_flapping_incident_shows_its_last_steps_and_offers_the_rest(it, clock):
    for day in ["2026-04-20", ""] * 4:
        clock.advance(minutes=1)
        it.run(day)
        it.sweep()
    assert "The last 6 of 8 statuses" in it.page()
    assert it.section("incidents", "?incidents=all").count("<li class=") == 8


def test_the_plot_of_a_frequent_seed_begins_with_its_oldest_kept_run(it, clock):
    for _ in range(48):
        it.sweep()
        clock.advance(hours=1)
    moments = [ms(clock()) - n * MINUTE for n in range(100, 0, -1)]
    it.append(Attempt(str(at), at, "published", fetched_at=at) for at in moments)
    it.run()
    assert "0.0" in re.findall(r'class="line" d="M([\d.]+) ', it.page())


@pytest.mark.parametrize("minutes", [0, 1, 3, 10, 721, 5761])
def test_no_axis_label_is_repeated(it, clock, minutes):
    it.run()
    clock.advance(minutes=minutes)
    axis = re.search('class="axis faint">(.*?)</div>', it.page())[1]
    assert len(set(re.findall("<span>(.*?)</span>", axis))) == 5


def test_actions_read_as_what_a_person_did(it, clock):
    now = ms(clock())
    it.append(
        [
            Attempt("1", now, "published", action="run"),
            Attempt("2", now, "kept", records=3, action="rollback"),
            Attempt("3", now, "published", action="accept"),
        ]
    )
    text = text_of(it.section("runs"))
    assert re.search(
        "Accepted by hand .* Rolled back to a copy with 3 records .* Run by hand: publ", text
    )
    assert "Failed" not in text
