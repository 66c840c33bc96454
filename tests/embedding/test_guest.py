"""Living in another program: `app`, `running`, and what we leave as we found it."""

import re
import subprocess
import sys
import textwrap
from contextlib import ExitStack

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from bestbefore import Project, Seed, load_config
from tests.support import Upstream
from tests.support.servers import TOKEN, eventually


def mounted(app, host="localhost"):
    return TestClient(Starlette(routes=[Mount("/a/b", app)]), base_url=f"http://{host}/a/b/")


@pytest.fixture
def project(store):
    def with_env(**env):
        (project := Project([Seed("it", fetch=Upstream([1]))], store, env=env)).run("it")
        return project

    return with_env


def test_every_link_stays_under_the_prefix(project):
    client = mounted(project().app())
    for page in ("", "seeds/it", "scorecard", "seeds/nobody"):
        reply = client.get(page)
        links = re.findall(r'(?:href|src)="([^"#:]+)"', reply.text)
        assert {client.get(reply.url.join(link)).status_code for link in links} == {200}
    assert client.get("api/data/it").json() == [1]


@pytest.mark.parametrize(
    ("options", "host", "headers", "statuses"),
    [
        ({}, "localhost", {}, [200, 200, 401]),
        ({}, "localhost", {"X-Forwarded-For": "192.0.2.1"}, [401, 401, 401]),
        ({}, "192.0.2.1", {"Host": "localhost"}, [401, 401, 401]),
        ({"public": True}, "example.org", {}, [200, 401, 401]),
    ],
)
def test_who_may_read(project, options, host, headers, statuses):
    client = mounted(project().app(**options), host)
    paths = ("api/health", "api/versions/it", "api/file/it")
    assert [client.get(path, headers=headers).status_code for path in paths] == statuses
    assert (client.get("livez").status_code, client.post("api/run/it").status_code) == (200, 401)


def test_signing_in_and_acting_under_the_prefix(project):
    client, ours = mounted(project(BESTBEFORE_TOKEN=TOKEN).app()), {"Origin": "http://localhost"}
    assert client.get("api/health").status_code == 401
    assert client.post("act/it/run", headers=ours).status_code == 403
    assert client.post("sign-in", data={"token": TOKEN}, headers=ours).url.path == "/a/b/"
    assert client.post("act/it/run", data={"token": TOKEN}, headers=ours).status_code == 200


def test_several_workers_run_a_seed_once_for_each_turn(tmp_path, clock):
    asked = []
    transport = httpx2.MockTransport(
        lambda _: asked.append(clock.now) or httpx2.Response(200, json=[1])
    )
    seeds, url = [Seed("it", json="https://example.org/", every="1h")], f"sqlite:///{tmp_path}/db"
    with ExitStack() as workers:
        for _ in range(4):
            project = Project(seeds, url, clock=clock, transport=transport)
            workers.enter_context(project.running())
        for turn in (1, 2, 3):
            eventually(lambda turn=turn: len(project.history("it").runs) >= turn)
            clock.advance(minutes=61 * (turn < 3))
    assert len(asked) == len(set(asked)) == 3


def test_a_running_project_follows_its_file(configure):
    project = load_config(path := configure("[seeds.a]"))
    with project.running():
        path.write_text("[seeds.a]\n[seeds.b]")
        eventually(lambda: project.select() == ["a", "b"])


def test_we_leave_no_thread_handler_or_logging_behind(configure, publisher, postgres, tmp_path):
    publisher.routes["/"] = [{"day": "2026-05-01", "n": 1}]
    configure(f"""
        store = "{postgres.url}"
        [[alerts]]
        url = "{publisher.url.replace("http", "json")}/hook"
        [seeds.it]
        json = "{publisher.url}/"
        [seeds.query]
        sql = "{postgres.url}"
        query = "select 1 as n"
        [seeds.job]
    """)
    code = f"""
        import asyncio, logging, signal, threading, time

        def state():
            loggers = [logging.getLogger(n) for n in ("", "bestbefore", "httpx2", "apprise")]
            return (
                threading.enumerate(),
                [signal.getsignal(number) for number in signal.valid_signals()],
                [(one.level, one.propagate) for one in loggers],
                [one.handlers[:] for one in loggers[:3]],
            )

        async def in_an_app():
            async with project.running():
                await asyncio.sleep(0.3)
            project.run("it")  # as in a notebook, whose loop is running
            await bestbefore.arun_seed(project.seeds[0], store=project.store)

        def running():
            project.request_run("it")
            runs = len(project.history("it").runs)
            with project.running():
                while len(project.history("it").runs) == runs:
                    time.sleep(0.05)

        before = state()
        import bestbefore
        project = bestbefore.load_config()
        for call in [
            project.app, project.running, lambda: project.get("it").to_pandas(), running,
            lambda: project.run("query"), project.run_due, lambda: asyncio.run(in_an_app()),
            lambda: bestbefore.get("{publisher.url}/", on_stale="ignore"),
        ]:
            call()
            assert state() == before, (call, state())

        logging.basicConfig(level="INFO")
        logging.getLogger("httpx2").info("https://example.org/f3a9c1d07be2f3a9")
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True
    )
    assert done.stderr.endswith("https://example.org/f3a9c1d07be2f3a9\n"), done.stderr


def test_the_cookie_and_the_schema_know_the_prefix(project):
    client = mounted(project(BESTBEFORE_TOKEN=TOKEN).app())
    client.post("sign-in", data={"token": TOKEN}, headers={"Origin": "http://localhost"})
    assert [cookie.path for cookie in client.cookies.jar] == ["/a/b"]
    assert client.get("openapi.json").json()["servers"] == [{"url": "/a/b"}]
