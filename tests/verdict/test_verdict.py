import json
from datetime import UTC, datetime, timedelta

import pytest

from bestbefore import Seed, health
from tests.support import NOW, Upstream, dated_seed, ms, put, shared

MINUTE = 60_000
STALE = {"newestItemAt": ms(NOW) - 15840 * MINUTE, "oldestItemAt": 1, "maxContentAgeMin": 12960}


def test_the_incident_and_then_a_dead_job(store, run, clock):
    seed = dated_seed(Upstream([clock.ago(days=11)] * 50), "diseaseOutbreaks", every="24h")
    clock.advance(minutes=-12)
    run(seed)
    report = health([seed], store=store, at=NOW).to_dict()
    assert report["checks"]["diseaseOutbreaks"] == {
        "status": "STALE_CONTENT",
        "severity": "degraded",
        "cause": "publisher",
        "reason": "The job ran 12 minutes ago, but the newest item is 11 days old"
        " (budget: 9 days).",
        "records": 50,
        "seedAgeMin": 12,
        "maxStaleMin": 2880,
        "contentAgeMin": 15840,
        "maxContentAgeMin": 12960,
        "newestItemAt": 1776953807000,
        "oldestItemAt": 1776953807000,
        "bestBefore": "2026-05-02T14:16:47Z",
        "lastRun": {"at": "2026-05-04T14:04:47Z", "outcome": "published"},
    }
    assert (report["overall"], report["problemKeys"]) == ("degraded", ["diseaseOutbreaks"])
    assert (len(report["statusCounts"]), report["statusCounts"]["STALE_CONTENT"]) == (10, 1)

    dead = health([seed], store=store, at=NOW + timedelta(days=3)).to_dict(compact=True)
    problem = dead["problems"]["diseaseOutbreaks"]
    assert (dead["overall"], problem["status"], problem["cause"]) == (
        "critical",
        "STALE_SEED",
        "job",
    )
    assert "14 days old" in problem["reason"]


@pytest.mark.parametrize(
    ("status", "settings", "meta", "data"),
    [
        ("SEED_ERROR", {}, {"status": "error"}, "[1]"),
        ("SEED_ERROR", {}, {"sourceState": "blocked"}, None),
        ("OK_CASCADE", {"cascade": "group"}, {}, None),
        ("EMPTY_ON_DEMAND", {"on_demand": True}, {"recordCount": 0}, "[]"),
        ("EMPTY", {}, {}, None),
        ("EMPTY", {}, {}, '"__WM_NEG__"'),
        ("EMPTY", {}, {}, "__WM_NEG__"),
        ("EMPTY_DATA", {}, {"recordCount": 0}, "[]"),
        ("STALE_SEED", {}, {"fetchedAt": ms(NOW) - 121 * MINUTE}, "[1]"),
        ("STALE_SEED", {}, {"fetchedAt": ms(NOW) + 61 * MINUTE}, "[1]"),
        ("STALE_SEED", {}, {"fetchedAt": None}, "[1]"),
        ("COVERAGE_PARTIAL", {"min_records": 6}, {}, "[1]"),
        ("STALE_CONTENT", {}, {}, '{"a":1234}'),
        ("STALE_CONTENT", {}, {"fetchedAt": str(ms(NOW)), "count": "7"}, "[1]"),
        ("STALE_CONTENT", {}, {"newestItemAt": ms(NOW) + 61 * MINUTE}, "[1]"),
        ("OK", {"allow_empty": True, "min_records": 6}, {"recordCount": 0}, "[]"),
        ("OK", {"max_content_age": "12d"}, {}, "[1]"),
    ],
)
def test_each_earlier_row_wins_over_stale_content(store, status, settings, meta, data):
    meta = {"fetchedAt": ms(NOW), "recordCount": 5} | STALE | meta
    put(store, {"seed:it": data, "seed-meta:it": meta, "seed:spare": "[1]"})
    report = health([Seed("it", **settings), Seed("spare", cascade="group")], store=store, at=NOW)
    assert report.to_dict()["checks"]["it"]["status"] == status


@pytest.mark.parametrize("meta", ["{", "[]", "7", '"text"'])
def test_an_unreadable_meta_is_an_error(store, check, meta):
    put(store, {"seed:it": "[1]", "seed-meta:it": meta})
    assert check(Seed("it"))["status"] == "SEED_ERROR"


def test_the_envelope_stands_in_for_a_missing_meta(store, check):
    put(store, {"seed:it": {"_seed": {"fetchedAt": ms(NOW), "recordCount": 3} | STALE, "data": []}})
    assert (check(Seed("it"))["status"], check(Seed("it"))["records"]) == ("STALE_CONTENT", 3)


def test_we_agree_with_the_recorded_keyspace(store):
    recorded = json.loads(shared("wire/keyspace.json").read_text())
    put(store, recorded["values"])
    seeds = [
        Seed(
            s["name"],
            key=s["key"],
            meta_key=s["metaKey"] or "none",
            max_stale=s["maxStaleMin"] and f"{s['maxStaleMin']}m",
            min_records=s["minRecords"],
            allow_empty=s["allowEmpty"],
            on_demand=s["onDemand"],
            cascade=min(s["name"], *s["cascade"]) if s["cascade"] else None,
        )
        for s in recorded["seeds"]
    ]
    now = datetime.fromtimestamp(recorded["now"] / 1000, UTC)
    checks = health(seeds, store=store, at=now).to_dict()["checks"]
    for name, theirs in recorded["theirs"].items():
        if theirs["status"] == "OK" and theirs["seedAgeMin"] is None:
            theirs["status"] = "STALE_SEED"  # with no fetchedAt anywhere, it is never OK here
        known = {field: value for field, value in theirs.items() if value is not None}
        assert {field: checks[name][field] for field in known} == known, name


@pytest.mark.parametrize(
    ("field", "status"), [("maxContentAgeMin", "STALE_CONTENT"), ("recordCount", "EMPTY_DATA")]
)
def test_a_negative_figure_counts_as_zero(store, check, clock, field, status):
    put(store, {"seed:it": "[1]", "seed-meta:it": {"fetchedAt": ms(clock()), field: -5}})
    assert check(Seed("it"))["status"] == status
