"""Run, accept, roll back and unmute for programs; and who may post a form."""

import re
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import pytest

from bestbefore.engine.scheduler import Scheduler
from bestbefore.store.keys import lease_on
from tests.conftest import TOKEN

OURS = {"Origin": "http://testserver"}
BROWSER = {"Accept": "text/html"}


@pytest.fixture
def file(publisher):
    publisher.routes["/"] = [{"a": 1}]
    return f'[seeds.it]\njson = "{publisher.url}"\nevery = "1d"\n[seeds.job]\nmax_stale = "1h"'


@pytest.fixture
def client(served, file):
    client = served(file)
    client.scheduler = Scheduler(client.state)
    turn(client)
    return client


def turn(client):
    """Let the scheduler run what is due, and learn that it has ended."""
    client.scheduler.tick()
    wait([job.done for job in client.scheduler.running.values()])
    client.scheduler.tick()


def publish(client, publisher, data):
    publisher.routes["/"] = data
    assert client.post("/api/accept/it").status_code == 200


def signed_in(client):
    del client.headers["Authorization"]
    form = {"token": f" {TOKEN}\n"}
    onward = client.post("/sign-in", data=form, headers=OURS, follow_redirects=False)
    client.key = dict([onward.headers["location"].partition("#")[2].split("=")])
    return client


def actions(client):
    return [run.get("action") for run in client.get("/api/history/it").json()["runs"]]


def test_requests_for_a_run_give_one_run(client):
    replies = [client.post("/api/run/it") for _ in range(2)]
    assert [(r.status_code, r.json()) for r in replies] == [(202, {"run": "queued"})] * 2
    turn(client)
    turn(client)
    assert actions(client) == [None, "run"]


def test_another_process_takes_the_run_that_this_one_cannot(client, served, file):
    assert served(file, runs_seeds=False).post("/api/run/it").json() == {"run": "due"}
    client.scheduler = Scheduler(client.state)
    turn(client)
    assert actions(client) == [None, "run"]


def test_a_run_under_way_is_left_alone(client):
    config = client.state.config
    config.store.acquire(lease_on(config.by_name["it"], client.state.now()))
    assert client.post("/api/run/it").json() == {"run": "running"}
    assert {client.post(f"/api/{one}/it").status_code for one in ("accept", "rollback")} == {409}


@pytest.mark.parametrize("action", ["run", "accept", "rollback"])
def test_refusals(client, action):
    assert client.post(f"/api/{action}/job").status_code == 409
    assert client.post(f"/api/{action}/nope").status_code == 404
    assert signed_in(client).post(f"/api/{action}/it", headers=OURS).status_code == 401
    assert client.post(f"/api/{action}/it", auth=("", TOKEN)).status_code == 401


def test_accept_and_roll_back(client, publisher):
    assert client.post("/api/rollback/it").status_code == 409
    publish(client, publisher, [{"b": 1}, {"b": 2}])
    assert client.post("/api/rollback/it", json={"back": True}).status_code == 422
    assert client.post("/api/rollback/it").json()["records"] == 1
    assert client.get("/api/data/it").json() == [{"a": 1}]
    del publisher.routes["/"]
    assert client.post("/api/accept/it").status_code == 502
    assert actions(client)[:3] == [None, "accept", "rollback"]


def test_only_the_copy_that_was_shown_is_restored(client, publisher):
    publish(client, publisher, [{"a": 2}])
    publish(client, publisher, [{"a": 3}])
    version = re.search(r'value="(\d+)"', signed_in(client).get("/act/it/rollback").text)[1]
    forms = [{}, {"version": version}, {"version": version}]
    codes = [
        client.post("/act/it/rollback", data=f | client.key, headers=OURS).status_code
        for f in forms
    ]
    assert (codes, client.get("/api/data/it").json()) == ([422, 200, 200], [{"a": 2}])
    assert actions(client).count("rollback") == 1
    assert "serves that version" in client.get(f"/act/it/rollback?version={version}").text


def test_an_unmute_that_changes_nothing_says_so(client):
    client.post("/api/mute/i*", json={"duration": "1h"})
    assert client.delete("/api/mute/it").status_code == 409
    assert client.delete("/api/mute/itt").status_code == 422
    client.post("/api/mute/it", json={"duration": "1h"})
    assert "stays muted" in client.delete("/api/mute/it").json()["warning"]
    assert client.delete("/api/mute/i*").json() == {"unmuted": ["i*"]}


def test_a_mute_into_next_year_keeps_its_time(client):
    until = client.post("/api/mute/it", json={"duration": "400d"}).json()["until"]
    assert f"{until[:4]}, {until[11:16]}" in client.get("/seeds/it").text


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "null"},
        {"Origin": "http://testserver:81"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", **OURS},
    ],
)
def test_a_form_must_come_from_our_origin(client, headers):
    signed_in(client)
    for path in ("/act/it/mute", "/sign-out", "/sign-in"):
        form = {"duration": "1h", "token": TOKEN}
        assert client.post(path, data=form, headers=headers).status_code == 403
    assert "muted" not in client.get("/api/health").json()["checks"]["it"]
    form = {"duration": "1h"} | client.key
    assert client.post("/act/it/mute", data=form, headers=OURS).status_code == 200


@pytest.mark.parametrize("action", ["run", "accept", "rollback", "mute", "unmute"])
def test_the_cookie_alone_cannot_act(client, action):
    """A server on another port gets the cookie, and can send it with any headers that it likes."""
    others_key = signed_in(client).key
    client.headers["Authorization"] = ""
    (key,) = signed_in(client).key.values()
    assert key not in str([client.get(path).text for path in ("/seeds/it", "/act/it/mute")])
    for guess in ({}, {"session-key": ""}, {"token": ""}, others_key):
        reply = client.post(f"/act/it/{action}", data={"duration": "1h"} | guess, headers=OURS)
        assert (reply.status_code, "Confirm that it is you" in reply.text) == (403, True)
    turn(client)
    assert (actions(client), client.get("/api/history/it").json()["mutes"]) == ([None], [])


def test_a_session_ends_on_signing_out_and_after_a_week(served, file, clock):
    client = signed_in(served(file, exposed=True))
    assert client.get("/").headers["X-Frame-Options"] == "SAMEORIGIN"
    cookies = dict(client.cookies)
    client.post("/sign-out", headers=OURS)
    client.cookies = cookies
    assert client.get("/").status_code == 401
    client.cookies.clear()
    assert client.post("/sign-in", auth=("", TOKEN), headers=OURS).status_code == 200
    assert client.get("/").status_code == 200
    clock.advance(days=8)
    assert client.get("/").status_code == 401


def test_an_empty_secret_signs_nobody_in(served, file):
    client = served(file, token="")
    assert client.get("/sign-in?key=").status_code == 403
    assert client.post("/sign-in", data={"token": ""}, headers=OURS).status_code == 403


def test_a_browser_gets_pages_and_a_program_gets_json(served, file):
    client = served(file, exposed=True)
    assert "no page at this address" in client.get("/nope", headers=BROWSER).text
    assert client.get("/nope").json() == {"error": "Not Found"}
    client.state.note("The store", "a private trouble")
    del client.headers["Authorization"]
    reply = client.get("/", headers=BROWSER)
    assert (reply.status_code, reply.headers["WWW-Authenticate"][:5]) == (401, "Basic")
    assert 'name="token"' in reply.text
    assert "private" not in reply.text
    assert client.get("/static/style.css").status_code == 200


@pytest.mark.parametrize("action", ["run", "accept", "rollback", "mute", "unmute"])
def test_a_form_from_our_own_page_does_nothing_without_a_sign_in(client, action):
    del client.headers["Authorization"]
    reply = client.post(f"/act/it/{action}", data={"duration": "1h"}, headers=OURS)
    assert (reply.status_code, "not signed in" in reply.text) == (403, True)
    turn(client)
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    assert actions(client) == [None]


def test_a_rollback_to_an_old_copy_is_not_blamed_on_the_scheduler(client, publisher, clock):
    clock.advance(days=5)
    publish(client, publisher, [{"a": 2}])
    client.post("/api/rollback/it")
    page = client.get("/seeds/it").text
    assert "run it once the source is mended" in page
    assert "our job is not running" not in page
    assert client.get("/api/health").json()["checks"]["it"]["cause"] == "fetch"
    clock.advance(days=5)
    assert client.get("/api/health").json()["checks"]["it"]["cause"] == "job"
    assert "A run is overdue" in client.get("/seeds/it").text


def test_a_double_click_on_accept_succeeds_twice(served, publisher):
    publisher.routes["/"] = [{"id": 1}]
    client = served(f'[seeds.it]\njson = "{publisher.url}"\nrequire = ["id"]')
    project = client.app.state.site.project
    project.run("it")
    publisher.routes["/"] = [{"other": 2}]
    project.run("it")
    form = {"version": "2"} | signed_in(client).key
    with client, ThreadPoolExecutor() as clicks:
        post = partial(client.post, data=form, headers=OURS)
        replies = list(clicks.map(post, ["/act/it/accept"] * 2))
    assert [reply.status_code for reply in replies] == [200, 200]
    assert actions(client).count("accept") == 1


def test_a_button_is_offered_only_where_it_works(client, publisher):
    client.post("/api/mute/i*", json={"duration": "1h"})
    page = signed_in(client).get("/seeds/it").text
    assert ('id="rollback"' in page, 'id="unmute"' in page, "Muted" in page) == (False, False, True)
    project = client.app.state.site.project
    publisher.routes["/"] = [{"a": 2}]
    project.run("it")
    project.mute("it", "1h")
    page = client.get("/seeds/it").text
    assert ('id="rollback"' in page, 'id="unmute"' in page) == (True, True)


def test_unmuting_a_seed_tells_of_its_muted_parts(served, publisher):
    publisher.routes["/"] = [{"a": 1}]
    client = served(f'[seeds.it]\njson = {{ "a/b" = "{publisher.url}", c = "{publisher.url}" }}')
    client.app.state.site.project.run("it")
    form = {"duration": "1h"} | signed_in(client).key
    for path in ("mute", "mute?part=a%2Fb"):
        assert client.post(f"/act/it/{path}", data=form, headers=OURS).status_code == 200
    said = client.post("/act/it/unmute", data=client.key, headers=OURS).text
    assert ("still muted, and send no alert: a/b" in said, "as usual" in said) == (True, False)
