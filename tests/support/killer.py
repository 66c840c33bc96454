"""Kills a publishing process with SIGKILL, again and again, and checks the store each time."""

import json
import os
import random
import signal
import sys
import time

from bestbefore import Seed, open_store, run_seed
from bestbefore.engine.recall import as_envelope
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Lease
from bestbefore.store.store import Store
from bestbefore.store.versions import Versions
from tests.support.servers import Meddling


async def fetch(run):
    return [(await run.previous() or [0])[0] + 1, "x" * 300_000]


SEED = Seed(
    "it", fetch=fetch, count=lambda data: data[0], extra_keys=lambda data: {"side": data}, keep=3
)


def publish_for_ever(url, pipe):
    def announce(name, call):
        if name == "write":
            os.write(pipe, b"w")
        return call()

    store = Store(Meddling(open_store(url).backend, announce))
    while True:
        run_seed(SEED, store=store)


def main(url, kills):
    with open_store("sqlite:///:memory:") as scratch:  # imports what each child would
        for _ in range(3):
            run_seed(SEED, store=scratch)
    luck, served = random.Random(1), 0
    for _ in range(kills):
        open_store(url)
        ours, theirs = os.pipe()
        if (child := os.fork()) == 0:
            publish_for_ever(url, theirs)
        os.close(theirs)
        assert os.read(ours, 1), "the writer died by itself"
        time.sleep(luck.uniform(0, 0.004))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(ours)
        with open_store(url) as store:
            (holder,), _ = store.read(["seed-lock:it"])
            store.commit(Lease("seed-lock:it", (holder or b"").decode(), 1))  # as time would
            values, _ = store.read([SEED.key, SEED.meta_key, "side", own_key(SEED, "run")])
            versions = Versions(SEED, store)
            for number, version in versions.by_number.items():
                assert as_envelope(SEED, versions.unpacked(version)).data()[0] == number
        if served or any(values):
            envelope, meta, side, record = map(json.loads, values)
            assert envelope["data"] == side["data"]
            assert envelope["data"][0] == meta["recordCount"] == record["totals"]["published"]
            assert meta["recordCount"] >= served
            served = meta["recordCount"]
    assert served
    print(f"{kills} kills, none torn")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
