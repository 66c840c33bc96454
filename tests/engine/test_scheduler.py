import threading
import time
from concurrent.futures import wait

import pytest

from bestbefore import FetchError, Seed, StoreError
from bestbefore.engine.due import due_at, is_due, jittered
from bestbefore.engine.scheduler import Scheduler, last_runs
from tests.support import Publisher, Upstream, at, ms
from tests.support.servers import eventually


@pytest.fixture
def scheduling(live):
    def start(*seeds, text=""):
        state = live(text)
        state.config.seeds = list(seeds)
        return Scheduler(state)

    return start


def settle(*schedulers):
    for _ in range(2):
        for scheduler in schedulers:
            scheduler.tick()
        wait([job.done for scheduler in schedulers for job in scheduler.running.values()])


def test_two_instances_and_a_restart_run_a_seed_once_a_turn(scheduling, clock):
    upstream = Upstream([1])
    seed = Seed("it", fetch=upstream, every="1h")
    for hour in range(1, 6):
        pair = scheduling(seed), scheduling(seed)
        for _ in range(2):
            settle(*pair)
            assert upstream.calls == hour
            clock.advance(minutes=31)


def test_one_run_makes_up_for_downtime(scheduling, clock):
    upstream = Upstream([1])
    scheduler = scheduling(Seed("it", fetch=upstream, cron="0 * * * *"))
    for days in (0, 30, 0):
        clock.advance(days=days)
        settle(scheduler)
    assert upstream.calls == 2


def test_retries_come_sooner_and_never_end(run, store, clock):
    seed = Seed("it", fetch=Upstream(FetchError("down")), every="24h")
    pauses = []
    for _ in range(20):
        run(seed)
        ((_, record),) = last_runs([seed], store)
        pauses.append(due_at(seed, record, ms(clock())) - ms(clock()) - record.last.duration_ms)
    assert (pauses[:3], set(pauses[7:])) == ([15_000, 30_000, 60_000], {1_800_000})


def test_cron_keeps_its_local_time_and_jitter_is_small(run, store, clock):
    clock.now = at("2026-03-28T05:00")
    seed = Seed("it", fetch=Upstream([1]), cron="0 6 * * *", timezone="Europe/Berlin")
    run(seed)
    ((_, record),) = last_runs([seed], store)
    assert due_at(seed, record, ms(clock())) == ms("2026-03-29T04:00")
    assert 0 <= jittered(seed, record, ms(clock())) - ms("2026-03-29T04:00") <= 30_000
    assert not is_due(seed, record, ms("2026-03-29T03:59:59"))
    assert is_due(seed.replace(source_version="2"), record, ms("2026-03-28T05:01"))


def test_slow_and_crashing_seeds_delay_nobody_and_concurrency_is_bounded(scheduling):
    gate, healthy = threading.Event(), Upstream([1])

    async def blocks_its_loop(run):
        gate.wait()

    seeds = [Seed(f"a{n}", fetch=blocks_its_loop) for n in range(2)]
    seeds += [Seed("b", fetch=Upstream(SystemExit(3))), Seed("c", fetch=healthy)]
    scheduler = scheduling(*seeds, text="concurrency = 3")

    def ran():
        scheduler.tick()
        assert len(scheduler.running) <= 3
        return healthy.calls

    assert eventually(ran) == 1
    gate.set()
    scheduler.finish(60)


def test_an_abandoned_run_releases_its_lease(scheduling):
    started = threading.Event()
    seed = Seed("it", fetch=lambda run: (started.set(), time.sleep(600)))
    scheduler = scheduling(seed)
    scheduler.tick()
    started.wait()
    scheduler.finish(0)
    wait([job.done for job in scheduler.running.values()])
    upstream = Upstream([1])
    settle(scheduling(seed.replace(fetch=upstream)))
    assert upstream.calls == 1


def test_a_changed_file_is_taken_up_and_a_broken_one_is_not(live, configure):
    state = live("[seeds.a]")
    store = state.config.store
    for text, names in [
        ("[seeds.a]\n[seeds.b]", "ab"),
        ("[seeds.", "ab"),
        ("[seeds.c]", "c"),
        ("", "c"),
    ]:
        configure(text)
        for _ in range(2):
            state.reload()
        assert list(state.config.by_name) == list(names)
        assert ("not valid TOML" in str(state.troubles)) == (text == "[seeds.")
    assert state.config.store is store


def test_run_due_from_cron(cli, configure):
    configure('[seeds.it]\njson = "it.json"').with_name("it.json").write_text("[1]")
    assert "published" in cli("run", "--due").out
    assert cli("run", "--due").out == "Nothing is due.\n"
    assert [line.split()[1] for line in cli("history", "it").out.splitlines()[1:]] == [
        "published",
        "OK",
    ]


def test_seeds_that_begin_to_hang_do_not_take_every_slot(scheduling, clock):
    gate, healthy = threading.Event(), Upstream([1])
    hanging = [Seed(f"a{n}", fetch=lambda run: gate.wait()) for n in range(3)]
    scheduler = scheduling(*hanging, Seed("b", fetch=healthy), text="concurrency = 2")
    scheduler.tick()
    assert list(scheduler.running) == ["a0", "a1"]
    clock.advance(seconds=11)
    scheduler.tick()
    assert eventually(lambda: healthy.calls) == 1
    gate.set()
    scheduler.finish(60)


def test_a_seed_keeps_its_schedule_beside_a_thousand_on_a_hanging_host(live, publisher, clock):
    publisher.routes["/"] = [1]
    with Publisher().serving() as hanging:
        hanging.routes["/"] = hanging.hang
        text = "".join(f'[seeds.a{n}]\njson = "{hanging.url}/{n}"\n' for n in range(1000))
        scheduler = Scheduler(
            live(f'concurrency = 8\n{text}[seeds.b]\njson = "{publisher.url}/"\nevery = "5s"')
        )
        for turn in range(1, 9):
            scheduler.tick()
            scheduler.running["b"].done.result()
            scheduler.tick()
            assert len(publisher.requests) == turn
            clock.advance(seconds=5.25)
        assert eventually(lambda: len(hanging.requests) >= 8)
        assert len(scheduler.running) == 8
        scheduler.finish(0)


def test_a_wrong_clock_does_not_stop_the_runs(scheduling, clock):
    upstream = Upstream([1])
    scheduler = scheduling(Seed("it", fetch=upstream, every="10m"))
    for calls, minutes in enumerate((0, 50, -50), 1):
        clock.advance(minutes=minutes)
        settle(scheduler)
        assert upstream.calls == calls


def test_a_store_that_refuses_every_publish_draws_few_downloads(scheduling, clock, monkeypatch):
    upstream = Upstream([1])
    scheduler = scheduling(Seed("it", fetch=upstream, every="24h"))
    store = scheduler._server.config.store
    commit = store.commit

    def refuse(lease, writes=()):
        if writes:
            raise StoreError("full")
        return commit(lease)

    monkeypatch.setattr(store, "commit", refuse)
    for _ in range(120):
        settle(scheduler)
        clock.advance(seconds=5)
    assert upstream.calls == 6  # at 0, 15, 45, 105, 225 and 465 s


def test_a_batch_takes_hosts_in_turn(cli, configure, publisher):
    with Publisher().serving() as other:
        publisher.routes["/"] = lambda request: [len(other.requests)]
        other.routes["/"] = lambda request: [seen.append(len(publisher.requests))]
        seen, urls = [], [publisher.url] * 3 + [other.url]
        seeds = "".join(f'[seeds.s{n}]\njson = "{url}/"\n' for n, url in enumerate(urls))
        configure(f"concurrency = 1\n{seeds}")
        cli("run")
    assert (seen, len(publisher.requests)) == ([1], 3)
