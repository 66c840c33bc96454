"""What a user's own front end needs: `cors`, and data with its age."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from bestbefore import ConfigError, load_config, run_seed
from bestbefore.monitor.sweeper import ServerState
from bestbefore.web.app import create_app
from bestbefore.web.site import Site
from tests.support.servers import Server, eventually
from tests.web.test_real_server import page  # noqa: F401

APP = "https://app.example"
SEEDS = """
[seeds.news]
json = "{url}/news"
items = "items"
date = "at"
every = "1h"
max_content_age = "9d"
[seeds.spare]
on_demand = true
"""


@pytest.fixture
def serve(configure, publisher, clock):
    def serve(cors=f'["{APP}"]', **site):
        publisher.routes["/news"] = {"items": [{"title": "Flood", "at": clock.ago(days=11)}]}
        config = load_config(configure(f"cors = {cors}\n{SEEDS.format(url=publisher.url)}")).config
        run_seed(config.seeds[0], store=config.store, clock=clock)
        return TestClient(create_app(Site(ServerState(config, clock), **site)), "http://localhost")

    return serve


def allowed(reply):
    return reply.headers.get("access-control-allow-origin")


def test_freshness_comes_beside_the_data_and_agrees_with_health(serve):
    client = serve()
    reply = client.get("/api/bootstrap?freshness=1&keys=news,spare,typo").json()
    check = client.get("/api/health").json()["checks"]["news"]
    fields = ["status", "newestItemAt", "contentAgeMin", "seedAgeMin", "bestBefore"]
    assert reply["freshness"]["news"] == {field: check[field] for field in fields}
    assert check["contentAgeMin"] == 11 * 24 * 60
    assert list(reply["freshness"]) == ["news", "spare"]
    assert reply["freshness"]["spare"]["contentAgeMin"] is None
    assert client.get("/api/bootstrap?freshness=1&keys=typo").json()["freshness"] == {}
    assert "freshness" not in client.get("/api/bootstrap?freshness=0").json()


def test_only_a_listed_origin_reads_and_only_the_api(serve):
    client = serve()
    reply = client.get("/api/data/news", headers={"Origin": APP})
    assert allowed(reply) == APP
    exposed = reply.headers["access-control-expose-headers"].lower().split(", ")
    assert {name for name in reply.headers if name.startswith("x-")} <= set(exposed)
    assert "access-control-allow-credentials" not in reply.headers
    assert not allowed(client.get("/api/data/news", headers={"Origin": "https://other.example"}))
    assert not allowed(client.get("/", headers={"Origin": APP}))


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("POST", 400), ("DELETE", 400)])
def test_a_preflight_needs_no_token_and_allows_reads_alone(serve, method, status):
    client = serve(token="the-token", exposed=True)
    asks = {
        "Origin": APP,
        "Access-Control-Request-Method": method,
        "Access-Control-Request-Headers": "authorization",
    }
    assert client.options("/api/data/news", headers=asks).status_code == status
    assert client.get("/api/data/news", headers={"Origin": APP}).status_code == 401


@pytest.mark.parametrize("typed", ["https://App.Example/", "https://app.example:443", "*"])
def test_an_origin_as_users_type_it(serve, typed):
    assert allowed(serve(f'["{typed}"]').get("/api/health", headers={"Origin": APP})) in (APP, "*")


@pytest.mark.parametrize(
    "typed", ["app.example", "https://*.example", f"{APP}/home", "null", "https://a:99999"]
)
def test_what_is_no_origin_is_refused(serve, typed):
    with pytest.raises(ConfigError, match="is no origin"):
        serve(f'["{typed}"]')


def test_the_example_in_the_manual_runs_on_a_second_origin(configure, publisher, page):  # noqa: F811
    manual = (Path(__file__).parents[2] / "docs/reference/front-end.md").read_text()
    example = re.search(r"```html\n(.*?)```", manual, re.DOTALL)[1]
    publisher.routes["/news"] = {"items": [{"title": "<b>Flood", "at": "2020-01-01"}]}
    configure(f'cors = ["{publisher.url}"]\n{SEEDS.format(url=publisher.url)}')
    with Server() as server:
        eventually(lambda: server.get("/api/data/news").status_code == 200)
        page.goto(f"{publisher.url}/news")
        page.set_content(example.replace("http://127.0.0.1:8000", server.url))
        expect(page.locator("#news")).to_have_text("<b>Flood")
        expect(page.locator("#age")).to_have_text(re.compile(r"Most recent: \d+d ago \(out of"))
