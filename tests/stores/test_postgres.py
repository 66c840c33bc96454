"""What is particular to PostgreSQL. `each_store` gives it the tests of every store too."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from types import SimpleNamespace

import pytest

from bestbefore import ConfigError, Project, Seed, StoreError, load_config, open_store
from bestbefore.errors import ReadOnlyStore
from bestbefore.store import store as store_module
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Lease
from bestbefore.verdict.records import Attempt
from tests.support import Upstream, dated_seed
from tests.support.postgres import PASSWORD, running_postgres
from tests.support.servers import Process, Relay, Server, eventually


def publishes_twice(url, name="it"):
    upstream = Upstream()
    with Project([Seed(name, fetch=upstream)], url) as project:
        for upstream.answer in ([1], [1, "\0"]):
            assert project.run(name).outcome == "published"
        return [project.get(name, version=number).data for number in (1, 2)] == [[1], [1, "\0"]]


@pytest.fixture
def role(postgres):
    postgres.sql("CREATE ROLE loader LOGIN")
    yield postgres.url_of("loader")
    postgres.sql("DROP OWNED BY loader CASCADE; DROP ROLE loader")


def test_versions_and_runs_are_rows(postgres, clock):
    upstream = Upstream()
    with Project([dated_seed(upstream), Seed("job")], postgres.url, clock=clock) as project:
        for upstream.answer in ([clock.ago(days=2)], [clock.ago(days=2), clock.ago(days=1)]):
            project.run("news")
        project.report("job", error="no disk")
    rows = postgres.sql("SELECT seed, version, state, records, seen_at FROM bestbefore.versions")
    assert sorted(rows) == [
        ("news", 1, "earlier", 1, clock.now),
        ("news", 2, "served", 2, clock.now),
    ]
    rows = postgres.sql("SELECT seed, outcome, error FROM bestbefore.runs ORDER BY seed")
    assert rows == [("job", "failed", "no disk"), *[("news", "published", None)] * 2]
    assert postgres.sql("SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_role_needs_only_its_schema(postgres, role):
    with pytest.raises(StoreError, match='CREATE SCHEMA "bestbefore" AUTHORIZATION'):
        publishes_twice(role)
    postgres.sql(
        'CREATE SCHEMA bestbefore AUTHORIZATION loader; CREATE SCHEMA "Own-1" AUTHORIZATION loader'
    )
    assert publishes_twice(role)
    assert publishes_twice(f"{role}?schema=Own-1&sslmode=disable".replace("ql:", "ql+psycopg:"))


def test_a_role_that_may_only_read_can_watch(postgres, role):
    assert publishes_twice(postgres.url)
    postgres.sql("GRANT USAGE ON SCHEMA bestbefore TO loader")
    postgres.sql("GRANT SELECT ON ALL TABLES IN SCHEMA bestbefore TO loader")
    with Project([Seed("it", fetch=Upstream([3]))], role) as project:
        assert project.get("it").version == 2
        with pytest.raises(ReadOnlyStore):
            project.run("it")


def test_through_pgbouncer_from_many_first_users_at_once(postgres):
    with postgres.behind_pgbouncer() as url, ThreadPoolExecutor(6) as threads:
        assert all(threads.map(publishes_twice, [url] * 12, [f"s{n}" for n in range(12)]))


def test_leases_go_by_the_databases_clock(postgres, monkeypatch):
    with open_store(postgres.url) as store:
        store.acquire(Lease("lock", "ours", 60_000))
        ((left,),) = postgres.sql("SELECT expires_at - now() FROM bestbefore.keys")
        assert 0 < left.total_seconds() <= 60
        monkeypatch.setattr(time, "time", lambda: 4e9)
        assert store.acquire(Lease("lock", "theirs", 60_000)) is None


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_a_silent_server_is_asked_again(postgres, lost, monkeypatch, caplog):
    monkeypatch.setattr(store_module, "_FIRST_TIMEOUT_SECONDS", 0.5)
    with Relay(postgres.port).serving() as relay:
        url = postgres.url_of("me", relay.url.rpartition(":")[2])
        with Project([Seed("it", fetch=(upstream := Upstream([1])))], url) as project:
            project.run("it")
            relay.lose = {relay.trips + 3: lost}  # the write, after the lease and the versions
            upstream.answer = [2]
            assert project.run("it").data == [2]
            assert [one.version for one in project.versions("it")] == [1, 2]
    assert "no answer in 0.5 s" in caplog.text


def test_a_forked_child_leaves_its_parents_connection_alone(postgres):
    with open_store(postgres.url) as store:
        store.read(["a"])
        sessions = "SELECT pid FROM pg_stat_activity WHERE application_name = 'bestbefore'"
        ours = set(postgres.sql(sessions))
        if (child := os.fork()) == 0:
            store.read(["a"])
            has_its_own = set(postgres.sql(sessions)) - ours
            store.close()
            os._exit(not has_its_own)
        assert os.waitpid(child, 0)[1] == 0
        assert store.backend.read(["a"], [], 5) == ([None], [])


def test_a_newer_format_is_refused_untouched(postgres):
    assert publishes_twice(postgres.url)
    postgres.sql("UPDATE bestbefore.format SET number = 3")
    before = postgres.sql("SELECT key, head, tail FROM bestbefore.keys ORDER BY key")
    with pytest.raises(StoreError, match="newer format 3"):
        publishes_twice(postgres.url)
    assert postgres.sql("SELECT key, head, tail FROM bestbefore.keys ORDER BY key") == before


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://me:{PASSWORD}@x@127.0.0.1:1/db",
        f"postgresql://me:{PASSWORD}/x@127.0.0.1:1/db",
        f"postgresql://me:{PASSWORD}%zz@127.0.0.1:1/db",
        f"postgresql://me:{PASSWORD}@127.0.0.1:1/db?schema=a;b",
        f"postgresql://me@127.0.0.1:1/db?password={PASSWORD}",
    ],
)
def test_no_message_shows_the_password(url, caplog):
    with pytest.raises((ConfigError, StoreError)) as caught:
        open_store(url).read(["a"])
    assert PASSWORD not in f"{caught.value} {caplog.text}"


def test_two_servers_and_two_workers_outlast_a_restart(configure, publisher, redis):
    """Each answer is a new version, so one that is fetched and not stored shows."""
    seen = SimpleNamespace(answers=[], alerts=[])

    def answer(request):
        seen.answers.append(request.path)
        time.sleep(0.4)  # so that the restart meets runs under way
        return [{"n": seen.answers.count(request.path)}]

    publisher.routes = {
        "/data": answer,
        "/hook": lambda request: seen.alerts.append(json.loads(request.body)["title"]) or "",
    }
    seeds = [f'[seeds.s{n}]\njson = "{publisher.url}/data{n}"\nevery = "1s"' for n in range(3)]
    with running_postgres() as postgres:
        path = configure(f"""
            store = "{postgres.url}"
            broker = "{redis.url}"
            sweep_every = "1s"
            damping = "9s"
            [defaults]
            max_stale = "1h"
            tolerate = "all"
            [[alerts]]
            url = "{publisher.url.replace("http", "json")}/hook"
            [seeds.job]
            {chr(10).join(seeds)}
        """)
        with Server() as one, Server() as two, Process("worker") as a, Process("worker") as b:
            eventually(lambda: len(seen.answers) > 6)
            with load_config(path) as project:
                project.report("job")
                time.sleep(2)  # for a sweep to see that it has worked once
                project.report("job", error="no disk")
            postgres.crash()
            time.sleep(3)  # longer than the usual retries last
            postgres.start()
            asked = len(seen.answers)
            eventually(lambda: len(seen.answers) > asked + 6 and seen.alerts)
            assert [process.stop() for process in (one, two, a, b)] == [0] * 4
        with load_config(path) as project:
            for n, seed in enumerate(project.seeds[1:]):
                kept = [
                    project.get(seed.name, version=v.version).data
                    for v in project.versions(seed.name)
                ]
                assert kept == [[{"n": k + 1}] for k in range(seen.answers.count(f"/data{n}"))]
                runs = project.store.entries(own_key(seed, "runs"), Attempt, 99)
                assert all(later.at - run.at >= 950 for run, later in pairwise(runs))
    assert len(seen.alerts) == 1
