"""The pure step, and what a run does when its host, its store or its process is in trouble."""

import multiprocessing

import pytest

from bestbefore import Seed, StoreError, health, open_store, run_seed
from bestbefore.engine.run import OneRun
from bestbefore.engine.state import (
    Failed,
    NewCopy,
    NotModified,
    Observation,
    SeedState,
    next_state,
)
from bestbefore.runtime.threads import run_blocking
from bestbefore.store.keys import new_lease
from bestbefore.store.sqlite import SqliteBackend
from bestbefore.store.store import Store
from bestbefore.verdict.records import Failure, PublishState
from tests.support import NOW, Publisher, Reply, Upstream, ms
from tests.support.servers import RedisServer

START = ms(NOW)


def test_only_an_answer_moves_the_clocks_and_no_step_changes_its_input():
    seed, state = Seed("it", fetch=print, max_silence="1d"), SeedState(None, None, PublishState())
    down, seen = Failed(Failure("unreachable", message="down")), []
    answers = [
        down,
        NewCopy(records=1, position="a"),
        down,
        NotModified(),
        NewCopy(records=1, position="b"),
    ]
    for n, answer in enumerate(answers):
        before, unchanged = state, repr(state)
        state = next_state(seed, before, Observation(str(n), 0, answer), START + n)
        assert repr(before) == unchanged
        clocks = state.meta and (state.meta.fetched_at - START, state.meta.advanced_at - START)
        seen.append((state.record.last.outcome, clocks))
    assert seen == [
        ("failed", None),
        ("published", (1, 1)),
        ("kept", (1, 1)),
        ("published", (3, 1)),
        ("published", (4, 4)),
    ]


def test_retry_after_holds_every_seed_of_that_host_and_no_other(publisher, store, clock, check):
    def getting(name, url):
        return Seed(name, fetch=lambda run: run.http.get(url).json(), every="1m")

    publisher.routes["/"] = Reply("", 429, {"Retry-After": "3600"})
    with Publisher().serving() as other:
        other.routes["/"] = [1]
        seeds = [getting("a", publisher.url), getting("b", publisher.url), getting("c", other.url)]
        for _ in range(12):
            for seed in seeds:
                run_blocking(OneRun(seed, store, clock).result(only_if_due=True))
            clock.advance(minutes=5)
        assert (len(publisher.requests), len(other.requests)) == (1, 12)
    assert "asked us to wait" in check(seeds[1])["reason"]
    publisher.routes["/"] = [1]
    clock.advance(minutes=1)
    assert run_blocking(OneRun(seeds[1], store, clock).result(only_if_due=True)).data == [1]


def test_a_run_by_hand_is_not_held(publisher, run):
    seed = Seed("it", fetch=lambda run: run.http.get(publisher.url).json())
    publisher.routes["/"] = Reply("", 429, {"Retry-After": "3600"})
    run(seed)
    publisher.routes["/"] = [1]
    assert run(seed).outcome == "published"


def test_a_publish_that_the_store_refuses_is_recorded_as_the_stores_fault(tmp_path):
    seed = Seed("it", fetch=Upstream(["x" * 8_000_000]), every="24h")
    with RedisServer(tmp_path, "--maxmemory", "6mb") as server, open_store(server.url) as store:
        with pytest.raises(StoreError):
            run_seed(seed, store=store)
        check = health([seed], store=store).to_dict()["checks"]["it"]
    assert (check["cause"], check["lastRun"]["outcome"]) == ("store", "failed")


def test_a_lease_that_a_fast_clock_set_holds_nobody(tmp_path):
    ahead = 86_400
    store = Store(SqliteBackend(str(tmp_path / "db"), lambda: START / 1000 + ahead))
    store.acquire(new_lease("seed-lock:it", START))
    seed = Seed("it", fetch=Upstream([1]))
    assert run_seed(seed, store=store).outcome == "busy"
    ahead = 0
    assert run_seed(seed, store=store).outcome == "published"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_run_a_seed():
    def run():
        seed = Seed("it", fetch=lambda run: [1])
        assert run_seed(seed, store=open_store("sqlite:///:memory:")).outcome == "published"

    run()
    child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
