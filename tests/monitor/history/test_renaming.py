"""`was`, on each kind of store, whoever sees the new name first."""

from types import SimpleNamespace

import pytest

from bestbefore import ConfigError, FetchError, Seed, health, load_config, read, run_seed
from bestbefore.dates.moments import HOUR
from bestbefore.engine.pointing import roll_back
from bestbefore.engine.scheduler import last_runs
from bestbefore.engine.upkeep import forget
from bestbefore.monitor.alerts.muting import mute
from bestbefore.monitor.history.timeline import read_history
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.store.keys import lease_on
from tests.support import Upstream, ms, put, stored


@pytest.fixture
def renamed(each_store, clock):
    """A muted seed with three copies, under its new name. Its source is down."""
    upstream = Upstream()
    old = Seed("old", fetch=upstream, keep=2)
    for number in (1, 2, 3):
        clock.advance(minutes=1)
        upstream.answer = [number]
        run_seed(old, store=each_store, clock=clock)
    mute(SimpleNamespace(seeds=[old], store=each_store), "ol*", "1h", "moving", ms(clock()))
    upstream.answer = FetchError("HTTP 503")
    return old.replace("new", was="old")


FIRST = {
    "run": lambda seed, store, clock: run_seed(seed, store=store, clock=clock).outcome == "kept",
    "status": lambda seed, store, clock: health([seed], store=store, at=clock()).overall == "ok",
    "read": lambda seed, store, clock: read(seed, store=store) == [3],
    "scheduler": lambda seed, store, clock: last_runs([seed], store)[0][1].totals["published"] == 3,
}


@pytest.mark.parametrize("first", FIRST)
def test_everything_is_carried_over(renamed, each_store, clock, first):
    store, plain, now = each_store, renamed.replace(was=None), ms(clock())
    assert FIRST[first](renamed, store, clock)
    assert (read(plain, store=store), read(renamed.former(), store=store)) == ([3], None)
    assert health([plain], store=store, at=clock()).checks["new"].muted.note == "moving"
    assert len(read_history(plain, store, now).runs) == 3 + (first == "run")
    for number in (2, 1):
        roll_back(plain, None, 1, None, store, now)
        assert read(plain, store=store) == [number]


def test_a_run_under_the_former_name_finishes_first(renamed, each_store, clock):
    store, lease = each_store, lease_on(renamed.former(), ms(clock()))
    store.acquire(lease)
    assert run_seed(renamed, store=store, clock=clock).outcome == "busy"
    assert FIRST["status"](renamed, store, clock)
    assert (read(renamed, store=store), read(renamed.former(), store=store)) == ([3], [3])
    store.release(lease)
    assert FIRST["run"](renamed, store, clock)


def test_it_happens_only_once(renamed, each_store, clock):
    forget(renamed, None, each_store, ms(clock()))
    run_seed(Seed("old", fetch=Upstream([9])), store=each_store, clock=clock)
    assert read(renamed, store=each_store) is None


def test_a_copy_under_the_new_name_is_not_overwritten(renamed, each_store, clock):
    run_seed(Seed("new", fetch=Upstream([9])), store=each_store, clock=clock)
    assert (read(renamed, store=each_store), read(renamed.former(), store=each_store)) == ([9], [3])


def test_a_watched_seed_keeps_its_history_and_its_writers_keys(live, clock):
    def sweep(table):
        state = live(f'{table}\nkey = "theirs"')
        put(state.config.store, {"theirs": "[1]", "seed-meta:theirs": {"fetchedAt": published}})
        Sweeper(state, 24 * HOUR).sweep()
        clock.advance(hours=3)
        return state.config

    published = ms(clock())
    sweep("[seeds.old]")
    sweep("[seeds.old]")
    config = sweep('[seeds.new]\nwas = "old"')
    history = read_history(config.seeds[0], config.store, ms(clock()))
    assert (len(history.runs), len(history.incidents)) == (1, 1)
    assert stored(config.store, "theirs") == [1]


@pytest.mark.parametrize(
    "text",
    [
        'a = {was = "a"}',
        'a = {was = "b"}\nb = {}',
        'a = {was = "c"}\nb = {was = "c"}',
        'a = {was = "c", json = "http://x/"}\nb = {key = "seed:c", json = "http://x/"}',
    ],
)
def test_no_seed_takes_anothers_past(configure, text):
    with pytest.raises(ConfigError, match="was"):
        load_config(configure(f"[seeds]\n{text}"))
