"""`make bench`. Each figure is a ratio to a floor that is measured in the same run.

Usage: python -m bench [sweeps] [start] [runs] [route] [workers]
"""

import os
import sys
import tempfile

from bench import processes, sweeps

WORK = {
    "sweeps": sweeps.sweeps,
    "start": processes.start,
    "runs": processes.runs,
    "route": processes.route,
    "workers": processes.workers,
}

print("| Work | Measured | Floor | Ratio | Target | |", "|---|---|---|---|---|---|", sep="\n")
for name in sys.argv[1:] or WORK:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for figure in WORK[name]():
            print(figure, flush=True)
