"""Loading a store that a release wrote, which is kept as SQLite's dump of it."""

import json
import sqlite3
from contextlib import closing

from tests.support import ROOT

RELEASED = ROOT / "tests/stores/released"


def load_into_sqlite(release, path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript((release / "store.sql").read_text("utf-8"))


def load_into_redis(release, client):
    """Its versions are spelled otherwise there, as `redis.json` has them."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript((release / "store.sql").read_text("utf-8"))
        (format,) = database.execute("PRAGMA user_version").fetchone()
        values = dict(database.execute("SELECT key, value FROM keys"))
        client.mset({"bestbefore:format": format, **values})
        for key, value in database.execute("SELECT key, value FROM entries ORDER BY position"):
            client.rpush(key, value)
    if (hashes := release / "redis.json").exists():
        for key, fields in json.loads(hashes.read_text()).items():
            client.hset(key, mapping=fields)
