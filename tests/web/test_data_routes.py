import pytest
from starlette.testclient import TestClient

from bestbefore import load_config, run_seed
from bestbefore.monitor.sweeper import ServerState
from bestbefore.web.app import create_app
from bestbefore.web.site import Site
from tests.support import ms, put


@pytest.fixture
def client(configure, publisher, clock):
    notice = {"Title": "Mpox - Sweden", "PublicationDateAndTime": clock.ago(days=11)}
    publisher.routes["who.int"] = {"value": [notice, {"Title": "Dengue - Peru"}]}
    text = '[seeds.outbreaks]\nuse = "disease_outbreaks"\n[seeds.spare]\non_demand = true'
    config = load_config(configure(f'mirror = "{publisher.url}"\n{text}')).config
    run_seed(config.seeds[0], store=config.store, clock=clock)
    return TestClient(create_app(Site(ServerState(config, clock))), "http://localhost")


def test_health(client):
    reply = client.get("/api/health")
    assert (reply.status_code, reply.headers["cache-control"]) == (200, "no-store")
    assert reply.json()["checks"]["outbreaks"]["contentAgeMin"] == 15840
    assert list(client.get("/api/health?compact=1").json()["problems"]) == ["outbreaks"]
    assert client.get("/api/health?keys=spare").json()["overall"] == "ok"


@pytest.mark.parametrize(
    ("query", "status"),
    [("fail=critical", 200), ("fail=degraded", 503), ("fail=x", 400), ("keys=typo", 404)],
)
def test_health_for_uptime_monitors(client, query, status):
    assert client.get(f"/api/health?{query}").status_code == status


def test_payloads_come_without_envelope_or_helpers(client):
    payload = client.get("/api/data/outbreaks").json()
    assert client.get("/api/bootstrap").json() == {
        "data": {"outbreaks": payload},
        "missing": ["spare"],
    }
    assert client.get("/api/bootstrap?keys=typo").json() == {"data": {}, "missing": ["typo"]}
    assert client.get("/api/health/v1/list-disease-outbreaks").json() == payload
    assert len(payload["outbreaks"]) == 2
    assert "'_" not in str(payload)
    assert client.get("/api/data/spare").status_code == 404


def test_an_unchanged_payload_is_a_304_that_still_tells_its_age(client):
    tag = client.get("/api/data/outbreaks").headers["etag"]
    reply = client.get("/api/data/outbreaks", headers={"If-None-Match": tag})
    assert (reply.status_code, reply.headers["x-content-age-min"]) == (304, "15840")
    assert reply.headers["x-seed-status"] == "STALE_CONTENT"


def test_the_compact_report_is_shared_for_a_second_at_most(served, clock):
    client = served("[seeds.it]")

    def overall():
        return client.get("/api/health?compact=1").json()["overall"]

    assert overall() == "critical"
    put(client.state.config.store, {"seed:it": "[1]", "seed-meta:it": {"fetchedAt": ms(clock())}})
    assert overall() == "critical"
    clock.advance(seconds=1)
    assert overall() == "ok"
    client.post("/api/report/it", json={"error": "no"})
    assert overall() == "critical"
