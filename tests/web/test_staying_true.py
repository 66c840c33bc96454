"""An open page does not stay green over a dead store, and a refresh disturbs no reader."""

import signal

import pytest
from playwright.sync_api import expect

from tests.support.servers import RedisServer, Server, eventually
from tests.web.test_actions import browser, page  # noqa: F401

PROMISED_MS = 15_000
PATHS = "/", "/seeds/s1", "/seeds/s1/versions", "/scorecard", "/status"


@pytest.mark.parametrize("sign", [signal.SIGSTOP, signal.SIGKILL])
def test_no_page_stays_green(sign, configure, browser, tmp_path):  # noqa: F811
    with RedisServer(tmp_path) as redis, browser.new_context() as context:
        seeds = "".join(f"[seeds.s{n}]\non_demand = true\ntags = ['t{n}']\n" for n in range(1001))
        configure(
            f'store = "{redis.url}"\nsweep_every = "1h"\npublic = {{ tags = ["t1"] }}\n{seeds}'
        )
        with Server(BESTBEFORE_TOKEN="a-token") as server:
            context.set_extra_http_headers(server.headers)
            eventually(lambda: "All well" in server.get("/").text)
            pages = [context.new_page() for _ in PATHS]
            for one, path in zip(pages, PATHS, strict=True):
                one.goto(server.url + path)
                one.locator("h1").click(click_count=3)
            redis.process.send_signal(sign)
            try:
                pages[0].wait_for_timeout(PROMISED_MS)
                are_true = [
                    one.locator("body.outdated, h1 .mark.critical").count() > 0 for one in pages
                ]
            finally:
                redis.process.send_signal(signal.SIGCONT)
            assert are_true == [True] * len(PATHS)
            for one in pages if sign == signal.SIGSTOP else ():
                expect(one.locator("#offline")).to_be_hidden(timeout=30_000)


def test_back_and_a_refresh_leave_the_reader_in_place(configure, page):  # noqa: F811
    names = [f"s{n:02}" for n in range(60)]
    configure("".join(f'[seeds.{name}]\nowner = "o{name}"\n' for name in names))
    with Server(BESTBEFORE_TOKEN="a-token") as server:
        page.set_extra_http_headers(server.headers)
        page.goto(server.url)
        page.select_option("#owner", "os01")
        page.click("#apply")
        page.wait_for_url("**owner=os01**")
        page.go_back()
        expect(page.locator("#owner")).to_have_value("")

        page.focus("#seed-s30")
        before = page.locator("#seed-s30").bounding_box()["y"]
        for name in names[:5]:
            assert page.request.post(f"{server.url}/api/report/{name}", headers=server.headers).ok
        page.evaluate("refresh()")
        expect(page.locator("h1")).to_contain_text("55 of 60")
        assert page.locator("#seed-s30").bounding_box()["y"] == pytest.approx(before, abs=1)
        expect(page.locator("#seed-s30")).to_be_focused()


def test_narrow_windows(configure, page):  # noqa: F811
    configure('[seeds.a]\nowner = "ops"\ntags = ["t"]\njson = "http://127.0.0.1:1"')
    with Server("--no-run") as server:
        page.set_viewport_size({"width": 910, "height": 700})
        page.goto(server.url)
        assert page.locator(".about").bounding_box()["width"] > 600
        expect(page.locator("#owner")).to_be_visible()
        page.set_viewport_size({"width": 360, "height": 640})
        assert page.locator(".seeds").bounding_box()["y"] < 320
