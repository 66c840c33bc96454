"""The overview and the scorecard page: as HTML, and in a browser."""

import re
from html import unescape

import pytest
from playwright.sync_api import expect, sync_playwright

from bestbefore import run_seed
from bestbefore.dates.moments import HOUR
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.store.keys import lease_on
from bestbefore.web.views import prose, relative
from tests.support import Reply, rss
from tests.support.servers import Server, program
from tests.web.test_real_server import QUIET


def listed(client, **query):
    return re.findall(r'<h2><a id="seed-([^"]+)"', client.get("/", params=query).text)


def follow(client, text, words):
    return client.get("/" + unescape(re.search(f'href="([^"]+)">{words}', text)[1])).text


def report(client, name, newest):
    reply = client.post(f"/api/report/{name}", json={"recordCount": 1, "newestItemAt": newest})
    assert reply.status_code == 200, reply.text


@pytest.fixture
def fleet(served, clock, publisher):
    publisher.routes = {"/good": rss(("a", "")), "/bad": Reply("no", 404)}
    dependents = "".join(f'[seeds.d{n}]\ndepends_on = ["old"]\n' for n in range(12))
    client = served(f"""
        [seeds.stopped]
        max_stale = "1h"
        owner = "Ops"
        [seeds.old]
        max_content_age = "1d"
        tags = ["Health care"]
        [seeds.older]
        max_content_age = "1d"
        owner = "data"
        tags = ["Health care", "eu"]
        [seeds.good]
        max_content_age = "1d"
        [seeds.parted]
        feed = {{ maritime = "{publisher.url}/good" }}
        [seeds.failing]
        feed = "{publisher.url}/bad"
        {dependents}""")
    report(client, "stopped", clock.ago())
    clock.advance(hours=2)
    for name, days in {"old": 3, "older": 9, "good": 0, **{f"d{n}": 0 for n in range(12)}}.items():
        report(client, name, clock.ago(days=days))
    config = client.state.config
    for name in ("parted", "failing"):
        run_seed(config.by_name[name], store=config.store, clock=clock)
    client.post("/api/mute/older", json={"duration": "1h", "note": "on holiday"})
    return client


def test_the_longest_overdue_come_first(fleet):
    assert listed(fleet)[:4] == ["failing", "older", "old", "stopped"]
    assert listed(fleet, order="severity")[:4] == ["failing", "stopped", "older", "old"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({"owner": "ops"}, ["stopped"]),
        ({"tag": "Health care"}, ["older", "old"]),
        ({"tag": "Health care", "owner": "data"}, ["older"]),
        ({"cause": "Publisher"}, ["older", "old"]),
        ({"show": "Critical"}, ["failing", "stopped"]),
        ({"q": "Stale job"}, ["stopped"]),
        ({"q": "maritime"}, ["parted"]),
        ({"q": "on holiday"}, ["older"]),
        ({"owner": "nobody", "page": "²"}, []),
    ],
)
def test_filters(fleet, query, names):
    assert listed(fleet, **query) == names


def test_counts_follow_the_search_and_the_headline_does_not(fleet):
    text = fleet.get("/?q=health").text
    assert re.findall(r"(\w+) <b>(\d+)</b></a>", text) == [
        ("All", "2"),
        ("Critical", "0"),
        ("Degraded", "2"),
        ("OK", "0"),
    ]
    assert "16 of 18 seeds" in text


def test_dependents_are_folded_and_the_rest_are_offered(fleet):
    text = fleet.get("/").text
    assert ("d0" in listed(fleet), "12 dependents stale" in text) == (False, True)
    assert follow(fleet, text, "and 2 more").count('<li class="row"') == 12
    assert len(listed(fleet, cause="upstream")) == 12


def test_a_dependent_counts_under_each_root_and_is_not_hidden_if_it_is_worse(served, clock):
    both = 'depends_on = ["a", "b"]'
    roots = "".join(f'[seeds.{name}]\nmax_content_age = "1d"\n' for name in "ab")
    grave = f'[seeds.grave]\n{both}\nescalate = true\nmax_content_age = "1d"'
    client = served(f"{roots}[seeds.mild]\n{both}\n{grave}")
    for name in ("a", "b", "mild", "grave"):
        report(client, name, clock.ago(days=3))
    assert sorted(listed(client)) == ["a", "b", "grave"]
    for query in ("", "cause=publisher"):
        assert client.get(f"/?{query}").text.count("2 dependents stale") == 2


def test_a_seed_that_never_had_data_has_no_best_before_date(served, clock):
    client = served('[seeds.old]\nmax_content_age = "1d"\n[seeds.it]\ndue = "0 6 * * *"')
    Sweeper(client.state, 1).sweep()
    report(client, "old", clock.ago(days=3))
    assert client.get("/api/health").json()["checks"]["it"]["bestBefore"] is None
    assert listed(client) == ["it", "old"]


def test_search_ignores_accents(served):
    client = served('[seeds.a]\ndescription = "Trams in Zürich"\n[seeds.b]\ntags = ["geneve"]')
    assert [listed(client, q=q) for q in ("zurich", "Genève", "\u0301")] == [
        ["a"],
        ["b"],
        ["a", "b"],
    ]


def test_a_first_run_has_no_red_cross(served):
    client = served('[seeds.it]\njson = "http://127.0.0.1:1"')
    config = client.state.config
    config.store.acquire(lease_on(config.seeds[0], client.state.now()))
    assert "is on its first run" in client.get("/").text
    assert (
        "mark critical" not in client.get("/seeds/it").text + client.get("/").text.split("<li")[-1]
    )


def test_a_reason_has_code_and_times_as_the_page_does(served, publisher):
    client = served(f'[seeds.it]\njson = "{publisher.url}"\nrequire = ["id"]')
    for answer in ([{"id": 1}], [{"<b>": 1}]):
        publisher.routes["/"] = answer
        client.app.state.site.project.run("it")
    text = client.get("/").text
    assert re.search(r"was rejected by [^(]+\(if it is right, run <code>bestbefore accept", text)
    said = prose(
        "<i> until 2026-05-05T14:16:47Z, not 2026-99-05T14:16:47Z: `<b>` `", client.state.now()
    )
    assert (
        said
        == "&lt;i&gt; until 5 May, 14:16 UTC, not 2026-99-05T14:16:47Z: <code>&lt;b&gt;</code> `"
    )
    assert relative(1000, 0) == "in <1m"


def test_a_portals_data_sets_go_by_their_titles(served, publisher, clock):
    about = {"modified": clock.ago(days=90), "accrualPeriodicity": "R/P1D"}
    sets = [about | {"identifier": id, "title": f"Title {id}"} for id in ("is", "2")]
    publisher.routes["/data.json"] = {"dataset": sets}
    client = served(f'[seeds.it]\nportal = "{publisher.url}/data.json"')
    client.app.state.site.project.run("it")
    for path in ("/", "/seeds/it"):
        assert "2 of 2 parts are stale (“Title is” and “Title 2”)" in client.get(path).text


def test_the_scorecard_of_a_month_adds_up_and_leads_to_the_seeds(served, clock):
    owners = ["data", "Data", "DATA", "data"]
    seeds = [f'[seeds.s{n}]\nmax_stale = "90d"\nowner = "{o}"\n' for n, o in enumerate(owners)]
    client = served("".join(seeds))
    clock.advance(days=27)  # to 31 May, 14:16
    for n in range(4):
        report(client, f"s{n}", clock.ago())
    sweeper = Sweeper(client.state, 100 * HOUR)
    for _ in range(2):
        sweeper.sweep()
        clock.advance(days=3)
    card = client.get("/api/scorecard?by=owner&since=2026-05").json()
    assert (card["from"], card["until"]) == ("2026-05-01T00:00:00Z", "2026-06-01T00:00:00Z")
    assert [(row["name"], row["observedMin"] // 60) for row in card["rows"]] == [("data", 38)]
    text = client.get("/scorecard?by=owner&since=2026-05").text
    assert ("1 day 14 hours" in text, "added up" in text, "1 Jun 2026" in text) == (
        True,
        True,
        False,
    )
    assert len(re.findall('<h2><a id="seed-', follow(client, text, "4 seeds"))) == 4
    for since in ("soon", "2 business days", "2026-13", "2027-01"):
        error = client.get("/api/scorecard", params={"since": since}).json()["error"]
        assert '"2 business days"' not in error


def test_search_finds_each_label_that_a_row_shows(fleet):
    fleet.post("/api/report/d0", json={"error": "it broke"})
    patterns = [
        r'class="(?:status|cause)[^>]*>([^<]+)',
        r'role="img" aria-label="([^"]+)',
        r'<a href="\?[^"]*(?:tag|owner)=[^>]*>([^<]+)',
        r"<span>([^<]+: [^<]+)</span>",
        r"<b>(Muted)</b>",
        r'<span class="faint">(no [^<]+)',
    ]
    seen = set()
    for query in ("", "cause=upstream"):
        for row in fleet.get(f"/?{query}").text.split('<li class="row"')[1:]:
            name, own = re.search('id="seed-([^"]+)', row)[1], row.split("<details")[0]
            for label in {unescape(it) for p in patterns for it in re.findall(p, own)}:
                assert name in listed(fleet, q=label), label
                seen.add(label)
    assert seen > {"Fresh", "Job OK", "critical", "the publisher", "an input", "eu", "Muted"}
    assert "Job error" in seen


def test_what_is_due_next_and_long_lists(served):
    seeds = "".join(f'[seeds.s{n:03}]\njson = "http://127.0.0.1/{n}"\n' for n in range(205))
    client = served(seeds + '[seeds.watched]\nmax_stale = "1h"')
    text = follow(client, client.get("/").text, "and 200 more")
    assert text.count("rows 1 to 200 of 205") == 2
    assert text.index('id="next-top"') < text.index('<li class="row"')
    assert follow(client, text, "Next →").count("Next run:") == 5


def test_a_coming_deadline_is_on_the_strip(served, clock):
    client = served('[seeds.it]\ndue = "0 6 * * *"')
    Sweeper(client.state, 1).sweep()
    report(client, "it", clock.ago())
    assert re.search(r'id="deadline-it".*T06:00.*>in \d+', client.get("/").text)


def test_the_title_tells_of_our_own_trouble(served, clock):
    client = served("[seeds.it]")
    report(client, "it", clock.ago())
    assert "<title>All well" in client.get("/").text
    client.state.note("The store", "it refuses writes")
    text = client.get("/").text
    assert ("<title>Server trouble" in text, "All well" in text) == (True, False)


def test_the_search_box_keeps_the_query_while_the_store_is_down(served):
    client = served('store = "redis://127.0.0.1:1"\n[seeds.it]')
    reply = client.get("/?q=news&show=critical")
    assert reply.status_code == 503
    assert 'name="q" value="news"' in reply.text
    assert 'name="show" value="critical"' in reply.text
    assert "<h1>" in client.get("/scorecard", headers={"Accept": "text/html"}).text


def test_the_scorecard_plots_what_its_json_says(served, clock):
    client = served('[seeds.it]\nmax_stale = "10m"\nowner = "<ops>"')
    assert "No time was observed" in client.get("/scorecard").text
    report(client, "it", clock.ago())
    sweeper = Sweeper(client.state, HOUR)
    for _ in range(30):
        sweeper.sweep()
        clock.advance(minutes=1)
    (day,) = client.get("/api/scorecard").json()["days"]
    text = client.get("/scorecard?by=owner&row=<ops>").text
    height = float(re.search(r'<rect class="fresh-share".*height="([\d.]+)%', text)[1])
    assert 0 < height < 100
    assert height == pytest.approx(100 * day["freshShare"], abs=0.01)
    assert ("by UTC day: &lt;ops&gt;" in text, "<ops>" in text) == (True, False)
    refusal = client.get("/scorecard?since=soon")
    assert (refusal.status_code, "not a length of time" in refusal.text) == (400, True)


@pytest.fixture
def page(configure):
    configure('[seeds.a]\nowner = "ops"\n[seeds.b]\nowner = "data"')
    chromium = program("chromium")
    with Server() as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.goto(f"{server.url}/?show=critical")
        yield page


def test_a_refresh_keeps_what_the_reader_is_doing(page):
    page.select_option("#owner", "ops")
    page.click("#apply")
    page.wait_for_url("**owner=ops**")
    page.fill("#search", "a")
    with page.expect_navigation(url=lambda url: "?q=a" in url):
        page.press("#search", "Enter")
    assert ("show=critical" in page.url, "owner=ops" in page.url) == (True, True)

    edition = 1

    def with_a_form(route):
        extra = f'<p id="edition">edition {edition}</p><details><summary>More</summary>'
        extra += '<form action="mute"><input name="note"></form></details></main>'
        route.fulfill(body=route.fetch().text().replace("</main>", extra))

    page.route(lambda url: "q=a" in url, with_a_form)
    page.evaluate("refresh()")
    page.get_by_text("More", exact=True).click()
    page.locator("[name=note]").press_sequentially("a/c")
    page.keyboard.press("ArrowLeft")
    edition = 2
    page.evaluate("refresh()")
    expect(page.locator("#edition")).to_have_text("edition 2")
    page.keyboard.type("b")
    expect(page.locator("[name=note]")).to_have_value("a/bc")

    page.locator("#edition").click(click_count=3)
    edition = 3
    page.evaluate("refresh()")
    expect(page.locator("#paused")).to_be_visible()
    assert page.evaluate("getSelection().toString()").strip() == "edition 2"
    page.evaluate("getSelection().removeAllRanges(); refresh()")
    expect(page.locator("#edition")).to_have_text("edition 3")
    expect(page.locator("[name=note]")).to_have_value("a/bc")


def test_a_failed_refresh_names_its_cause_and_a_phone_keeps_headings(page):
    page.set_viewport_size({"width": 360, "height": 640})
    expect(page.locator(".seeds li").first.get_by_text("Our job", exact=True)).to_be_visible()
    assert page.locator("html").evaluate("html => html.scrollWidth") == 360
    for pattern, answer, words in [
        ("show=", lambda route: route.fulfill(status=401, body="{}"), "token"),
        ("show=", lambda route: route.fulfill(status=502, body="no"), "HTTP 502"),
        ("show=", lambda route: route.abort("timedout"), "store may be hanging"),
        ("livez", lambda route: route.abort(), "cannot be reached"),
    ]:
        page.route(re.compile(pattern), answer)
        page.evaluate("refresh()")
        expect(page.get_by_role("alert")).to_contain_text(words)
