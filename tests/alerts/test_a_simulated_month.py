"""100 seeds, two instances, restarts, crashes in mid-send and a receiver that comes and goes."""

import os
import random
import re
from collections import Counter

import pytest

from bestbefore import Seed
from bestbefore.core.failure import Failure
from bestbefore.dates.moments import HOUR
from bestbefore.history.sweeper import Sweeper
from tests.support import ms, put

FILE = """
store = "sqlite:///:memory:"
[[alerts]]
url = "json://127.0.0.1/chat"
[[alerts]]
url = "json://127.0.0.1/pager"
on = "critical"
"""


class Crash(BaseException):
    pass


class Receiver:
    def __init__(self, luck):
        self.luck, self.down, self.heard, self.crashed = luck, False, [], set()

    def send(self, message):
        if self.down:
            return Failure("unreachable", message="it is down")
        self.heard.append(message)
        if self.luck.random() < 0.05:
            self.crashed.add(message.id)
            raise Crash
        return None

    def news(self):
        """The kind and the seeds of each message, once."""
        distinct = {message.id: message for message in self.heard}.values()
        return [(m.kind, set(re.findall(r"s\d\d", m.body))) for m in distinct]


@pytest.mark.parametrize("number", range(int(os.environ.get("MONTHS", 1))))
def test_every_incident_is_announced_once(live, clock, number):
    luck, state = random.Random(number), live(FILE)
    names = [f"s{n:02}" for n in range(100)]
    state.config.seeds = [Seed(name, max_stale="30m", max_content_age="1d") for name in names]
    store, (chat, pager) = state.config.store, (Receiver(luck), Receiver(luck))
    for sender, receiver in zip(state.senders.values(), (chat, pager), strict=True):
        sender.send = receiver.send

    hours = {name: range(at := luck.randrange(24, 600), at + luck.randint(3, 20)) for name in names}
    dead, quiet, flapping = names[:40], names[40:80], names[80:90]
    everything = range(660, 666)
    instances = [Sweeper(state, HOUR), Sweeper(state, HOUR)]
    for hour in range(720):
        chat.down, pager.down = (hour < 700 and luck.random() < 0.2 for _ in range(2))
        for blip in (True, False, False):
            clock.advance(minutes=20)
            values = {f"seed:{name}": "[1]" for name in names} if hour == 0 else {}
            for name in names:
                is_dead = hour in everything or (name in dead and hour in hours[name])
                is_old = hour in hours[name] and (name in quiet or (name in flapping and blip))
                times = {"fetchedAt": 24 * is_dead, "newestItemAt": 48 * is_old}
                values[f"seed-meta:{name}"] = {k: ms(clock()) - n * HOUR for k, n in times.items()}
            put(store, values)
            turn = luck.randrange(2)
            try:
                instances[turn].sweep()
                restart = luck.random() < 0.02
            except Crash:
                put(store, {"seed-lock:bestbefore:sweep": None})  # it lapses
                restart = True
            if restart:
                instances[turn] = Sweeper(state, HOUR)

    for receiver, troubled in ((chat, dead + quiet), (pager, dead)):
        for recovery in (False, True):
            told = [seeds for kind, seeds in receiver.news() if (kind == "success") == recovery]
            assert Counter(name for seeds in told for name in seeds) == Counter(names + troubled)
            assert told[-1] == set(names)
        repeats = len(receiver.heard) - len(receiver.news())
        assert 0 < repeats <= 2 * (len(chat.crashed) + len(pager.crashed))
