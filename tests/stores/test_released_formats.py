"""Stores that a release wrote. Never regenerate one: a later version must open it as it is."""

import json
import sqlite3
from pathlib import Path

import pytest

from bestbefore import load_config, read, run_seed
from bestbefore.alerts.outbox import undelivered
from bestbefore.dates.moments import HOUR
from bestbefore.history.sweeper import Sweeper
from bestbefore.history.timeline import read_history
from bestbefore.server_state import ServerState
from tests.support import at, ms

RELEASES = sorted(Path(__file__).with_name("released").iterdir())


def within(old, new):
    """A later version may add fields and reword a reason."""
    if isinstance(old, dict):
        return all(name == "reason" or within(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


@pytest.fixture(params=["sqlite", "redis"])
def opened(request, release, configure, tmp_path):
    database = sqlite3.connect(tmp_path / "bestbefore.db")
    database.executescript((release / "store.sql").read_text("utf-8"))
    top = ""
    if request.param == "redis":
        redis = request.getfixturevalue("redis")
        redis.client.mset(
            {"bestbefore:format": 1, **dict(database.execute("SELECT key, value FROM keys"))}
        )
        for key, value in database.execute("SELECT key, value FROM entries ORDER BY position"):
            redis.client.rpush(key, value)
        top = f'store = "{redis.url}"\n'
    database.close()
    expected = json.loads((release / "expected.json").read_text("utf-8"))
    for name, text in expected["files"].items():
        (tmp_path / name).write_text(text)
    return load_config(configure(top + (release / "bestbefore.toml").read_text())), expected


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_it_opens_whole_and_carries_on(opened, clock):
    config, expected = opened
    store, clock.now = config.store, at(expected["report"]["checkedAt"])
    assert within(expected["report"], config.report(at=clock()).to_dict())
    for seed in config.seeds:
        assert read(seed, store=store) == expected["data"][seed.name]
        assert within(
            expected["history"][seed.name], read_history(seed, store, ms(clock())).to_dict()
        )
    assert undelivered(store, config.targets)

    # What it had learnt still holds: no clock starts again, and no incident is announced twice.
    live, sent = ServerState(config, clock), []
    for sender in live.senders.values():
        sender.send = sent.append
    clock.advance(minutes=10)
    for seed in config.seeds:
        assert seed.watched or run_seed(seed, store=store, clock=clock).outcome == "published"
    Sweeper(live, HOUR).sweep()
    assert [message.title for message in sent] == expected["waiting"]
    for name, check in config.report(at=clock()).to_dict()["checks"].items():
        before = expected["report"]["checks"][name]
        assert (check["status"], check["records"]) == (before["status"], before["records"])
        assert check.get("silenceMin", 10) == before.get("silenceMin", 0) + 10
