"""A large payload is loaded only for those who read it, and work that has timed out stops."""

import asyncio
import json
import threading

import pytest

from bestbefore import Seed, health, read, run_seed
from bestbefore.sources import json as json_source
from bestbefore.store.store import Store
from bestbefore.web.payloads import SharedPayloads
from tests.support import Reply, Upstream, ms, put, stored
from tests.support.servers import Meddling, eventually

LARGE = ["é" * 200_000]


def watching(store, sizes):
    """The same store. The size of all that it sends back goes into `sizes`."""

    def meddle(name, call):
        sizes.append(len(repr(reply := call())))
        return reply

    return Store(Meddling(store.backend, meddle))


@pytest.mark.parametrize("settings", [[], ['ttl = "9d"', 'max_silence = "9d"']])
def test_a_304_a_failed_run_and_a_sweep_load_none(each_store, declare, publisher, clock, settings):
    seed, sizes = declare(f'json = "{publisher.url}"', *settings), []
    publisher.routes["/"] = Reply(LARGE, 200, {"ETag": "1"})
    run_seed(seed, store=each_store, clock=clock)
    store, results = watching(each_store, sizes), []
    for publisher.routes["/"] in (Reply("", 304), Reply("", 404)):
        clock.advance(minutes=1)
        results.append(run_seed(seed, store=store, clock=clock))
    assert [result.outcome for result in results] == ["published", "kept"]
    assert stored(each_store, seed.key)["_seed"]["fetchedAt"] == ms(clock.ago(minutes=1))
    put(each_store, {seed.meta_key: None})
    assert health([seed], store=store, at=clock()).to_dict()["overall"] == "ok"
    assert max(sizes) < 50_000
    assert [result.data for result in results] == [LARGE, LARGE]


def test_a_header_of_another_length_is_spliced_in_whole(each_store, declare, publisher, clock):
    seed = declare(f'json = "{publisher.url}"')
    clock.now = clock.now.replace(2001, 9, 9, 1, 40)  # epoch milliseconds are about to gain a digit
    for publisher.routes["/"] in (Reply(LARGE, 200, {"ETag": "1"}), Reply("", 304)):
        assert run_seed(seed, store=each_store, clock=clock).outcome == "published"
        assert stored(each_store, seed.key)["_seed"]["fetchedAt"] == ms(clock())
        clock.advance(minutes=30)
    assert read(seed, store=each_store) == LARGE


def test_a_large_value_that_is_not_ours_is_checked(each_store):
    seed = Seed("it", fetch=(upstream := Upstream(LARGE)))
    run_seed(seed, store=each_store)
    put(each_store, {seed.key: "x" * 400_000})
    upstream.answer = []
    assert run_seed(seed, store=each_store).outcome == "failed"


def test_readers_share_one_copy_until_the_last_has_gone(store, run, clock):
    async def readers():
        (value,) = store.peek([seed.key])
        return await asyncio.gather(*(shared.get(store, seed, value) for _ in range(9)))

    seed, shared = Seed("it", fetch=(upstream := Upstream(LARGE))), SharedPayloads()
    run(seed)
    first = asyncio.run(readers())
    assert len(set(map(id, first))) == 1
    upstream.answer = [*LARGE, 1]
    clock.advance(minutes=1)
    run(seed)
    (value,) = store.peek([seed.key])
    assert json.loads(asyncio.run(shared.get(store, seed, value)).json) == upstream.answer


def test_the_routes_stream_it_and_a_304_loads_nothing(served, tmp_path):
    client, sizes = served('[seeds.it]\njson = "it.json"\n[seeds.none]'), []
    config = client.state.config
    (tmp_path / "it.json").write_text(json.dumps(LARGE))
    run_seed(config.seeds[0], store=config.store)
    reply = client.get("/api/data/it")
    assert reply.json() == LARGE
    assert client.get("/api/bootstrap").json() == {"data": {"it": LARGE}, "missing": ["none"]}
    eventually(lambda: "are being read" not in client.get("/seeds/it").text)  # once for a copy
    config.store = watching(config.store, sizes)
    assert (
        client.get("/api/data/it", headers={"If-None-Match": reply.headers["etag"]}).status_code
        == 304
    )
    assert "éé" in client.get("/seeds/it").text
    assert max(sizes) < 50_000


def test_json_over_the_limit_is_refused_unparsed(declare, tmp_path, run, monkeypatch):
    monkeypatch.setattr(json_source, "MAX_KEPT_BYTES", 1000)
    seed = declare('json = "it.json"')
    (tmp_path / "it.json").write_text(f"[{' ' * 2000}1]")
    assert run(seed).data == [1]
    (tmp_path / "it.json").write_text("[" + "1," * 1000)
    assert "keep_data = false" in run(seed).error


def test_work_that_has_timed_out_stops(run):
    ended = threading.Event()

    def spin(_):
        try:
            while not ended.is_set():
                pass
        finally:
            ended.set()

    try:
        assert "timed out" in run(Seed("it", fetch=spin, timeout="300ms")).error
        assert eventually(ended.is_set, 20)
    finally:
        ended.set()


def test_a_large_value_from_a_later_publish_than_ours_is_checked(store, run, clock):
    run(seed := Seed("it", fetch=(upstream := Upstream(LARGE))))
    clock.advance(minutes=1)
    meta = {"fetchedAt": ms(clock()), "recordCount": 1}
    start = json.dumps({"_seed": meta}, separators=(",", ":"))[:-1]
    put(store, {seed.meta_key: meta, seed.key: f'{start},"data":["{"x" * 500_000}}}'})
    upstream.answer = ValueError("it is down")
    assert run(seed).outcome == "failed"  # since what the other program left is no copy
