"""`make bench`. Each figure is a ratio to a floor that is measured in the same run.

Usage: python -m bench [NAME]..., with names from `WORK`; all of it by default.
"""

import compileall
import os
import sys
import tempfile

import bestbefore
from bench import (
    copies,
    feeds,
    findings,
    fleet,
    parquet,
    portal,
    processes,
    serving,
    sweeps,
    tables,
    versions,
)

WORK = {
    "sweeps": sweeps.sweeps,
    "start": processes.start,
    "runs": processes.runs,
    "serve": serving.due_seeds,
    "route": processes.route,
    "workers": processes.workers,
    "csv": tables.large_csv,
    "other-csv": tables.other_csvs,
    "json": tables.large_json,
    "parquet": parquet.large_file,
    "room": versions.room,
    "comparing": versions.comparing,
    "reading": versions.reading,
    "frames": copies.frames,
    "again": copies.asked_again,
    "postgres": sweeps.on_postgres,
    "findings": findings.recorded_releases,
    "portal": portal.large_portal,
    "feeds": feeds.feeds,
    "fleet": fleet.large_fleet,
}

# As pip does. Under PYTHONDONTWRITEBYTECODE, each timed process would compile the checkout anew.
compileall.compile_dir(bestbefore.__path__[0], quiet=1)

print("| Work | Measured | Floor | Ratio | Target | |", "|---|---|---|---|---|---|", sep="\n")
for name in sys.argv[1:] or WORK:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for figure in WORK[name]():
            print(figure, flush=True)
