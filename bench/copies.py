"""A copy that is not due: as a frame of a million rows, and asked for again."""

import os
import random
import shutil
import sys
import warnings
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path

import pandas

import bestbefore
from bench.figures import Figure, medians
from bench.processes import call
from bestbefore import Project, Seed, adhoc
from bestbefore.copies import Shelf
from tests.support.servers import RedisServer, Relay

ROWS = 1_000_000


def by_region(luck):
    yield "date,region,product,price,units"
    for n in range(ROWS):
        day = date(2023, 1, 1) + timedelta(n // 1000)
        yield f"{day},R{n % 50},P{n % 1000 // 50},{luck.uniform(0, 999):.2f},{luck.randrange(9999)}"


def readings(luck):
    yield "time,reading"
    for n in range(ROWS):
        time = datetime(2024, 1, 1) + timedelta(minutes=n)
        yield f"{time:%Y-%m-%dT%H:%M:%SZ},{luck.random():.4f}"


def first_frame(path):
    adhoc._shelf = Shelf()  # as in a process that has not asked yet
    return bestbefore.get(path).to_pandas()


def unsaved_frame(path):
    shutil.rmtree("cache/frames")
    return first_frame(path)


def frames():
    os.environ["BESTBEFORE_CACHE"] = os.path.abspath("cache")
    warnings.simplefilter("ignore", bestbefore.StaleWarning)
    for what, lines in {"5 columns": by_region, "times and one figure": readings}.items():
        (path := Path(f"{lines.__name__}.csv")).write_text("\n".join(lines(random.Random(1))))
        assert len(first_frame(path)) == ROWS
        both = medians(partial(first_frame, path), partial(pandas.read_csv, path), rounds=5)
        yield Figure(f"A cached copy as a frame: a million rows of {what}", *both, "ms", 1.5)
        both = medians(partial(unsaved_frame, path), partial(pandas.read_csv, path), rounds=3)
        yield Figure("The same, the first time that a version is asked for", *both, "ms", 1.5)
        ours = f"import bestbefore; bestbefore.get('{path}', on_stale='ignore').to_pandas()"
        peer = f"import pandas; pandas.read_csv('{path}')"
        processes = (partial(call, [sys.executable, "-c", code]) for code in (ours, peer))
        yield Figure("The same, each as a whole process", *medians(*processes, rounds=5), "ms", 1.5)


def asked_again():
    Path("it.csv").write_text("\n".join(list(by_region(random.Random(1)))[:50_000]))
    seed = Seed("it", table="it.csv", date="date", max_content_age="99y")
    with RedisServer(".") as redis, Relay(redis.port).serving() as relay:
        (project := Project([seed], relay.url)).get("it")
        before = relay.trips
        project.get("it")
        yield Figure("`get` of an unchanged version", relay.trips - before, 1, "round trips", 1)
        (project := Project([seed], redis.url)).get("it")
        both = medians(partial(project.get, "it"), partial(project.status, "it"), rounds=201)
        yield Figure(
            "The same, of 50,000 rows, beside `status`", *(1000 * t for t in both), "µs", 1.5
        )
