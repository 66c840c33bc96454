"""The five invariants, under faults. SCHEDULES=10000 runs the long simulation."""

import json
import os
import random
import subprocess
import sys
from contextlib import suppress

import pytest

from bestbefore import Seed, StoreError, health, open_store, read, run_seed
from bestbefore.engine.rollback import roll_back
from bestbefore.errors import Unusable
from bestbefore.runtime.retry import Transient
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Drop, Lease
from bestbefore.store.store import Store
from tests.support import NOW, ROOT, Clock, Upstream, ms
from tests.support.servers import Meddling, RedisServer

DATE = ms(NOW) - 10**9


class Simulation:
    """Writers interrupt each other at every store call and in mid-fetch; a reader looks on."""

    def __init__(self, store, number):
        self.store, self.random, self.clock = store, random.Random(number), Clock()
        self.faulty = Store(Meddling(store.backend, self.meddle))
        self.name, self.dated = f"s{number}", number % 2
        self.depth = self.fetches = self.served = 0
        self.late = []  # writes that are still on their way, though their sender gave up
        self.good = {}  # by version, the time of its run
        self.rolls_back, self.rollbacks = number % 4 > 1, 0
        self.budget = 12 if self.rolls_back else 6

    def seed(self, fetch):
        dates = {"content_dates": lambda data: [DATE + data[0]], "max_content_age": "9d"}
        extra = {"extra_keys": lambda data: {f"{self.name}:side": data}}
        return Seed(self.name, fetch=fetch, keep=2, **extra, **(dates if self.dated else {}))

    def write(self):
        if self.rolls_back and self.random.random() < 0.3:
            return self.roll_back()
        return self.publish()

    def roll_back(self):
        self.budget -= 1
        with suppress(StoreError, Unusable):
            roll_back(self.seed(Upstream()), 1, self.faulty, ms(self.clock()))
        self.look()

    def publish(self):
        version = None

        def fetch(run):
            nonlocal version
            self.fetches = version = self.fetches + 1
            self.interfere()
            if self.random.random() < 0.3:
                return self.random.choice([[], None])
            self.good[version] = ms(run.now)
            return [version] * version

        self.budget -= 1
        try:
            outcome = run_seed(self.seed(fetch), store=self.faulty, clock=self.clock).outcome
        except StoreError:
            return
        self.look()
        if outcome == "published" and not self.rollbacks:
            assert self.served >= version

    def meddle(self, name, call):
        self.interfere()
        luck = self.random.random()
        if luck < 0.1 and name == "write":
            self.late.append(call)
        if luck < 0.2:
            raise Transient("the request was lost")
        result = call()
        self.interfere()
        if luck < 0.4:
            raise Transient("the reply was lost")
        return result

    def interfere(self):
        if self.random.random() < 0.15:
            self.expire_lease()
        if self.random.random() < 0.2:
            self.clock.advance(hours=self.random.uniform(-50, 50))
        if self.late and self.random.random() < 0.3:
            self.late.pop()()
            self.look()
        if self.budget > 0 and self.depth < 2 and self.random.random() < 0.25:
            self.depth += 1
            self.write()
            self.depth -= 1

    def expire_lease(self):
        key = f"seed-lock:{self.name}"
        (holder,), _ = self.store.read([key])
        if holder:
            self.store.commit(Lease(key, holder.decode(), 1))

    def look(self):
        try:
            self.check_invariants()
        except AssertionError as error:  # raised inside a fetch, it would pass for a failed one
            self.broken = error

    def check_invariants(self):
        seed = self.seed(Upstream())
        values, _ = self.store.read([seed.key, seed.meta_key, f"{self.name}:side"])
        check = health([seed], store=self.store, at=self.clock()).to_dict()["checks"][self.name]
        if values[0] is None:
            assert (self.served, values, check["status"]) == (0, [None] * 3, "EMPTY")
            return
        envelope, meta, side = map(json.loads, values)
        version = envelope["data"][0]
        runs = self.store.entries(own_key(seed, "runs"), dict, 100)
        self.rollbacks = sum(run.get("action") == "rollback" for run in runs)
        served = []  # what the history says: each publish adds a copy, each rollback takes one
        for run in runs:
            if run.get("action") == "rollback":
                served.pop()
            elif run["outcome"] == "published":
                served.append(run["records"])
        assert served == sorted(served)
        assert version == served[-1]
        assert version >= self.served or self.rollbacks
        assert envelope["data"] == side["data"] == [version] * version
        expected = {"fetchedAt": self.good[version], "recordCount": version, "sourceVersion": ""}
        if self.dated:
            date = DATE + version if DATE + version <= self.good[version] + 3_600_000 else None
            expected |= {"newestItemAt": date, "oldestItemAt": date, "maxContentAgeMin": 12960}
        assert meta == expected
        assert envelope["_seed"] == expected | {"schemaVersion": 1, "state": "OK"}
        if abs(ms(self.clock()) - meta["fetchedAt"]) > 121 * 60_000:
            assert check["status"] == "STALE_SEED"
        self.served = version


def test_simulated_faults(each_store):
    publishes = rollbacks = 0
    for number in range(int(os.environ.get("SCHEDULES", 40))):
        simulation = Simulation(each_store, number)
        while simulation.budget > 0:
            simulation.write()
        assert not hasattr(simulation, "broken"), f"schedule {number}: {simulation.broken}"
        publishes += simulation.served > 0
        rollbacks += simulation.rollbacks
    assert publishes > number / 2
    assert rollbacks


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_200_kills_during_publishing(kind, request, tmp_path):
    url = f"sqlite:///{tmp_path}/db" if kind == "sqlite" else request.getfixturevalue(kind).url
    command = [sys.executable, "-m", "tests.support.killer", url, "200"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "200 kills, none torn\n"), done.stderr


def survives(store, fill, free):
    seed = Seed("it", fetch=(upstream := Upstream(["good"])), keep=0)
    run_seed(seed, store=store)
    before = store.read([seed.key, seed.meta_key])
    upstream.answer = ["x" * 4_000_000]
    fill()
    with pytest.raises(StoreError, match=r"full|memory"):
        run_seed(seed, store=store)
    assert store.read([seed.key, seed.meta_key]) == before
    free()
    (holder,), _ = store.read(["seed-lock:it"])
    store.commit(Lease("seed-lock:it", (holder or b"").decode(), 1), [Drop("nothing")])
    return run_seed(seed, store=store).data == read(seed, store=store) == upstream.answer


def test_a_full_disk(tmp_path):
    store = open_store(f"sqlite:///{tmp_path}/db")
    assert survives(
        store, lambda: store.backend._connection.execute("PRAGMA max_page_count = 20"), store.close
    )


def test_a_full_redis(tmp_path):
    with RedisServer(tmp_path) as server:
        limit = server.client.config_set
        assert survives(
            open_store(server.url), lambda: limit("maxmemory", "3mb"), lambda: limit("maxmemory", 0)
        )
