"""A Parquet file of ten million rows, judged by whole processes."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from bench.figures import Figure
from bench.processes import COMMAND

ROWS = 10_000_000
LIMIT_MS, LIMIT_MB = 2000, 300
SEED = """[seeds.readings]
table = "readings.parquet"
date = "at"
value = "value"
keep_data = false
max_content_age = "99y"
"""
# A child starts with its parent's peak memory, so a small process stands between.
METER = """import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(1000 * (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


def write_readings():
    """One reading a second, so that no two dates are the same."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    number = pa.arange(0, ROWS)
    columns = {
        "at": pc.add(number, 1_700_000_000).cast(pa.timestamp("s", "UTC")),
        "site": pa.array(["north", "east", "south", "west"]).take(pc.bit_wise_and(number, 3)),
        "value": pc.round(pc.random(ROWS, initializer=1), 3),
        "battery": pc.round(pc.random(ROWS, initializer=2), 2),
    }
    pq.write_table(pa.table(columns), "readings.parquet")


def forget():
    """Delete the store, or the next run would know the file by its bytes and not read it."""
    for file in Path().glob("bestbefore.db*"):
        file.unlink()


def measure_anew(*arguments):
    forget()
    return measure(*arguments)


def measure(*arguments):
    """The command's time and CPU time in milliseconds, and its peak memory in megabytes."""
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", METER, COMMAND, *arguments])
    return 1000 * (time.perf_counter() - started), *map(float, printed.split())


def large_file():
    write_readings()
    Path("bestbefore.toml").write_text(SEED)
    for command, *arguments in (["run", "--strict"], ["probe", "readings.parquet"]):
        turns = [measure_anew(command, *arguments) for _ in range(3)]
        wall_ms, cpu_ms, peak_mb = map(median, zip(*turns, strict=True))
        work = f"`{command}` on a Parquet file of 10 million rows, against the limit"
        yield Figure(work, wall_ms, LIMIT_MS, "ms", 1)
        yield Figure("Its CPU time", cpu_ms, LIMIT_MS, "ms", 1)
        yield Figure("Its memory", peak_mb, LIMIT_MB, "MB", 1)
