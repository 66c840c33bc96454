import json

import pytest

from tests.support import NOW, at, end_of, ms, rss, shared, stored

FIELDS = {
    *("id", "disease", "location", "countryCode", "alertLevel", "summary"),
    *("sourceUrl", "sourceName", "publishedAt", "lat", "lng", "cases"),
}


@pytest.fixture
def seed(built_in):
    return built_in("disease_outbreaks")


def test_the_recorded_responses(seed, publisher, run, check, store):
    publisher.routes["who.int"] = shared("samples/who/don_2024-10.json")
    publisher.routes["tracker"] = shared("samples/thinkglobalhealth/alerts_literal_2026-04-22.txt")
    outbreaks = run(seed).data["outbreaks"]
    assert check(seed)["newestItemAt"] == end_of("2026-04-21")
    assert (check(seed)["status"], check(seed)["cause"]) == ("STALE_CONTENT", "publisher")
    assert (check(seed)["maxStaleMin"], check(seed)["maxContentAgeMin"]) == (2880, 12960)
    assert all(set(item) == FIELDS for item in stored(store, seed.key)["data"]["outbreaks"])
    assert len({item["id"] for item in outbreaks}) == len(outbreaks)

    who = {(o["disease"], o["countryCode"]): o for o in outbreaks if o["sourceName"] == "WHO"}
    assert (len(who), len(outbreaks)) == (18, 168)
    assert who["Marburg virus disease", "RW"]["sourceUrl"].endswith("news/item/2024-DON540")
    assert {("Mpox", "CD"), ("West Nile virus", "BB"), ("Avian Influenza A(H9N2)", "")} < set(who)


def test_a_stalled_tracker_shows_as_old(seed, publisher, run, check, clock):
    publisher.routes["tracker"] = shared("samples/thinkglobalhealth/alerts_literal_2026-08-19.txt")
    clock.now = at("2028-01-01")
    run(seed)
    assert check(seed)["newestItemAt"] == end_of("2026-08-16")
    assert check(seed)["oldestItemAt"] >= end_of("2026-05-18")


def test_the_eval_form_beside_another_array(seed, publisher, run):
    alert = {"Alert_ID": "1", "country": "Peru", "date": "5/4/2026", "cases": "4,709"}
    alert |= {"summary": 'An "outbreak" 🦠 }]'}
    program = json.dumps(f"var res = {json.dumps([alert, alert], indent=1)}")
    publisher.routes["tracker"] = f'var y=[{{country:"Peru",year:"2020"}}];eval({program})'
    (item,) = run(seed).data["outbreaks"]
    assert (item["cases"], item["countryCode"], item["alertLevel"]) == (4709, "PE", "alert")
    assert (item["summary"], item["publishedAt"]) == (alert["summary"], ms(NOW))


def test_an_undated_item_gets_the_fetch_time_and_is_never_fresh(seed, publisher, run, check):
    publisher.routes["cdc.gov"] = rss(("Cholera in Haiti", ""), ("New director named", NOW))
    (item,) = run(seed).data["outbreaks"]
    assert (item["publishedAt"], item["disease"], set(item)) == (ms(NOW), "Cholera", FIELDS)
    assert (check(seed)["status"], check(seed)["newestItemAt"]) == ("STALE_CONTENT", None)
