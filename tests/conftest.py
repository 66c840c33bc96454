import gc
import json
import os
import socket
import textwrap
import tomllib
from typing import NamedTuple

import pytest
from hypothesis import settings
from starlette.testclient import TestClient

from bestbefore import health, load_config, open_store, run_seed
from bestbefore.cli import invoke
from bestbefore.monitor.sweeper import ServerState
from bestbefore.runtime import logs, retry
from bestbefore.runtime.logs import Redactor
from bestbefore.web.app import create_app
from bestbefore.web.site import Site
from tests.support import Clock, Publisher
from tests.support.postgres import running_postgres
from tests.support.servers import TOKEN, RedisServer, UpstashFront
from tests.support.source import Source

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The collector would spend a tenth of the time on looking through modules and tests."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """In CI, only a test whose recorded data is absent may skip."""
    report = yield
    if report.skipped and os.environ.get("CI") and "shared/" not in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def no_secrets_from_other_tests(monkeypatch):
    monkeypatch.setattr(logs, "_secrets", Redactor())
    logs.sent_in_this_run.set(())


@pytest.fixture(autouse=True)
def no_state_of_the_user(monkeypatch, tmp_path, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("BESTBEFORE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def retries_without_pauses(monkeypatch):
    monkeypatch.setattr(retry, "PAUSES", (0, 0, 0))


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """The recorded data and the built-in seeds name real hosts."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host
        if name not in (None, "localhost", "127.0.0.1", "::1"):
            pytest.fail(f"a test asked for {name}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store():
    with open_store("sqlite:///:memory:") as store:
        yield store


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis(shared_redis):
    shared_redis.client.flushall()
    return shared_redis


@pytest.fixture
def upstash(redis, monkeypatch):
    with UpstashFront(redis).serving() as front:
        monkeypatch.setenv("UPSTASH_REDIS_REST_URL", front.url)
        monkeypatch.setenv("UPSTASH_REDIS_REST_TOKEN", TOKEN)
        yield front


@pytest.fixture(scope="session")
def shared_postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(shared_postgres):
    shared_postgres.sql("DROP SCHEMA IF EXISTS bestbefore CASCADE")
    return shared_postgres


@pytest.fixture
def url_of(request, tmp_path):
    """The URL of an empty store of some kind."""

    def url(kind):
        if kind == "sqlite":
            return f"sqlite:///{tmp_path}/store.db"
        server = request.getfixturevalue(kind)
        return "upstash" if kind == "upstash" else server.url

    return url


@pytest.fixture(params=["sqlite", "postgres", "redis", "upstash"])
def each_store(request, url_of):
    with open_store(url_of(request.param)) as store:
        yield store


@pytest.fixture
def publisher():
    with Publisher().serving() as publisher:
        yield publisher


@pytest.fixture
def run(store, clock):
    return lambda seed, **options: run_seed(seed, store=store, clock=clock, **options)


@pytest.fixture
def check(store, clock):
    return lambda seed: health([seed], store=store, at=clock()).to_dict()["checks"][seed.name]


@pytest.fixture
def source(tmp_path, store, clock):
    return lambda kind, **settings: Source(tmp_path / "it", store, clock, kind, settings)


@pytest.fixture
def source_on_each_store(tmp_path, each_store, clock):
    return lambda kind, **settings: Source(tmp_path / "it", each_store, clock, kind, settings)


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Write bestbefore.toml in the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(text):
        path = tmp_path / "bestbefore.toml"
        path.write_text(textwrap.dedent(text), "utf-8")
        return path

    return write


@pytest.fixture
def declare(configure):
    """A seed from the lines of its table."""
    return lambda *lines: load_config(configure("\n".join(["[seeds.it]", *lines]))).seeds[0]


@pytest.fixture
def built_in(configure, publisher):
    """A built-in seed whose requests all go to `publisher`."""

    def use(name, *settings):
        lines = [f'mirror = "{publisher.url}"', "[seeds.it]", f'use = "{name}"', *settings]
        return load_config(configure("\n".join(lines))).seeds[0]

    return use


@pytest.fixture
def live(configure, clock):
    """A running server's state, from the text of its file."""
    return lambda text: ServerState(load_config(configure(text)).config, clock)


@pytest.fixture
def served(live):
    """A client of the routes, which sends the token. Its `state` is the server's state."""

    def serve(text, **options):
        state = live(text)
        app = create_app(Site(state, **{"token": TOKEN} | options))
        client = TestClient(app, headers={"Authorization": f"Bearer {TOKEN}"})
        client.state = state
        return client

    return serve


class Exit(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, configure):
    def command(*arguments):
        capsys.readouterr()
        return Exit(invoke([str(argument) for argument in arguments]), *capsys.readouterr())

    yield command
    logs.log.handlers = []


@pytest.fixture
def added(cli, tmp_path, clock, monkeypatch):
    """Return the table that `add` writes for some text, at the time of the clock."""
    monkeypatch.setattr("bestbefore.cli.probe._now", lambda: round(clock().timestamp() * 1000))

    def add(text, *flags):
        (tmp_path / "it").write_text(text if isinstance(text, str) else json.dumps(text))
        done = cli("add", "./it", "--name", "it", *flags)
        assert done.code == 0, done.err
        return tomllib.loads((tmp_path / "bestbefore.toml").read_text())["seeds"]["it"]

    return add
