"""A month of 40 seeds on two instances, with restarts, renames, clock jumps and a wiped store.

The receivers are real: healthy, slow, down, dripping, or refusing one recipient.
"""

import json
import os
import random
import time
from collections import Counter
from contextlib import suppress

import pytest

from bestbefore import Seed, open_store
from bestbefore.dates.moments import HOUR
from bestbefore.monitor.alerts import senders
from bestbefore.monitor.alerts.outbox import undelivered
from bestbefore.monitor.sweeper import Sweeper
from tests.support import Reply, ms, put
from tests.support.mail import MailServer
from tests.support.servers import free_port

FILE = """
store = "sqlite:///:memory:"
alerts = [
    {{ url = "{hook}/chat" }},
    {{ url = "{hook}/pager", on = "critical" }},
    {{ url = "{hook}/slow", on = "critical" }},
    {{ url = "{hook}/patchy" }},
    {{ url = "{hook}/crashing" }},
    {{ url = "{hook}/dripping", seeds = ["s01"] }},
    {{ url = "json://127.0.0.1:{closed_port}/", seeds = ["s39"] }},
    {{ url = "{mail}&to=ops@example.org,left@example.org", on = "critical" }},
]
"""
NAMES = [f"s{n:02}" for n in range(40)]
DEAD, QUIET, FLAPPING = NAMES[:15], NAMES[15:30], NAMES[30:35]
WIPED, ALL_DEAD = range(640, 644), range(680, 686)  # hours of the month


class Crash(BaseException):
    pass


@pytest.fixture
def mailbox():
    with MailServer() as mail:
        yield mail


class Webhooks:
    """`taken` has the payloads that each one accepted."""

    def __init__(self, publisher):
        self.taken = {name: [] for name in ("chat", "pager", "slow", "patchy", "crashing")}
        self.taken["dripping"] = []
        self.patchy_is_down, self.drips_left = False, 2
        publisher.routes["/"] = self.answer

    def answer(self, request):
        name = request.path.strip("/")
        if name == "patchy" and self.patchy_is_down:
            return Reply("", 503)
        self.taken[name].append(json.loads(request.body))
        if name == "slow":
            time.sleep(0.1)
        if name != "dripping" or not self.drips_left:
            return "ok"
        self.drips_left -= 1
        with suppress(OSError):  # the sender hangs up
            request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")
            for _ in range(1000):
                request.wfile.write(b".")
                time.sleep(0.1)
        return None


def incidents_of(payloads):
    """Return how many incidents each seed had. Each must open once, and then close once."""
    open_keys, closed_keys, open_seeds, count = set(), set(), set(), Counter()
    for payload in payloads:
        keys, seeds = set(payload["incidents"]), {s["seed"][:3] for s in payload["seeds"]}
        if payload["type"] == "success":
            assert keys <= open_keys
            assert seeds <= open_seeds
            open_keys, open_seeds = open_keys - keys, open_seeds - seeds
            closed_keys |= keys
        elif keys <= open_keys:
            assert seeds <= open_seeds
            assert "is now" in payload["title"]
        else:
            assert len(keys) == 1
            assert not keys & closed_keys
            assert not seeds & open_seeds
            open_keys, open_seeds = open_keys | keys, open_seeds | seeds
            count.update(seeds)
    assert open_keys == open_seeds == set()
    return count


def without_repeats(payloads):
    return list({json.dumps(payload): payload for payload in payloads}.values())


def crash_now_and_then(sender, luck):
    """Make a sender die after its receiver has a message. Return the list of those messages."""
    send, crashes = sender.send, []

    def crashing(message):
        failure = send(message)
        if message.id not in crashes and luck.random() < 0.1:
            crashes.append(message.id)
            raise Crash
        return failure

    sender.send = crashing
    return crashes


def write_as_their_jobs_would(store, troubles, hour, now):
    values = {}
    for name in NAMES:
        is_dead = hour in ALL_DEAD or (name in DEAD and hour in troubles[name])
        is_old = name in QUIET and hour in troubles[name]
        is_old |= name in FLAPPING and hour % 5 == 0 and hour < 600  # for one sweep at a time
        ages = {"fetchedAt": 24 * HOUR * is_dead, "newestItemAt": 48 * HOUR * is_old}
        values[f"seed-meta:{name}"] = {field: now - age for field, age in ages.items()}
        if hour in (0, WIPED.stop):
            values[name] = "[1]"
    put(store, values)


@pytest.mark.parametrize("number", range(int(os.environ.get("MONTHS", 1))))
def test_every_incident_opens_once_and_closes_once(
    live, clock, publisher, mailbox, monkeypatch, number
):
    monkeypatch.setattr(senders, "SEND_DEADLINE_SECONDS", 3)
    luck, hooks = random.Random(number), Webhooks(publisher)
    hook = publisher.url.replace("http", "json")
    state = live(FILE.format(hook=hook, mail=mailbox.url, closed_port=free_port()))
    config = state.config
    crashes = crash_now_and_then(state.senders[config.targets[4].id], random.Random(number))
    seeds = {name: Seed(name, key=name, max_stale="6h", max_content_age="1d") for name in NAMES}
    troubles = {n: range(at := luck.randrange(25, 580, 5), at + luck.randint(4, 20)) for n in NAMES}

    troubles |= dict.fromkeys([DEAD[0], QUIET[0]], range(620, 660))  # open across the wipe

    instances = [Sweeper(state, HOUR), Sweeper(state, HOUR)]

    def sweep():
        turn, restart = luck.randrange(2), luck.random() < 0.05
        try:
            instances[turn].sweep()
        except Crash:
            restart = True
        if restart:
            instances[turn] = Sweeper(state, HOUR)

    for hour in range(720):
        clock.advance(hours={203: -30, 403: 30}.get(hour, 1))  # the clock is set, for good
        for name in NAMES[::2]:
            if hour == troubles[name].start + 2:
                seeds[name] = seeds[name].replace(f"{name}-renamed", was=name)
                config.by_name = {}
        if hour == 0 or not config.by_name:
            config.seeds = list(seeds.values())
            config.by_name = {seed.name: seed for seed in config.seeds}
        if hour == WIPED.start:
            config.store.close()
            config.store = open_store("sqlite:///:memory:")
        if hour not in WIPED:
            write_as_their_jobs_would(config.store, troubles, hour, ms(clock()))
        hooks.patchy_is_down = hour < 600 and hour % 50 < 20
        sweep()
        if hour % 25 == 3 and hour < 600:  # one sweep is a day out, either way
            days = luck.choice((-1, 1))
            clock.advance(days=days)
            sweep()
            clock.advance(days=-days)

    taken, twice = hooks.taken, Counter(NAMES * 2)
    every = twice + Counter(DEAD[1:] + QUIET[1:])
    assert incidents_of(taken["chat"]) == incidents_of(taken["patchy"]) == every
    assert incidents_of(taken["pager"]) == incidents_of(taken["slow"]) == twice + Counter(DEAD[1:])
    assert len(mailbox.mails) == len(taken["pager"])
    assert incidents_of(without_repeats(taken["crashing"])) == every
    assert len(taken["crashing"]) - len(taken["chat"]) == len(crashes) > 0
    assert incidents_of(without_repeats(taken["dripping"])) == {"s01": 3}
    assert len(taken["dripping"]) == 6 + 2
    assert len(taken["chat"][-2]["seeds"]) == len(taken["chat"][-1]["seeds"]) == len(NAMES)
    assert undelivered(config.store, config.targets[6:7])
    config.store.close()
