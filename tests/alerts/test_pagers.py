"""Incidents open and close on each pager, through Apprise and a stand-in on loopback."""

import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from apprise.plugins import ilert, incidentio, jira, opsgenie, pagerduty, squadcast

from bestbefore import run_seed
from bestbefore.alerts.messages import Message
from bestbefore.dates.moments import HOUR
from bestbefore.history.sweeper import Sweeper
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
]
# The fields that carry the key and the action, and the actions that open and close.
EVENTS = {
    "/pagerduty": ("dedup_key", "event_action", "trigger", "resolve"),
    "/ilert": ("alertKey", "eventType", "ALERT", "RESOLVE"),
    "/incidentio": ("deduplication_key", "status", "firing", "resolved"),
    "/squadcast": ("event_id", "status", "trigger", "resolve"),
}


class Pager:
    def __init__(self):
        self.opened, self.closed = [], []

    def answer(self, request):
        body, url = json.loads(request.body), urlsplit(request.path)
        if url.path in EVENTS:
            key, action, opens, closes = EVENTS[url.path]
            {opens: self.opened, closes: self.closed}[body[action]].append(body[key])
        elif request.headers["authorization"] != "GenieKey apikey":
            return Reply({}, 401)
        elif url.path == "/v2/alerts":
            self.opened.append(body["alias"])
        elif url.path.endswith("/close") and parse_qs(url.query) == {"identifierType": ["alias"]}:
            self.closed.append(unquote(url.path.split("/")[3]))
        else:
            return Reply({}, 404)
        return Reply({"requestId": "not-the-alerts-id"}, 202)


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
    pager = Pager()
    publisher.routes["/"] = pager.answer
    return pager


@pytest.mark.parametrize("url", URLS)
def test_each_incident_closes_the_key_that_it_opened_across_restarts(url, pager, live, clock):
    def pass_time(**published):
        server = live(f'[[alerts]]\nurl = "{url}"')
        server.config.seeds = [dated_seed(Upstream([at]), name) for name, at in published.items()]
        for _ in range(4):
            clock.advance(minutes=20)
            for seed in server.config.seeds:
                run_seed(seed, store=server.config.store, clock=clock)
            Sweeper(server, HOUR).sweep()

    old = clock.ago(days=11)
    pass_time(a=old)
    pass_time(a=old, b=old)
    assert (len(pager.opened), len(set(pager.opened)), pager.closed) == (2, 2, [])
    pass_time(a=clock(), b=old)
    assert pager.closed == pager.opened[:1]
    pass_time(a=clock(), b=clock())
    assert pager.closed == pager.opened


@pytest.mark.parametrize("url", URLS)
def test_a_trial_leaves_no_incident_open(url, pager, configure, cli, publisher):
    configure(f'[[alerts]]\nurl = "{url}"')
    assert (cli("alerts", "test").code, len(pager.opened), pager.closed) == (0, 1, pager.opened)
    answers = iter([Reply({"requestId": "1"}, 202), Reply({}, 500)])
    publisher.routes["/"] = lambda request: next(answers)
    code, out, _ = cli("alerts", "test")
    assert (code, "by hand" in " ".join(out.split())) == (1, True)


def test_a_pager_that_sends_no_request_has_failed(live, monkeypatch):
    monkeypatch.setattr(opsgenie.NotifyOpsgenie, "send", lambda *_, **__: True)
    (sender,) = live('[[alerts]]\nurl = "opsgenie://apikey"').senders.values()
    assert "no request" in sender.send(Message("m", "", 0, "failure", "title", "body")).message


def test_a_repeat_closes_only_what_is_still_open(live, pager, publisher):
    (sender,) = live(f'[[alerts]]\nurl = "{URLS[0]}"').senders.values()
    message = Message("m", "", 0, "success", "title", "body", ["a", "b"])
    publisher.routes["/"] = lambda request: (
        Reply("", 503) if pager.closed else pager.answer(request)
    )
    assert sender.send(message).status == 503
    publisher.routes["/"] = pager.answer
    assert (sender.send(message), pager.closed) == (None, ["a", "b"])
