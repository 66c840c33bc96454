"""A file of 100,000 seeds: `status` on it, and the dashboard of its server."""

import sys
import time
from functools import partial
from itertools import count
from pathlib import Path

import httpx2

from bench.figures import Figure, cpu_seconds, medians
from bench.processes import COMMAND, QUIET, call
from bench.sweeps import fill
from bestbefore import load_config
from bestbefore.monitor.history.logbook import read_logbook
from tests.support.servers import Server

SEEDS = 100_000
READ_THE_FILE = "import tomllib; tomllib.load(open('bestbefore.toml', 'rb'))"


def write_file():
    tables = (
        f'[seeds.s{n}]\njson = "http://127.0.0.1:9/{n}"\ndate = "at"\nmax_content_age = "9d"\n'
        f'owner = "team{n % 20}"\n'
        for n in range(SEEDS)
    )
    Path("bestbefore.toml").write_text("\n".join(tables))


def status(state):
    ours, peer = [COMMAND, "status"], [sys.executable, "-c", READ_THE_FILE]
    both = medians(partial(call, ours), partial(call, peer), rounds=3, clock=cpu_seconds)
    return Figure(f"`status` on a file of 100,000 seeds {state}", *both, "ms", 1.5)


def pages(store):
    """Each search is a new one. The first page is asked for once a sweep has been made."""
    with (
        Server("--no-run", **QUIET) as server,
        httpx2.Client(base_url=server.url, headers=server.headers, timeout=300) as client,
    ):

        def get(path):
            return client.get(path).raise_for_status()

        while not read_logbook(store).observed:
            time.sleep(1)
        numbers = count(1)
        health, overview, narrow, wide = medians(
            partial(get, "/api/health"),
            partial(get, "/"),
            lambda: get(f"/?q=s{next(numbers)}7"),
            lambda: get(f"/?q=fresh team&page={next(numbers)}"),
        )
    yield Figure("The overview of 100,000 seeds", overview, health, "ms", 0.1)
    yield Figure("A search that finds a thousand", narrow, health, "ms", 0.1)
    yield Figure("A search that finds nine in ten", wide, health, "ms", 0.1)


def large_fleet():
    write_file()
    yield status("that have not run")
    config = load_config().config
    fill(config.store, config.seeds)
    yield status("that have run")
    yield from pages(config.store)
