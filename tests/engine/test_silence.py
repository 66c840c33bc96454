import pytest

from bestbefore import FetchError, Seed
from tests.support import Upstream, at, dated_seed, ms, put, rss, stored


def test_a_yearly_series_three_years_behind(run, check, clock):
    upstream = Upstream()
    seed = dated_seed(upstream, max_silence="13mo")
    for year in range(2020, 2026):
        for month in range(1, 13):
            clock.now = at(f"{year}-{month:02}-15")
            upstream.answer = [str(y) for y in range(2000, year - 3 + (month >= 7))]
            run(seed)
            assert check(seed)["status"] == "OK"
    for day, status in (("2026-08-09", "OK"), ("2026-08-10", "STALE_CONTENT")):
        clock.now = at(day)
        run(seed)
        assert check(seed)["status"] == status
    assert (check(seed)["cause"], check(seed)["silenceMin"]) == ("publisher", 391 * 1440)


@pytest.mark.parametrize(
    "ignore", [["meta.at", "rows[*].seen"], ["*.at", "rows.seen"], ["meta", "rows[0].seen"]]
)
def test_an_undated_document_goes_stale_while_its_clock_ticks(run, check, clock, ignore):
    upstream = Upstream()
    seed = Seed("it", fetch=upstream, max_silence="2d", ignore=ignore)
    for value, status in [(1, "OK"), (1, "OK"), (1, "STALE_CONTENT"), (2, "OK")]:
        clock.advance(days=2)
        upstream.answer = {"meta": {"at": clock.ago()}, "rows": [{"v": value, "seen": clock.ago()}]}
        assert run(seed).data == upstream.answer
        assert check(seed)["status"] == status
        assert ("first run" in check(seed)["reason"]) == (value == 1)


def test_only_a_date_past_the_newest_ever_is_an_advance(run, check, clock, store):
    upstream = Upstream()
    seed, start = dated_seed(upstream, max_silence="30d"), ms(clock())
    answers = [["2026-03"], ["2026-02"], ["2026-01", "2026-03"], FetchError("down")]
    for day, upstream.answer in enumerate(answers):
        run(seed)
        assert check(seed)["silenceMin"] == day * 1440
        assert ("moved back" in str(check(seed).get("warnings"))) == (day == 1)
        clock.advance(days=1)
    meta = stored(store, seed.meta_key)
    assert (meta["advancedAt"], "maxContentAgeMin" in meta) == (start, False)


@pytest.mark.parametrize("change", [{"source_version": "2"}, {"period": "year"}])
def test_another_source_starts_the_clock_again(run, check, clock, change):
    seed = dated_seed(Upstream(["2020-01"]), max_silence="1d")
    run(seed)
    clock.advance(days=2)
    run(seed.replace(**change))
    assert check(seed)["silenceMin"] == 0


def test_an_advance_from_the_future_is_unusable_until_the_next_run(run, check, clock):
    seed = dated_seed(Upstream(["2020"]), max_silence="1d")
    run(seed)
    clock.advance(days=-400)
    assert check(seed)["silenceMin"] is None
    run(seed)
    assert check(seed)["status"] == "OK"


def test_a_feed_that_restamps_its_items_does_not_advance(declare, publisher, run, check, clock):
    seed = declare(f'feed = "{publisher.url}"', 'max_silence = "1d"')
    for _ in range(2):
        clock.advance(days=2)
        publisher.routes["/"] = rss(("a", clock()))
        run(seed)
    assert check(seed)["status"] == "STALE_CONTENT"


@pytest.mark.parametrize(("after", "says"), [(slice(-3, None), "count"), (None, "date range")])
def test_a_mass_deletion_is_a_warning_for_a_week(run, check, clock, after, says):
    years = [str(year) for year in range(2000, 2026)]
    upstream = Upstream(years)
    seed = dated_seed(upstream, max_content_age="1y")
    run(seed)
    upstream.answer = years[after] if after else years[-2:] * 13
    for warned in (True, True, False):
        clock.advance(days=4)
        run(seed)
        assert (check(seed)["status"], says in str(check(seed).get("warnings"))) == ("OK", warned)


def test_no_usable_date_is_never_ok(run, check):
    seed = dated_seed(Upstream(["soon"]), max_silence="1d")
    run(seed)
    assert check(seed)["status"] == "STALE_CONTENT"


def test_an_allowed_empty_result_can_still_be_silent(run, check, clock):
    seed = dated_seed(Upstream([]), max_silence="1d", allow_empty=True)
    for status in ("OK", "STALE_CONTENT"):
        run(seed)
        assert check(seed)["status"] == status
        clock.advance(days=2)


def test_a_watched_seed_is_silent_since_its_newest_item(store, check, clock):
    meta = {"fetchedAt": ms(clock()), "newestItemAt": ms(clock.ago(days=2))}
    put(store, {"seed:it": "[1]", "seed-meta:it": meta})
    assert check(Seed("it", max_silence="1d"))["silenceMin"] == 2880


def test_a_frozen_forecast_does_not_ripen_when_an_old_row_drops(run, check, clock):
    upstream, first = Upstream(), ms(clock())
    seed = dated_seed(upstream)
    for start in (2024, 2025):
        upstream.answer = [str(year) for year in range(start, 2031)]
        run(seed)
        assert check(seed)["newestItemAt"] == first
        assert check(seed)["oldestItemAt"] == ms(f"{start + 1}-01-01") - 1
        clock.advance(days=700)


def test_an_ignored_path_applies_within_parts_and_a_typo_is_a_warning(run, check, clock):
    parts = {"a": lambda run: {"at": str(run.now), "value": 1}}
    seed = Seed("it", parts=parts, max_silence="1d", ignore=["at", "att"])
    for _ in range(2):
        clock.advance(days=2)
        run(seed)
    assert check(seed)["status"] == "STALE_CONTENT"
    assert check(seed)["warnings"] == ["The path att in `ignore` matches nothing in the data."]


@pytest.mark.parametrize("settings", [{"max_silence": "1h"}, {"min_records": 3}])
def test_the_publisher_is_not_blamed_for_parts_that_we_cannot_fetch(run, check, clock, settings):
    upstream = Upstream([1])
    seed = Seed("it", parts={"a": upstream, "b": upstream}, max_stale="1d", **settings)
    run(seed)
    upstream.answer = FetchError("https://a.example could not be reached")
    clock.advance(hours=2)
    run(seed)
    assert check(seed)["cause"] == "fetch"
