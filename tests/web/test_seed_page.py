import html
import re

import pytest

from bestbefore import run_seed
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.runtime.credentials import shown_address
from bestbefore.web import views
from tests.support import Reply


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup)).split())


def section(client, id, path="/seeds/it"):
    """The text from the element of that id to the end of its section."""
    found = re.search(rf'id="{id}">(.*?)</(section|dl)>', client.get(path).text, re.DOTALL)
    return found and text_of(found[1])


def part_rows(client, query=""):
    rows = re.findall(r'<th scope="row">(.*?)</th>', client.get(f"/seeds/it?{query}").text, re.S)
    return [text_of(row) for row in rows]


def run_all(client):
    for seed in client.state.config.seeds:
        if not seed.watched:
            run_seed(seed, store=client.state.config.store, clock=client.state.clock)


@pytest.fixture
def items(clock):
    return lambda **age: [{"date": clock.ago(**age), "title": "the good item"}]


@pytest.fixture
def site(served, publisher, items):
    """A client for the seed `it`, after one run that got an item of that age."""

    def start(*lines, days=1):
        publisher.routes = {"/it": items(days=days)}
        head = f'[seeds.it]\njson = "{publisher.url}/it"\ndate = "date"\nmax_content_age = "9d"'
        client = served("\n".join([head, *lines]))
        run_all(client)
        return client

    return start


@pytest.fixture
def parted(served, publisher):
    def start(routes, *lines):
        publisher.routes = {f"/{name}": answer for name, answer in routes.items()}
        table = ", ".join(f'{name} = "{publisher.url}/{name}"' for name in routes)
        client = served("\n".join([f'[seeds.it]\njson = {{ {table} }}\ndate = "date"', *lines]))
        run_all(client)
        return client

    return start


def test_a_stale_seed_says_where_who_since_when_and_what_next(site, publisher, clock):
    client = site('owner = "desk"', 'runbook = "https://wiki.example/it"', days=11)
    Sweeper(client.state, 1).sweep()
    now, day = client.state.now(), 86_400_000
    about, step = section(client, "about"), section(client, "next-step")
    assert f'href="{publisher.url}/it"' in client.get("/seeds/it").text
    assert "Ownerdesk Runbookhttps://wiki.example/it" in about
    assert f"Newest item{views.when(now - 11 * day, now)} UTC" in about
    assert f"Wrong since {views.when(now - 2 * day, now)} UTC" in step
    assert "the source has nothing newer" in step


def test_a_fresh_seed_asks_for_nothing(site):
    client = site()
    assert (section(client, "next-step"), section(client, "rejected")) == (None, None)


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (Reply("no", 401), "Renew the credential"),
        (Reply("no", 404), "The address is gone"),
        (Reply("no", 429), "limits our requests"),
        (Reply("no", 429, {"Retry-After": "3600"}), "asked us to wait until"),
        (Reply("no", 503), "server fails"),
        (Reply("{broken"), "cannot be used"),
        ([], "The answer was refused"),
    ],
)
def test_the_next_step_fits_the_failure(site, publisher, clock, answer, advice):
    client = site()
    publisher.routes["/it"] = answer
    clock.advance(hours=5)
    run_all(client)
    assert advice in section(client, "next-step")


@pytest.mark.parametrize("cause", [None, "publisher", "job", "fetch", "upstream"])
def test_headline_badge_and_health_agree(site, publisher, clock, cause):
    lines = ['depends_on = ["raw"]', "[seeds.raw]"] if cause == "upstream" else []
    client = site(*lines, days=11 if cause == "publisher" else 1)
    if cause in ("job", "fetch"):
        clock.advance(hours=5)
    if cause == "fetch":
        publisher.routes["/it"] = Reply("no", 404)
        run_all(client)
    check = client.get("/api/health").json()["checks"]["it"]
    assert check["cause"] == cause
    status, blamed = views.STATUS_WORDS[check["status"]], views.CAUSE_WORDS.get(cause, "")
    page = client.get("/seeds/it").text
    headline = text_of(re.search(r'class="headline">(.*?)</div>', page, re.DOTALL)[1])
    badge = re.search("<title>(.*)</title>", client.get("/badge/it.svg").text)[1]
    assert headline == f"it {status} {blamed}".strip()
    assert badge.startswith(f"it: {status.lower()}")
    assert badge.partition("(cause: ")[2].removesuffix(")") == blamed


@pytest.mark.parametrize(
    ("declared", "shown"),
    [
        ("https://a.example/@me.rss?series=GDP", "https://a.example/@me.rss?series=GDP"),
        ("https://me:pw@a.example/x", "https://***@a.example/x"),
        ("https://a.example/x?api_key=abc&n=1#token=abc", "https://a.example/x?api_key=***&n=1"),
        ("https://a.example/x?key=${KEY}", "https://a.example/x?key=${KEY}"),
        ("https://a.example/f3a9c1d07be2/x?c=f3a9c1d07be2", "https://a.example/***/x?c=***"),
        ("https://a.example/?u=b%3Ftoken%3Dabc", "https://a.example/?u=***"),
        ("postgresql://me:p/w@d@db/shop?password=abc", "postgresql://***@db/shop?***"),
        ("postgresql://db/shop?password=a@bc", "postgresql://***"),
        ("data/prices.csv", "data/prices.csv"),
    ],
)
def test_an_address_is_shown_without_credentials(declared, shown):
    assert shown_address(declared) == shown


def test_a_typed_secret_is_hidden_before_any_run_has_seen_it(served):
    client = served(
        '[seeds.it]\njson = "http://127.0.0.1/x?token=hunter"\n'
        '[seeds.job]\ncommand = ["export", "--password", "hunter"]'
    )
    assert "http://127.0.0.1/x?token=***" in section(client, "about")
    assert "the command export" in section(client, "about", "/seeds/job")
    assert "hunter" not in client.get("/seeds/it").text + client.get("/seeds/job").text


def test_inputs_and_dependents_are_linked_and_none_is_lost(site):
    users = [f'[seeds.user{n}]\ndepends_on = ["it"]' for n in range(10)]
    client = site('depends_on = ["raw"]', "[seeds.raw]", *users)
    assert "Root cause: raw" in section(client, "next-step")
    assert "Depends on raw No data" in section(client, "inputs")
    assert "8 of 10 are shown" in section(client, "dependents")
    assert section(client, "dependents", "/seeds/it?lists=whole").count("user") == 10
    assert "stale content · an input" in client.get("/badge/it.svg").text


def test_a_missed_deadline_is_shown(site, clock):
    client = site('due = "0 6 * * *"')
    clock.advance(days=3)
    run_all(client)
    assert "06:00 UTCmissed" in section(client, "deadline")
    assert "the release has not come" in section(client, "next-step")


def test_the_rejected_answer_stands_beside_the_good_copy_until_a_good_run(
    site, publisher, clock, items
):
    client = site()
    publisher.routes["/it"] = {"status": "<b>maintenance"}
    clock.advance(hours=1)
    run_all(client)
    assert '"status": "<b>maintenance"' in section(client, "rejected")
    assert "the good item" in section(client, "copy")
    publisher.routes["/it"] = items(hours=1)
    clock.advance(hours=1)
    run_all(client)
    assert section(client, "rejected") is None


def test_a_stale_part_comes_first_with_its_mute_and_escalation(parted, items):
    routes = {"new": items(minutes=67), "old": items(days=3), "dead": items(days=25)}
    client = parted(routes, 'max_content_age = "2d"', 'max_part_age = "2d"', 'escalate = "7d"')
    client.post("/api/mute/it/old", json={"duration": "2h", "note": "on holiday"})
    assert part_rows(client) == ["dead Stale, critical", "old Stale", "new Fresh"]
    assert re.search("UTC: on holiday ?Escalates at", section(client, "parts"))
    assert part_rows(client, "part=Muted") == ["old Stale"]
    assert part_rows(client, "part=critical") == ["dead Stale, critical"]
    assert "stale content · part 25d" in client.get("/badge/it.svg").text


def test_a_failing_part_is_not_called_stale(parted, publisher, items, clock):
    client = parted({"up": items(hours=1), "down": items(hours=1)})
    publisher.routes["/down"] = Reply("no", 500)
    for _ in range(2):
        clock.advance(hours=3)
        run_all(client)
    assert client.get("/api/health").json()["checks"]["it"]["staleParts"] == ["down"]
    assert part_rows(client) == ["down Failing", "up Not judged"]


def test_every_part_is_reached_by_paging_or_by_search(served, publisher, clock):
    publisher.routes = {"/it": [{"date": clock.ago(hours=n), "id": f"p{n}x"} for n in range(60)]}
    client = served(
        f'[seeds.it]\njson = "{publisher.url}/it"\ndate = "date"\ngroup_by = "id"\n'
        'max_part_age = "3510m"'
    )
    run_all(client)
    rows = [row for page in (1, 2, 3) for row in part_rows(client, f"part_page={page}")]
    assert rows == ["p59x Stale", *(f"p{n}x Fresh" for n in range(58, -1, -1))]
    assert "1–25 of 60 Next Last" in section(client, "parts")
    assert part_rows(client, "part=P3X+fresh&part_page=99") == ["p3x Fresh"]
    assert "0 parts found" in section(client, "parts", "/seeds/it?part=nothing&part_page=x")


def test_a_report_without_a_count_shows_none(served, clock):
    client = served("[seeds.it]")
    client.post("/api/report/it", json={"newestItemAt": clock.ago(hours=1)})
    assert "Recordsnot known" in text_of(client.get("/seeds/it").text)
    client.post("/api/report/it", json={"recordCount": 1})
    assert "Records1" in text_of(client.get("/seeds/it").text)


def test_a_reported_error_is_the_jobs_and_keeps_its_last_line(served):
    client = served("[seeds.it]")
    error = "Traceback:\n" + '  File "job.py", line 1, in main\n' * 99 + "KeyError: 'price'"
    check = client.post("/api/report/it", json={"error": error}).json()
    page = text_of(client.get("/seeds/it").text)
    assert "Traceback:" in check["reason"]
    assert "KeyError: 'price'" in check["reason"]
    assert ("its job reports an error" in page, "our fetch fails" in page) == (True, False)
    assert "seeds/it" in client.get("/?q=its+job+reports+an+error").text


def test_trouble_without_a_budget_is_wrong_since_a_sweep_saw_it(served, clock):
    client = served("[seeds.it]")
    assert "Wrong since" not in section(client, "next-step")
    Sweeper(client.state, 1).sweep()
    clock.advance(hours=3)
    assert "UTC (3h ago)" in section(client, "next-step")


def test_the_good_copy_beside_a_rejected_part_is_that_parts(served, publisher):
    publisher.routes = {"/a": [{"id": f"of a {n}"} for n in range(99)], "/b": [{"id": "of b"}]}
    parts = ", ".join(f'{name} = "{publisher.url}/{name}"' for name in "ab")
    client = served(f'[seeds.it]\njson = {{ {parts} }}\nrequire = ["id"]')
    run_all(client)
    publisher.routes["/b"] = [{"other": 1}]
    run_all(client)
    assert ("of b" in section(client, "copy"), "of a" in section(client, "copy")) == (True, False)
