"""How fast one `serve` works off seeds that are all due."""

import time
from pathlib import Path

from bench.figures import Figure
from bench.processes import PEERS, QUIET, call, seeds
from bestbefore import load_config
from bestbefore.engine.scheduler import last_runs
from tests.support.servers import RedisServer, Server, eventually

SEEDS = 5000


def seconds_to_serve(config):
    """From the start of the process until the end of the last run, by the stored records."""

    def have_run(seeds):
        return all(record for _, record in last_runs(seeds, config.store))

    started = time.time()
    with Server(**QUIET):
        eventually(lambda: have_run(config.seeds[-1:]) and have_run(config.seeds), 300)
    runs = [record.last for _, record in last_runs(config.seeds, config.store)]
    assert {run.outcome for run in runs} == {"published"}
    return max(run.at + run.duration_ms for run in runs) / 1000 - started


def due_seeds():
    with RedisServer(".") as redis, seeds(SEEDS, 0.05) as url:
        started = time.time()
        call([*PEERS, "client", url, str(SEEDS), str(load_config().config.concurrency)])
        floor = SEEDS / (time.time() - started)
        file = Path("bestbefore.toml")
        for store, top in ("SQLite", ""), ("Redis", f'store = "{redis.url}"\n'):
            file.write_text(top + file.read_text())
            rate = SEEDS / seconds_to_serve(load_config())
            yield Figure(f"`serve` with 5,000 due JSON seeds, {store}", rate, floor, "/s", 0.7)
