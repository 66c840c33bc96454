import json
import subprocess
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bestbefore import run_seed
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.web.app import ROUTES
from tests.support import ROOT, Reply
from tests.support.servers import program

MARKUP = '<script>alert(1)</script>"} \\ &'


@pytest.fixture
def client(served, publisher, clock):
    item = {"title": MARKUP, "url": "javascript:alert(1)", "date_published": clock.ago()}
    publisher.routes = {"/good": {"items": [item]}, "/bad": Reply(f"no {MARKUP}\r\nX: y", 400)}
    parts = f'{{ {json.dumps(MARKUP)} = "{publisher.url}/bad", b = "{publisher.url}/good" }}'
    client = served(f'[seeds.it]\nfeed = {parts}\nmax_part_age = "1d"\n[seeds.job]')
    run_seed(client.state.config.seeds[0], store=client.state.config.store, clock=clock)
    client.post("/api/report/job", json={"error": MARKUP})
    Sweeper(client.state, 1).sweep()
    return client


@pytest.mark.parametrize(
    "path", ["/", "/seeds/it", "/seeds/job", "/?q=<script>a", "/seeds/<script>a"]
)
def test_on_a_page(client, path):
    page = client.get(path)
    assert "&lt;script&gt;a" in page.text
    assert ("<script>" in page.text, "javascript:" in page.text) == (False, False)
    assert "default-src 'self'" in page.headers["content-security-policy"]


def test_on_a_badge_and_in_headers(client):
    assert "job: job error" in "".join(
        ElementTree.fromstring(client.get("/badge/job.svg").text).itertext()
    )
    assert "script" not in str(client.get("/api/data/it").headers)


def test_in_a_metric_label(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = {s.name: s for family in families for s in family.samples}
    labels = {sample.labels.get("part") for sample in samples.values()}
    assert samples["bestbefore_part_max_content_age_seconds"].value == 86_400
    assert labels == {None, "b"}
    assert 'part="<script>alert(1)</script>\\"} \\\\ &"' in client.get("/metrics").text


def test_promtool_accepts_the_metrics_and_the_rules(client):
    promtool, metrics = program("promtool"), client.get("/metrics").content
    assert subprocess.run([promtool, "check", "metrics"], input=metrics).returncode == 0
    rules = ROOT / "deploy/prometheus-rules.yml"
    assert subprocess.run([promtool, "check", "rules", rules]).returncode == 0


def test_the_schema_has_every_route_but_the_pages(client):
    undescribed = {route.path_format for route in ROUTES} - set(
        client.get("/openapi.json").json()["paths"]
    )
    assert undescribed == {"/", "/scorecard", "/seeds/{name}", "/openapi.json"}
