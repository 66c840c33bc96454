"""The read token, and what a stranger gets under `public = { tags = … }`."""

import re

import pytest
from starlette.routing import Route
from starlette.testclient import TestClient

from bestbefore import ConfigError, load_config
from bestbefore.monitor.sweeper import Sweeper
from tests.conftest import TOKEN
from tests.support import Reply
from tests.web.test_action_routes import BROWSER, OURS

READ_TOKEN = "a-token-that-only-reads"
SEEDS = """
[seeds.shown]
json = "{url}/an-address"
tags = ["public"]
description = "Open <data>"
owner = "an-owner"
max_stale = "1h"
[seeds.unlisted]
json = "{url}/an-address"
"""
PRIVATE = ("unlisted", "an-address", "an-owner", "a-figure", "an-error", "a-trouble", "sqlite")
WITHOUT_CONTENT = {"/livez", "/sign-in", "/sign-out"}


@pytest.fixture
def start(served, publisher, clock):
    def start(top='public = { tags = ["public"] }', **site):
        client = served(f"{top}\n{SEEDS.format(url=publisher.url)}", read_token=READ_TOKEN, **site)
        for answer in ([{"a": "a-figure"}], [{"a": "a-figure", "b": 1}], Reply("an-error", 404)):
            clock.advance(hours=2)
            publisher.routes["/an-address"] = answer
            client.app.state.site.project.run_all()
            Sweeper(client.state, 1).sweep()
        client.state.note("The store", "a-trouble")
        del client.headers["Authorization"]
        return client

    return start


def every_route(client):
    """Each method and path, for a seed that is public, one that is not, and one that is none."""
    routes = [route for route in client.app.routes if isinstance(route, Route)]
    assert [route.path for route in client.app.routes if route not in routes] == ["/static"]
    return {
        (method, re.sub(r"{number.*}", "1", re.sub(r"{name[^}]*}", name, route.path)))
        for route in routes
        for method in route.methods
        for name in ("shown", "unlisted", "nothing")
    }


@pytest.mark.parametrize("headers", [{}, BROWSER], ids=["a program", "a browser"])
def test_a_stranger_gets_only_the_status_page_and_its_badges(start, headers):
    client, answered = start(), set()
    for method, path in every_route(client):
        reply = client.request(method, path, headers=headers | OURS, follow_redirects=False)
        told = reply.text.replace("seed=unlisted", "")
        assert not [word for word in PRIVATE if word in told], path
        if reply.status_code not in (401, 403):
            answered.add(path)
    assert answered - WITHOUT_CONTENT == {"/status", "/badge/shown.svg"}
    page = client.get("/status").text
    for words in ("shown", "Open &lt;data&gt;", "Stale job", "2h ago", "Since <time"):
        assert words in page


def test_loopback_without_any_token_is_a_stranger_too(start):
    client = start()
    client.app.state.site.token = client.app.state.site.read_token = ""
    codes = [client.get(f"http://localhost{path}").status_code for path in ("/", "/status")]
    assert codes == [401, 200]


def test_the_status_page_tells_nothing_of_a_dead_store(served):
    top = 'store = "redis://127.0.0.1:1"\npublic = { tags = ["public"] }'
    client = served(f"{top}\n{SEEDS.format(url='http://127.0.0.1:1')}")
    del client.headers["Authorization"]
    for path in ("/status", "/badge/shown.svg"):
        reply = client.get(path, headers=BROWSER)
        assert (reply.status_code, "127.0.0.1" in reply.text) == (503, False)


def test_the_read_token_reads_all_that_the_token_does_and_cannot_act(start):
    client = start("")
    before = client.app.state.site.project.history("shown").to_dict()
    for method, path in every_route(client):

        def ask(token, method=method, path=path):
            headers = OURS | {"Authorization": f"Bearer {token}"}
            return client.request(method, path, headers=headers, follow_redirects=False).status_code

        if method in ("GET", "HEAD"):
            assert ask(READ_TOKEN) == ask(TOKEN) != 401, path
        elif path != "/sign-out":
            assert ask(READ_TOKEN) == 403, path
    assert client.app.state.site.project.history("shown").to_dict() == before


def test_a_readers_session_opens_no_form(start):
    client = start("")
    onward = client.post(
        "/sign-in", data={"token": READ_TOKEN}, headers=OURS, follow_redirects=False
    )
    key = dict([onward.headers["location"].partition("#")[2].split("=")])
    assert client.get("/api/file/shown").status_code == 200
    for method, path in every_route(client):
        if path.startswith("/act/"):
            assert client.request(method, path, data=key, headers=OURS).status_code == 403, path


def test_public_true_opens_no_page_of_versions(start):
    client = start("public = true")
    assert "Version 1" not in client.get("/seeds/shown").text
    for path in ("versions", "versions/1", "changes"):
        assert client.get(f"/seeds/shown/{path}").status_code == 401
    assert client.get("/status").status_code == 404


def test_a_read_token_alone_closes_loopback_and_must_differ(configure):
    configure("[seeds.it]")
    app = load_config(env={"BESTBEFORE_READ_TOKEN": READ_TOKEN}).app()
    client = TestClient(app, "http://127.0.0.1")
    assert [client.get("/", auth=("", t)).status_code for t in ("", READ_TOKEN)] == [401, 200]
    with pytest.raises(ConfigError, match="is the same"):
        load_config(env=dict.fromkeys(["BESTBEFORE_READ_TOKEN", "BESTBEFORE_TOKEN"], TOKEN)).app()


@pytest.mark.parametrize("value", ['"true"', "{ tags = [] }", '{ tag = ["a"] }', '["a"]'])
def test_a_wrong_public_is_refused(configure, value):
    with pytest.raises(ConfigError, match="public"):
        load_config(configure(f"public = {value}"))
