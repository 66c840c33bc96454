"""`move-store`."""

from itertools import permutations

import msgspec
import pytest

from bestbefore import ConfigError, Project, StoreError, load_config, open_store
from bestbefore.errors import Unusable
from bestbefore.monitor.history.logbook import read_logbook
from bestbefore.store.keys import MOVING_LOCK
from bestbefore.store.moving import copy_store
from bestbefore.store.protocol import Lease
from bestbefore.store.store import Store
from tests.stores.test_migration import all_versions, old  # noqa: F401
from tests.support import put, stored
from tests.support.servers import Meddling


@pytest.fixture
def filled(configure, tmp_path, publisher, clock):
    """A project with versions, a mute, an open incident, a key of its own and a time to live."""
    publisher.routes["/"] = ""

    def fill(url):
        path = configure(f"""
            store = "{url}"
            [[alerts]]
            url = "{publisher.url.replace("http", "json")}/"
            [seeds.it]
            table = "it.csv"
            key = "mine:it:v1"
            ttl = "9d"
            [seeds.job]
        """)
        project = load_config(path, clock=clock)
        for rows in (2, 3, 40_000):
            (tmp_path / "it.csv").write_text("a,b\n" + "".join(f"{n},ü\n" for n in range(rows)))
            project.run("it")
        project.report("job", error="no disk")
        project.mute("it", "9d")
        for _ in range(2):
            project.run_due()
            clock.advance(minutes=2)
        return project

    return fill


def all_of(project):
    versions = [
        (one, project.get("it", version=one.version).path) for one in project.versions("it")
    ]
    history = [project.history(name).to_dict() for name in ("it", "job")]
    book = msgspec.to_builtins(read_logbook(project.store))
    return project.status().to_dict(), versions, history, book, project.get("it", "never").data


@pytest.mark.parametrize(
    ("source", "target"), [*permutations(["sqlite", "postgres", "redis"], 2), ("sqlite", "upstash")]
)
def test_all_is_kept(filled, url_of, cli, clock, publisher, source, target):
    with filled(url_of(source)) as project:
        before, keys = all_of(project), {one.key for one in project.store.listing()}
        assert (len(before[1]), list(before[3]["incidents"])) == (3, ["job"])
        done = cli("move-store", url := url_of(target))
        assert (done.code, "3 versions, 4 runs" in done.out) == (0, True), done.err
        assert (all_of(project), {one.key for one in project.store.listing()}) == (before, keys)
        again = cli("move-store", url)
        assert (again.code, "is not empty" in again.err) == (2, True)
        project.config.use_store(url)
    with Project(project.config, clock=clock) as moved:
        assert all_of(moved) == before
        expiring = {one.key for one in moved.store.listing() if one.ttl}
        assert expiring == {"mine:it:v1", "seed-meta:mine:it", "bestbefore:versions:mine:it:v1"}
        moved.run_due()
        assert len(publisher.requests) == 1  # the open incident is not alerted again


def test_a_store_of_the_last_release_is_moved_without_being_migrated(old, postgres):  # noqa: F811
    project = old()
    before = all_versions(project), project.status().to_dict()
    project.move_store(postgres.url)
    assert project.store.backend.format == 1
    project.config.use_store(postgres.url)
    with project:
        assert (all_versions(project), project.status().to_dict()) == before


def test_other_programs_keys_stay_behind(filled, redis, store):
    project = filled(redis.url)
    redis.client.set("session:1", "1")
    copy_store(project.store, store, project.seeds)
    assert (stored(store, "session:1"), stored(store, "seed-meta:mine:it")["recordCount"]) == (
        None,
        40_000,
    )


@pytest.mark.parametrize("trouble", ["a write to the source", "a lost write", "an outage"])
def test_a_move_that_fails_leaves_the_target_empty(filled, url_of, store, trouble):
    project, writes = filled(url_of("sqlite")), []

    def meddle(name, call):
        writes.append(name)
        if name != "write" or writes.count(name) != 2:
            return call()
        if trouble == "a lost write":
            return store.commit(lease_of(store))
        if trouble == "a write to the source":
            put(project.store, {"bestbefore:new": "1"})
            return call()
        call()
        raise StoreError("it is down")

    def lease_of(store):
        return Lease(MOVING_LOCK, store.value(MOVING_LOCK).decode(), 1)

    with pytest.raises((Unusable, StoreError), match=r"differs|down"):
        copy_store(project.store, Store(Meddling(store.backend, meddle)), project.seeds)
    assert store.listing() == []


def test_it_says_where_the_new_store_would_drop_versions(filled, url_of):
    project, target = filled(url_of("sqlite")), open_store(url_of("redis"))
    target.backend.default_keep_size = 100
    assert copy_store(project.store, target, project.seeds).over_keep_size == ["it"]


def test_a_second_move_at_the_same_time_is_refused(filled, url_of, store):
    project, refused = filled(url_of("sqlite")), []

    def second_move(name, call):
        if name == "entries" and not refused:  # before the first has written any data
            with pytest.raises(ConfigError, match="not empty") as caught:
                copy_store(project.store, store, project.seeds)
            refused.append(caught)
        return call()

    copy_store(Store(Meddling(project.store.backend, second_move)), store, project.seeds)
    assert (len(refused), len(Project(project.seeds, store).versions("it"))) == (1, 3)
