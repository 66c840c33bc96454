"""200 seeds on a one-second schedule against a flaky publisher. Linux only: it reads /proc.

Usage: python -m bench.soak [MINUTES]
"""

import os
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.support import Publisher, Reply
from tests.support.servers import Server


def flaky(request):
    luck = random.random()
    if luck < 0.02:
        time.sleep(3)
    if luck > 0.9:
        return random.choice([Reply("down", 503), "<html>Are you a robot?", '[{"at": '])
    return [{"at": time.time()}]


def main(minutes):
    with tempfile.TemporaryDirectory() as folder, Publisher().serving() as publisher:
        os.chdir(folder)
        publisher.routes["/"] = flaky
        table = f'json = "{publisher.url}"\ndate = "at"\nevery = "1s"\nmax_content_age = "5m"\n'
        Path("bestbefore.toml").write_text("".join(f"[seeds.s{n}]\n{table}" for n in range(200)))
        print("second  requests  memory MB  open files  store MB  slowest /api/health ms")
        with Server() as server:
            process, started, requests = Path(f"/proc/{server.process.pid}"), time.monotonic(), 0
            for interval in range(1, 2 * minutes + 1):
                slowest = 0
                while (asked := time.monotonic()) < started + 30 * interval:
                    server.get("/api/health").raise_for_status()
                    slowest = max(slowest, time.monotonic() - asked)
                    time.sleep(1)
                requests += len(publisher.requests)
                publisher.requests.clear()
                memory = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
                files = len(list((process / "fd").iterdir()))
                store = sum(file.stat().st_size for file in Path().glob("*.db*"))
                figures = f"{memory / 1e6:11.0f}{files:12}{store / 1e6:10.1f}{slowest * 1000:24.0f}"
                print(f"{30 * interval:6}{requests:10}{figures}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
