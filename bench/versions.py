"""Keeping versions: their room beside git's, comparing two, and reading an old one."""

import csv
import logging
import random
import sys
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from statistics import median

from bench.figures import Figure, cpu_seconds, medians
from bench.parquet import forget, measure
from bench.processes import COMMAND, call
from bestbefore import Project, Seed, load_config
from bestbefore.project import Wanted
from tests.support import SHARED
from tests.support.releases import archived, replayed, room_in_git, room_of_versions

SEED = '[seeds.readings]\ntable = "new.csv"\ndate = "day"\nmax_content_age = "99y"'
DUCKDB = """import duckdb
duckdb.sql('''select count(*) filter (a.day is null), count(*) filter (b.day is null),
    count(*) filter (a.value <> b.value or a.count <> b.count)
    from 'old.csv' a full join 'new.csv' b using (day, station)''').fetchall()"""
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
    by_ratio = sorted(sizes, key=lambda pair: pair[0] / pair[1])
    for name, at in (("best", 0), ("middle", len(sizes) // 2), ("worst", -1)):
        yield Figure(f"The {name} of those files", *by_ratio[at], "kB", 1)


def write_readings(rows, revised=0.01, shuffles=False):
    """Two CSVs of 33 bytes a row. The second has lost its first day, and gained one."""
    luck, stations = random.Random(1), rows // DAYS
    lines = [
        f"{day},station-{station:04},{luck.randrange(9999) / 10},{luck.randrange(999)}"
        for day in (date(1995, 1, 1) + timedelta(days) for days in range(DAYS + 1))
        for station in range(stations)
    ]
    new = [f"{line}.5" if luck.random() < revised else line for line in lines[stations:]]
    if shuffles:
        luck.shuffle(new)
    for name, own in (("old", lines[:-stations]), ("changed", new)):
        Path(f"{name}.csv").write_text("\n".join(["day,station,value,count", *own, ""]))


def changed_run(work, rows, **form):
    write_readings(rows, **form)
    Path("bestbefore.toml").write_text(SEED)
    turns = []
    for _ in range(3):
        forget()
        Path("new.csv").write_bytes(Path("old.csv").read_bytes())
        call([COMMAND, "run"])
        Path("new.csv").write_bytes(Path("changed.csv").read_bytes())
        _, cpu_ms, peak_mb = measure("run")
        started = cpu_seconds()
        call([sys.executable, "-c", DUCKDB])
        turns.append((cpu_ms, 1000 * (cpu_seconds() - started), peak_mb))
    with load_config() as project:
        assert project.versions("readings")[-1].added == rows // DAYS
    cpu_ms, peer_ms, peak_mb = map(median, zip(*turns, strict=True))
    yield Figure(f"{work}, beside DuckDB's join", cpu_ms, peer_ms, "ms", 4)
    yield Figure("Its memory, beside 600 MB a million", peak_mb, 600 * max(rows / 1e6, 1), "MB", 1)


def comparing():
    yield from changed_run("Keeping and comparing 100,000 rows", 100_000)
    yield from changed_run("A million rows", 1_000_000)
    yield from changed_run("A million, shuffled and all revised", 10**6, revised=1, shuffles=True)


def reading():
    """A CSV gains a row, loses one and has one revised at each run."""
    for versions, rows in ((1000, 1000), (1000, 10_000), (10_000, 100)):
        luck, file = random.Random(1), Path(f"{versions}-{rows}.csv").absolute()
        lines = [f"row {n},{luck.random():.6f},{n * 7919}" for n in range(rows + versions)]
        with Project([Seed("it", table=file, keep="all")], f"sqlite:///{file}.db") as project:
            for n in range(versions):
                lines[n + luck.randrange(rows)] += "1"
                file.write_text("\n".join(["name,a,b", *lines[n : n + rows], ""]))
                project.run("it")
            numbers = [versions, *range(1, 60), *range(60, versions, versions // 13)]
            for what, read in (
                ("data", lambda number: project.get("it", version=number)),
                ("file", lambda number: project.files("it", Wanted(number))),
            ):
                newest, *others = medians(*(partial(read, n) for n in numbers), rounds=5)
                work = f"The slowest {what} of {versions:,} versions of {rows:,} rows"
                yield Figure(f"{work}, beside the newest", max(others), newest, "ms", 3)
