import json

import pytest

from bestbefore import FetchError, Seed, health, open_store, read, run_seed
from bestbefore.engine.rollback import earlier_envelope, roll_back
from bestbefore.engine.upkeep import forget
from bestbefore.errors import Unusable
from bestbefore.store.keys import earlier_key, lease_on, own_key
from bestbefore.store.store import Store
from tests.support import Upstream, dated_seed, ms, stored
from tests.support.servers import Meddling, RedisServer


@pytest.fixture
def publish(each_store, clock):
    def each(seed, upstream, *answers):
        for upstream.answer in answers:
            clock.advance(minutes=10)
            result = run_seed(seed, store=each_store, clock=clock)
        return result.outcome

    return each


def test_only_distinct_copies_are_kept_and_only_so_many(each_store, publish):
    seed = Seed("it", fetch=(upstream := Upstream()), keep=2, ignore=["at"])
    publish(seed, upstream, *({"v": v, "at": at} for at, v in enumerate([1, 2, 3, 4, 4])))
    assert [earlier_envelope(seed, n, each_store).data()["v"] for n in (1, 2)] == [3, 2]
    with pytest.raises(Unusable, match="2 earlier copies"):
        earlier_envelope(seed, 3, each_store)
    publish(seed.replace(keep=0), upstream, {"v": 5})
    with pytest.raises(Unusable, match="no earlier copy"):
        earlier_envelope(seed, 1, each_store)


def test_a_rollback_restores_every_date_and_keeps_the_withdrawn_content_out(
    each_store, publish, clock
):
    def check():
        found = health([seed], store=each_store, at=judged).to_dict()["checks"]["news"]
        return {name: found[name] for name in found.keys() - {"warnings", "lastRun"}}

    upstream, good, bad = Upstream(), [clock.ago(days=3)], [clock.ago(hours=1), clock.ago(days=1)]
    budgets = {"max_content_age": "9d", "max_silence": "9d"}
    seed = dated_seed(upstream, extra_keys=lambda data: {"side": data}, keep=2, **budgets)
    publish(seed, upstream, good)
    judged = clock().replace(hour=15)
    before = check(), each_store.read([seed.key, seed.meta_key, "side"])
    publish(seed, upstream, bad[:1], bad)
    assert roll_back(seed, 2, each_store, ms(clock())).warning is None
    assert (check(), each_store.read([seed.key, seed.meta_key, "side"])) == before
    assert [publish(seed, upstream, again) for again in (bad, bad[::-1], bad[:1])] == ["kept"] * 3
    assert publish(seed, upstream, [clock.ago(days=2)]) == "published"
    assert stored(each_store, seed.meta_key)["advancedAt"] == ms(clock())  # past the restored date


def test_a_rollback_withdraws_only_the_parts_that_it_changes(each_store, publish, clock):
    a, b = Upstream(), Upstream([1])
    seed = Seed("it", parts={"a": a, "b": b})
    publish(seed, a, [1], [666])
    roll_back(seed, 1, each_store, ms(clock()))
    b.answer = [2]
    publish(seed, a, [666])
    assert read(seed, store=each_store) == {"a": [1], "b": [2]}


def test_a_rollback_waits_for_no_run_and_warns_of_an_old_copy(each_store, publish, clock):
    seed = Seed("it", fetch=(upstream := Upstream()))
    publish(seed, upstream, [1], [2])
    each_store.acquire(running := lease_on(seed, 0))
    with pytest.raises(Unusable, match="is running"):
        roll_back(seed, 1, each_store, ms(clock()))
    each_store.commit(running)
    clock.advance(hours=3)
    assert "past max_stale" in roll_back(seed, 1, each_store, ms(clock())).warning


def test_keeping_a_copy_costs_no_round_trip_and_sends_no_payload_twice(redis, clock):
    sent, store = [], open_store(redis.url)
    execute = store.backend._transport.execute
    store.backend._transport.execute = lambda *call: sent.append(repr(call)) or execute(*call)
    seed = Seed("it", fetch=(upstream := Upstream(["first"])), ttl="1d")
    run_seed(seed, store=store)
    upstream.answer, sent[:] = ["second"], []
    run_seed(seed, store=store)
    assert (len(sent), "".join(sent).count('"first"'), "".join(sent).count('"second"')) == (2, 0, 1)
    (copy,) = redis.client.keys("bestbefore:earlier:*[0-9]:seed:it")
    assert 0 < redis.client.pttl(copy) <= 86_400_000
    forget(seed, None, store, 0)
    assert redis.client.keys("bestbefore:earlier:*") == []


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_earlier_copies_give_way_to_a_publish(kind, tmp_path):
    seed = Seed("it", fetch=(upstream := Upstream()), keep=50)
    with RedisServer(tmp_path, "--maxmemory", "8mb") as server:
        store = open_store(server.url if kind == "redis" else f"sqlite:///{tmp_path}/db")

        def limited(name, call):
            if kind == "sqlite":
                store.backend.read([], [], 1)
                store.backend._connection.execute("PRAGMA max_page_count = 1000")
            return call()

        for n in range(14):
            upstream.answer = [n, "x" * 700_000]
            result = run_seed(seed, store=Store(Meddling(store.backend, limited)))
            assert (result.outcome, read(seed, store=store)[0]) == ("published", n)
        with pytest.raises(Unusable):
            earlier_envelope(seed, 13, store)


def test_the_commands(cli, configure):
    file = configure('[seeds.it]\njson = "it.json"').with_name("it.json")
    for data in ([1], [2]):
        file.write_text(json.dumps(data))
        cli("run")
    assert json.loads(cli("get", "it", "--back", "1").out) == [1]
    assert [cli("rollback", "it", "--back", n).code for n in (0, 2, 1, 1)] == [2, 1, 0, 1]
    assert ("withdrawn" in cli("run").out, json.loads(cli("get", "it").out)) == (True, [1])
    assert (cli("accept", "it").code, json.loads(cli("get", "it").out)) == (0, [2])


@pytest.mark.parametrize("answer", [[2], FetchError("it is down")], ids=["unchanged", "failed"])
def test_they_last_as_long_as_the_served_copy(redis, clock, answer):
    seed = Seed("it", fetch=(upstream := Upstream()), ttl="9d")
    with open_store(redis.url) as store:
        for upstream.answer in ([1], [2]):
            run_seed(seed, store=store, clock=clock)
        serial = stored(store, own_key(seed, "memory"))["earlier"][0]["serial"]
        redis.client.expire(key := earlier_key(serial, seed.key), 60)
        upstream.answer = answer
        run_seed(seed, store=store, clock=clock)
    assert redis.client.ttl(key) > 8 * 86_400
