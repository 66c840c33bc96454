"""Delivery to receivers on loopback that are slow, down, dripping or refusing."""

import json
import logging
import os
import subprocess
import sys
import textwrap
import threading
from contextlib import suppress

import certifi
import pytest
from apprise import URLBase

from bestbefore import Seed
from bestbefore.dates.moments import HOUR, MINUTE
from bestbefore.monitor import sweeper
from bestbefore.monitor.alerts import outbox, senders
from bestbefore.monitor.alerts.messages import Message, SeedNews
from bestbefore.monitor.alerts.outbox import Outage
from bestbefore.monitor.history.logbook import read_logbook
from bestbefore.monitor.service import in_the_background
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.store.keys import OUTBOX_KEY, SWEEP_LOCK, new_lease
from tests.support import Publisher, Reply
from tests.support.mail import MailServer
from tests.support.servers import certificate, eventually, free_port


class Site:
    """A server whose outbox the test fills. A target is a URL, or a webhook's path."""

    def __init__(self, live, publisher, clock, targets, top):
        self.publisher, self.clock = publisher, clock
        hook = publisher.url.replace("http", "json")
        urls = [hook + target if target.startswith("/") else target for target in targets]
        self.server = live(top + "".join(f'\n[[alerts]]\nurl = "{url}"' for url in urls))
        self.server.config.seeds = [Seed("new", max_stale="30d", fetch=lambda run: [1])]
        self.sweeper = Sweeper(self.server, HOUR)

    def post(self, title, closes=None, seeds=()):
        store, lease = self.server.config.store, new_lease(SWEEP_LOCK, self.server.now())
        messages = outbox.messages_in(store.wait_for(lease, [OUTBOX_KEY])[0])
        kind = "failure" if closes is None else "success"
        for target in self.server.senders:
            message = Message(title, target, self.server.now(), kind, title, "body", closes or [])
            message.seeds = list(seeds)
            messages.append(message)
        store.commit(lease, [outbox.put(messages)])

    def sweeps(self, count, seconds=60):
        """Each is made by a new instance, so that only what is stored counts."""
        for _ in range(count):
            Sweeper(self.server, HOUR).sweep()
            self.clock.advance(seconds=seconds)

    def bodies(self, path):
        return [json.loads(r.body) for r in self.publisher.requests if r.path == path]

    def heard(self, path):
        return [body["title"] for body in self.bodies(path)]


@pytest.fixture
def start(live, publisher, clock):
    publisher.routes["/well"] = "ok"
    return lambda *targets, top="": Site(live, publisher, clock, targets, top)


@pytest.fixture
def short_deadlines(monkeypatch):
    monkeypatch.setattr(senders, "SEND_DEADLINE_SECONDS", 0.7)
    monkeypatch.setattr(sweeper, "PING_DEADLINE_SECONDS", 0.7)


class Drip:
    """A route that sends `head`, then a byte at a time for as long as anyone listens."""

    def __init__(self, publisher, head=b"HTTP/1.1 200 OK\r\nX-Slow: "):
        self.closing, self.head, self.hung_up = publisher.closing, head, []

    def __call__(self, request):
        with suppress(OSError):
            request.wfile.write(self.head)
            while not self.closing.wait(0.02):
                request.wfile.write(b"a")
        self.hung_up.append(request)


def test_a_refused_recipient_costs_the_others_no_copy_and_no_message(start):
    mail = MailServer()
    site = start(f"{mail.url}&to=ops@example.org,left@example.org")
    site.post("first")
    site.post("second")
    site.sweeps(5, seconds=300)  # a server that is down is no reason to give up
    with mail:
        site.sweeps(1, seconds=300)
        assert mail.subjects == ["first", "second"]
        site.sweeps(5, seconds=300)
    assert (mail.subjects, len(mail.refused)) == (["first", "second"], 10)
    assert "gave up on 'second'" in "".join(site.server.troubles.values())


def test_a_receiver_slower_than_apprises_own_timeout_gets_one_copy(start, publisher, monkeypatch):
    monkeypatch.setattr(URLBase, "socket_read_timeout", 0.05)
    publisher.routes["/slow"] = lambda request: publisher.closing.wait(0.3) or "ok"
    site = start("/slow")
    site.post("first")
    site.post("second")
    site.sweeps(3)
    assert site.heard("/slow") == ["first", "second"]


@pytest.mark.parametrize(
    "head", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"]
)
def test_a_dripping_receiver_is_cut_off_and_gets_three_copies(
    start, publisher, short_deadlines, head
):
    drip = publisher.routes["/drip"] = Drip(publisher, head)
    site = start("/drip", "/well")
    site.post("first")
    site.sweeps(5)
    assert (site.heard("/drip"), site.heard("/well")) == (["first"] * 3, ["first"])
    eventually(lambda: len(drip.hung_up) == 3, 10)


def test_serve_sweeps_and_delivers_while_a_receiver_and_the_heartbeat_hang(start, publisher, clock):
    release = threading.Event()
    publisher.routes["/hang"] = lambda request: release.wait(60) and "ok"
    top = f'sweep_every = "1s"\nheartbeat = "{publisher.url}/hang-ping"'
    site = start("/hang", "/well", top=top)
    site.post("first")
    with in_the_background(site.server, run=False):
        eventually(lambda: len(publisher.requests) == 3)
        site.post("second")
        eventually(lambda: site.heard("/well") == ["first", "second"], 8)  # under the default 10 s
        assert site.heard("/hang") == ["first"]
        release.set()
        eventually(lambda: site.heard("/hang") == ["first", "second"])


def test_a_second_instance_leaves_a_target_that_is_being_sent_to(start, publisher):
    release = threading.Event()
    publisher.routes["/hang"] = lambda request: release.wait(60) and "ok"
    site = start("/hang")
    site.post("first")
    site.sweeper.sweep_without_waiting()
    eventually(lambda: publisher.requests)
    site.sweeps(1)
    release.set()
    site.sweeper.finish(60)
    site.sweeps(1)
    assert site.heard("/hang") == ["first"]


@pytest.mark.parametrize("closes", [["bad"], []], ids=["all its seeds", "one of its seeds"])
def test_only_its_own_recovery_waits_for_a_failing_message(start, publisher, closes):
    publisher.routes["/hook"] = lambda r: Reply("", 500 if b'"title": "bad"' in r.body else 200)
    site = start("/hook")
    site.post("bad", seeds=[SeedNews("a")])
    site.post("over", closes, seeds=[SeedNews("a")])
    site.post("other", seeds=[SeedNews("b")])
    site.sweeps(2)
    assert site.heard("/hook") == ["bad", "other", "bad"]
    publisher.routes["/hook"] = "ok"
    site.sweeps(2)
    assert site.heard("/hook")[3:] == ["bad", "over"]


def test_a_target_that_is_back_hears_all_in_order(start, publisher):
    publisher.routes["/hook"] = Reply("", 503)
    site = start("/hook")
    site.post("first")
    site.sweeps(1, seconds=1)
    publisher.routes["/hook"] = "ok"
    site.post("second")
    site.sweeps(1)
    assert site.heard("/hook") == ["first", "first", "second"]


def test_an_unacceptable_message_is_given_up_and_frees_its_recovery(start, publisher):
    publisher.routes["/hook"] = lambda r: Reply("", 400 if b'"title": "bad"' in r.body else 200)
    site = start("/hook")
    site.post("bad")
    site.post("over", ["bad"])
    site.sweeps(7, seconds=300)
    assert site.heard("/hook") == ["bad"] * 5 + ["over"]


def test_a_429_holds_the_whole_target(start, publisher):
    publisher.routes["/hook"] = Reply("", 429)
    site = start("/hook")
    site.post("first")
    site.post("second")
    site.sweeps(2, seconds=5)
    assert site.heard("/hook") == ["first"]
    publisher.routes["/hook"] = "ok"
    site.sweeps(1)
    assert site.heard("/hook") == ["first", "first", "second"]


def test_a_target_that_is_down_for_good_gets_a_bounded_number_of_tries(start, monkeypatch):
    monkeypatch.setattr(outbox, "_MOST_TRIES", 6)
    site = start(f"json://127.0.0.1:{free_port()}/")
    site.post("first")
    site.sweeps(5, seconds=300)
    assert (
        "after 5 tries"
        in outbox.undelivered(site.server.config.store, site.server.config.targets)[0]
    )
    site.sweeps(1)
    assert "gave up on 'first'" in "".join(site.server.troubles.values())


def test_sending_replaces_no_function_of_another_library(publisher, tmp_path):
    """In a process of its own, where no earlier alert can have done so already."""
    script = """
        import http.client, smtplib, socket, ssl, sys, apprise, requests, urllib3
        from bestbefore.monitor.alerts.messages import Message
        from bestbefore.monitor.alerts.senders import Sender
        from bestbefore.model.alerting import Selection, Target
        from bestbefore.runtime.secrets import Secrets

        def functions(owner):
            return {name: one for name, one in vars(owner).items() if callable(one)}

        def all_functions():
            modules = [m for n, m in list(sys.modules.items()) if not n.startswith(("bestb", "__"))]
            classes = [c for m in modules for c in functions(m).values() if isinstance(c, type)]
            return {(id(o), n): one for o in modules + classes for n, one in functions(o).items()}

        made, instantiate = [], Sender._service
        Sender._service = lambda self: made.append(instantiate(self)) or made[-1]
        targets = [Target("t", 1, url, False, Selection(), None) for url in sys.argv[1:]]
        senders = [Sender(target, Secrets({})) for target in targets]
        from apprise.plugins import opsgenie
        opsgenie.OPSGENIE_API_LOOKUP["us"] = sys.argv[1].replace("json", "http")
        before = all_functions()
        for sender in senders:
            for kind in ("failure", "success"):
                assert sender.send(Message("m", "t", 0, kind, "title", "body", ["m"])) is None
        after = all_functions()
        assert [key for key, one in before.items() if after[key] is not one] == []
        assert [name for one in made for name in functions(one) if hasattr(type(one), name)] == []
    """
    publisher.routes["/"] = {"requestId": "1"}
    with MailServer() as mail:
        urls = [publisher.url.replace("http", "json"), f"{mail.url}&to=a@example.org,b@example.org"]
        command = [sys.executable, "-c", textwrap.dedent(script), *urls, "opsgenie://key"]
        subprocess.run(command, check=True)
    assert (len(publisher.requests), len(mail.mails)) == (4, 4)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
@pytest.mark.parametrize("others", [None, certifi.where()], ids=["alone", "beside the others"])
def test_one_variable_names_the_certificates_for_fetches_and_alerts(
    variable, others, configure, tmp_path
):
    cert, key = certificate(tmp_path)
    names = ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]
    env = {name: value for name, value in os.environ.items() if name not in names}
    if others:
        env["REQUESTS_CA_BUNDLE" if variable == "SSL_CERT_FILE" else "SSL_CERT_FILE"] = others
    with Publisher().serving(tls=(cert, key)) as publisher:
        publisher.routes["/"] = [1]
        hook = publisher.url.replace("https", "jsons")
        configure(f'seeds.it.json = "{publisher.url}"\n[[alerts]]\nurl = "{hook}"')
        for command in (["run", "--strict"], ["alerts", "test"]):
            command = [sys.executable, "-m", "bestbefore", *command]
            assert subprocess.run(command, env=env | {variable: str(cert)}).returncode == 0
        refused = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (refused.returncode, "SSL_CERT_FILE" in refused.stdout) == (1, True)


def test_a_webhook_gets_fields_beside_the_prose(start):
    site = start("/well?:team=data")
    site.post("key", seeds=[SeedNews("a", "EMPTY", "fetch", "critical"), SeedNews("b")])
    site.post("over", ["key"])
    site.sweeps(1)
    opening, closing = site.bodies("/well")
    expected = {"seed": "a", "status": "EMPTY", "cause": "fetch", "severity": "critical"}
    expected |= {"incident": "key", "type": "failure", "message": "body", "team": "data"}
    assert opening.items() >= expected.items()
    assert [entry["seed"] for entry in opening["seeds"]] == ["a", "b"]
    assert (closing["incident"], closing["incidents"], closing["seed"]) == ("key", ["key"], None)


@pytest.mark.parametrize(("reply", "pings"), [("ok", 3), (Reply("", 429, {"Retry-After": 120}), 2)])
def test_the_heartbeat_is_pinged_once_a_minute_or_as_asked(start, publisher, clock, reply, pings):
    publisher.routes["/ping"] = reply
    site = start(top=f'heartbeat = "{publisher.url}/ping"')
    for _ in range(18):
        site.sweeper.sweep()
        clock.advance(seconds=10)
    assert len(publisher.requests) == pings
    clock.advance(days=-1)
    site.sweeper.sweep()
    assert len(publisher.requests) == pings + 1


def test_a_dripping_heartbeat_is_cut_off_and_shown(start, publisher, short_deadlines):
    drip = publisher.routes["/ping"] = Drip(publisher)
    site = start(top=f'heartbeat = "{publisher.url}/ping"')
    site.sweeps(1)
    assert "no answer" in site.server.troubles["The heartbeat"]
    eventually(lambda: drip.hung_up, 10)


def test_a_target_that_may_have_heard_of_an_outage_hears_of_its_end(start, publisher):
    publisher.routes["/mute"] = lambda request: None  # it hangs up without a word
    site, outage = start("/mute"), Outage()
    for minute in (1, 2):
        outage.note_down("it is away", site.server.senders, 0, minute * MINUTE)
    for minute in range(3, 9):
        outage.note_up(site.server.senders, 0, minute * MINUTE)
    assert [body["type"] for body in site.bodies("/mute")] == ["failure"] * 2 + ["success"] * 3
    assert outage == Outage()


@pytest.mark.parametrize(("top", "stretches"), [("", 2), ('sweep_every = "5m"', 1)])
def test_what_counts_as_not_observed_follows_sweep_every(start, clock, top, stretches):
    site = start(top=top)

    def observed():
        return read_logbook(site.server.config.store).observed

    for _ in range(2):
        before = observed()
        clock.advance(minutes=5)
        with in_the_background(site.server, run=False):
            eventually(lambda before=before: observed() != before)
    assert len(observed()) == stretches


def test_the_end_of_an_outage_closes_nothing_else_on_an_unknown_service(start, publisher):
    site, outage = start(f"{publisher.url.replace('http', 'form')}/well"), Outage()
    outage.note_down("it is away", site.server.senders, 0, MINUTE)
    outage.note_up(site.server.senders, 0, 2 * MINUTE, troubled=site.server.senders)
    assert b"type=info" in publisher.requests[-1].body


def test_a_refusal_is_known_though_the_program_has_turned_logging_off(start, publisher):
    publisher.routes["/hook"] = Reply("", 503)
    (sender,) = start("/hook").server.senders.values()
    logging.disable()
    try:
        failure = sender.send(Message("m", "", 0, "failure", "title", "body"))
    finally:
        logging.disable(logging.NOTSET)
    assert (failure.status, failure.is_in_doubt) == (503, False)
