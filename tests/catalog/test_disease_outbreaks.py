import json

import pytest

from tests.support import NOW, Reply, at, end_of, ms, put, rss, shared, stored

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


def test_a_failing_source_keeps_its_items_and_warns(seed, publisher, run, check, clock):
    publisher.routes["cdc.gov"] = rss(("Cholera in Haiti", NOW))
    first = run(seed).data
    clock.advance(hours=6)
    publisher.routes = {"outbreaknewstoday": rss(("Measles in Peru", clock()))}
    assert run(seed).data["outbreaks"][1:] == first["outbreaks"]
    assert (check(seed)["status"], check(seed)["contentAgeMin"]) == ("OK", 0)
    assert any(warning.startswith("CDC began to fail") for warning in check(seed)["warnings"])


def test_another_writers_items_are_taken_over_without_its_invented_dates(
    seed, run, check, store, publisher
):
    publisher.routes["/"] = Reply("down", 503)
    item = dict.fromkeys(FIELDS, "") | {"sourceName": "WHO"}
    items = [item | {"disease": str(n), "publishedAt": ms(NOW) - n * 10**9} for n in (0, 1)]
    put(store, {seed.key: {"outbreaks": items, "fetchedAt": ms(NOW)}})
    assert run(seed).records == 2
    assert check(seed)["newestItemAt"] == ms(NOW) - 10**9


def test_a_frozen_feeds_future_item_does_not_ripen(seed, publisher, run, check, clock):
    items = [("Cholera in Haiti", clock.ago(days=days)) for days in (1, -20)]
    publisher.routes["cdc.gov"] = rss(*items, ("Measles in Peru", clock.ago(days=5)))
    run(seed)
    clock.advance(days=21)
    run(seed)
    assert check(seed)["contentAgeMin"] == 22 * 1440


def test_an_old_item_under_a_new_date_is_no_fresher(seed, publisher, run, check, clock):
    for _ in range(2):
        clock.advance(days=10)
        publisher.routes["cdc.gov"] = rss(("Cholera in Haiti", clock()))
        run(seed)
    assert check(seed)["contentAgeMin"] == 10 * 1440


def test_a_frozen_source_is_named_while_the_others_keep_it_fresh(
    seed, publisher, run, check, clock
):
    publisher.routes["who.int"] = shared("samples/who/don_2024-10.json")
    publisher.routes["tracker"] = shared("samples/thinkglobalhealth/alerts_literal_2026-04-22.txt")
    clock.now = at("2026-04-23")
    run(seed)
    assert check(seed)["status"] == "OK"
    assert "WHO has nothing newer than 9 days" in " ".join(check(seed)["warnings"])
