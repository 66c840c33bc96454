"""Adding, editing and removing a source, and acting on versions and parts, as each reader."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from bestbefore import load_config
from tests.support.servers import Server, eventually
from tests.web.test_actions import TOKEN, browser, page, press  # noqa: F401

READ_TOKEN = "a-token-that-only-reads"


def levels(days, times=1):
    today = datetime.now(UTC).date()
    rows = (f"{today - timedelta(40 - n)},{(50 + n % 7) * times}\n" for n in range(days))
    return f"day,level\n{''.join(rows)}"


def sign_in(page, server, token):  # noqa: F811
    page.goto(f"{server.url}/sign-in")
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def states(server):
    return [one["state"] for one in server.get("/api/versions/it").json()]


def ran(server, client, number):
    client.post(f"{server.url}/api/run/it", headers=server.headers)
    eventually(lambda: len(states(server)) == number)


def test_from_an_empty_folder(configure, publisher, page, capfd, tmp_path):  # noqa: F811
    publisher.routes["/levels.csv"] = levels(40)
    with Server(BESTBEFORE_TOKEN="") as server:
        page.goto(eventually(lambda: re.search(r"http\S+/sign-in\S+", capfd.readouterr().out))[0])
        page.click("#add-first")
        page.get_by_label("The address").fill(f"{publisher.url}/levels.csv")
        press(page, "Look")
        expect(page.locator("th.is-date")).to_contain_text("day")
        expect(page.get_by_role("img", name="latest dates")).to_be_visible()
        press(page, "Save")
        expect(page.locator("h1")).to_have_text("levels")
        expect(page.locator("#rows")).to_contain_text("10 of 40 rows", timeout=30_000)
    assert not (tmp_path / "bestbefore.toml").exists()
    with load_config() as project:
        assert project.select() == ["levels"]

    with Server(BESTBEFORE_TOKEN=TOKEN) as server:
        sign_in(page, server, TOKEN)
        page.click("#seed-levels")
        page.click("#edit")
        page.get_by_label("Stale when its newest").fill("soon")
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text("soon")
        page.get_by_label("Stale when its newest").fill("17d")
        press(page, "Save")
        expect(page.locator(".facts")).to_contain_text("of 17d")
        page.click("#remove")
        press(page, "Remove")
        page.get_by_role("link", name="All seeds").click()
        expect(page.locator("h1")).to_have_text("No seeds yet")


@pytest.fixture
def server(configure, publisher, page):  # noqa: F811
    """`it` has two good versions and a held one; `parted` has parts; `levels` was added."""
    publisher.routes = {"/": levels(37), "/levels.csv": levels(40)}
    parts = f'{{ a = "{publisher.url}/levels.csv", b = "{publisher.url}/levels.csv" }}'
    seeds = f'[seeds.it]\ntable = "{publisher.url}"\ndate = "day"\n[seeds.parted]\ntable = {parts}'
    configure(f"public = true\n{seeds}")
    with Server(BESTBEFORE_TOKEN=TOKEN, BESTBEFORE_READ_TOKEN=READ_TOKEN) as server:
        eventually(lambda: server.get("/api/health").json()["overall"] == "ok")
        for number, answer in ((2, levels(38)), (3, levels(39, 1000))):
            publisher.routes["/"] = answer
            ran(server, page.request, number)
        sign_in(page, server, TOKEN)
        yield server


def test_accepting_rolling_back_and_muting_a_part(page, server):  # noqa: F811
    page.goto(f"{server.url}/seeds/it")
    expect(page.locator("#findings g.held")).to_be_visible(timeout=30_000)
    page.locator("#findings").get_by_role("button", name="Accept").dblclick()
    expect(page.locator("h1")).to_have_text("Accepted it")
    assert states(server) == ["earlier", "earlier", "served"]

    page.goto(f"{server.url}/seeds/it/versions")
    page.get_by_role("link", name="Roll back to version 1").click()
    press(page, "Roll back")
    expect(page.locator("h1")).to_have_text("Rolled it back")
    page.go_back()
    expect(page.locator("main")).to_contain_text("version 1")
    assert states(server) == ["served", "withdrawn", "withdrawn"]

    page.goto(f"{server.url}/seeds/parted")
    page.get_by_role("link", name="Mute b").click()
    press(page, "Mute")
    page.get_by_role("link", name="Back to parted").click()
    assert server.get("/api/health").json()["checks"]["parted"]["mutedParts"] == ["b"]
    press(page, "Unmute b")
    expect(page.locator("h1")).to_have_text("Unmuted parted/b")
    assert "mutedParts" not in server.get("/api/health").json()["checks"]["parted"]


@pytest.mark.parametrize("token", [None, READ_TOKEN], ids=["signed out", "the read token"])
def test_nobody_else_can(page, server, publisher, token):  # noqa: F811
    """Each form is opened while signed in, and sent after that has ended."""

    def opened(path):
        (tab := page.context.new_page()).goto(server.url + path)
        return tab

    def looked():
        (tab := opened("/act/add")).get_by_label("The address").fill(f"{publisher.url}/levels.csv")
        press(tab, "Look")
        return tab

    press(saved := looked(), "Save")
    expect(saved.locator("h1")).to_have_text("levels")
    forms = [(looked(), "Save"), (opened("/act/levels/edit"), "Save")]
    forms[1][0].get_by_label("Owner").fill("another")
    forms += [(opened("/act/levels/remove"), "Remove"), (opened("/act/it/rollback"), "Roll back")]
    forms += [(opened("/act/parted/mute?part=a"), "Mute")]
    (held := opened("/seeds/it/versions")).route("**/versions", lambda route: route.abort())
    forms += [(held, "Accept version 3")]
    press(saved, "Sign out")
    if token:
        sign_in(page, server, token)
    for tab, button in forms:
        press(tab, button)
        expect(tab.get_by_role("alert")).to_contain_text("Nothing was done")
    checks = server.get("/api/health").json()["checks"]
    assert (list(checks), states(server)) == (
        ["it", "parted", "levels"],
        ["earlier", "served", "held"],
    )
    assert "mutedParts" not in checks["parted"]
    assert "another" not in server.get("/seeds/levels").text
    for path in ("it", "parted", "levels", *["it/versions"] * bool(token)):
        page.goto(f"{server.url}/seeds/{path}")
        expect(page.locator("h1")).to_contain_text(path.partition("/")[0])
        expect(page.locator("main :is([action*='act/'], [href*='act/'])")).to_have_count(0)
