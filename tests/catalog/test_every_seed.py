"""Recorded responses where there are any; the other bodies are made up from the APIs' docs."""

import json
import logging

import pytest

from bestbefore import catalog
from bestbefore.store.keys import own_key
from tests.support import Reply, at, end_of, ms, shared, stored

KEYS = {"FRED_API_KEY": "fred-key-0123456789", "NASA_FIRMS_API_KEY": "firms-key-0123456789"}
GDP = "worldbank/gdp_all_2020-2024.json"
RECORDED = [
    ("climate_news", "feeds/guardian_rss2.xml", ms("2018-01-31T20:13:54"), 55),
    ("climate_news", "feeds/science_rss1.xml", ms("2017-06-15T17:29:47"), 69),
    ("news_digest", "feeds/heise_atom.xml", ms("2016-02-01T16:22"), 45),
    ("news_digest", "feeds/jn_latin1_rss2.xml", ms("2018-01-03T13:48"), 45),
    ("news_digest", "feeds/uol_portuguese_dates_rss.xml", ms("2018-09-24T22:42:40"), 45),
    ("economic_stress", "fred/dexcaus_observations.json", end_of("2026-03-13"), 6),
    ("power_losses", GDP, end_of("2024-12-31"), 209),
    ("fossil_electricity_share", GDP, end_of("2024-12-31"), 209),
    ("low_carbon_generation", GDP, end_of("2024-12-31"), 209),
    ("imf_growth", "imf/apdreo_all.json", end_of("2024-12-31"), 37),
    ("ecb_fx_rates", "ecb/exr_usd_jsondata.json", end_of("2026-10-13"), 1),
    ("earthquakes", "usgs/4.5_week_2020-10-10.geojson", ms("2020-10-10T13:14:57"), 91),
    ("market_quotes", "yahoo/chart_tsla.json", ms("2024-09-13T20:00"), 13),
    ("market_quotes", "yahoo/chart_inrx_null_close.json", ms("2024-09-14T03:30:16"), 13),
    ("wildfires", "firms/modis_global_24h_2023-08.csv", ms("2023-08-02T15:22"), 2000),
    ("wildfires", "firms/viirs_noaa21_bulk_5rows.csv", ms("2026-09-26T00:03"), 5),
]


@pytest.mark.parametrize(("name", "file", "newest", "records"), RECORDED)
def test_the_recorded_responses(
    built_in, publisher, run, check, clock, name, file, newest, records
):
    clock.now = at("2026-11-01")
    publisher.routes["/"] = shared(f"samples/{file}")
    seed = built_in(name)
    assert (run(seed, env=KEYS).error, check(seed)["records"]) == (None, records)
    assert check(seed)["newestItemAt"] // 1000 == newest // 1000


@pytest.mark.parametrize("name", catalog.NAMES)
@pytest.mark.parametrize("body", [{"error": "no"}, [{"message": ["no"]}], "<html>no", "No.", []])
def test_an_error_with_status_200_is_a_failed_fetch(built_in, publisher, run, name, body):
    publisher.routes["/"] = body
    result = run(built_in(name), env=KEYS)
    assert (result.outcome, "Error" in result.error) == ("failed", False)


@pytest.mark.parametrize("name", catalog.NAMES)
def test_it_polls_often_enough_and_never_expires(name):
    seed = catalog.built_in(name)
    budgets = [seed.max_content_age, seed.max_silence, *seed.max_part_age.values()]
    tightest = min(budget.span(ms("2026-05-05")) for budget in budgets if budget)
    assert seed.schedule.two_runs().ms <= min(seed.max_stale.ms, tightest / 2)
    assert seed.ttl is None


@pytest.mark.parametrize(
    ("name", "key"), list(zip(("economic_stress", "wildfires"), KEYS, strict=True))
)
def test_a_key_is_asked_for_and_never_shown(built_in, publisher, run, store, caplog, name, key):
    caplog.set_level(logging.DEBUG)
    publisher.routes["/"] = lambda request: Reply(f"bad request {request.path}", 400)
    seed = built_in(name)
    missing = run(seed, env={})
    assert (missing.misconfigured, key in missing.error) == (True, True)
    error = run(seed, env=KEYS).error
    assert any(KEYS[key] in request.path for request in publisher.requests)
    assert KEYS[key] not in f"{error} {caplog.text} {stored(store, own_key(seed, 'run'))}"


@pytest.mark.parametrize("name", ["economic_stress", "wildfires"])
def test_no_cut_of_an_answer_leaves_half_a_key(built_in, publisher, run, name):
    for padding in (85, 185, 285):
        publisher.routes["/"] = json.dumps(["x" * padding + key for key in KEYS.values()])
        assert "-key-" not in run(built_in(name), env=KEYS).error.replace("-key-0123456789", "")
