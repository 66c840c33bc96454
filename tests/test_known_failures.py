"""Ways in which freshness has failed in production that no test of a single module shows."""

import asyncio

import pytest

from bestbefore import ConfigError, FetchError, Seed, health, open_store, read, run_seed
from bestbefore.engine.due import due_at
from bestbefore.store.protocol import Keep
from tests.support import Upstream, ms, put, stored
from tests.support.servers import eventually


@pytest.mark.parametrize(
    ("schedule", "hours"), [({"every": "6h"}, 12), ({"cron": "0 6 * * 1-5"}, 96)]
)
def test_the_run_budget_follows_the_schedule(check, schedule, hours):
    assert check(Seed("it", **schedule))["maxStaleMin"] == hours * 60


def test_on_demand_excuses_only_absence(store, check, clock):
    seed = Seed("it", on_demand=True)
    assert check(seed)["status"] == "EMPTY_ON_DEMAND"
    put(store, {seed.key: "[1]", seed.meta_key: {"fetchedAt": ms(clock.ago(hours=16))}})
    assert check(seed)["status"] == "STALE_SEED"


def test_a_long_run_renews_its_lease(store, monkeypatch):
    async def at_once(seconds):
        waited.append(seconds)
        await (sleep(0) if len(waited) < 3 else sleep(600))

    def write(held, writes, seconds):
        renewals.extend(one for one in writes if one == Keep(held.key, held.ms))
        return real_write(held, writes, seconds)

    waited, renewals, sleep, real_write = [], [], asyncio.sleep, store.backend.write
    monkeypatch.setattr(asyncio, "sleep", at_once)
    monkeypatch.setattr(store.backend, "write", write)
    seed = Seed("it", fetch=lambda run: [eventually(lambda: len(renewals) == 2)])
    assert (run_seed(seed, store=store).outcome, waited[0]) == ("published", 20)


def test_a_run_stamp_from_the_future_is_not_ok_but_a_small_skew_is(store, check, clock):
    for minutes, is_ok in ((1, True), (1440, False)):
        meta = {"fetchedAt": ms(clock.ago(minutes=-minutes))}
        put(store, {"seed:it": "[1]", "seed-meta:it": meta})
        assert (check(Seed("it"))["status"] == "OK") == is_ok


def test_a_rejected_run_does_not_use_up_a_monthly_turn(store, run, clock):
    seed = Seed("it", fetch=(upstream := Upstream([1])), every="30d")
    run(seed)
    clock.advance(days=30)
    upstream.answer = []
    assert run(seed).outcome == "kept"
    report = health([seed], store=store, at=clock())
    assert report.to_dict()["checks"]["it"]["seedAgeMin"] == 30 * 1440
    assert due_at(seed, report.facts["it"].record, report.at) < ms(clock.ago(hours=-1))


def test_one_publish_has_one_time_though_the_clock_moves(store, clock):
    def ticking():
        clock.advance(seconds=1)
        return clock()

    run_seed(seed := Seed("it", fetch=Upstream([1])), store=store, clock=ticking)
    envelope, meta = stored(store, seed.key), stored(store, seed.meta_key)
    assert envelope["_seed"]["fetchedAt"] == meta["fetchedAt"]


def test_data_may_not_expire_before_its_warning():
    with pytest.raises(ConfigError, match="exceed max_stale"):
        Seed("it", fetch=print, every="15m", ttl="15m")


def test_a_failed_run_extends_the_copy_and_the_meta_outlives_it(redis):
    seed = Seed("it", fetch=(upstream := Upstream([1])), max_stale="14d", ttl="21d")
    with open_store(redis.url) as store:
        run_seed(seed, store=store)
        assert redis.client.ttl(seed.meta_key) >= redis.client.ttl(seed.key) - 1
        for key in (seed.key, seed.meta_key):
            redis.client.expire(key, 60)
        upstream.answer = FetchError("down")
        assert run_seed(seed, store=store).outcome == "kept"
    assert min(redis.client.ttl(seed.key), redis.client.ttl(seed.meta_key)) > 20 * 86_400


def test_a_fresh_meta_without_data_is_not_ok(store, check, clock):
    put(store, {"seed-meta:it": {"fetchedAt": ms(clock()), "recordCount": 209}})
    found = check(Seed("it"))
    assert (found["status"], found["severity"]) == ("EMPTY", "critical")
    assert not found.get("records")


def test_a_run_that_lost_its_lease_publishes_nothing(store, run):
    def fetch(run):
        put(store, {"seed-lock:it": "another run"})
        return [1]

    assert run(seed := Seed("it", fetch=fetch)).outcome != "published"
    assert store.read([seed.key, "seed-lock:it"])[0] == [None, b"another run"]


def test_the_writer_and_the_checker_agree_on_unusual_keys(store, run, check):
    seed = Seed("it", fetch=Upstream([1, 2]), key="x:y:v12", meta_key="elsewhere")
    run(seed)
    assert (check(seed)["status"], stored(store, "elsewhere")["recordCount"]) == ("OK", 2)


@pytest.mark.parametrize("value", [[1], {"_seed": {"fetchedAt": 1}, "data": [1]}])
def test_a_reader_gets_the_data_with_or_without_an_envelope(store, value):
    put(store, {"seed:it": value})
    assert read(Seed("it"), store=store) == [1]


@pytest.mark.parametrize("path", ["/api/health", "/api/health?compact=1"])
def test_no_cache_may_keep_a_verdict(served, path):
    assert served("[seeds.it]").get(path).headers["cache-control"] == "no-store"
