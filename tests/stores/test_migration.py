"""From format 1 to format 2, on the stores that the release wrote."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bestbefore import Project, Seed, load_config
from bestbefore.data.digests import unordered_digest
from bestbefore.errors import ReadOnlyStore
from bestbefore.project import Wanted
from bestbefore.runtime.retry import Transient
from bestbefore.store.keys import MIGRATION_LOCK
from bestbefore.store.migration import migrate
from bestbefore.store.protocol import FORMAT, MIGRATING, Lease
from bestbefore.store.store import Store
from tests.support import at, ms
from tests.support.released import RELEASED, load_into_redis, load_into_sqlite
from tests.support.servers import Meddling

COPIES = RELEASED / "format-1-copies"
EXPECTED = json.loads((COPIES / "expected.json").read_text())


class Killed(BaseException):
    pass


@pytest.fixture
def old(request, configure, tmp_path, clock, monkeypatch):
    """A function that loads the store anew, and returns its project."""
    kind, top = getattr(request, "param", "sqlite"), ""
    if kind != "sqlite":
        redis = request.getfixturevalue("redis")
        request.getfixturevalue(kind)
        top = f'store = "{redis.url if kind == "redis" else "upstash"}"\n'
    monkeypatch.setenv("CHAT_URL", "json://127.0.0.1:9/chat")
    path = configure(top + (COPIES / "bestbefore.toml").read_text())
    for name, text in EXPECTED["files"].items():
        (tmp_path / name).write_text(text)
    clock.now = at(EXPECTED["report"]["checkedAt"])

    def load():
        if kind == "sqlite":
            for file in tmp_path.glob("bestbefore.db*"):
                file.unlink()
            load_into_sqlite(COPIES, tmp_path / "bestbefore.db")
        else:
            redis.client.flushall()
            load_into_redis(COPIES, redis.client)
        return load_config(path, clock=clock)

    return load


on_each_store = pytest.mark.parametrize("old", ["sqlite", "redis", "upstash"], indirect=True)


def all_versions(project):
    return {
        (name, one.version): (msgspec.to_builtins(one), project.get(name, version=one.version).data)
        for name in EXPECTED["data"]
        for one in project.versions(name)
    }


@on_each_store
def test_the_first_write_migrates_all_and_an_unchanged_answer_is_no_news(old, clock):
    project = old()
    before, report = all_versions(project), project.status()
    assert (len(before), project.store.backend.format) == (12, 1)
    project.mute("notes", "1h")
    assert (all_versions(project), project.store.listing("bestbefore:earlier:")) == (before, [])
    assert project.store.backend.format == FORMAT
    clock.advance(minutes=10)
    assert (project.changes("shops").added, project.changes("shops").removed) == (1, 1)
    for name in ("shops", "notes", "towns"):
        assert (project.run(name).outcome, len(project.versions(name))) == ("published", 3)
    assert project.files("notes")[0].content.decode() == EXPECTED["files"]["notes.json"]
    assert (project.run("rates").outcome, len(project.versions("rates"))) == ("published", 3)
    for name in ("towns", "notes"):
        was, now = (one.facts[name].meta.advanced_at for one in (report, project.status()))
        assert was == now


def test_a_change_across_the_upgrade_is_an_advance(old, tmp_path, clock):
    (tmp_path / "notes.json").write_text('[{"n": 7}]')
    (tmp_path / "towns.csv").write_text("town,people\nBern,103\nChur,\n")
    project = old()
    for name in ("towns", "notes"):
        assert project.run(name).changes
        assert project.status().facts[name].meta.advanced_at == ms(clock())


def test_bans_and_guards_carry_on(old, tmp_path):
    for name, text in EXPECTED["withdrawn"].items():
        (tmp_path / name).write_text(text)
    (tmp_path / "rates.csv").write_text("day;rate\n" + "2026-04-01;1\n" * 9)
    project = old()
    assert "withdrawn" in project.run("towns").error
    assert project.run("shops").failed_parts == ("north",)
    restamped = EXPECTED["withdrawn"]["north.json"].replace("T06:00", "T07:00")
    (tmp_path / "north.json").write_text(restamped)
    assert project.run("shops").failed_parts == ("north",)
    assert "reject.older" in project.run("rates").error
    assert project.accept("towns").data[0]["people"] == "666"
    assert project.run("towns").outcome == "published"


@pytest.mark.parametrize("name", ["rates", "towns", "shops", "shops/north"])
def test_a_rollback_before_any_run_holds(old, name):
    project, seed = old(), name.partition("/")[0]
    project.rollback(name)
    project.run(seed)
    assert project.get(seed, "never", "ignore").data == EXPECTED["earlierCopies"][seed][0]


@pytest.mark.parametrize(
    "command",
    [
        *("status", "history rates", "scorecard", "suggest rates", "get rates --back 2"),
        *("get rates --rejected", "versions shops", "changes shops", "changes rates --csv"),
        *("get notes --at 2026-05-04T14:30Z", "forget notes", "accept rates", "unmute notes"),
    ],
)
def test_every_command_works_before_any_run(old, cli, command):
    old().store.close()
    assert cli(*command.split()).code == 0


@on_each_store
@pytest.mark.parametrize("fault", ["killed before", "killed after", "lost reply"])
def test_it_is_safe_to_kill_at_any_call(old, fault):
    with old() as project:
        whole = all_versions(project)
    for fatal in count():
        project, calls = old(), count()

        def meddle(name, call):
            number = next(calls) if name in ("acquire", "write") else None  # noqa: B023
            if number is None or number < fatal or (number > fatal and fault == "lost reply"):  # noqa: B023
                return call()
            if number == fatal and fault != "killed before":  # noqa: B023
                call()
            raise Transient("the reply was lost") if fault == "lost reply" else Killed

        try:
            migrate(Store(Meddling(project.store.backend, meddle)))
        except Killed:
            assert all_versions(project) == whole
            if holder := project.store.value(MIGRATION_LOCK):
                project.store.commit(Lease(MIGRATION_LOCK, holder.decode(), 1))  # as time would
        project.mute("notes", "1h")
        assert (all_versions(project), project.store.backend.format) == (whole, FORMAT)
        project.store.close()
        if next(calls) <= fatal:
            break
    assert fatal > 12


@pytest.mark.parametrize("old", ["sqlite", "redis"], indirect=True)
def test_it_is_safe_to_run_several_at_once(old):
    with old() as project:
        whole = all_versions(project)
    command = [sys.executable, "-m", "bestbefore", "mute"]
    processes = [subprocess.Popen([*command, name, "1h"]) for name in EXPECTED["data"]]
    assert [process.wait() for process in processes] == [0] * 4
    assert all_versions(project) == whole


def test_an_old_writer_is_shut_out_from_its_start(old):
    project, formats = old(), []

    def note(name, call):
        result = call()
        formats.append(project.store.backend.format)
        return result

    migrate(Store(Meddling(project.store.backend, note)))
    assert list(dict.fromkeys(formats)) == [1, MIGRATING, FORMAT]


@pytest.mark.parametrize("old", ["redis"], indirect=True)
def test_a_read_only_store_can_still_be_watched(old, redis):
    project = old()
    redis.client.execute_command("ACL", "SETUSER", "reader", "on", ">pw", "~*", "+@all", "-@write")
    with Project(
        project.seeds, redis.url.replace("//", "//reader:pw@"), clock=project.clock
    ) as own:
        assert own.status().to_dict()["checks"].keys() == EXPECTED["report"]["checks"].keys()
        assert own.stored("rates", Wanted(back=1)).data() == EXPECTED["earlierCopies"]["rates"][0]
        with pytest.raises(ReadOnlyStore):
            own.mute("rates", "1h")
    assert redis.client.get("bestbefore:format") == b"1"


def test_mending_an_old_file_leaves_it_to_be_migrated(old, tmp_path):
    old().store.close()
    with closing(sqlite3.connect(path := tmp_path / "bestbefore.db")) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'entries'").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 16)
    with load_config() as project:
        project.history("rates")
        assert (len(project.versions("rates")), project.store.backend.format) == (3, 1)


def written_by_the_release(path, seed, data, memory):
    """A store of format 1 with one seed."""
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(
            (COPIES / "store.sql").read_text() + "DELETE FROM keys; DELETE FROM entries"
        )
        header = {"fetchedAt": 1777900000000, "recordCount": 1} | memory.pop("header", {})
        last = {"id": "1", "at": 1777900000000, "outcome": "published"} | header
        values = {
            "seed:it": {"_seed": header, "data": data},
            "bestbefore:run:seed:it": {"last": last},
            "bestbefore:memory:seed:it": {"source": seed.fingerprint()} | memory,
        }
        rows = [(key, json.dumps(value).encode()) for key, value in values.items()]
        db.executemany("INSERT INTO keys VALUES (?, NULL, ?)", rows)
    return f"sqlite:///{path}"


def test_parquet_that_was_stored_as_text_is_known_again(tmp_path, clock):
    pq.write_table(pa.table({"n": [1.5], "ok": [True]}), tmp_path / "it")
    seed, data = Seed("it", table=tmp_path / "it", max_silence="1d"), [{"n": "1.5", "ok": "True"}]
    progress = {"progress": {"advancedAt": 1777000000000, "digest": "another"}}
    with Project(
        [seed], written_by_the_release(tmp_path / "a", seed, data, progress), clock=clock
    ) as a:
        assert (a.run("it").outcome, a.status().checks["it"].status) == (
            "published",
            "STALE_CONTENT",
        )
    banned = {"withdrawn": {"": [unordered_digest(data)]}}
    with Project([seed], written_by_the_release(tmp_path / "b", seed, [{"n": "0"}], banned)) as b:
        assert "withdrawn" in b.run("it").error


def test_the_shape_guard_knows_a_copy_without_an_outline(tmp_path):
    (tmp_path / "it").write_text('{"msg": "rate limit", "code": 1}')
    seed = Seed("it", json=tmp_path / "it")
    with Project(
        [seed], written_by_the_release(tmp_path / "db", seed, [{"price": 1}], {})
    ) as project:
        assert "shape guard" in project.run("it").error


def test_no_group_and_no_date_is_stranded(tmp_path, clock):
    """The release named a group `1.0`, and let an item without a value date the seed."""
    rows = [{"day": "2026-05-01", "g": 1.0, "v": 1}, {"day": "2026-05-02", "g": None, "v": None}]
    (tmp_path / "it").write_text(json.dumps(rows))
    guarded = {"max_part_age": "9d", "reject": {"older": True}}
    seed = Seed("it", json=tmp_path / "it", date="day", group_by="g", **guarded)
    day = ms(at("2026-05-02T00:00:00Z"))
    memory = {"readings": {"1.0": [{"newest": day, "label": day}]}, "datedParts": ["1.0"]}
    memory["header"] = {"parts": {"1.0": {"fetchedAt": day, "newestItemAt": day}}}
    with Project(
        [seed], written_by_the_release(tmp_path / "db", seed, rows, memory), clock=clock
    ) as project:
        assert project.run("it").outcome == "published"
        assert list(project.status().checks["it"].parts) == ["1"]
