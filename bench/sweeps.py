"""Health sweeps, each of which judges every seed anew."""

import json
import multiprocessing
import random
import sqlite3
import time
from functools import cache, partial
from pathlib import Path

from bench.figures import Figure, medians
from bestbefore import Seed, health, open_store, run_seed
from bestbefore.store.keys import own_key
from tests.support import put, stored
from tests.support.postgres import running_postgres
from tests.support.servers import RedisServer


def declare(number, prefix="s"):
    settings = {"fetch": lambda run: [run.now], "content_dates": list, "max_content_age": "9d"}
    return [Seed(f"{prefix}{n}", **settings) for n in range(number)]


def fill(store, seeds, payload_size=1000):
    """With what a real run leaves, under times of each seed's own. A tenth have stale content."""
    (model,), luck = declare(1, "model"), random.Random(1)
    run_seed(model, store=store)
    meta, record = stored(store, model.meta_key), stored(store, own_key(model, "run"))
    payload = json.dumps("x" * payload_size)
    for start in range(0, len(seeds), 50):
        values = {}
        for seed in seeds[start : start + 50]:
            at = int(time.time() * 1000) - luck.randrange(3_600_000)
            times = {"fetchedAt": at, "newestItemAt": at - luck.randrange(864_000_000)}
            values[seed.key] = f'{{"_seed":{json.dumps(meta | times)},"data":{payload}}}'
            values[seed.meta_key] = meta | times
            values[own_key(seed, "run")] = record | {"last": record["last"] | times | {"at": at}}
        put(store, values)


def sweep(seeds, store):
    return health(seeds, store=store).to_json()


@cache
def connection():
    db = sqlite3.connect("bench.db")
    db.execute("PRAGMA cache_size = -32768")  # as the store has it
    return db


def sqlite_floor(keys):
    query = "SELECT keys.value FROM json_each(?) AS wanted JOIN keys ON keys.key = wanted.value"
    return [json.loads(value) for (value,) in connection().execute(query, [json.dumps(keys)])]


def peak_megabytes(url):
    sweep(declare(100_000), open_store(url))
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def sweeps():
    many = declare(100_000)
    few, keys = many[:10_000], [seed.meta_key for seed in many[:10_000]]
    with RedisServer(".") as redis:
        floors = {
            "SQLite": ("sqlite:///bench.db", partial(sqlite_floor, keys)),
            "Redis": (redis.url, lambda: [json.loads(value) for value in redis.client.mget(keys)]),
        }
        for name, (url, floor) in floors.items():
            store = open_store(url)
            fill(store, many)
            ours, bare = medians(partial(sweep, few, store), floor)
            yield Figure(f"A sweep of 10,000 seeds on {name}", ours, bare, "ms", 4)
            both = medians(partial(sweep, many, store), partial(sweep, few, store), rounds=5)
            yield Figure(f"A sweep of 100,000 on {name}", *both, "ms", 12)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                peak = pool.apply(peak_megabytes, [url])
            yield Figure("Its whole process, against the limit", peak, 500, "MB", 1)
            large, small = declare(500, "large"), declare(500, "small")
            fill(store, large, 10**6)
            fill(store, small)
            both = medians(partial(sweep, large, store), partial(sweep, small, store), rounds=41)
            yield Figure(f"A sweep of 500 with 1 MB payloads on {name}", *both, "ms", 1.2)


def on_postgres():
    seeds = declare(10_000)
    with RedisServer(".") as redis, running_postgres() as postgres:
        stores = open_store(postgres.url), open_store(redis.url)
        for store in stores:
            fill(store, seeds)
        both = medians(*(partial(sweep, seeds, store) for store in stores))
        yield Figure("A sweep of 10,000 seeds on PostgreSQL, beside Redis", *both, "ms", 2)
