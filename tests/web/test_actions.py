"""Acting from a seed's page, in a real browser."""

import re

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import Reply
from tests.support.servers import Server, eventually, program
from tests.web.test_real_server import QUIET

TOKEN = "a-token-for-the-browser"
GOOD, RESHAPED = [{"id": 1, "name": "a"}], [{"other": 1}, {"other": 2}]
ACTIONS = ["run", "accept", "mute", "unmute", "rollback"]


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def file(configure, publisher):
    publisher.routes["/"] = GOOD
    configure(f'[seeds.it]\njson = "{publisher.url}"\nevery = "1d"\nrequire = ["id"]')


@pytest.fixture
def server(file):
    with Server(BESTBEFORE_TOKEN=TOKEN) as server:
        eventually(lambda: server.get("/api/data/it").status_code == 200)
        yield server


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def sign_in(page, server):
    page.goto(f"{server.url}/sign-in?seed=it")
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")
    expect(page).to_have_url(f"{server.url}/seeds/it")


def shows(page, text):
    """Check an action's result, and go back to the seed."""
    expect(page.locator("main")).to_contain_text(text)
    page.get_by_role("link", name="Back to it").click()


def done(server):
    """Return what the history says that people have done."""
    history = server.get("/api/history/it").json()
    mutes = ["mute" if change["until"] else "unmute" for change in history["mutes"]]
    return [run["action"] for run in history["runs"] if "action" in run] + mutes


def test_each_action(page, server, publisher):
    sign_in(page, server)
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert TOKEN not in cookie["value"]
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)

    publisher.routes["/"] = RESHAPED
    press(page, "Run now")
    expect(page.locator("h1")).to_have_text(re.compile("failed|not ended yet"))
    eventually(lambda: done(server) == ["run"])
    shows(page, "The run of it")
    press(page, "Accept")
    shows(page, "2 records published")
    assert server.get("/api/data/it").json() == RESHAPED
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)

    page.locator("#rollback").click()
    expect(page.locator("main")).to_contain_text("version 1, of 1 record")
    assert server.get("/api/data/it").json() == RESHAPED
    press(page, "Roll back")
    shows(page, "Rolled it back")
    assert server.get("/api/data/it").json() == GOOD

    page.get_by_role("link", name="Mute").click()
    page.get_by_label("Duration").fill("a while")
    page.get_by_label("Note").fill("<b>café</b> & co")
    press(page, "Mute")
    expect(page.get_by_role("alert")).to_contain_text("a while")
    page.get_by_label("Duration").fill("3h")
    press(page, "Mute")
    shows(page, "Muted it")
    press(page, "Unmute")
    shows(page, "Unmuted it")
    expect(page.locator(".mutes")).to_contain_text("<b>café</b> & co")
    assert done(server) == ["run", "accept", "rollback", "mute", "unmute"]

    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.context.cookies() == []


def test_without_javascript_each_action_asks_for_the_token(browser, server):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"{server.url}/sign-in?seed=it")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Sign in")
        page.get_by_role("link", name="Mute").click()
        page.get_by_label("Note").fill('"a note"')
        press(page, "Mute")
        for typed in ("wrong", TOKEN):
            assert done(server) == []
            page.get_by_label("Token").fill(typed)
            press(page, "Confirm")
        shows(page, '"a note"')
    assert done(server) == ["mute"]


def test_no_action_without_the_token(page, server, publisher):
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    for data in ([{"id": 2, "name": "b"}], RESHAPED):
        publisher.routes["/"] = data
        runs = len(done(server))
        eventually(lambda: "queued" in httpx2.post(f"{server.url}/api/run/it", headers=bearer).text)
        eventually(lambda runs=runs: len(done(server)) > runs)
    httpx2.post(f"{server.url}/api/mute/it", json={"duration": "1h"}, headers=bearer)
    for button in ("Run now", "Accept", "Unmute", "Mute", "Roll back"):
        sign_in(page, server)
        if button in ("Mute", "Roll back"):
            page.get_by_role("link", name=f"{button}…", exact=True).click()
        page.context.clear_cookies()
        press(page, button)
        expect(page.get_by_role("alert")).to_contain_text("not signed in")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    assert (page.context.cookies(), done(server)) == ([], ["run", "run", "mute"])


@pytest.mark.parametrize("policy", ["no-referrer", "origin"])
def test_a_page_on_another_port_cannot_act(page, server, publisher, policy):
    forms = "".join(
        f'<form method="post" action="{server.url}/act/it/{action}">'
        f'<input name="duration" value="1h"><button>{action}</button></form>'
        for action in ACTIONS
    )
    headers = {"content-type": "text/html", "referrer-policy": policy}
    publisher.routes["/"] = Reply(f"<!doctype html>{forms}", headers=headers)
    sign_in(page, server)
    for action in ACTIONS:
        page.goto(publisher.url)
        press(page, action)
        expect(page.locator("main")).to_contain_text("not sent from this dashboard")
    assert done(server) == []


def test_without_a_token_the_printed_link_signs_in(page, file, capfd):
    with Server(BESTBEFORE_TOKEN="") as server:
        server.get("/livez")
        out, log = capfd.readouterr()
        link = re.search(r"http\S+sign-in\?key=(\S+)", out)
        assert link[1] not in log
        page.goto(f"{link[0]}x")
        expect(page.get_by_role("alert")).to_contain_text("does not work")
        page.goto(link[0])
        page.goto(f"{server.url}/act/it/mute")
        press(page, "Mute")
        expect(page.locator("h1")).to_have_text("Muted it")
