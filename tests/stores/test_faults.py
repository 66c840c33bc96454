"""The invariants, under faults. SCHEDULES=10000 runs the long simulation."""

import json
import os
import random
import subprocess
import sys
from contextlib import suppress

import pytest

from bestbefore import Seed, StoreError, health, open_store, read, run_seed
from bestbefore.engine.pointing import accept, roll_back
from bestbefore.engine.recall import as_envelope
from bestbefore.errors import Unusable
from bestbefore.runtime.retry import Transient
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Drop, Lease
from bestbefore.store.store import Store
from bestbefore.store.versions import Versions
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
        self.answers = {}  # likewise, its data
        self.numbered = {}  # what each number has held
        self.accepts = self.has_pruned = 0
        self.rolls_back, self.rollbacks = number % 4 > 1, 0
        self.budget = 14 if self.rolls_back else 6
        faulty, self.faulty, self.depth = self.faulty, store, 2
        for _ in range(6 * self.rolls_back):  # so that there are versions to point at
            self.publish()
        self.faulty, self.depth, self.budget = faulty, 0, self.budget + 6 * self.rolls_back

    def seed(self, fetch):
        dates = {"content_dates": lambda data: [DATE + data[0]], "max_content_age": "9d"}
        extra = {"extra_keys": lambda data: {f"{self.name}:side": data}}
        return Seed(
            self.name,
            fetch=fetch,
            keep=2,
            reject={"shrink": "50%"},
            **extra,
            **(dates if self.dated else {}),
        )

    def write(self):
        if self.rolls_back and self.random.random() < 0.4:
            return self.move_the_pointer()
        return self.publish()

    def move_the_pointer(self):
        self.budget -= 1
        seed, now, luck = self.seed(Upstream()), ms(self.clock()), self.random.random()
        with suppress(StoreError, Unusable):
            if luck < 0.4:
                accept(seed, None, None, self.faulty, now)
            else:
                number = self.random.randint(1, self.fetches + 1) if luck < 0.6 else None
                roll_back(seed, None, 1, number, self.faulty, now)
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
            is_shrunk = self.rolls_back and self.random.random() < 0.3
            self.answers[version] = [version] * (1 if is_shrunk else version + 2)
            return self.answers[version]

        self.budget -= 1
        try:
            outcome = run_seed(self.seed(fetch), store=self.faulty, clock=self.clock).outcome
        except StoreError:
            return
        self.look()
        if outcome == "published" and not (self.rollbacks or self.accepts):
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
        except (AssertionError, StoreError, Unusable) as error:  # raised inside a fetch, they would
            # pass for a failed one
            self.broken = error

    def check_versions(self, seed):
        """Each that is listed can be read, and is what it has always been."""
        versions = Versions(seed, self.store)
        for number, version in versions.by_number.items():
            data = as_envelope(seed, versions.unpacked(version)).data()
            assert data == self.answers[data[0]] == self.numbered.setdefault(number, data)
        self.has_pruned = len(self.numbered) > len(versions.by_number)

    def check_invariants(self):
        seed = self.seed(Upstream())
        values, _ = self.store.read([seed.key, seed.meta_key, f"{self.name}:side"])
        check = health([seed], store=self.store, at=self.clock()).to_dict()["checks"][self.name]
        self.check_versions(seed)
        if values[0] is None:
            assert (self.served, values, check["status"]) == (0, [None] * 3, "EMPTY")
            return
        envelope, meta, side = map(json.loads, values)
        version = envelope["data"][0]
        runs = self.store.entries(own_key(seed, "runs"), dict, 100)
        self.rollbacks = sum(run.get("action") == "rollback" for run in runs)
        self.accepts = sum(run.get("action") == "accept" for run in runs)
        versions = Versions(seed, self.store)
        pointed_at = [run["version"] for run in runs if "version" in run]  # as the history has it
        assert versions.served().number == pointed_at[-1]
        assert self.numbered[pointed_at[-1]] == envelope["data"] == side["data"]
        assert sum(one.state == "served" for one in versions.by_number.values()) == 1
        assert version >= self.served or self.rollbacks or self.accepts
        records = len(self.answers[version])
        expected = {"fetchedAt": self.good[version], "recordCount": records, "sourceVersion": ""}
        if self.dated:
            date = DATE + version if DATE + version <= self.good[version] + 3_600_000 else None
            expected |= {"newestItemAt": date, "oldestItemAt": date, "maxContentAgeMin": 12960}
        assert meta == expected
        assert envelope["_seed"] == expected | {"schemaVersion": 1, "state": "OK"}
        if abs(ms(self.clock()) - meta["fetchedAt"]) > 121 * 60_000:
            assert check["status"] == "STALE_SEED"
        self.served = version


def test_simulated_faults(each_store):
    publishes = rollbacks = accepts = prunings = 0
    for number in range(int(os.environ.get("SCHEDULES", 40))):
        simulation = Simulation(each_store, number)
        while simulation.budget > 0:
            simulation.write()
        assert not hasattr(simulation, "broken"), f"schedule {number}: {simulation.broken}"
        publishes += simulation.served > 0
        rollbacks += simulation.rollbacks
        accepts += simulation.accepts
        prunings += simulation.has_pruned
    assert publishes > number / 2
    assert min(rollbacks, accepts, prunings) > 0


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "redis"])
def test_200_kills_during_publishing(kind, url_of):
    command = [sys.executable, "-m", "tests.support.killer", url_of(kind), "200"]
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
    backend, limit = open_store(f"sqlite:///{tmp_path}/db").backend, [10**6]

    def limited(name, call):
        backend.read([], [], 1)
        backend._connection.execute(f"PRAGMA max_page_count = {limit[-1]}")
        return call()

    assert survives(Store(Meddling(backend, limited)), lambda: limit.append(20), limit.pop)


def test_a_full_redis(tmp_path):
    with RedisServer(tmp_path) as server:
        limit = server.client.config_set
        assert survives(
            open_store(server.url), lambda: limit("maxmemory", "3mb"), lambda: limit("maxmemory", 0)
        )
