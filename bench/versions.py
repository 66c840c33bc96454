"""Keeping versions: their room beside git's, and comparing two."""

import csv
import logging
import random
import sys
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from bench.figures import Figure, cpu_seconds
from bench.parquet import forget, measure
from bench.processes import COMMAND, call
from bestbefore import load_config
from tests.support import ROOT, SHARED
from tests.support.releases import archived, replayed, room_in_git, room_of_versions

SEED = '[seeds.readings]\ntable = "new.csv"\ndate = "day"\nmax_content_age = "99y"'
DUCKDB = """import duckdb
duckdb.sql('''select count(*) filter (a.day is null), count(*) filter (b.day is null),
    count(*) filter (a.value <> b.value or a.count <> b.count)
    from 'old.csv' a full join 'new.csv' b using (day, station)''').fetchall()"""
# It takes one column for a key, so the rows are keyed here.
CSV_DIFF = """import csv, csv_diff
read = lambda name: {(r["day"], r["station"]): r for r in csv.DictReader(open(name))}
csv_diff.compare(read("old.csv"), read("new.csv"))"""
DAYS = 10_000


def room():
    logging.disable(logging.WARNING)
    with (SHARED / "releases/MANIFEST.tsv").open(encoding="utf-8") as lines:
        sequences = list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
    sizes, made = [], 0
    for row in sequences:
        (folder := Path(row["name"]).absolute()).mkdir()
        history = list(archived(SHARED / f"releases/{row['name']}.tar.xz"))
        made += replayed(history, folder, row["add flags"])
        sizes.append((room_of_versions(folder) / 1000, room_in_git(history, folder) / 1000))
    ours, git = map(sum, zip(*sizes, strict=True))
    yield Figure(f"{made:,} real versions of {len(sizes)} files, beside git", ours, git, "kB", 1)
    worst = max(sizes, key=lambda pair: pair[0] / pair[1])
    yield Figure("The worst of those files", *worst, "kB", 1)


def write_readings(rows):
    """Two CSVs of 33 bytes a row. The second has lost its first day, and gained one."""
    luck, stations = random.Random(1), rows // DAYS
    lines = [
        f"{day},station-{station:04},{luck.randrange(9999) / 10},{luck.randrange(999)}"
        for day in (date(1995, 1, 1) + timedelta(days) for days in range(DAYS + 1))
        for station in range(stations)
    ]
    new = [f"{line}.5" if luck.random() < 0.01 else line for line in lines[stations:]]
    for name, own in (("old", lines[:-stations]), ("changed", new)):
        Path(f"{name}.csv").write_text("\n".join(["day,station,value,count", *own, ""]))


def comparing(rows=1_000_000):
    write_readings(rows)
    Path("bestbefore.toml").write_text(SEED)
    turns = []
    for _ in range(3):
        forget()
        Path("new.csv").write_bytes(Path("old.csv").read_bytes())
        call([COMMAND, "run"])
        Path("new.csv").write_bytes(Path("changed.csv").read_bytes())
        _, cpu_ms, _ = measure("run")
        started = cpu_seconds()
        call([sys.executable, "-c", DUCKDB])
        turns.append((cpu_ms, 1000 * (cpu_seconds() - started)))
    with load_config() as project:
        assert project.versions("readings")[-1].added == rows // DAYS
    cpu_ms, peer_ms = map(median, zip(*turns, strict=True))
    yield Figure(
        "Keeping and comparing a million rows, beside DuckDB's join", cpu_ms, peer_ms, "ms", 4
    )
    started = cpu_seconds()
    call([ROOT / "build/csv-diff/bin/python", "-c", CSV_DIFF])
    yield Figure("The same, beside csv-diff", cpu_ms, 1000 * (cpu_seconds() - started), "ms", None)
