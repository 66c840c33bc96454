"""`serve` in a process of its own, with a real browser and a real Redis."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import rss
from tests.support.servers import RedisServer, Server, eventually, program

# Chromium calls its maker whatever is turned off, so it can find no host but loopback.
QUIET = [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()


def test_the_dashboard(page):
    with Server("--serve", command="demo") as server:
        page.goto(server.url)
        rows = page.locator(".seeds li")
        expect(rows.filter(has_text="nightlyExport").first).to_contain_text("Stale job")
        expect(rows.filter(has_text="outbreakNotices")).to_contain_text("most recent: 11d ago")

        page.get_by_role("link", name="Degraded").click()
        expect(rows).to_have_count(8)
        page.keyboard.press("/")
        page.keyboard.type("topic")
        expect(rows).to_have_count(1)

        rows.get_by_role("link", name="topicWatch").press("Enter")
        expect(page.get_by_role("img", name="Content age over time")).to_be_visible()
        expect(page.get_by_role("row", name="maritime").first).to_contain_text("HTTP 503")
        page.set_viewport_size({"width": 360, "height": 640})
        assert page.locator("html").evaluate("html => html.scrollWidth") == 360

        expect(page.get_by_role("alert")).to_be_hidden()
        assert server.stop() == 0
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_the_store_goes_away_and_returns(configure, tmp_path, publisher):
    publisher.routes["/"] = rss(("a", ""))
    with RedisServer(tmp_path) as redis:
        configure(f'store = "{redis.url}"\n[seeds.it]\nfeed = "{publisher.url}"\nevery = "1s"')
        with Server() as server:
            eventually(lambda: server.get("/api/health").json()["overall"] == "ok")
            redis.kill()
            for path in ("/api/health", "/", "/badge/it.svg"):
                reply = server.get(path)
                assert (reply.status_code, "job ok" in reply.text.lower()) == (503, False)
            redis.start()
            assert eventually(lambda: server.get("/api/health").json()["overall"] == "ok")


def test_sigterm_abandons_a_run_and_frees_its_seed(configure, publisher, cli):
    publisher.routes["/"] = publisher.hang
    configure(f'[seeds.it]\njson = "{publisher.url}"')
    with Server() as server:
        eventually(lambda: publisher.requests)
        assert (server.get("/api/health").status_code, server.stop()) == (200, 0)
    publisher.routes["/"] = [1]
    assert "published" in cli("run", "--due").out


def test_an_open_address_needs_a_token_or_consent(configure, cli, monkeypatch):
    monkeypatch.delenv("BESTBEFORE_TOKEN", raising=False)
    configure("")
    code, _, err = cli("serve", "--host", "0.0.0.0", "--port", 0)
    assert (code, "BESTBEFORE_TOKEN" in err) == (2, True)
