"""`make bench`. Each figure is a ratio to a floor that is measured in the same run.

Usage: python -m bench [NAME]..., with names from `WORK` or `ON_REQUEST`. Default: all `WORK`.
"""

import compileall
import os
import sys
import tempfile

import bestbefore
from bench import copies, feeds, findings, parquet, serving, sweeps, tables, versions

WORK = {
    "comparing": versions.comparing,
    "room": versions.room,
    "frames": copies.frames,
    "csv": tables.large_csv,
    "json": tables.large_json,
    "feeds": feeds.feeds,
    "serve": serving.due_seeds,
    "sweeps": sweeps.sweeps,
}
ON_REQUEST = {
    "parquet": parquet.large_file,
    "other-csv": tables.other_csvs,
    "findings": findings.recorded_releases,
}

# As pip does. Under PYTHONDONTWRITEBYTECODE, each timed process would compile the checkout anew.
compileall.compile_dir(bestbefore.__path__[0], quiet=1)

print("| Work | Measured | Floor | Ratio | Target | |", "|---|---|---|---|---|---|", sep="\n")
for name in sys.argv[1:] or WORK:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for figure in (WORK | ON_REQUEST)[name]():
            print(figure, flush=True)
