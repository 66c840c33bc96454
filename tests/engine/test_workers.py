import ssl
import subprocess
import sys
import threading
import time

import httpx2
import pytest

from bestbefore import health, load_config, read
from bestbefore.engine.workers import Dispatcher, open_broker
from bestbefore.monitor.report import report_on
from bestbefore.store.keys import own_key
from bestbefore.verdict.records import Attempt
from tests.support import Publisher
from tests.support.servers import TOKEN, Process, RedisServer, Server, eventually


def fleet(redis, url, number, every="1s"):
    seeds = (f'[seeds.s{n}]\njson = "{url}/{n}"\nevery = "{every}"' for n in range(number))
    return "\n".join([f'store = "{redis.url}"', f'broker = "{redis.url}"', *seeds])


def test_a_backlog_holds_each_seed_once_and_a_lost_one_is_made_again(live, redis, clock):
    states = [live(fleet(redis, "http://127.0.0.1", 5)) for _ in range(2)]
    dispatchers = [Dispatcher(state, open_broker(state.config)) for state in states]
    for turn in range(6):
        for dispatcher in dispatchers:
            dispatcher.tick()
        assert redis.client.llen("bestbefore") == 5
        clock.advance(hours=1)
        if turn == 2:
            redis.client.flushall()
    report = report_on(states[0].config, at=clock())
    assert {check.cause for check in report.checks.values()} == {"job"}


def test_a_killed_worker_and_a_restarted_redis_lose_nothing(configure, publisher, tmp_path):
    hold = threading.Event()

    def answer(request):
        if hold.is_set():
            return publisher.hang(request)
        return [time.time()] * 1000

    def published_since(moment):
        facts = health(config.seeds, store=config.store).facts.values()
        return all(fact.meta and fact.meta.fetched_at > moment * 1000 for fact in facts)

    publisher.routes["/"] = answer
    with RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always") as redis:
        config = load_config(configure(fleet(redis, publisher.url, 10))).config
        with Server():
            with Process("worker"):
                eventually(lambda: published_since(0))
                hold.set()
                asked = len(publisher.requests)
                eventually(lambda: len(publisher.requests) >= asked + 5)
            hold.clear()
            with Process("worker") as worker:
                killed = time.time()
                eventually(lambda: published_since(killed))
                redis.kill()
                redis.start()
                eventually(lambda: b"loading:0" in redis.client.execute_command("INFO"))
                restarted = time.time()
                assert all(read(seed, store=config.store) for seed in config.seeds)
                eventually(lambda: published_since(restarted))
                assert worker.stop() == 0
        for seed in config.seeds:
            data, meta = (
                read(seed, store=config.store),
                report_on(config, [seed]).facts[seed.name].meta,
            )
            assert (data, meta.record_count) == (data[:1] * 1000, 1000)


def test_without_a_broker_celery_is_not_imported(configure, cli):
    configure("[seeds.it]")
    code = "import sys, bestbefore.cli.serve; exit('celery' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert (cli("worker").code, "broker" in cli("worker").err) == (2, True)


def test_the_environment_does_not_redirect_the_broker(live, redis, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", f"{redis.url}/5")
    broker = open_broker(live(fleet(redis, "http://127.0.0.1", 1)).config)
    broker.send(["s0"], 0)
    assert broker.waiting() == {"s0"}


def test_a_brokers_certificate_is_verified(live):
    broker = open_broker(live('broker = "rediss://127.0.0.1"').config)
    assert broker.app.connection_for_read().ssl["ssl_cert_reqs"] == ssl.CERT_REQUIRED


@pytest.mark.parametrize("url", ["amqp://127.0.0.1", "redis://127.0.0.1?socket_timeout=3"])
def test_a_broker_that_cannot_work_is_refused(configure, cli, url):
    configure(f'broker = "{url}"')
    assert "setting 'broker'" in cli("worker").err


def test_a_seed_that_blocks_for_good_takes_no_more_than_one_slot(configure, publisher, redis):
    publisher.routes["/"] = [1]
    blocked = '[seeds.blocked]\nuse = "blocks:it"\ntimeout = "100ms"\nevery = "1s"'
    path = configure(f"concurrency = 1\n{fleet(redis, publisher.url, 1)}\n{blocked}")
    path.with_name("blocks.py").write_text(
        "import time, bestbefore\n"
        "async def f(run): time.sleep(999)\n"
        "it = bestbefore.Seed('it', fetch=f)"
    )
    with Server(), Process("worker") as worker:
        eventually(lambda: len(publisher.requests) > 2)
        assert worker.stop() == 0


def test_the_queue_is_as_short_as_the_workers_are_few(live, redis):
    state = live(fleet(redis, "http://127.0.0.1", 100))
    broker = open_broker(state.config)
    redis.client.zadd("bestbefore:workers", {"50 long-gone": 1})
    for worker in ("one", "two", "two"):
        broker.announce(worker, 10)
    Dispatcher(state, broker).tick()
    assert redis.client.llen("bestbefore") == 30


def test_a_hanging_host_does_not_hold_up_the_workers(configure, publisher, redis):
    publisher.routes["/"] = [1]
    with Publisher().serving() as hanging:
        hanging.routes["/"] = lambda request: hanging.hang(request) or [1]
        healthy = f'[seeds.healthy]\njson = "{publisher.url}/"\nevery = "1s"'
        config = load_config(
            configure(f"concurrency = 8\n{fleet(redis, hanging.url, 1000, '1h')}\n{healthy}")
        ).config
        with Process("worker") as worker:
            with Server():
                eventually(lambda: len(publisher.requests) >= 4)
            assert len(hanging.requests) <= 12
            threading.Timer(2, hanging.closing.set).start()
            assert worker.stop() == 0
    assert read(config.by_name["s0"], store=config.store) == [1]  # SIGTERM waited for it


def test_run_now_reaches_a_worker(configure, publisher, redis):
    gate = threading.Event()
    publisher.routes["/"] = lambda request: gate.wait() and [len(publisher.requests)]
    config = load_config(configure(fleet(redis, publisher.url, 1, "24h"))).config

    def run_now():
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        return httpx2.post(f"{server.url}/api/run/s0", headers=bearer, timeout=60).json()["run"]

    def actions():
        runs = config.store.entries(own_key(config.seeds[0], "runs"), Attempt, 9)
        return [run.action for run in runs]

    with Server(BESTBEFORE_TOKEN=TOKEN) as server:
        with Process("worker") as worker:
            eventually(lambda: publisher.requests)
            assert run_now() == "running"
            gate.set()
            for runs in (1, 2, 3):  # each request comes as soon as the last run is stored
                eventually(lambda runs=runs: len(actions()) == runs)
                assert run_now() == "queued"
            eventually(lambda: len(actions()) == 4)
            assert worker.stop() == 0
        assert [run_now(), run_now()] == ["queued", "queued"]  # with no worker, it waits
        eventually(lambda: redis.client.llen("bestbefore"))
        with Process("worker"):
            eventually(lambda: len(actions()) == 5)
    assert actions() == [None, "run", "run", "run", "run"]
    assert read(config.seeds[0], store=config.store) == [5]


def test_an_advance_runs_its_dependents_on_workers_in_order(configure, publisher, redis):
    publisher.routes["/"] = ["2026-05-01"]
    path = configure(f"""
        store = "{redis.url}"
        broker = "{redis.url}"
        [seeds.last]
        use = "derived:last"
        depends_on = ["middle"]
        [seeds.middle]
        use = "derived:middle"
        depends_on = ["first"]
        [seeds.first]
        json = "{publisher.url}/"
        every = "1s"
    """)
    path.with_name("derived.py").write_text(
        "from bestbefore import Seed\n"
        "middle = Seed('middle', fetch=lambda run: run.input('first'), every='24h')\n"
        "last = Seed('last', fetch=lambda run: run.input('middle'), every='24h')\n"
    )
    config = load_config(path).config
    last, middle, _ = config.seeds

    with Server(), Process("worker"), Process("worker"):
        for day in ("2026-05-01", "2026-05-02", "2026-05-03"):
            publisher.routes["/"] = [day]
            eventually(lambda day=day: read(last, store=config.store) == [day])
        asked = len(publisher.requests)
        eventually(lambda: len(publisher.requests) >= asked + 3)  # runs without an advance
    for seed in (middle, last):
        runs = config.store.entries(own_key(seed, "runs"), Attempt, 9)
        assert [run.outcome for run in runs] == ["published"] * 3
