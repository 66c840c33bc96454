"""`serve` in a folder with no file, in a process of its own."""

import httpx2
import pytest

from tests.support import rss
from tests.support.servers import Process, Server, eventually, free_port


@pytest.fixture
def seed(publisher):
    publisher.routes["/"] = rss(("a", ""))
    return f'[seeds.blog]\nfeed = "{publisher.url}"\n'


def is_well(server):
    return server.get("/api/health").json()["overall"] == "ok"


def test_it_says_how_to_begin_claims_nothing_and_creates_nothing(configure, tmp_path):
    with Server() as server:
        page = server.get("/")
        assert page.status_code == 200
        assert "bestbefore add" in page.text
        for path in ("/api/health", "/api/health?compact=1", "/api/scorecard", "/metrics"):
            reply = server.get(path)
            assert (reply.status_code, reply.json()["overall"]) == (503, "critical")
        other = httpx2.get(f"{server.url}/seeds/blog", headers={"Accept": "text/html"})
        assert (other.status_code, "bestbefore add" in other.text) == (503, True)
        assert server.get("/livez").status_code == 200
        assert server.get("/static/style.css").status_code == 200
        assert server.stop() == 0
    assert not list(tmp_path.iterdir())


def test_it_takes_up_the_files_store_seeds_and_alerts(configure, tmp_path, seed, publisher):
    publisher.routes["/"] = rss(("a", "Mon, 01 Jan 2024 00:00:00 GMT"))
    with Server() as server:
        assert server.get("/api/health").status_code == 503
        top = 'store = "sqlite:///own.db"\ndamping = "1s"\nsweep_every = "1s"\n'
        address = publisher.url.removeprefix("http")
        alerts = f'[[alerts]]\nurl = "json{address}/hook"\n'
        configure(f'{top}{seed}max_content_age = "1d"\n{alerts}')
        eventually(lambda: server.get("/api/data/blog").status_code == 200)
        eventually(lambda: any(asked.path == "/hook" for asked in publisher.requests))
        assert "Nothing is watched yet" not in server.get("/").text
        assert server.stop() == 0
    assert [path.name for path in tmp_path.glob("*.db")] == ["own.db"]


def test_a_file_with_a_mistake_is_shown_until_it_is_mended(configure, tmp_path, seed):
    mistakes = {"": "has no seeds", "[seeds": "not valid TOML", f'broker = "x"\n{seed}': "redis://"}
    with Server() as server:
        for text, problem in mistakes.items():
            configure(text)
            eventually(lambda problem=problem: problem in server.get("/").text)
            assert server.get("/api/health").status_code == 503
        assert [path.name for path in tmp_path.iterdir()] == ["bestbefore.toml"]
        configure(seed)
        eventually(lambda: is_well(server))
        assert "Nothing runs yet" not in server.get("/").text


def test_a_store_on_the_command_line_wins(configure, tmp_path, seed):
    with Server("--store", "sqlite:///given.db") as server:
        assert server.get("/api/health").status_code == 503
        assert not list(tmp_path.iterdir())
        configure(f'store = "sqlite:///own.db"\n{seed}')
        eventually(lambda: is_well(server))
    assert [path.name for path in tmp_path.glob("*.db")] == ["given.db"]


@pytest.mark.parametrize("name", ["bestbefore.toml", "other.toml"])
def test_a_named_file_must_exist(configure, name):
    with Process("serve", "-c", name, "--port", free_port()) as serve:
        assert serve.process.wait(60) == 2
