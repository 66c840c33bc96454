"""Health sweeps, each of which judges every seed anew."""

import json
import random
import sqlite3
import time
from functools import cache, partial

import psycopg

from bench.figures import Figure, medians
from bestbefore import FetchError, Seed, health, open_store, run_seed
from bestbefore.store.keys import own_key
from tests.support import put, stored
from tests.support.postgres import running_postgres
from tests.support.servers import RedisServer

DATED = {"fetch": lambda run: [run.now], "content_dates": list}
BUDGET = DATED | {"max_content_age": "9d"}
IN_PARTS = {"parts": dict.fromkeys("abcde", DATED["fetch"]), "content_dates": dict}
MIX = [
    *[BUDGET] * 4,
    *[DATED | {"due": "30 8 * * THU", "timezone": "America/New_York", "grace": "1h"}] * 2,
    *[DATED | {"max_silence": "7d"}] * 2,
    IN_PARTS | {"max_content_age": "9d", "max_part_age": "9d"},
    BUDGET | {"tags": ["failing"]},
]


def declare(number, prefix="s"):
    return [Seed(f"{prefix}{n}", **MIX[n % len(MIX)]) for n in range(number)]


def fill(store, seeds):
    """With what real runs leave, under times of each seed's own. Some have stale content."""
    luck, left = random.Random(1), [left_by_runs(model, store) for model in declare(len(MIX), "m")]
    payload = json.dumps("x" * 1000)
    for start in range(0, len(seeds), 50):
        values = {}
        for number, seed in enumerate(seeds[start : start + 50], start):
            meta, record = left[number % len(MIX)]
            at = int(time.time() * 1000) - luck.randrange(3_600_000)
            times = {"fetchedAt": at, "newestItemAt": at - luck.randrange(864_000_000)}
            meta = (
                meta | times | ({"parts": dict.fromkeys(seed.parts, times)} if seed.parts else {})
            )
            values[seed.key] = f'{{"_seed":{json.dumps(meta)},"data":{payload}}}'
            values[seed.meta_key] = meta
            values[own_key(seed, "run")] = record | {"last": record["last"] | times | {"at": at}}
        put(store, values)


def left_by_runs(model, store):
    """Return its meta and the record of its runs. One with a tag fails its second run."""
    run_seed(model, store=store)
    if model.tags:
        run_seed(model.replace(fetch=refused), store=store)
    return stored(store, model.meta_key), stored(store, own_key(model, "run"))


def refused(run):
    raise FetchError("HTTP 503 Service Unavailable", status=503)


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


def postgres_floor(db, keys):
    query = "SELECT head || tail FROM bestbefore.keys WHERE key = ANY(%s)"
    return [json.loads(value) for (value,) in db.execute(query, [keys], binary=True)]


def sweeps():
    many = declare(100_000)
    few, keys = many[:10_000], [seed.meta_key for seed in many[:10_000]]
    with RedisServer(".") as redis, running_postgres() as postgres:
        db = psycopg.connect(postgres.url, autocommit=True)
        floors = {
            "SQLite": ("sqlite:///bench.db", partial(sqlite_floor, keys)),
            "PostgreSQL": (postgres.url, partial(postgres_floor, db, keys)),
            "Redis": (redis.url, lambda: [json.loads(value) for value in redis.client.mget(keys)]),
        }
        for name, (url, floor) in floors.items():
            with open_store(url) as store:
                fill(store, many if name == "SQLite" else few)
                ours, bare = medians(partial(sweep, few, store), floor)
                yield Figure(f"A sweep of 10,000 mixed seeds on {name}", ours, bare, "ms", 4)
                if name == "SQLite":
                    both = medians(
                        partial(sweep, many, store), partial(sweep, few, store), rounds=3
                    )
                    yield Figure("A sweep of 100,000 there, beside that of 10,000", *both, "ms", 12)
        db.close()
