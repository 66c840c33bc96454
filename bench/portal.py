"""A made-up CKAN portal of 25,000 data sets, served in pages on loopback."""

import random
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from bench.figures import Figure, cpu_seconds, medians
from bench.parquet import measure
from bench.sweeps import sweep
from bestbefore import load_config, open_store
from tests.support import Publisher
from tests.support.portals import ckan, package

DATA_SETS = 25_000
RUN_LIMIT_MS, LIMIT_MB, SWEEP_LIMIT_MS = 60_000, 400, 200


def packages():
    """About 2 KB each, with dates of their own. Three in ten are overdue."""
    luck, now = random.Random(1), datetime.now(UTC)
    for number in range(DATA_SETS):
        date = (now - timedelta(days=60 * luck.random())).isoformat()
        frequency = luck.choice(["1", "7", "30", "90", "365", "-1", None])
        resources = [{"last_modified": date, "description": "A file. " * 40}] * 3
        fields = {"resources": resources, "notes": "About the data. " * 40}
        yield package(f"made-up-data-set-{number:05}", frequency, date, **fields)


def large_portal():
    with Publisher().serving() as publisher:
        publisher.routes["package_search"] = ckan(list(packages()))
        file = Path("bestbefore.toml")
        file.write_text(f'store = "sqlite:///p.db"\n[seeds.it]\nportal = "{publisher.url}"\n')
        for turn in ("first", "second"):
            wall_ms, used_ms, peak_mb = measure("run", "it")
            work = f"The {turn} `run` of a portal of 25,000 data sets, against the limit"
            yield Figure(work, wall_ms, RUN_LIMIT_MS, "ms", 1)
            yield Figure("Its CPU time", used_ms, RUN_LIMIT_MS, "ms", 1)
            yield Figure("Its memory", peak_mb, LIMIT_MB, "MB", 1)
            assert len(publisher.requests) == DATA_SETS // 1000, "it did not read each page once"
            publisher.requests.clear()
        publisher.routes.clear()
    with open_store("sqlite:///p.db") as store:
        judge = partial(sweep, load_config(file).seeds, store)
        (wall_ms,) = medians(judge)
        yield Figure("A sweep of that portal, against the limit", wall_ms, SWEEP_LIMIT_MS, "ms", 1)
        (used_ms,) = medians(judge, clock=cpu_seconds)
        yield Figure("Its CPU time", used_ms, SWEEP_LIMIT_MS, "ms", 1)
