import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from bestbefore import Seed, StoreError, health, open_store, read, run_seed
from bestbefore.engine.upkeep import forget
from bestbefore.store.protocol import Append, Lease, Put, Unreadable
from bestbefore.store.sqlite import SqliteBackend

COUNT_TO_20 = """
import sys
from bestbefore import Seed, open_store, run_seed
seed = Seed("it", fetch=lambda run: [(run.previous() or [0])[0] + 1])
store, done = open_store(sys.argv[1]), 0
while done < 20:
    done += run_seed(seed, store=store).outcome == "published"
"""


def test_processes_that_share_a_new_file_lose_no_update(tmp_path):
    url = f"sqlite:///{tmp_path}/it.db"
    writers = [subprocess.Popen([sys.executable, "-c", COUNT_TO_20, url]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert read(Seed("it"), store=open_store(url)) == [60]
    with closing(sqlite3.connect(tmp_path / "it.db")) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 99", "upgrade"), ("CREATE TABLE mine (x)", "another program")],
)
def test_a_file_that_is_not_ours_is_refused_untouched(tmp_path, statement, message):
    path = tmp_path / "it.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute(statement)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        run_seed(Seed("it", fetch=lambda run: [1]), store=open_store(f"sqlite:///{path}"))
    assert path.read_bytes() == before


@pytest.mark.parametrize("pattern", ["it.db", "it.db*"])
@pytest.mark.parametrize("first", ["we", "another process"])
def test_a_deleted_file_is_replaced_by_a_new_one(tmp_path, caplog, pattern, first):
    url, old = f"sqlite:///{tmp_path}/it.db", Seed("old", fetch=lambda run: [1])
    with open_store(url) as store:
        run_seed(old, store=store)
        for path in tmp_path.glob(pattern):
            path.unlink()
        if first == "we":
            assert read(old, store=store) is None
        subprocess.run([sys.executable, "-c", COUNT_TO_20, url], check=True)
        assert (read(old, store=store), read(Seed("it"), store=store)) == (None, [20])
        assert run_seed(old, store=store).outcome == "published"
    assert read(old, store=open_store(url)) == [1]
    assert caplog.text.count("it.db was deleted or replaced") == 1


PAGE_BYTES = 4096
ROWS = [f"row {n}" for n in range(1500)]  # several overflow pages
LEASE = Lease("seed-lock:test", "me", 10_000)


def overwrite(path, pages, byte):
    with path.open("r+b") as file:
        for page in pages:
            file.seek(page * PAGE_BYTES)
            file.write(byte * PAGE_BYTES)


def pages_with(path, text):
    content = path.read_bytes()
    pages = range(1, len(content) // PAGE_BYTES)
    return [n for n in pages if text in content[n * PAGE_BYTES :][:PAGE_BYTES]]


def refuse(run):
    raise ValueError("the source is down")


@pytest.mark.parametrize("byte", [b"\0", b"\xa5"])
@pytest.mark.parametrize("first", ["run", "forget"])
def test_any_damaged_page_is_noticed_and_mended(tmp_path, byte, first):
    path, good = tmp_path / "it.db", Seed("it", fetch=lambda run: ROWS)
    with open_store(f"sqlite:///{path}") as store:
        run_seed(good, store=store)
    sound = path.read_bytes()
    for page in range(1, len(sound) // PAGE_BYTES):
        path.write_bytes(sound)
        overwrite(path, [page], byte)
        with open_store(f"sqlite:///{path}") as store:
            if first == "forget":
                forget(good, None, store, 0)
                assert read(good, store=store) is None
            elif run_seed(Seed("it", fetch=refuse), store=store).outcome == "kept":
                assert read(good, store=store) == ROWS
            else:
                assert health([good], store=store).checks["it"].status != "OK"
            assert run_seed(good, store=store).outcome == "published"
            assert health([good], store=store).checks["it"].status == "OK"
            assert read(good, store=store) == ROWS


def test_mending_keeps_every_readable_row_and_marks_the_others(tmp_path, caplog):
    path = tmp_path / "it.db"
    values = {f"key:{n:03}": b"value %03d." % n * 20 for n in range(200)}
    entries = [b"entry %03d." % n * 20 for n in range(200)]
    with closing(SqliteBackend(str(path))) as backend:
        backend.acquire(LEASE, [], [], 1)
        backend._connection.execute("PRAGMA secure_delete = ON")  # no stale copies in the pages
        writes = [*(Put(*pair) for pair in values.items()), *(Append("a", e, 999) for e in entries)]
        backend.write(LEASE, writes, 1)
    for text in (b"value 050.", b"value 150.", b"entry 050.", b"entry 150."):
        overwrite(path, pages_with(path, text), b"\xa5")
    content = path.read_bytes()
    expected = [value if value in content else Unreadable for value in values.values()]

    def kinds(found):
        return [value if isinstance(value, bytes) else type(value) for value in found]

    with closing(SqliteBackend(str(path))) as mender, closing(SqliteBackend(str(path))) as other:
        assert kinds(other.read(list(values), [], 1)[0]) == expected
        assert kinds(mender.acquire(LEASE, list(values), [], 1)) == expected
        found, sizes = other.read(list(values), ["key:050", "key:100"], 1)
        assert (kinds(found), type(sizes[0]), sizes[1]) == (expected, Unreadable, 200)
        assert other.entries("a", 999, 1) == [entry for entry in entries if entry in content]
        assert other.write(LEASE, [Put("key:050", b"new")], 1)
        assert mender.read(["key:050"], [], 1)[0] == [b"new"]
    assert "key:050" in caplog.text
    assert b"\xa5" * PAGE_BYTES in (tmp_path / "it.db.damaged").read_bytes()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_processes_that_mend_one_file_lose_no_update(tmp_path):
    path = tmp_path / "it.db"
    with open_store(f"sqlite:///{path}") as store:
        run_seed(Seed("large", fetch=lambda run: ROWS), store=store)
    overwrite(path, pages_with(path, b"row 700"), b"\xa5")
    script = COUNT_TO_20.replace(
        "    done +=",
        "    if done == 5: run_seed(Seed('large', fetch=lambda _: [1]), store=store)\n    done +=",
    )
    command = [sys.executable, "-c", script, f"sqlite:///{path}"]
    writers = [subprocess.Popen(command) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    with open_store(f"sqlite:///{path}") as store:
        assert (read(Seed("it"), store=store), read(Seed("large"), store=store)) == ([60], [1])
