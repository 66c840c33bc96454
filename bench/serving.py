"""How fast one `serve` works off seeds that are all due, of which some have changed."""

import shutil
import time
from datetime import UTC, datetime, timedelta

from bench.figures import Figure
from bench.processes import PEERS, QUIET, call, publishing, write_seeds
from bestbefore import load_config
from bestbefore.engine.scheduler import last_runs
from tests.support.servers import Server, eventually, free_port

SEEDS, ANSWER_SECONDS = 5000, 0.05


def seconds_to_serve(changed):
    """From the start of the process until the end of the last run, by the stored records."""

    def have_run(seeds):
        runs = last_runs(seeds, project.store)
        return all(record.last.at > 1000 * started for _, record in runs) or time.sleep(0.5)

    with load_config() as project:
        seeds, started = project.seeds, time.time()
        with Server(**QUIET):
            eventually(lambda: have_run(seeds[::100]) and have_run(seeds), 300)
        runs = [record.last for _, record in last_runs(seeds, project.store)]
    assert {run.outcome for run in runs} == {"published"}
    assert sum(run.records == 2 for run in runs) == changed
    return max(run.at + run.duration_ms for run in runs) / 1000 - started


def due_seeds():
    url = write_seeds(SEEDS, port := free_port())
    earlier = datetime.now(UTC) - timedelta(minutes=90)
    with publishing(port, 0), load_config(clock=lambda: earlier) as project:
        project.run_all()
        at_once = str(project.config.concurrency)
    shutil.copy("bestbefore.db", "earlier.db")
    for share, of_ten, target in (("a tenth", 1, 0.8), ("all", 10, 0.5)):
        with publishing(port, ANSWER_SECONDS, of_ten):
            started = time.time()
            call([*PEERS, "client", url, str(SEEDS), at_once])
            floor = SEEDS / (time.time() - started)
            shutil.copy("earlier.db", "bestbefore.db")
            rate = SEEDS / seconds_to_serve(SEEDS * of_ten // 10)
        yield Figure(f"`serve` with 5,000 due seeds, {share} changed", rate, floor, "/s", target)
