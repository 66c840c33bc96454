"""A copy that is not due, as a frame of a million rows."""

import os
import random
import shutil
import warnings
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import pandas

import bestbefore
from bench.figures import Figure, medians
from bestbefore import adhoc
from bestbefore.copies import Shelf

ROWS = 1_000_000


def by_region(luck):
    yield "date,region,product,price,units"
    for n in range(ROWS):
        day = date(2023, 1, 1) + timedelta(n // 1000)
        yield f"{day},R{n % 50},P{n % 1000 // 50},{luck.uniform(0, 999):.2f},{luck.randrange(9999)}"


def first_frame(path):
    adhoc._shelf = Shelf()  # as in a process that has not asked yet
    return bestbefore.get(path).to_pandas()


def unsaved_frame(path):
    shutil.rmtree("cache/frames")
    return first_frame(path)


def frames():
    os.environ["BESTBEFORE_CACHE"] = os.path.abspath("cache")
    warnings.simplefilter("ignore", bestbefore.StaleWarning)
    (path := Path("it.csv")).write_text("\n".join(by_region(random.Random(1))))
    assert len(first_frame(path)) == ROWS
    both = medians(partial(first_frame, path), partial(pandas.read_csv, path), rounds=5)
    yield Figure("A cached copy as a frame, beside `pandas.read_csv`", *both, "ms", 1.5)
    both = medians(partial(unsaved_frame, path), partial(pandas.read_csv, path), rounds=3)
    yield Figure("The same, the first time that a version is asked for", *both, "ms", 1.5)
