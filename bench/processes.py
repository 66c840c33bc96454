"""Whole processes: their start, their runs, a route under load, and workers."""

import asyncio
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from bench.figures import Figure, medians
from bestbefore import load_config
from tests.support.servers import Process, RedisServer, Server, eventually, free_port, listening

COMMAND = Path(sys.executable).with_name("bestbefore")
PEERS = [sys.executable, Path(__file__).with_name("peers.py")]
QUIET = {"BESTBEFORE_TOKEN": "a-token-for-the-bench"}  # or `serve` prints a link amid the table
call = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def seeds(number, seconds=0.0, top=""):
    """A file of JSON seeds, whose publisher takes so long to answer."""
    port = free_port()
    url, dated = f"http://127.0.0.1:{port}", 'date = "at"\nmax_content_age = "99y"'
    tables = (f'[seeds.s{n}]\njson = "{url}/{n}"\n{dated}' for n in range(number))
    Path("bestbefore.toml").write_text("\n".join([top, *tables]))
    with subprocess.Popen([*PEERS, "publisher", str(port), str(seconds)]) as publisher:
        try:
            eventually(lambda: listening(port))
            yield url
        finally:
            publisher.kill()


def start():
    with seeds(20):
        call([COMMAND, "run"])
    both = partial(call, [COMMAND, "status"]), partial(call, [sys.executable, "-c", "pass"])
    yield Figure("`status` on 20 seeds", *medians(*both, rounds=21), "ms", 18)


def runs():
    with seeds(1000, 0.05) as url:
        at_once = str(load_config().config.concurrency)
        ours = partial(call, [COMMAND, "run", "--strict"])
        times = medians(ours, partial(call, [*PEERS, "client", url, "1000", at_once]), rounds=3)
    yield Figure("`run` on 1,000 JSON seeds", *(1e6 / ms for ms in times), "/s", 0.7)


async def replies_a_second(url, path, seconds=2):
    async def client():
        reader, writer = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
        replies = 0
        while time.monotonic() < end:
            writer.write(f"GET {path} HTTP/1.1\r\nHost: bench\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            replies += 1
        writer.close()
        return replies

    end = time.monotonic() + seconds
    return sum(await asyncio.gather(*(client() for _ in range(50)))) / seconds


def route():
    with seeds(300, top="public = true"):
        call([COMMAND, "run"])
    with Server(**QUIET) as server:
        paths = ["/api/health?compact=1", "/livez"] * 3
        rates = [asyncio.run(replies_a_second(server.url, path)) for path in paths]
    work = "`/api/health?compact=1` on 300 seeds"
    yield Figure(work, median(rates[::2]), median(rates[1::2]), "/s", 0.5)


def runs_a_second(number_of_workers):
    """Counted in the store, from the times of the runs, once all workers are under way."""
    with RedisServer(".") as redis, ExitStack() as stack:
        top = f'store = "{redis.url}"\nbroker = "{redis.url}"\nconcurrency = 8'
        stack.enter_context(seeds(1500, 1, top))
        stack.enter_context(Server(**QUIET))
        for _ in range(number_of_workers):
            stack.enter_context(Process("worker"))
        began = (time.time() + 6) * 1000
        time.sleep(23)
        metas = [facts.meta for facts in load_config().status().facts.values() if facts.meta]
    return sum(began <= meta.fetched_at < began + 15_000 for meta in metas) / 15


def workers():
    yield Figure(
        "Four workers on one-second sources", runs_a_second(4), runs_a_second(1), "/s", 3.4
    )
