"""Incidents open and close on each pager, through Apprise and a stand-in on loopback."""

import json
from functools import partial
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import requests
from apprise.plugins import (
    firehydrant,
    ilert,
    incidentio,
    jira,
    opsgenie,
    pagerduty,
    pagertree,
    signl4,
    splunk,
    squadcast,
)

from bestbefore import run_seed
from bestbefore.dates.moments import HOUR
from bestbefore.monitor.alerts.messages import Message
from bestbefore.monitor.sweeper import Sweeper
from tests.support import Reply, Upstream, dated_seed

URLS = [
    "pagerduty://routing@apikey",
    "pagerduty://routing@apikey?dedup=ours",
    "pagerduty://routing@apikey?action=trigger&region=eu",
    "opsgenie://apikey",
    "opsgenie://apikey/@ann/@bob?alias=our/s&region=eu",
    "jira://apikey",
    "ilert://il1api0123456789abcdef",
    "incidentio://01ABCDEF0123456789ABCDEFGH/token",
    "squadcast://0123456789abcdef0123456789abcdef01234567",
    "splunk://route@apikey",
    "victorops://route@apikey/ours?action=critical",
    "goalert://HOST/0a4f7c1e-93b2-4d6a-8e15-7c2b9f3d1a60",
    "firehydrant://token0123456789",
    "signl4://secret?status=acknowledged",
    "pagertree://int_0123456789",
    "opsimate://token0123456789@HOST",
]
# The fields that carry the key and the action, and the actions that open and close.
EVENTS = {
    "/pagerduty": ("dedup_key", "event_action", "trigger", "resolve"),
    "/ilert": ("alertKey", "eventType", "ALERT", "RESOLVE"),
    "/incidentio": ("deduplication_key", "status", "firing", "resolved"),
    "/squadcast": ("event_id", "status", "trigger", "resolve"),
    "/splunk": ("entity_id", "message_type", "WARNING", "RECOVERY"),
    "/api/v2/generic/incoming": ("dedup", "action", None, "close"),
    "/firehydrant": ("idempotency_key", "status", "OPEN", "CLOSED"),
    "/signl4": ("X-S4-ExternalID", "X-S4-Status", None, "resolved"),
    "/pagertree": ("id", "event_type", "create", "resolve"),
    "/api/v1/alerts/custom": ("id", "status", "firing", "resolved"),
}


class Pager:
    def __init__(self):
        self.opened, self.closed = [], []

    def answer(self, request):
        body, url = json.loads(request.body), urlsplit(request.path)
        if url.path in EVENTS:
            key, action, opens, closes = EVENTS[url.path]
            lists = {opens: self.opened, "INFO": self.opened, closes: self.closed}
            lists[body.get(action)].append(body[key])
        elif request.headers["authorization"] != "GenieKey apikey":
            return Reply({}, 401)
        elif url.path == "/v2/alerts":
            self.opened.append(body["alias"])
        elif url.path.endswith("/close") and parse_qs(url.query) == {"identifierType": ["alias"]}:
            self.closed.append(unquote(url.path.split("/")[3]))
        else:
            return Reply({}, 404)
        return Reply({"requestId": "not-the-alerts-id"}, 200)


@pytest.fixture(autouse=True)
def pager(publisher, monkeypatch):
    for table, path in [
        (pagerduty.PAGERDUTY_API_LOOKUP, "/pagerduty"),
        (opsgenie.OPSGENIE_API_LOOKUP, "/v2/alerts"),
        (jira.JIRA_API_LOOKUP, "/v2/alerts"),
        (squadcast.SQUADCAST_API_LOOKUP, "/squadcast"),
    ]:
        for region in table:
            monkeypatch.setitem(table, region, publisher.url + path)
    monkeypatch.setattr(ilert.NotifyILert, "notify_url", f"{publisher.url}/ilert")
    monkeypatch.setattr(incidentio.NotifyIncidentIO, "notify_url", f"{publisher.url}/incidentio")
    for service in (
        splunk.NotifySplunk,
        firehydrant.NotifyFireHydrant,
        signl4.NotifySIGNL4,
        pagertree.NotifyPagerTree,
    ):
        path = service.__module__.rpartition(".")[2]
        monkeypatch.setattr(service, "notify_url", f"{publisher.url}/{path}")
    pager = Pager()
    publisher.routes["/"] = pager.answer
    return pager


@pytest.fixture(params=URLS)
def url(request, publisher):
    return request.param.replace("HOST", publisher.url.removeprefix("http://"))


def test_each_incident_closes_the_key_that_it_opened_across_restarts(url, pager, trouble, clock):
    pass_time = partial(trouble, f'[[alerts]]\nurl = "{url}"')
    old = clock.ago(days=11)
    pass_time(a=old)
    pass_time(a=old, b=old)
    assert (len(pager.opened), len(set(pager.opened)), pager.closed) == (2, 2, [])
    pass_time(a=clock(), b=old)
    assert pager.closed == pager.opened[:1]
    pass_time(a=clock(), b=clock())
    assert pager.closed == pager.opened


def test_a_trial_leaves_no_incident_open(url, pager, configure, cli, publisher):
    configure(f'[[alerts]]\nurl = "{url}"')
    assert (cli("alerts", "test").code, len(pager.opened), pager.closed) == (0, 1, pager.opened)
    answers = iter([Reply({"requestId": "1"}, 200), Reply({}, 500)])
    publisher.routes["/"] = lambda request: next(answers)
    code, out, _ = cli("alerts", "test")
    assert (code, "by hand" in " ".join(out.split())) == (1, True)


def test_a_repeat_closes_only_what_is_still_open(live, pager, publisher):
    (sender,) = live(f'[[alerts]]\nurl = "{URLS[0]}"').senders.values()
    message = Message("m", "", 0, "success", "title", "body", ["a", "b"])
    publisher.routes["/"] = lambda request: (
        Reply("", 503) if pager.closed else pager.answer(request)
    )
    assert sender.send(message).status == 503
    publisher.routes["/"] = pager.answer
    assert (sender.send(message), pager.closed) == (None, ["a", "b"])


@pytest.fixture
def trouble(live, clock, tmp_path):
    """Some time passes under a file, in which each seed named has the newest item given."""

    def pass_time(text, team=None, **published):
        if team:
            (tmp_path / "team.toml").write_text(team)
        server = live(f'public_url = "https://status.example.org"\n{text}')
        server.config.seeds = [dated_seed(Upstream([at]), name) for name, at in published.items()]
        for _ in range(3):
            clock.advance(minutes=20)
            for seed in server.config.seeds:
                run_seed(seed, store=server.config.store, clock=clock)
            Sweeper(server, HOUR).sweep()

    return pass_time


PAGER = '[[alerts]]\nurl = "pagerduty://old@apikey"\n'
ROTATED, TEAM = PAGER.replace("old", "new"), 'include = ["team.toml"]\n'


@pytest.mark.parametrize(
    "files",
    [
        [(ROTATED, None)],
        [(f'{ROTATED}seeds = ["a*"]', None)],
        [(TEAM, f'{PAGER}seeds = ["a*"]')],
        [(TEAM, ROTATED)],
        [(TEAM, f'{ROTATED}seeds = ["a*"]')],
        [(PAGER + ROTATED, None), (ROTATED, None)],
        [("", None), (TEAM, PAGER)],
        [(TEAM + PAGER, PAGER), (TEAM, PAGER)],
    ],
    ids=[
        "a new key",
        "and selection",
        "moved",
        "both",
        "all three",
        "added, then removed",
        "cut, then pasted",
        "pasted, then cut",
    ],
)
def test_a_changed_target_closes_what_it_opened(files, trouble, pager, clock, publisher):
    old = clock.ago(days=11)
    for text, team in [(PAGER, None), *files]:
        trouble(text, team, a=old)
    assert (len(pager.opened), pager.closed) == (
        2 if files[0][0] in (TEAM + PAGER, PAGER + ROTATED) else 1,
        [],
    )
    trouble(text, team, a=clock())
    assert sorted(pager.closed) == sorted(pager.opened)
    assert json.loads(publisher.requests[-1].body)["routing_key"] in text + (team or "")


def test_a_message_that_the_old_key_could_not_send_goes_to_the_new(
    trouble, pager, clock, publisher
):
    publisher.routes["/"] = lambda r: Reply("", 401) if b'"old"' in r.body else pager.answer(r)
    for text in (PAGER, ROTATED):
        trouble(text, a=clock.ago(days=11))
    assert len(pager.opened) == 1


def test_another_service_is_another_target(trouble, pager, clock, caplog):
    for text in (PAGER, '[[alerts]]\nurl = "opsgenie://apikey"'):
        trouble(text, a=clock.ago(days=11))
    assert (len(pager.opened), caplog.text.count("(pagerduty) is gone")) == (2, 1)


def test_an_unknown_service_gets_no_recovery_type_until_all_is_well(trouble, clock, publisher):
    publisher.routes["/"] = "ok"
    text, old = f'[[alerts]]\nurl = "{publisher.url.replace("http", "form")}"', clock.ago(days=11)
    for dates in ({"a": old, "b": old}, {"a": clock(), "b": old}, {"a": clock(), "b": clock()}):
        trouble(text, **dates)
    kinds = [parse_qs(request.body.decode())["type"] for request in publisher.requests]
    assert kinds == [["warning"], ["info"], ["success"]]


@pytest.mark.parametrize("seeds", [1, 40])
@pytest.mark.parametrize("url", [URLS[0], *URLS[6:10], "workflows://example.org/flow/signature"])
def test_a_link_arrives_whole(url, seeds, trouble, clock, monkeypatch):
    sent = []

    def post(address, data, **options):
        sent.append(json.dumps(json.loads(data), ensure_ascii=False))
        return SimpleNamespace(status_code=200, content=b"{}", text="{}")

    monkeypatch.setattr(requests, "post", post)
    names = [f"a_seed-{number}.{'x' * 40}" for number in range(seeds)]
    trouble(f'[[alerts]]\nurl = "{url}"', **dict.fromkeys(names, clock.ago(days=11)))
    page = f"seeds/{names[0]}" if seeds == 1 else ""
    assert f'\\nhttps://status.example.org/{page}"' in sent[0]
