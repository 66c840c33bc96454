import asyncio
import json
import logging
import sys

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bestbefore import ConfigError, FetchError, Seed, arun_seed, health, open_store, read, run_seed
from tests.support import NOW, Clock, Upstream, dated_seed, ms, put, stored

LEGACY = {"fetchedAt": ms(NOW), "recordCount": 2, "sourceVersion": ""}


def test_a_seed_that_has_not_opted_in_has_exactly_the_legacy_fields(store, run, check):
    seed = Seed("it", fetch=lambda run: [1, 2])
    assert run(seed).data == read(seed, store=store) == [1, 2]
    header = LEGACY | {"schemaVersion": 1, "state": "OK"}
    assert stored(store, "seed:it") == {"_seed": header, "data": [1, 2]}
    assert stored(store, "seed-meta:it") == LEGACY
    assert set(check(seed)) == {
        *("status", "severity", "cause", "reason", "records"),
        *("seedAgeMin", "maxStaleMin", "bestBefore", "lastRun"),
    }


@pytest.mark.parametrize(
    "dates",
    [lambda _: [], lambda _: None, lambda _: [None], lambda _: ["2030-01-01"], lambda _: 1 / 0],
)
def test_with_no_usable_date_it_publishes_and_is_stale(store, run, check, dates):
    seed = dated_seed(Upstream([1]), content_dates=dates)
    assert run(seed).outcome == "published"
    assert stored(store, seed.meta_key)["newestItemAt"] is None
    assert (check(seed)["status"], check(seed)["contentAgeMin"]) == ("STALE_CONTENT", None)


def test_a_broken_hook_is_told_apart_from_old_content(run, check):
    run(seed := dated_seed(Upstream([1]), content_dates=lambda data: data["date"]))
    assert "content_dates failed: TypeError" in check(seed)["warnings"][0]


def test_dates_come_from_the_raw_data_and_the_count_from_the_public(store, run, check, clock):
    seed = dated_seed(
        Upstream([clock.ago(hours=1), clock.ago(hours=2)]),
        transform=lambda raw: ["public"],
        extra_keys=lambda raw: {"side": raw},
    )
    assert run(seed).data == ["public"]
    assert (check(seed)["contentAgeMin"], check(seed)["records"]) == (60, 1)
    assert stored(store, "side")["_seed"]["recordCount"] == 2


BAD_ANSWERS = [[], None, ["refused"], [object()], OSError("down"), SystemExit(1)]


@given(st.lists(st.tuples(st.sampled_from(BAD_ANSWERS), st.booleans()), min_size=1, max_size=4))
def test_failed_runs_change_neither_the_copy_nor_its_age(failures):
    store, clock = open_store("sqlite:///:memory:"), Clock()
    upstream = Upstream([clock.ago(days=1)])
    seed = dated_seed(upstream, validate=lambda data: data != ["refused"])
    good = run_seed(seed, store=store, clock=clock).data
    before = store.read([seed.key, seed.meta_key])
    for upstream.answer, lose_meta in failures:
        clock.advance(minutes=1)
        if lose_meta:
            put(store, {seed.meta_key: None})
        result = run_seed(seed, store=store, clock=clock)
        assert (result.outcome, result.data) == ("kept", good)
        assert store.read([seed.key, seed.meta_key]) == before
    check = health([seed], store=store, at=clock()).to_dict()["checks"]["news"]
    assert (check["seedAgeMin"], check["lastRun"]["error"]) == (len(failures), result.error)


@given(st.lists(st.integers(-(10**6), 10**6) | st.none(), min_size=1), st.integers(0, 10**6))
def test_only_a_publishers_date_makes_content_fresh(offsets, later):
    store, clock = open_store("sqlite:///:memory:"), Clock()
    dates = [offset and ms(NOW) + offset * 1000 for offset in offsets]
    seed = dated_seed(Upstream(dates))
    for seconds in (0, later):
        clock.advance(seconds=seconds)
        run_seed(seed, store=store, clock=clock)
        usable = [date for date in dates if date and date <= ms(NOW) + 3_600_000]
        assert stored(store, seed.meta_key)["newestItemAt"] == max(usable, default=None)


UNUSABLE_MOMENTS = st.none() | st.text("x ") | st.integers(ms(NOW) + 3_600_001, 10**18)


@pytest.mark.parametrize("field", ["fetchedAt", "newestItemAt", "advancedAt"])
@given(st.integers(ms(NOW) - 3_600_000, ms(NOW)), UNUSABLE_MOMENTS)
def test_what_cannot_be_assessed_is_never_ok(field, recent, unusable):
    """The same meta is OK until one of its moments is spoilt, so that moment is what decides."""
    store, seed = open_store("sqlite:///:memory:"), dated_seed(Upstream(), max_silence="1d")
    seed = seed.replace(max_content_age="1d")
    good = dict.fromkeys(("fetchedAt", "newestItemAt", "advancedAt"), recent)
    for meta, is_ok in ((good, True), (good | {field: unusable}, False)):
        put(store, {seed.key: "[1]", seed.meta_key: meta})
        assert (health([seed], store=store, at=NOW).overall == "ok") == is_ok


def test_a_first_failure_writes_no_meta_and_blames_the_fetch(store, run, check, clock):
    seed = Seed("it", fetch=Upstream(OSError("down")))
    assert run(seed).outcome == "failed"
    assert stored(store, seed.meta_key) is None
    assert (check(seed)["status"], check(seed)["cause"]) == ("EMPTY", "fetch")
    clock.advance(hours=3)
    assert check(seed)["cause"] == "job"


def test_an_allowed_empty_result_is_published(store, run, check):
    run(seed := dated_seed(Upstream([]), allow_empty=True))
    assert (stored(store, seed.key)["_seed"]["state"], check(seed)["status"]) == ("OK_ZERO", "OK")


def test_a_second_run_is_busy_and_an_overtaken_one_writes_nothing(store, run):
    async def slow(_):
        rival = Seed("it", fetch=lambda run: ["newer"])
        assert (await arun_seed(rival, store=store)).outcome == "busy"
        put(store, {"seed-lock:it": None})
        assert (await arun_seed(rival, store=store)).outcome == "published"
        return ["older"]

    result = run(seed := Seed("it", fetch=slow))
    assert (result.outcome, read(seed, store=store)) == ("busy", ["newer"])


def test_a_cancelled_run_releases_its_lease(store, run):
    async def cancel():
        started = asyncio.Event()

        async def hang(_):
            started.set()
            await asyncio.Future()

        task = asyncio.create_task(arun_seed(Seed("it", fetch=hang), store=store))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    assert run(Seed("it", fetch=lambda run: [1])).outcome == "published"


def test_every_kind_of_function_gets_http_and_previous(run):
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=[1]))

    def plain(run):
        return (run.previous() or []) + run.http.get("https://example.org").json()

    async def awaiting(run):
        return await run.previous() + (await run.http.get("https://example.org")).json()

    for fetch in (plain, awaiting, lambda run: awaiting(run)):
        result = run(Seed("it", fetch=fetch), transport=transport)
    assert result.data == [1, 1, 1]
    assert "called exit" in run(Seed("it", fetch=lambda run: sys.exit(3))).error


def test_a_secret_reaches_neither_log_nor_store(store, run, check, caplog, publisher):
    secret = "s3cr3t/va lue"
    caplog.set_level(logging.DEBUG)

    def leaky(run):
        run.log.info("using %s", run.secret("KEY"))
        return run.http.get(f"{publisher.url}/{secret}", params={"key": secret}).json()

    seed = Seed("it", fetch=leaky)
    failed = run(seed, env={"KEY": secret})
    shown = json.dumps(check(seed))
    publisher.routes["/"] = lambda request: [request.path]
    assert run(seed, env={"KEY": secret}).outcome == "published"
    assert "s3cr3t" not in caplog.text + failed.error + shown + str(read(seed, store=store))
    assert "KEY is not set" in run(seed, env={}).error


def test_limits_on_what_is_stored(run):
    nested = []
    for _ in range(199):
        nested = [nested]
    assert run(Seed("deep", fetch=lambda run: nested)).outcome == "published"
    assert "200 levels" in run(Seed("deep", fetch=lambda run: [nested])).error
    assert run(Seed("text", fetch=lambda run: ['"[' * 500])).outcome == "published"
    assert "64 MiB" in run(Seed("large", fetch=lambda run: ["x" * 2**26])).error


def test_a_watched_seed_cannot_be_run(run):
    with pytest.raises(ConfigError, match="watched"):
        run(Seed("it"))


@pytest.mark.parametrize("odd", [["undated"], ["2020-01-01"]])
def test_one_odd_answer_does_not_let_a_frozen_file_ripen(run, check, clock, odd):
    frozen = [clock.ago(days=1), clock.ago(days=-20)]
    upstream = Upstream(frozen)
    seed = dated_seed(upstream)
    for upstream.answer in (frozen, odd, frozen):
        clock.advance(days=10)
        run(seed)
    assert check(seed)["contentAgeMin"] == 31 * 1440


def test_a_url_for_a_store_or_a_name_for_a_seed_is_told_so(store):
    seed = Seed("it", fetch=Upstream([1]))
    for call in (run_seed, read, lambda seed, store: health([seed], store=store)):
        with pytest.raises(ConfigError, match="open_store"):
            call(seed, store="sqlite:///:memory:")
        with pytest.raises(ConfigError, match="Seed"):
            call("it", store=store)


def test_the_result_holds_no_secret_either(run):
    seed = Seed("it", fetch=lambda run: [run.secret("KEY")])
    assert run(seed, env={"KEY": "0123456789"}).data == ["${KEY}"]


def test_a_copy_that_a_run_found_damaged_is_not_ok(run, check, store):
    upstream = Upstream([1])
    seed = Seed("it", fetch=upstream)
    run(seed)
    put(store, {seed.key: "{damaged"})
    for upstream.answer, status in ((ValueError(), "SEED_ERROR"), ([1], "OK")):
        run(seed)
        assert check(seed)["status"] == status


def test_only_an_error_that_we_did_not_word_has_a_traceback(run, caplog):
    for error, has_one in [(FetchError("HTTP 500"), False), (KeyError("rows"), True)]:
        caplog.clear()
        with caplog.at_level("DEBUG", "bestbefore"):
            run(Seed("whole", fetch=Upstream(error)))
            run(Seed("parts", parts={"a": Upstream(error), "b": Upstream([1])}))
        assert caplog.text.count("Traceback") == 2 * has_one
