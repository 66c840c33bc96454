"""Who may read and act, cell by cell, on a real server behind a real nginx."""

import itertools
import subprocess
from contextlib import contextmanager

import httpx2
import pytest

from tests.support.servers import Server, eventually, free_port, listening, program

TOKEN = "the-token-of-this-server"
READS = ["/", "/seeds/it", "/badge/it.svg", "/metrics", "/scorecard", "/openapi.json"]
READS += [f"/api/{route}" for route in ("health", "data/it", "bootstrap", "history/it")]

PROXIES = {
    "nginx, as most set it up": "proxy_set_header Host $host;"
    " proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;",
    "nginx with X-Real-IP": "proxy_set_header X-Real-IP $remote_addr;",
    "nginx with no sign": "",
}
WAYS = ["loopback", "a foreign Host", *PROXIES]
OPEN_WITH_NOTHING_SET = {"loopback", "nginx with no sign"}


@contextmanager
def nginx(folder, upstream):
    """Yield the URL of each of `PROXIES`."""
    ports = {name: free_port() for name in PROXIES}
    servers = "".join(
        f"server {{ listen 127.0.0.1:{ports[name]};"
        f" location / {{ proxy_pass {upstream}; {rule} }} }}"
        for name, rule in PROXIES.items()
    )
    paths = [
        f"{kind}_temp_path {folder};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    ]
    file = folder / "nginx.conf"
    file.write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
        f" http {{ access_log off; {' '.join(paths)} {servers} }}"
    )
    with subprocess.Popen([program("nginx"), "-e", "stderr", "-c", file]) as process:
        try:
            eventually(lambda: all(map(listening, ports.values())))
            yield {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
        finally:
            process.terminate()


@pytest.mark.parametrize("has_token", [False, True], ids=["no token", "token"])
@pytest.mark.parametrize("is_public", [False, True], ids=["private", "public"])
@pytest.mark.parametrize("has_url", [False, True], ids=["no public_url", "public_url"])
def test_the_table(has_token, is_public, has_url, configure, cli, tmp_path):
    (tmp_path / "it.json").write_text('["private"]')
    lines = ["public = true"] * is_public + ['public_url = "https://status.example"'] * has_url
    configure("\n".join([*lines, '[seeds.it]\njson = "it.json"']))
    assert cli("run").code == 0
    with (
        Server("--no-run", BESTBEFORE_TOKEN=TOKEN * has_token) as server,
        nginx(tmp_path, server.url) as urls,
        httpx2.Client(timeout=60) as client,
    ):
        for way, sent in itertools.product(WAYS, ["", "a-wrong-token", TOKEN]):
            url, headers = urls.get(way, server.url), {}
            if way != "loopback":
                headers["Host"] = "rebind.example" if way == "a foreign Host" else "status.example"
            if sent:
                headers["Authorization"] = f"Bearer {sent}"
            may_act = has_token and sent == TOKEN
            is_open = not (has_token or has_url) and way in OPEN_WITH_NOTHING_SET
            may_read = may_act or is_public or is_open

            reads = [client.get(url + path, headers=headers) for path in READS]
            assert {read.status_code for read in reads} == {200 if may_read else 401}, (way, sent)
            if not may_read:
                assert "BESTBEFORE_TOKEN" in reads[0].text
                assert "public = true" in reads[0].text
            act = client.post(f"{url}/api/mute/it", json={"duration": "1h"}, headers=headers)
            assert act.status_code == (200 if may_act else 401), (way, sent)
            assert client.get(f"{url}/livez", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "header",
    [
        "Forwarded",
        "Via",
        "X-Forwarded-Host",
        "X-Forwarded-Proto",
        "CF-Connecting-IP",
        "True-Client-IP",
    ],
)
def test_any_sign_of_a_proxy_closes_reads(header, served):
    client = served("[seeds.it]", token="")
    assert client.get("http://localhost/api/health").status_code == 200
    refused = client.get("http://localhost/api/health", headers={header: "x"})
    assert (refused.status_code, header.lower() in refused.text) == (401, True)


def test_a_public_url_on_loopback_leaves_reads_open(served):
    client = served('public_url = "http://localhost:8000"\n[seeds.it]', token="")
    assert client.get("http://localhost/api/health").status_code == 200


def test_a_name_in_hosts_opens_nothing(served):
    client = served('hosts = ["a.example"]\n[seeds.it]', token="")
    assert client.get("http://a.example/api/health").status_code == 401
    assert client.get("http://b.example/api/health").status_code == 403


def test_a_browser_is_told_what_would_let_it_in(served):
    refused = served("[seeds.it]", token="").get("/", headers={"Accept": "text/html"})
    assert (refused.status_code, "public = true" in refused.text) == (401, True)
    assert not refused.headers["WWW-Authenticate"].startswith("Basic")  # there is none to give


def test_a_server_that_listens_on_more_than_loopback_believes_no_host(served):
    client = served("[seeds.it]", token="", exposed=True)
    assert client.get("http://localhost/api/health").status_code == 401
