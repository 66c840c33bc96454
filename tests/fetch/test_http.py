import asyncio
import gzip
import subprocess
import sys
import threading
import time
import zlib
from contextlib import aclosing, suppress
from email.utils import formatdate
from io import BytesIO

import httpx2
import pytest

from bestbefore import Seed
from bestbefore.errors import FetchError
from bestbefore.fetch import client as http
from bestbefore.fetch import transfer
from bestbefore.fetch.client import Http, Routes
from bestbefore.fetch.transfer import exchange
from bestbefore.model.seed import Origin
from bestbefore.runtime import retry
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.secrets import Secrets
from tests.support import Publisher, Reply
from tests.support.servers import eventually, free_port


def getting(url, **settings):
    return Seed("it", fetch=lambda run: run.http.get(url).json(), **settings)


def in_turn(*replies):
    waiting = list(replies)
    return lambda request: waiting.pop(0)


@pytest.fixture
def waits(monkeypatch):
    """Time passes for the client only when it sleeps."""
    waits = []

    class Time:
        time = staticmethod(time.time)
        monotonic = staticmethod(lambda: sum(waits))

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(http, "time", Time)
    monkeypatch.setattr(http, "sleep", sleep)
    monkeypatch.setattr(http, "_booked", {})
    monkeypatch.setattr(http, "_sent", {})
    return waits


@pytest.mark.parametrize(("status", "tries"), [(401, 1), (404, 1), (408, 4), (429, 4), (503, 4)])
def test_only_passing_failures_are_retried(publisher, run, status, tries):
    publisher.routes["/"] = Reply("no", status)
    assert f"HTTP {status}" in run(getting(publisher.url)).error
    assert len(publisher.requests) == tries


def test_pauses_grow_and_are_jittered(monkeypatch):
    monkeypatch.undo()
    firsts, thirds = ({retry.pause(tries) for _ in range(20)} for tries in (1, 3))
    assert (len(firsts), max(firsts) < min(thirds), retry.pause(4)) == (20, True, None)


@pytest.mark.parametrize("form", [lambda: "40", lambda: formatdate(time.time() + 40, usegmt=True)])
def test_retry_after_in_both_forms(publisher, run, waits, form):
    publisher.routes["/"] = in_turn(Reply("", 429, {"Retry-After": form()}), [1])
    assert run(getting(publisher.url)).data == [1]
    assert 30 < sum(waits) <= 40


def test_a_retry_after_beyond_the_deadline_fails_at_once(publisher, run, waits):
    publisher.routes["/"] = Reply("", 429, {"Retry-After": "3600"})
    assert (run(getting(publisher.url)).outcome, waits) == ("failed", [])


def test_requests_to_a_host_keep_their_distance_across_runs(publisher, run, waits):
    times = []
    publisher.routes["/"] = lambda request: times.append(sum(waits)) or [1]
    for _ in range(3):
        run(getting(publisher.url, request_interval="5s"))
    assert times == [0, 5, 10]


def test_parts_that_found_no_turn_go_first_next_time(publisher, run, waits):
    publisher.routes["/"] = [1]

    async def fetch(run, name):
        return (await run.http.get(f"{publisher.url}/{name}")).json()

    parts = {name: lambda run, name=name: fetch(run, name) for name in "abc"}
    seed = Seed("it", parts=parts, request_interval="1h", timeout="30m")
    for _ in range(3):
        result = run(seed)
        waits.append(3600)
    assert sorted(request.path for request in publisher.requests) == ["/a", "/b", "/c"]
    assert result.data == {"a": [1], "b": [1], "c": [1]}


def test_a_dripping_server_cannot_outlast_the_deadline_and_is_hung_up_on(publisher, run):
    hung_up = []

    def drip(request):
        request.send_response(200)
        request.end_headers()
        with suppress(OSError):
            while not publisher.closing.wait(0.01):
                request.wfile.write(b" ")
        hung_up.append(True)

    publisher.routes["/"] = drip
    assert "timed out" in run(getting(publisher.url, timeout="500ms")).error
    assert eventually(lambda: hung_up)


@pytest.mark.parametrize("direct", ["refused", 403, 503, "hangs"])
def test_the_proxy_is_the_second_route(publisher, run, direct):
    publisher.routes["/"] = publisher.hang if direct == "hangs" else Reply("no", direct)
    url = f"http://127.0.0.1:{free_port()}" if direct == "refused" else publisher.url
    with Publisher().serving() as proxy:
        proxy.routes[url] = ["proxied"]
        seed = getting(url, proxy="${PROXY}", timeout="3s")
        assert run(seed, env={"PROXY": proxy.url}).data == ["proxied"]
        publisher.routes["/"] = ["direct"]
        assert run(getting(publisher.url, proxy=proxy.url)).data == ["direct"]


def test_an_abandoned_fetch_is_cancelled(run):
    ended = []

    async def hang(_):
        try:
            await asyncio.Future()
        finally:
            ended.append(True)

    assert "timed out" in run(Seed("it", fetch=hang, timeout="50ms")).error
    assert ended


def test_a_plain_function_that_hangs_does_not_hold_the_exit():
    program = """
import threading, bestbefore as b
seed = b.Seed("it", fetch=lambda run: threading.Event().wait(), timeout="50ms")
print(b.run_seed(seed, store=b.open_store("sqlite:///:memory:")).outcome)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert done.stdout == b"failed\n"


@pytest.mark.parametrize(("value", "outcome"), [("plain", "published"), ("s3cr3t-key", "failed")])
def test_a_secret_in_a_body_does_not_follow_a_redirect_elsewhere(publisher, run, value, outcome):
    def fetch(run):
        run.secret("KEY")
        return run.http.post(publisher.url, json={"key": value}).json()

    with Publisher().serving() as other:
        other.routes["/"], publisher.routes["/"] = [1], Reply("", 307, {"Location": other.url})
        assert run(Seed("it", fetch=fetch), env={"KEY": "s3cr3t-key"}).outcome == outcome
        assert len(other.requests) == (outcome == "published")


@pytest.mark.parametrize("member_bytes", [2**24, 2**12])
def test_other_runs_get_turns_while_an_answer_is_unpacked(member_bytes):
    packed = gzip.compress(b" " * member_bytes) * (2**24 // member_bytes)
    answer = httpx2.Response(
        200, headers={"Content-Encoding": "gzip"}, stream=httpx2.ByteStream(packed)
    )
    body, sizes_seen = BytesIO(), set()

    async def download_beside_another_run():
        async with httpx2.AsyncClient(transport=httpx2.MockTransport(lambda _: answer)) as client:
            request = httpx2.Request("GET", "http://127.0.0.1/")
            download = asyncio.create_task(exchange(client, request, body, Origin()))
            while not download.done():
                sizes_seen.add(body.tell())
                await asyncio.sleep(0)
            await download

    asyncio.run(download_beside_another_run())
    assert len(body.getvalue()) == 2**24
    assert len(sizes_seen) >= 16


def packed_twice(content, padding=b""):
    packed = gzip.compress(gzip.compress(content) + padding)
    return Reply(packed, headers={"Content-Encoding": "gzip, gzip"})


def downloaded(url):
    async def download():
        routes = Routes(Seed("it"), Secrets({}))
        async with aclosing(routes):
            return (await Http(routes, 60, SeedLog("it")).get(url)).content

    return asyncio.run(download())


def test_an_answer_that_is_packed_twice_is_not_unpacked_in_the_event_loop(publisher, monkeypatch):
    """Its inner layer may be gigabytes of padding, which yield nothing and so give no pause."""
    publisher.routes["/"] = packed_twice(b"[1]", padding=bytes(2**20))
    threads, decompressobj = set(), zlib.decompressobj

    def noting_thread(*arguments):
        threads.add(threading.current_thread())
        return decompressobj(*arguments)

    monkeypatch.setattr(zlib, "decompressobj", noting_thread)
    assert downloaded(publisher.url) == b"[1]"
    assert threads
    assert threading.current_thread() not in threads


def test_an_answer_that_is_packed_twice_has_the_same_limit(publisher, monkeypatch):
    monkeypatch.setattr(transfer, "LARGEST_DOWNLOAD", 2**20)
    publisher.routes["/"] = packed_twice(b" " * (2**20 + 1))
    with pytest.raises(FetchError, match="larger than 1 MiB"):
        downloaded(publisher.url)
