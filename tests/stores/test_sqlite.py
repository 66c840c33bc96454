import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from bestbefore import Seed, StoreError, open_store, read, run_seed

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
