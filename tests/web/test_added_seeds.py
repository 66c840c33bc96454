"""Seeds that are added on the page: the form, who else sees them, and what they may not be."""

import asyncio
import socket

import lxml.html
import pytest

from bestbefore import ConfigError, FetchError, load_config
from bestbefore.config.writing import as_toml
from bestbefore.engine.scheduler import ScheduledRun, SharedLoop
from bestbefore.fetch.public import is_public, refuse_private_name
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.store.keys import ADDED_KEY
from tests.support import Reply, put, rss, stored
from tests.support.servers import Process, Server, eventually
from tests.web.test_action_routes import OURS, signed_in


def days(clock, heading="day,place,level"):
    rows = [
        f"{clock.ago(days=n)[:10]},{p},{n + len(p)}" for n in range(30) for p in ("Ems", "Rhine")
    ]
    return "\n".join([heading, *rows])


class Form:
    """The form of a reply, which is sent again as a browser would."""

    def __init__(self, client, path="/act/add"):
        self.client, self.path, self.reply = client, path, client.get(path)

    @property
    def text(self):
        return " ".join(lxml.html.fromstring(self.reply.text).text_content().split())

    @property
    def fields(self):
        return dict(lxml.html.fromstring(self.reply.text).forms[0].form_values())

    def way(self, words):
        options = lxml.html.fromstring(self.reply.text).findall(".//option")
        return next(one.get("value") for one in options if one.text.startswith(words))

    def send(self, do, **changes):
        data = self.fields | changes | {"do": do} | self.client.key
        self.reply = self.client.post(self.path, data=data, headers=OURS)
        return self


def add(client, url, **changes):
    return Form(client).send("look", url=url).send("save", **changes)


def plant(client, table, name="it", **more):
    put(client.state.config.store, {ADDED_KEY: {name: {"settings": table, **more}}})


@pytest.fixture
def url(publisher, clock):
    publisher.routes["/levels.csv"] = days(clock)
    return f"{publisher.url}/levels.csv"


@pytest.fixture
def client(served):
    return signed_in(served("[seeds.job]"))


def test_every_server_and_command_sees_it(client, url, served, cli, clock):
    other, project = served("[seeds.job]"), load_config(clock=clock)
    form = Form(client).send("look", url=url)
    assert "The newest 10 of 60 rows" in form.text
    assert (form.fields["name"], stored(project.store, ADDED_KEY)) == ("levels", None)
    assert form.send("save", tags="a, b", owner="ops").reply.url.path == "/seeds/levels"
    assert len(project.get("levels").data) == 60
    assert other.get("/api/health?keys=levels").json()["overall"] == "ok"
    assert "levels" in cli("status", "--tag", "b").out

    Form(client, "/act/levels/edit").send("save", max_content_age="40d")
    assert other.get("/api/health").json()["checks"]["levels"]["maxContentAgeMin"] == 40 * 1440
    client.post("/act/levels/remove", data=client.key, headers=OURS)
    Sweeper(other.state, 1).sweep()
    assert list(other.state.config.by_name) == project.select() == ["job"]


def test_its_toml_moves_it_into_a_file_with_its_data(client, url, served):
    add(client, url, description='say "so"\u2028')
    client.app.state.site.project.run("levels")
    toml = lxml.html.fromstring(client.get("/seeds/levels").text).find(".//*[@id='as-toml']/pre")
    moved = signed_in(served(toml.text))
    page = moved.get("/").text and moved.get("/seeds/levels").text
    assert ("<code>bestbefore.toml</code>" in page, 'id="edit"' in page) == (True, False)
    moved.post("/act/levels/remove", data=moved.key | {"delete": "1"}, headers=OURS)
    assert len(moved.get("/api/data/levels").json()) == 60
    assert moved.get("/act/levels/edit").status_code == 409


@pytest.mark.parametrize("deletes", [False, True])
def test_removing_keeps_its_data_unless_told(client, url, deletes):
    add(client, url)
    client.app.state.site.project.run("levels")
    for _ in range(2):
        form = client.key | ({"delete": "1"} if deletes else {})
        assert client.post("/act/levels/remove", data=form, headers=OURS).status_code == 200
    assert client.get("/api/data/levels").status_code == 404
    add(client, url)
    assert client.get("/api/data/levels").status_code == (404 if deletes else 200)


def test_a_doubt_must_be_settled_and_another_column_can_be_chosen(client, publisher):
    rows = [f"0{n}/0{n + 1}/2025,2024-01-0{n},{n}" for n in range(1, 5)]
    publisher.routes["/"] = "\n".join(["date,note,x", *rows])
    form = Form(client).send("look", url=publisher.url)
    for do in ("look", "save"):
        assert "Which is its date?" in form.send(do).text
    form.send("look", date=form.way("date, as %d/%m"))
    assert ("newest is from 4 May 2025" in form.text, "Which is" in form.text) == (True, False)
    assert "4 Jan 2024" in form.send("look", date=form.way("note")).text
    assert form.send("look", date="none").fields["max_silence"] == "auto"
    form.send("save", name="it")
    assert "date" not in client.state.config.added["it"].settings


def test_an_address_that_was_not_looked_at_is_shown_before_it_is_saved(client, url, publisher):
    publisher.routes["/news"] = rss(("A flood", "Mon, 04 May 2026 10:00:00 GMT"))
    form = add(client, url) and Form(client, "/act/levels/edit")
    assert "read as a feed" in form.send("save", url=f"{publisher.url}/news").text
    assert "table" in client.state.config.added["levels"].settings
    form.send("save")
    assert client.app.state.site.project.run("levels").records == 1


FORBIDDEN = [
    {"table": "/etc/hostname"},
    {"table": "file:///etc/hostname"},
    {"files": "s3://bucket/*"},
    {"table": {"a": "http://127.0.0.1:1/"}},
    {"table": "http://127.0.0.1:1/${HOME}"},
    {"table": "http://someone:a-password@127.0.0.1:1/"},
    {"table": "http://127.0.0.1:1/?api_key=0123456789abcdef"},
    {"command": ["true"]},
    {"sql": "sqlite:///a.db", "query": "select 1"},
    {"use": "os:getcwd"},
    *(
        {"table": "http://127.0.0.1:1/", **more}
        for more in [
            {"validate": "os:getcwd"},
            {"headers": {"a": "b"}},
            {"description": "${HOME}"},
            {"where": {"a": "${HOME}"}},
            {"proxy": "http://127.0.0.1:1"},
            {"due": {"ics": "/etc/hostname"}},
            {"key": "seed:job"},
            {"was": "job"},
        ]
    ),
    {"max_stale": "1h"},
]


@pytest.mark.parametrize("table", FORBIDDEN, ids=str)
def test_what_the_page_may_not_add_is_neither_saved_nor_loaded(table, client):
    place = next(iter(table.values()))
    others = {name: value for name, value in table.items() if name != "table"}
    url = place if isinstance(place, str) else ""
    fields = {"kind": "table", "looked-at": url, "url": url, "more": as_toml(others), "name": "it"}
    assert Form(client).send("save", **fields).reply.status_code == 422
    assert stored(client.state.config.store, ADDED_KEY) is None

    plant(client, table, onLoopback=True)
    page = client.get("/").text
    assert ("The added seed it" in page, list(client.state.config.by_name)) == (True, ["job"])
    client.post("/act/it/remove", data=client.key, headers=OURS)
    assert "The added seed" not in client.get("/").text


def test_a_credential_is_not_sent_back(client):
    form = Form(client).send("look", url="http://127.0.0.1:1/?api_key=0123456789abcdef")
    assert ("holds a credential" in form.text, "0123456789abcdef" in form.reply.text) == (
        True,
        False,
    )


def test_a_name_that_is_in_use_is_refused(client, url):
    put(client.state.config.store, {"seed:theirs": [1]})
    add(client, url)
    for name in ("job", "levels", "theirs", "a:b", "..", ""):
        assert add(client, url, name=name, owner="another").reply.status_code == 422, name
    assert list(client.state.config.added) == ["levels"]


@pytest.mark.parametrize(
    ("top", "site", "may"),
    [
        ("", {}, True),
        ("", {"exposed": True}, False),
        ("", {"exposed": None}, False),
        ('public_url = "http://testserver"', {}, False),
        ("private_sources = true", {"exposed": True}, True),
    ],
)
def test_a_private_address_when_it_is_added_and_at_each_run(top, site, may, served, url, publisher):
    client = signed_in(served(f"{top}\n[seeds.job]", **site))
    assert ("private address" in Form(client).send("look", url=url).text) != may
    fields = {"kind": "table", "looked-at": url, "url": url, "name": "it"}
    assert (Form(client).send("save", **fields).reply.status_code == 200) == may
    plant(client, {"table": url}, onLoopback=True)
    assert (client.app.state.site.project.run("it").outcome == "published") == may
    assert bool(publisher.requests) == may


def test_a_command_goes_by_the_server_that_saved_it(client, url):
    plant(client, {"table": url})
    assert "private address" in load_config().run("it").error


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "0x7f.1", "2130706433", "[::ffff:7f00:1]"]
)
def test_no_redirect_leads_to_a_private_address(host, served, publisher, clock):
    """The mirror stands in for a public host."""
    client = served(f'mirror = "{publisher.url}"\n[seeds.job]', exposed=True)
    onward = publisher.url.replace("127.0.0.1", host)
    publisher.routes = {"/data.example/a": days(clock), "/inner": days(clock)}
    plant(client, {"table": "https://data.example/a"})
    assert client.app.state.site.project.run("it").records == 60
    publisher.routes["/data.example/a"] = Reply("", 302, {"Location": f"{onward}/inner"})
    assert "private address" in client.app.state.site.project.run("it").error
    assert "/inner" not in [request.path for request in publisher.requests]


@pytest.mark.parametrize("proxy", ["", "http://127.0.0.1:1"])
def test_a_name_that_turns_private_is_sent_nothing(served, publisher, monkeypatch, proxy):
    monkeypatch.setenv("https_proxy", proxy)

    async def passed(host):
        """As it would have, with the name's earlier address."""

    monkeypatch.setattr("bestbefore.fetch.transfer.refuse_private_address", str)
    monkeypatch.setattr("bestbefore.fetch.transfer.refuse_private_name", passed)
    client = served("[seeds.job]", exposed=True)
    plant(client, {"json": publisher.url})
    assert "private address" in client.app.state.site.project.run("it").error
    assert not publisher.requests


def test_a_name_is_checked_before_a_proxy_is_asked(served, publisher, monkeypatch):
    looked_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: looked_up("127.0.0.1", *a, **k))
    monkeypatch.setenv("http_proxy", publisher.url)
    client = served("[seeds.job]", exposed=True)
    plant(client, {"json": "http://data.example/"})
    assert "private address" in client.app.state.site.project.run("it").error
    assert not publisher.requests


def test_which_addresses_are_public(monkeypatch):
    """No connection is made here."""
    private = "10.0.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: fe80::1%1 fd00::1 fec0::1"
    private += " ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::1 ::10.0.0.1"
    assert not any(map(is_public, private.split()))
    assert all(map(is_public, ["1.2.3.4", "2a00::1", "64:ff9b::102:304"]))
    answers = [(2, 1, 6, "", (address, 0)) for address in ("1.2.3.4", "127.0.0.1")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: answers)
    with pytest.raises(FetchError, match="private address"):
        asyncio.run(refuse_private_name("data.example"))


@pytest.mark.parametrize("is_removed", [True, False])
def test_a_planned_run_follows_a_change_elsewhere(client, url, served, publisher, is_removed):
    add(client, url)
    other = served("[seeds.job]")
    other.state.read_added()
    planned, loop = other.state.config.by_name["levels"], SharedLoop()
    if is_removed:
        client.post("/act/levels/remove", data=client.key, headers=OURS)
    else:
        plant(client, {"table": f"{url}?moved"}, "levels", onLoopback=True)
    publisher.requests.clear()
    (job := ScheduledRun(planned, other.state, loop)).start()
    job.done.result(30)
    loop.stop(loop.connections.aclose, 5)
    assert [one.path[-5:] for one in publisher.requests] == ([] if is_removed else ["moved"])


def test_they_outlast_a_reload_a_wiped_store_and_a_move(client, url, configure, tmp_path):
    add(client, url)
    configure("[seeds.another]")
    for _ in range(2):
        client.state.reload()
    assert list(client.state.config.by_name) == ["another", "levels"]
    put(client.state.config.store, {ADDED_KEY: None})
    Sweeper(client.state, 1).sweep()
    load_config().run("levels")
    load_config().move_store("sqlite:///moved.db")
    configure('store = "sqlite:///moved.db"')
    assert len(load_config().get("levels", "never", "ignore").data) == 60


def test_a_damaged_record_is_told_of_and_not_written_over(client, url):
    put(client.state.config.store, {ADDED_KEY: [1]})
    assert "The added seeds" in client.get("/").text
    assert add(client, url).reply.status_code == 503
    assert stored(client.state.config.store, ADDED_KEY) == [1]


def test_a_folder_without_a_file_needs_added_seeds_and_gets_no_store_from_a_look(
    configure, tmp_path
):
    with pytest.raises(ConfigError, match="there is no bestbefore"):
        load_config()
    configure("[seeds.job]")
    assert [seed.name for seed in load_config().seeds] == ["job"]
    assert not list(tmp_path.glob("*.db"))


def test_commands_need_no_file_where_seeds_were_added(client, url, cli, tmp_path):
    add(client, url)
    (tmp_path / "bestbefore.toml").unlink()
    assert (cli("run").code, "levels" in cli("status").out) == (0, True)
    assert "there is no" in cli("status", "-c", "bestbefore.toml").err


def test_the_command_does_not_take_the_name_of_an_added_seed(client, url, cli):
    add(client, url)
    assert "already, from the dashboard" in cli("add", url).err


def test_a_removed_seeds_data_goes_to_no_other_source_and_can_be_forgotten(client, url, cli):
    add(client, url)
    client.app.state.site.project.run("levels")
    client.post("/act/levels/remove", data=client.key, headers=OURS)
    fields = {"kind": "json", "looked-at": f"{url}?x", "url": f"{url}?x", "name": "levels"}
    assert "bestbefore forget levels" in Form(client).send("save", **fields).text
    assert cli("forget", "levels").code == 0
    assert Form(client).send("save", **fields).reply.url.path == "/seeds/levels"
    assert client.get("/api/data/levels").status_code == 404


@pytest.mark.parametrize("mishap", ["wiped", "damaged", "another store"])
def test_none_is_lost(client, url, configure, mishap):
    add(client, url)
    form, store = Form(client).send("look", url=url), client.state.config.store
    if mishap != "wiped":
        configure('store = "sqlite:///b.db"\n[seeds.b]' if mishap != "damaged" else "[seeds.b]")
        if mishap == "damaged":
            put(store, {ADDED_KEY: [1]})
            client.state.read_added()
        for _ in range(2):
            client.state.reload()
    put(store, {ADDED_KEY: None})
    form.send("save")
    assert load_config().select("l*") == ["levels", "levels-2"]


def test_a_server_that_others_can_reach_ends_the_trust_of_commands_too(client, url, served):
    add(client, url)
    assert load_config().run("levels").outcome == "published"
    Sweeper(served("[seeds.job]", exposed=True).state, 1).sweep()
    assert "private address" in load_config().run("levels").error


def test_an_edit_undoes_no_other(client, url):
    add(client, url)
    first, second = (Form(client, "/act/levels/edit") for _ in range(2))
    first.send("save", max_content_age="40d")
    assert "changed since you opened it" in second.send("save", owner="ops").text
    assert (
        Form(client, "/act/levels/edit").send("look", date="{}").fields["max_content_age"] == "40d"
    )


@pytest.mark.parametrize("more", ["keep = nan", "where = { a = inf }", "timezone = 5", "a ="])
@pytest.mark.parametrize("do", ["look", "save"])
def test_odd_settings_are_refused_in_the_form(client, url, more, do):
    assert Form(client).send("look", url=url).send(do, more=more).reply.status_code == 422


@pytest.mark.parametrize("odd", [{"owner": None}, {"tags": 5}])
def test_a_seed_that_is_refused_can_be_mended(client, url, odd):
    plant(client, {"table": url, **odd})
    assert Form(client, "/act/it/edit").send("save", tags="a").reply.url.path == "/seeds/it"


@pytest.mark.parametrize("is_json", [False, True])
def test_a_column_without_dates_is_refused_and_the_form_goes_on(client, url, publisher, is_json):
    rows = [{"day": f"2026-04-{n:02}", "place": "Ems", "level": n} for n in range(1, 20)]
    publisher.routes |= {"/levels.csv": rows} if is_json else {}
    form = Form(client).send("look", url=url)
    assert form.send("look", date=form.way("place")).reply.status_code == 422
    assert form.send("save").reply.url.path == "/seeds/levels"
    assert client.state.config.added["levels"].settings["date"] == "day"


def test_a_worker_runs_it(configure, redis, url):
    configure(f'store = "{redis.url}"\nbroker = "{redis.url}"\n[seeds.job]')
    with Server() as server, Process("worker"), load_config() as project:
        eventually(lambda: redis.client.exists("bestbefore:workers"))
        put(project.store, {ADDED_KEY: {"it": {"settings": {"table": url}, "onLoopback": True}}})
        eventually(lambda: server.get("/api/data/it").status_code == 200)
