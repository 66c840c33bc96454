import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from bestbefore.errors import FetchError
from bestbefore.runtime.threads import daemons
from bestbefore.sources.sql_pool import MAX_CONNECTIONS, close_idle_connections, connected
from tests.support.postgres import running_postgres

SESSION = "select pg_backend_pid()"


@pytest.fixture(scope="module")
def url():
    with running_postgres() as server:
        url = server.url
        yield url


@pytest.fixture(autouse=True)
def empty_pools():
    close_idle_connections()


def ask(url, query, seconds=20):
    with connected(url, Path(), time.monotonic() + seconds) as connection:
        return connection.exec_driver_sql(query).scalar()


def test_many_threads_share_few_connections(url):
    with ThreadPoolExecutor(32) as threads:
        sessions = set(threads.map(lambda _: ask(url, f"{SESSION}, pg_sleep(0.02)"), range(96)))
    assert 1 < len(sessions) <= MAX_CONNECTIONS


def test_runs_share_a_connection(url, declare, run):
    seed = declare(f'sql = "{url}"', f'query = "{SESSION}"', "keep_data = true")
    with daemons.in_use():  # as in a server, or a batch
        assert len(sessions := {run(seed).data[0]["pg_backend_pid"] for _ in range(12)}) == 1
    assert run(seed).data[0]["pg_backend_pid"] not in sessions  # none is left open after that


def test_waiting_counts_against_the_timeout(url):
    with ExitStack() as held:
        for _ in range(MAX_CONNECTIONS):
            held.enter_context(connected(url, Path(), time.monotonic() + 20))
        with pytest.raises(FetchError, match="timed out waiting"):
            ask(url, "select 1", seconds=0.05)
    assert ask(url, "select 1") == 1


def test_a_broken_connection_is_replaced(url):
    first = ask(url, SESSION)
    with psycopg.connect(url) as admin:
        admin.execute(f"select pg_terminate_backend({first})")
    assert ask(url, SESSION) != first


def test_failures_use_up_no_connection(url):
    first = ask(url, SESSION)
    for _ in range(MAX_CONNECTIONS + 1):
        with pytest.raises(FetchError, match="read-only"):
            ask(url, "create table t ()")
    assert ask(url, SESSION) == first


def test_a_query_leaves_nothing_for_the_next(url):
    first = ask(url, f"{SESSION}, pg_advisory_lock(1), set_config('search_path', 'x', false)")
    assert ask(url, "select count(*) from pg_locks where locktype = 'advisory'") == 0
    assert ask(url, "show search_path") != "x"
    assert ask(url, SESSION) == first


def test_each_query_has_its_own_timeout(url):
    with pytest.raises(FetchError, match="timed out"):
        ask(url, "select pg_sleep(30)", seconds=0.2)
    assert ask(url, "select 1, pg_sleep(0.3)") == 1


def test_a_server_that_has_frozen_is_given_up(url):
    session = ask(url, SESSION)
    os.kill(session, signal.SIGSTOP)
    threads = ThreadPoolExecutor()
    try:
        with pytest.raises(FetchError, match="timed out"):
            threads.submit(ask, url, "select 1", 0.1).result(timeout=20)
    finally:
        os.kill(session, signal.SIGCONT)
    assert ask(url, SESSION) != session
