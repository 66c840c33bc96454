"""The brownout of July 2026, and each of the four ways in which it went wrong."""

import pytest

from bestbefore import run_seed
from bestbefore.catalog.gdelt_intel import TOPICS
from bestbefore.runtime.retry import Transient
from bestbefore.store.store import Store
from tests.support import Reply, at, ms, put, shared, stored
from tests.support.servers import Meddling

LAST_FRESH = dict.fromkeys(TOPICS, "07-01") | {"cyber": "07-12", "nuclear": "07-20"}


@pytest.fixture
def taken_over(built_in, store, clock):
    """The key as a JavaScript seeder left it, made up after the incident."""
    seed = built_in("gdelt_intel", 'timeout = "1s"')
    topics = [
        {
            "id": topic,
            "articles": [{"title": topic, "date": f"2026{day.replace('-', '')}T110000Z"}],
            "fetchedAt": f"2026-{day}T12:00:00.000Z",
        }
        for topic, day in LAST_FRESH.items()
    ]
    clock.now = at("2026-07-21T06:00")
    header = {"fetchedAt": ms(clock.ago(hours=6)), "recordCount": 6}
    put(store, {seed.key: {"_seed": header, "data": {"topics": topics}}})
    return seed, topics


def test_the_recorded_responses(built_in, publisher, run, check, store, clock):
    clock.now = at("2026-05-21T20:00")
    publisher.routes = {
        "artlist": shared("samples/gdelt/artlist_2026-05.json"),
        "TimelineTone": shared("samples/gdelt/timeline_tone.json"),
        "TimelineVol": shared("samples/gdelt/timeline_volume.json"),
    }
    topics = run(seed := built_in("gdelt_intel")).data["topics"]
    assert [(len(t["articles"]), *t) for t in topics] == [
        (10, "id", "articles", "fetchedAt", "route")
    ] * 6
    assert (check(seed)["status"], check(seed)["contentAgeMin"]) == ("OK", 30)
    assert (check(seed)["records"], check(seed)["maxStaleMin"]) == (6, 720)

    timeline = stored(store, "gdelt:intel:tone:cyber")
    assert len(timeline["data"]["data"]) == 330
    publisher.routes["TimelineTone"] = Reply(shared("samples/gdelt/error_rate_limited.txt"), 429)
    clock.advance(hours=4)
    assert run(seed).data["topics"][0]["fetchedAt"] == "2026-05-22T00:00:00.000Z"
    assert stored(store, "gdelt:intel:tone:cyber") == timeline


def test_hanging_topics_and_a_read_that_times_out(taken_over, publisher, store, clock, caplog):
    seed, topics = taken_over
    publisher.routes["/"] = publisher.hang
    faults = [Transient("it timed out")]

    def meddle(name, call):
        if faults:
            raise faults.pop()
        return call()

    result = run_seed(seed, store=Store(Meddling(store.backend, meddle)), clock=clock)
    assert (result.outcome, result.data["topics"]) == ("published", topics)
    assert "read the previous state (it timed out)" in caplog.text


@pytest.mark.parametrize("answer", ["{}", "Your query was too short.", Reply("Slow down", 429)])
def test_republished_topics_are_no_fresher(taken_over, publisher, run, check, answer):
    seed, topics = taken_over
    publisher.routes["/"] = answer
    assert run(seed).data["topics"] == run(seed).data["topics"] == topics
    found = check(seed)
    assert (found["seedAgeMin"], found["status"], found["cause"]) == (0, "STALE_CONTENT", "fetch")
    assert found["staleParts"] == [topic for topic in TOPICS if topic != "nuclear"]
