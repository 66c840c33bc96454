"""Which answers make a version, what it holds, and which versions go."""

import gzip
import io
import json
import random
import sqlite3
import zipfile
from datetime import timedelta
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bestbefore import ConfigError, FetchError, Project, Seed, StoreError, open_store, read
from bestbefore.errors import DamagedValue, NoData
from bestbefore.sources.json import JsonSource
from bestbefore.store.keys import own_key
from bestbefore.store.sqlite import SqliteBackend
from bestbefore.store.store import Store
from bestbefore.store.versions import Versions
from tests.support import Reply, Upstream, put, rss, shared, stored
from tests.support.releases import archived, replayed, room_in_git, room_of_versions
from tests.support.servers import Meddling, RedisServer

A, B = {"at": "2026-05-01", "p": 1}, {"at": "2026-05-02", "p": 2}
SECRET = "k3y-0f-th3-us3r-9f8e7d"


def noise(size, seed=0):
    return random.Random(seed).randbytes(size // 2).hex()


def all_that_versions_hold(seed, store):
    versions = Versions(seed, store)
    return b"".join(versions.unpacked(one).encoded for one in versions.by_number.values())


def test_each_version_comes_back_by_number_and_by_time(source_on_each_store, clock):
    it, times, sent = source_on_each_store("table", keep="all"), [], []
    for number in range(1, 31):
        sent.append(
            ("\ufeffTitle\r\nname;n\r\n" + "".join(f"r{n};{n}\r\n" for n in range(number))).encode()
        )
        it.send(sent[-1])
        times.append(clock())
    assert [it.file(number) for number in range(1, 31)] == sent
    for number, at in enumerate(times, 1):
        for later in (timedelta(), timedelta(minutes=10, milliseconds=-1)):
            copy = it.get(at=at + later)
            assert (copy.version, len(copy.data)) == (number, number)
    assert it.get(at=it.versions()[4].seen_at).version == 5
    with pytest.raises(NoData, match="the oldest that is kept is from 2026-05-04T14:26:47Z"):
        it.get(at=times[0] - timedelta(milliseconds=1))


@pytest.mark.parametrize("name", ["nyc-mpox-daily", "covid-nyc-tests-by-zip"])
def test_real_releases_come_back_byte_for_byte(name, tmp_path):
    history = list(archived(shared(f"releases/{name}.tar.xz")))
    assert replayed(history, tmp_path) > 0.9 * len(history)


def test_releases_with_many_revisions_take_less_room_than_in_git(tmp_path):
    """The benchmark has the whole of the recorded releases."""
    history = list(islice(archived(shared("releases/flu-hospital-admissions.tar.xz")), 20))
    replayed(history, tmp_path)
    assert room_of_versions(tmp_path) < room_in_git(history, tmp_path)


def test_no_version_is_more_than_eleven_differences_from_a_whole_one(store, clock):
    project = Project([seed := Seed("it", fetch=(up := Upstream()), keep="all")], store)
    for number in range(230):
        up.answer = [number, noise(2000)]
        project.run("it")
    rows = Versions(seed, store).by_number

    def depth(number):
        return 1 + depth(rows[number].base) if rows[number].base else 0

    assert max(map(depth, rows)) == 11
    assert [number for number in rows if not depth(number)] == [99, 199, 224, 229, 230]


SAME = {
    "another order": ({"items": [A, B]}, {"items": [B, A]}, {"items": "items"}),
    "other spaces and keys": ([A], '[ {"p": 1, "at": "2026-05-01"} ]', {}),
    "an ignored path": ([A | {"id": 1}], [A | {"id": 2}], {"ignore": "id"}),
    "a stamp": (*({"generatedAt": f"2026-05-04T0{h}:00Z", "items": [A]} for h in (1, 2)), {}),
    "a stamp deeper": (*({"m": {"on": f"{d} May 2026"}, "d": {"i": [A]}} for d in (1, 2)), {}),
    "an epoch": (
        *({"generated": 1777900000000 + n, "items": []} for n in (1, 2)),
        {"allow_empty": True},
    ),
    "items by an index": (
        *([{"updated": f"2026-05-0{n + 2}"}, [A, B][::n]] for n in (1, -1)),
        {"items": "[1]"},
    ),
    "items deep in a list": ({"r": [{"i": [A, B]}]}, {"r": [{"i": [B, A]}]}, {"items": "r[0].i"}),
    "beside values()": (
        *({"t": f"2026-05-0{n}", "by": {"a": A}} for n in (1, 2)),
        {"items": "values(by)"},
    ),
    "beside a table of rates": (
        *({"timestamp": f"2026-05-0{n}", "rates": {"USD": 1}} for n in (1, 2)),
        {},
    ),
    "beside columns": (
        *({"generatedAt": f"2026-05-0{n}", "d": {"t": ["2026"], "v": [1]}} for n in (1, 2)),
        {"date": "d.t"},
    ),
    "beside ids, unnamed": (*({"t": f"2026-05-0{n}", "by": {"a": A, "b": B}} for n in (1, 2)), {}),
    "in a single reading": (*(A | {"generatedAt": f"2026-05-0{n}"} for n in (1, 2)), {}),
    "beside ids": (*({"t": f"2026-05-0{n}", "by": {"a": A}} for n in (1, 2)), {"items": "by"}),
}
OTHER = {
    "the date that it names": (
        *({"on": f"2026-05-0{n}", "i": [A]} for n in (1, 2)),
        {"date": "on"},
    ),
    "a date in an item": ({"items": [A]}, {"items": [A | {"at": "2026-05-03"}]}, {}),
    "the date of a single reading": (A, A | {"at": "2026-05-03"}, {}),
    "a unit": (*({"unit": unit, "items": [A]} for unit in ("EUR", "USD")), {"items": "items"}),
    "a large sum": (*({"people": 1777900000 + n, "items": [A]} for n in (1, 2)), {}),
    "lists side by side": (*({"t": [1, 2], "v": v} for v in ([5, 6], [6, 5])), {}),
    "items beside their values": (
        *({"t": t, "v": [5, 6]} for t in ([1, 2], [2, 1])),
        {"items": "t"},
    ),
    "dates that are the data": (*({"next": {"gdp": f"2026-06-0{n}"}} for n in (1, 2)), {}),
    "a date under an id": (
        *({"by": {"a": A, "b": B | {"at": f"2026-05-0{n}"}}} for n in (3, 4)),
        {},
    ),
    "a row twice": ([A, B], [A, B, B], {}),
}


@pytest.mark.parametrize("case", [*SAME, *OTHER])
def test_what_makes_a_version(case, source):
    first, second, settings = (SAME | OTHER)[case]
    it = source("json", **settings)
    assert it.send(first, second).outcome == "published"
    assert len(it.states()) == 1 + (case in OTHER)
    assert it.data() == (json.loads(second) if isinstance(second, str) else second)


@pytest.mark.parametrize("rows", [3, 9000])
def test_a_tables_order_separator_and_ignored_columns_make_no_version(rows, source):
    it = source("table", ignore="seen")
    lines = [(f"row {n}", str(n)) for n in range(rows)]
    it.send("a,b,seen\n" + "".join(f"{a},{b},1\n" for a, b in lines))
    it.send("a;b;seen\n" + "".join(f'"{a}";{b};2\n' for a, b in reversed(lines)))
    assert (it.states(), it.data()[0]["seen"]) == ({1: "served"}, "2")


def test_a_date_that_its_own_code_takes_from_outside_the_items_counts(run, store):
    dated = {"content_dates": lambda data: [data["asOf"]], "max_content_age": "9d"}
    seed = Seed("it", fetch=(upstream := Upstream()), **dated)
    for as_of, made in (("05-01", "01"), ("05-01", "02"), ("05-02", "03")):
        upstream.answer = {"asOf": f"2026-{as_of}", "made": f"2026-05-04T{made}:00Z", "i": [A]}
        run(seed)
    assert len(Versions(seed, store).by_number) == 2


def test_identical_bytes_are_not_parsed_again_unless_a_setting_has_changed(source, monkeypatch):
    reads, read_json = [], JsonSource.read
    monkeypatch.setattr(JsonSource, "read", lambda *call: reads.append(1) or read_json(*call))
    it = source("json", date="at", max_content_age="9d")
    it.send([A])
    it.clock.advance(days=3)
    assert (it.send([A]).data, len(reads), it.status().checks["it"].status) == ([A], 1, "OK")
    it.use(it.seed.replace(max_content_age="1d"))
    assert (it.send([A]).outcome, len(reads), len(it.states())) == ("published", 2, 1)


def test_an_old_version_is_read_by_the_settings_of_its_time(source):
    it = source("table", date="day", where={"geo": "DE"})
    it.send("day,geo,n\n2026-05-01,DE,1\n2026-05-01,FR,2\n")
    it.use(it.seed.replace(date="when", where={"geo": "FR"}))
    it.send("when,geo,n\n2026-05-01,DE,1\n2026-05-01,FR,2\n")
    assert it.data(version=1) == [{"day": "2026-05-01", "geo": "DE", "n": "1"}]


def test_each_page_and_part_is_kept_as_it_came(publisher, store, clock):
    pages = {"/?page=1": b'[ {"n": 1} ]', "/?page=2": b'[{"n":2}]\n', "/?page=3": b"[]"}
    publisher.routes |= pages | {"/a": rss(("a", clock.ago())), "/b": rss(("b", clock.ago()))}
    paged = Seed("paged", json=f"{publisher.url}/?page=1", pages={"page": "page"})
    parted = Seed("parted", feed={name: f"{publisher.url}/{name}" for name in "ab"})
    project = Project([paged, parted], store, clock=clock)
    project.run_all()
    assert [file.content for file in project.files("paged")] == list(pages.values())
    assert project.get("paged", version=1).data == [{"n": 1}, {"n": 2}]
    b = publisher.routes["/b"]
    publisher.routes |= {"/a": rss(("c", clock.ago())), "/b": Reply("", 500)}
    project.run("parted")
    assert [file.content.decode() for file in project.files("parted")] == [
        publisher.routes["/a"],
        b,
    ]
    assert [file.name for file in project.files("parted/b")] == ["parted-v2-b.xml"]
    assert project.get("parted", version=2).data == read(parted, store=store)


def test_the_order_of_paged_items_makes_no_version(publisher, store):
    project = Project(
        [Seed("it", json=f"{publisher.url}/?page=1", items="[1]", pages={"page": "page"})], store
    )
    for items in ([A, B], [B, A]):
        publisher.routes |= {"/?page=1": [{}, items], "/?page=2": [{}, []]}
        assert project.run("it").data == items
    assert len(project.versions("it")) == 1


def test_what_transform_strips_is_never_stored(source):
    it = source("json", transform=lambda rows: [{"p": row["p"]} for row in rows])
    it.send([{"p": 1, "mail": "private"}], [{"p": 2, "mail": "private"}])
    assert (it.data(version=1), it.counts()) == ([{"p": 1}], (0, 0, 1))
    assert b"private" not in all_that_versions_hold(it.seed, it.store)
    with pytest.raises(NoData, match="keeps only its data"):
        it.file()


def test_no_version_of_a_seed_in_parts_shows_what_transform_strips(source):
    def stripped(parts):
        return {name: [{"p": row["p"]} for row in rows] for name, rows in parts.items()}

    it = source("json", transform=stripped, reject={"shrink": "50%"})
    it.use(it.seed.replace(json={"a": it.path}))
    it.send([{"p": n, "mail": "private"} for n in range(4)], [{"p": 9, "mail": "private"}])
    assert (it.data(version=2), it.counts()) == ({"a": [{"p": 9}]}, (1, 4, 0))
    assert "private" not in repr(list(it.changes()))
    with pytest.raises(ConfigError, match="not stored by part"):
        it.project.changes("it/a")


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("it.csv", content)
    return file.getvalue()


def as_parquet(_):
    table = pa.table({"kind": ["ours", "theirs"], "link": ["x", SECRET * 9]})
    pq.write_table(table, file := io.BytesIO(), compression="zstd", write_statistics=False)
    return file.getvalue()


@pytest.mark.parametrize(
    "packing", [None, gzip.compress, zipped, as_parquet, lambda c: c.decode().encode("utf-16")]
)
def test_an_echoed_credential_is_replaced_or_else_the_file_is_left_out(packing, publisher, store):
    content = f"kind,link\nours,x\ntheirs,/next?key={SECRET}\n".encode()
    publisher.routes[f"/?key={SECRET}"] = packing(content) if packing else content
    seed = Seed("it", table=f"{publisher.url}/?key=${{API_KEY}}", where={"kind": "ours"})
    project = Project([seed], store, env={"API_KEY": SECRET})
    assert project.run("it").outcome == "published"
    (version,) = project.versions("it")
    assert (version.files, version.redacted) == ((0, False) if packing else (1, True))
    assert project.get("it", version=1).data == [{"kind": "ours", "link": "x"}]
    assert SECRET.encode() not in all_that_versions_hold(seed, store)
    if packing:
        assert "credential" in project.status().checks["it"].warnings[0]
    else:
        assert project.files("it")[0].content == content.replace(SECRET.encode(), b"${API_KEY}")


def test_a_packed_file_without_the_credential_is_kept(publisher, store):
    publisher.routes[f"/?key={SECRET}"] = content = gzip.compress(b"a,b\n1,2\n")
    seed = Seed("it", table=f"{publisher.url}/?key=${{API_KEY}}")
    (project := Project([seed], store, env={"API_KEY": SECRET})).run("it")
    assert project.files("it")[0].content == content


@pytest.mark.parametrize("in_parts", [False, True])
def test_a_table_that_is_too_large_for_its_key_keeps_its_file(in_parts, source, monkeypatch):
    monkeypatch.setattr("bestbefore.sources.source.MAX_KEPT_BYTES", 1000)
    it = source("table", date="day", max_content_age="9d")
    if in_parts:
        (other := it.path.with_name("other")).write_text("day,n\n2026-05-01,0\n")
        it.use(it.seed.replace(table={"big": it.path, "other": other}))

    def rows(data):
        return data["big"] if in_parts else data

    first, second = ("day,n\n" + f"2026-05-01,{n}\n" * 100 for n in (1, 2))
    assert len(rows(it.send(first).data)) == 100
    assert stored(it.store, it.seed.key)["data"] is None
    assert rows(it.send(second, second).data)[0]["n"] == "2"
    assert rows(it.send("<html>down</html>").data)[0]["n"] == "2"
    assert rows(read(it.seed, store=it.store)) == rows(it.data())
    it.rollback()
    assert (rows(it.data())[0]["n"], it.status().checks["it"].status) == ("1", "OK")


def test_upstash_leaves_out_a_file_that_it_cannot_take(upstash, tmp_path):
    lines = "".join(f"theirs,{noise(1000, n)}\n" for n in range(9000))
    (tmp_path / "it").write_text(f"kind,text\nours,1\n{lines}")
    with Project([Seed("it", table=tmp_path / "it", where={"kind": "ours"})], "upstash") as project:
        assert project.run("it").outcome == "published"
        assert project.get("it", version=1).data == [{"kind": "ours", "text": "1"}]
        assert "cannot take the file" in project.status().checks["it"].warnings[0]


def test_upstash_keeps_the_file_of_a_table_whose_json_it_cannot_take(upstash, tmp_path):
    (tmp_path / "it").write_text("a very long heading of a column,n\n" + "a,1\n" * 150_000)
    with Project([Seed("it", table=tmp_path / "it")], "upstash") as project:
        assert project.run("it").records == len(project.get("it").data) == 150_000


@pytest.mark.parametrize(
    ("keep", "kept"),
    [(0, [9]), (2, [7, 8, 9]), ("25m", [6, 7, 8, 9]), ("All", range(1, 10)), (None, range(1, 10))],
)
def test_keep(keep, kept, source_on_each_store):
    it = source_on_each_store("json", keep=keep)
    it.send(*([number] for number in range(1, 10)))
    assert [it.data(version=number) for number in it.states()] == [[number] for number in kept]


def test_a_lower_keep_applies_at_the_next_run_and_no_data_drops_all(source):
    it = source("json")
    it.send([1], [2], [3])
    it.use(it.seed.replace(keep=1))
    assert (it.send([3]).outcome, list(it.states())) == ("published", [2, 3])
    it.use(it.seed.replace(keep_data=False))
    assert (it.send([3]).outcome, it.states()) == ("published", {})


def test_keep_size_takes_the_oldest_but_never_the_one_before_the_served(source):
    it = source("json", keep_size="35 kB")
    it.send(*([noise(20_000, n)] for n in range(6)))
    assert list(it.states()) == [3, 4, 5, 6]
    it.send([noise(200_000)], [1])
    assert list(it.states()) == [7, 8]


@pytest.mark.parametrize(("keep", "kept"), [(None, 3), (100, 5)])
def test_redis_keeps_2_mb_unless_keep_is_set(keep, kept, redis):
    with Project([Seed("it", fetch=(up := Upstream()), keep=keep)], redis.url) as project:
        for up.answer in ([noise(1_500_000, n)] for n in range(5)):
            project.run("it")
        assert len(project.versions("it")) == kept


def test_rejected_answers_push_out_no_good_version(source):
    it = source("json", keep=2, require="p")
    it.send([A], [B], [A, B], *([{"error": n, "p": None}, {}] for n in range(9)))
    assert it.states() == {1: "earlier", 2: "earlier", 3: "served", 11: "rejected", 12: "rejected"}
    assert it.data(version=11)[0]["error"] == 7


@pytest.mark.parametrize(
    "settings",
    [{"keep": -1}, {"keep": "5"}, {"keep": True}, {"keep_size": 5}, {"keep_size": "5 parsecs"}],
)
def test_a_wrong_setting_is_refused(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Seed("it", fetch=print, **settings)


def test_the_room_of_versions_grows_with_their_number_and_no_faster(store):
    seed, sizes = Seed("it", fetch=(upstream := Upstream()), keep="all"), []
    project = Project([seed], store)
    for upstream.answer in ([number] for number in range(1000, 1120)):
        project.run("it")
        sizes.append(len(store.value(own_key(seed, "memory"))))
    rows = Versions(seed, store).by_number
    assert max(sizes) < sizes[0] + 300
    assert rows[112].size < rows[12].size + 20


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_earlier_versions_give_way_to_a_publish(kind, tmp_path):
    seed = Seed("it", fetch=(upstream := Upstream()), keep="all")
    with RedisServer(tmp_path, "--maxmemory", "9mb") as server:
        store = open_store(server.url if kind == "redis" else f"sqlite:///{tmp_path}/db")

        def limited(name, call):
            if kind == "sqlite":
                store.backend.read([], [], 1)
                store.backend._connection.execute("PRAGMA max_page_count = 1000")
            return call()

        project = Project([seed], Store(Meddling(store.backend, limited)))
        for n in range(24):
            upstream.answer = [n, noise(700_000, n)]
            assert (project.run("it").outcome, read(seed, store=store)[0]) == ("published", n)
        kept = [one.version for one in project.versions("it")]
        assert 1 < len(kept) < 24
        assert [project.get("it", version=n).data[0] + 1 for n in kept] == kept


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_a_publish_that_fails_for_lack_of_room_costs_no_version(kind, tmp_path):
    seed, limit = Seed("it", fetch=(upstream := Upstream()), keep="all"), [10**6]
    with RedisServer(tmp_path) as server:
        store = open_store(server.url if kind == "redis" else f"sqlite:///{tmp_path}/db")

        def limited(name, call):
            if kind == "sqlite":
                store.backend.read([], [], 1)
                store.backend._connection.execute(f"PRAGMA max_page_count = {limit[-1]}")
            return call()

        project = Project([seed], Store(Meddling(store.backend, limited)))
        for upstream.answer in ([n] for n in range(9)):
            project.run("it")
        limit.append(50)
        server.client.config_set("maxmemory", "3mb")
        upstream.answer = [noise(4_000_000)]
        with pytest.raises(StoreError, match=r"full|memory"):
            project.run("it")
        assert len(project.versions("it")) == 9


def test_a_time_as_it_is_printed_finds_its_version(source, clock):
    it = source("json")
    clock.advance(milliseconds=700)
    it.send([1], [2])
    assert [it.get(at=f"{one.seen_at[:19]}Z").version for one in it.versions()] == [1, 2]


def test_a_store_without_room_for_any_version_still_publishes(tmp_path):
    with Project([Seed("it", fetch=(up := Upstream([0])))], f"sqlite:///{tmp_path}/db") as project:
        project.run("it")
        project.store.backend._connection.execute("PRAGMA max_page_count = 300")
        project.store.backend._disconnect = lambda: None
        up.answer = [noise(1_000_000)]
        assert (project.run("it").outcome, project.get("it").data) == ("published", up.answer)
        assert "no room" in project.status().checks["it"].warnings[0]


@pytest.mark.parametrize("answer", [[2], FetchError("it is down")], ids=["unchanged", "failed"])
def test_on_redis_they_last_as_long_as_the_served_copy(redis, answer):
    seed = Seed("it", fetch=(upstream := Upstream()), ttl="9d")
    keys = ["bestbefore:versions:seed:it", "bestbefore:contents:seed:it"]
    with Project([seed], redis.url) as project:
        for upstream.answer in ([1], [2], answer):
            project.run("it")
            assert all(redis.client.ttl(key) > 8 * 86_400 for key in keys)
            assert all(redis.client.expire(key, 60) for key in keys)
        project.forget("it")
    assert redis.client.keys("*seed:it") == []


def test_on_sqlite_too(clock):
    store = Store(SqliteBackend(":memory:", lambda: clock().timestamp()))
    project = Project([Seed("it", fetch=(up := Upstream()), ttl="9d")], store, clock=clock)
    for up.answer, kept in (([1], [1]), ([2], [1, 2]), (FetchError("down"), [1, 2])):
        project.run("it")
        clock.advance(days=8)
        assert [one.version for one in project.versions("it")] == kept
    clock.advance(days=2)
    assert project.versions("it") == []
    up.answer = [2]
    project.run("it")
    assert [(one.version, one.state) for one in project.versions("it")] == [(3, "served")]


DAMAGE = {
    "a flipped bit": lambda packed: packed[:-9] + bytes([packed[-9] ^ 4]) + packed[-8:],
    "cut short": lambda packed: packed[:-9],
    "emptied": lambda packed: b"",
    "its base": lambda packed: b"\0\0\0\x01" + packed[4:],
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_version_is_reported_by_its_number_and_never_served(how, source_on_each_store):
    it = source_on_each_store("json")
    it.send([1], [2], [3])
    it.damage(1, DAMAGE[how])
    for use in (lambda: it.data(version=1), lambda: it.rollback(2), lambda: it.changes(1)):
        with pytest.raises(DamagedValue, match="version 1 of it is damaged"):
            use()
    assert (it.data(), it.data(version=2), list(it.states())) == ([3], [2], [1, 2, 3])


def test_one_version_in_the_place_of_another_is_damage(source):
    it = source("json")
    it.send(*([n] for n in range(5)))
    whole = it.store.versions(own_key(it.seed, "versions"), [5], lists_all=False).contents[5]
    it.damage(4, lambda _: whole)
    with pytest.raises(DamagedValue, match=r"version 4 of it is damaged .*digest"):
        it.file(4)


def test_a_damaged_served_version_is_made_anew_once_a_reader_has_met_it(source):
    it = source("json")
    it.send([1])
    it.damage(1, DAMAGE["cut short"])
    with pytest.raises(StoreError, match="version 1"):
        it.file()
    assert (it.send([1]).outcome, it.file()) == ("published", b"[1]")


def test_a_damaged_page_of_sqlite_costs_only_the_version_on_it(tmp_path):
    path, seed = tmp_path / "db", Seed("it", fetch=(upstream := Upstream()))
    with Project([seed], f"sqlite:///{path}") as project:
        for upstream.answer in ([noise(60_000, n)] for n in range(3)):
            project.run("it")
        start = project.store.versions(own_key(seed, "versions"), [1], lists_all=False).contents[1]
    content = bytearray(path.read_bytes())
    page = content.rindex(start[10_000:10_040]) // 4096 * 4096
    content[page : page + 4] = b"\xff" * 4  # where its next page is
    path.write_bytes(content)
    with Project([seed], f"sqlite:///{path}") as project:
        with pytest.raises(DamagedValue, match="version 1 of it"):
            project.get("it", version=1)
        assert project.get("it", version=2).data == [noise(60_000, 1)]
    assert sqlite3.connect(path).execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_a_lost_memory_overwrites_no_version(source):
    it = source("json")
    it.send([1], [2])
    put(it.store, {own_key(it.seed, "memory"): "garbage"})
    it.send([3])
    assert [it.data(version=n) for n in (1, 2, max(it.states()))] == [[1], [2], [3]]
    assert list(it.states().values()).count("served") == 1


def test_another_programs_copy_becomes_a_version_when_it_is_replaced(source):
    it = source("json")
    put(it.store, {it.seed.key: {"_seed": {"fetchedAt": 1777900000000}, "data": ["theirs"]}})
    it.send(["ours"])
    it.rollback()
    assert (it.data(), it.states()) == (["theirs"], {1: "served", 2: "withdrawn"})


def test_a_sweep_and_an_unchanged_run_read_no_version(source):
    it, calls = source("json"), []
    it.send([A], [A, B])
    it.store = Store(Meddling(it.store.backend, lambda name, call: calls.append(name) or call()))
    it.use(it.seed)
    it.send([A, B], [B, A])
    assert calls == ["acquire", "write"] * 2
    it.project.run_due()
    assert "versions" not in calls


def test_a_changed_run_that_learns_its_budget_costs_four_round_trips(source):
    it, calls = source("json", max_silence="auto", keep=2), []
    it.send(*([noise(300_000, n)] for n in range(4)))
    it.store = Store(Meddling(it.store.backend, lambda name, call: calls.append(name) or call()))
    it.use(it.seed)
    it.send([noise(300_000, 9)])
    assert calls == ["acquire", "versions", "entries", "write"]
