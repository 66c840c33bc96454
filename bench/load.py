"""The memory of `serve` under slow readers, and beside a feed that always times out. Linux only.

Usage: python -m bench.load readers | timeouts
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import Publisher, rss
from tests.support.servers import Server


def megabytes(server, field="VmRSS"):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) // 1024


def health_seconds(server):
    asked = time.monotonic()
    server.get("/api/health").raise_for_status()
    return time.monotonic() - asked


def readers():
    Path("it.json").write_text(json.dumps([{"text": "x" * 990}] * 20_000))
    Path("bestbefore.toml").write_text('[seeds.it]\njson = "it.json"')
    subprocess.run([sys.executable, "-m", "bestbefore", "run"], check=True)
    with Server("--no-run") as server:
        health_seconds(server)
        before, slowest = megabytes(server), 0
        address = "127.0.0.1", int(server.url.rpartition(":")[2])
        clients = [socket.create_connection(address) for _ in range(60)]
        for client in clients:
            client.sendall(b"GET /api/data/it HTTP/1.1\r\nHost: localhost\r\n\r\n")
        for _ in range(40):
            slowest = max(slowest, health_seconds(server))
            for client in clients:
                assert client.recv(16_384)
            time.sleep(0.2)
        held, peak = (megabytes(server, field) - before for field in ("VmRSS", "VmHWM"))
    print(
        f"60 slow readers add {held} MB ({peak} MB at most); /api/health: {slowest:.2f} s at most"
    )


def timeouts():
    with Publisher().serving() as publisher:
        publisher.routes["/"] = rss(*((f"item {n}", "2026-05-04") for n in range(160_000))).encode()
        table = f'[seeds.it]\nfeed = "{publisher.url}"\ntimeout = "2s"\nevery = "3s"'
        Path("bestbefore.toml").write_text(table)
        with Server() as server:
            for second in range(30, 301, 30):
                time.sleep(30)
                print(
                    f"after {second} s: {megabytes(server)} MB, {len(publisher.requests)} runs",
                    flush=True,
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        {"readers": readers, "timeouts": timeouts}[sys.argv[1]]()
