import json
from concurrent.futures import wait

import pytest

from bestbefore import Seed
from bestbefore.engine.planner import Planner, lost_after_ms
from bestbefore.engine.scheduler import Scheduler
from bestbefore.verdict.records import Attempt, RunRecord
from tests.support import Upstream, ms, put


def settle(*schedulers):
    for _ in range(8):
        for scheduler in schedulers:
            scheduler.tick()
        wait([job.done for scheduler in schedulers for job in scheduler.running.values()])


@pytest.mark.parametrize("settings", [{}, {"ignore": ["at"]}])
def test_serve_runs_inputs_first_and_dependents_once_for_an_advance(live, clock, settings):
    order, upstream = [], Upstream({"n": 1})

    def copy(name, *inputs):
        def fetch(run):
            order.append(name)
            return run.input(inputs[0].name)

        return Seed(name, fetch=fetch, depends_on=inputs, every="1d")

    raw = Seed("raw", fetch=upstream, every="1h", **settings)
    mid = copy("mid", raw)
    state = live("")
    state.config.seeds = [copy("top", mid, raw), mid, raw]
    scheduler = Scheduler(state)
    for answer, rounds in [(1, 1), (1, 1), (2, 2), (2, 2)]:
        upstream.answer = {"n": answer} | ({"at": clock.ago()} if settings else {})
        settle(scheduler)
        settle(Scheduler(state))  # another process finds nothing left to do
        assert order == ["mid", "top"] * rounds
        clock.advance(minutes=61)


def test_a_watched_inputs_advance_makes_its_dependent_due(live, clock):
    state, upstream, raw = live(""), Upstream([1]), Seed("raw")
    state.config.seeds = [raw, Seed("top", fetch=upstream, depends_on=[raw])]
    pair = Scheduler(state), Scheduler(state)
    for newest, calls in [(1000, 1), (1000, 1), (2000, 2), (2000, 2)]:
        meta = {"fetchedAt": ms(clock()), "newestItemAt": newest}
        put(state.config.store, {raw.meta_key: meta})
        settle(*pair)
        assert upstream.calls == calls
        clock.advance(seconds=6)


def test_a_hanging_input_holds_its_dependent_only_for_a_while():
    raw = Seed("raw", fetch=Upstream())
    runs = [(Seed("top", fetch=Upstream(), depends_on=["raw"]), None), (raw, None)]
    planner = Planner(8)
    for now, started in [(0, ["raw"]), (lost_after_ms(raw) - 1, []), (lost_after_ms(raw), ["top"])]:
        planner.plan(runs, now)
        assert [seed.name for seed in planner.ready(now)] == started


def test_a_turn_for_an_advance_is_done_only_with_a_new_record(store, clock):
    seed, now = Seed("top", fetch=Upstream([1]), depends_on=["raw"]), ms(clock())
    before, after = (
        RunRecord(Attempt(run_id, now, "published"), source=seed.fingerprint()) for run_id in "ab"
    )
    planner = Planner()
    planner.plan([(seed, before)], now)
    planner.input_advanced("top", before, now)
    assert list(planner.ready(now)) == [seed]
    assert [planner.running["top"].is_done(r, now) for r in (before, after)] == [False, True]


def test_run_due_follows_an_advance_down_the_chain(cli, configure, publisher):
    publisher.routes.update({"raw": [1], "mid": [1], "top": [1]})
    configure(
        "\n".join(
            f'[seeds.{name}]\njson = "{publisher.url}/{name}"\ndepends_on = {json.dumps(inputs)}'
            for name, inputs in {"top": ["mid"], "mid": ["raw"], "raw": []}.items()
        )
    )

    def asked(*arguments):
        publisher.requests.clear()
        assert cli("run", "--strict", *arguments).code == 0
        return [request.path[1:] for request in publisher.requests]

    assert asked() == ["raw", "mid", "top"]
    assert (asked("raw"), asked("--due")) == (["raw"], [])
    for changes, expected in [({"raw": [2]}, ["mid"]), ({"raw": [3], "mid": [3]}, ["mid", "top"])]:
        publisher.routes.update(changes)
        asked("raw")
        assert asked("--due") == expected
