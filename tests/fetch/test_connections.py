"""No answer reaches another request than its own, though connections are kept."""

import asyncio
import json
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import httpx2
import pytest

from bestbefore import Seed, load_config, read
from bestbefore.fetch import connections
from tests.support.servers import certificate


def response(text):
    body = json.dumps([text])
    return f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


@contextmanager
def keeping_connections(surplus=b"", tls=None):
    """Yield a URL, and the paths asked on each connection. `/a` gets `surplus` after its answer."""
    asked = []

    class Handler(StreamRequestHandler):
        def handle(self):
            asked.append(paths := [])
            with suppress(OSError):
                while line := self.rfile.readline():
                    while self.rfile.readline().strip():
                        pass
                    paths.append(path := line.split()[1].decode().partition("?")[0][-2:])
                    # Corked, so that two writes, and two records of TLS, arrive as one packet.
                    self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
                    self.wfile.write(response(path))
                    self.wfile.write(surplus if path == "/a" else b"")
                    self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)

    class Server(ThreadingTCPServer):
        daemon_threads = True

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_address[1]}", asked
        server.shutdown()


@pytest.fixture(params=["http", "https"])
def tls(request, tmp_path, monkeypatch):
    if not hasattr(socket, "TCP_CORK"):
        pytest.skip("only Linux lets a test send two answers in one packet")
    if request.param == "http":
        yield None
        return
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*(files := certificate(tmp_path)))
    monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    connections._tls.cache_clear()
    yield context
    connections._tls.cache_clear()


@pytest.fixture
def run_in_turn(cli, configure):
    def run(*tables):
        seeds = [f"[seeds.s{number}]\n{table}" for number, table in enumerate(tables)]
        config = load_config(configure("\n".join(["concurrency = 1", *seeds]))).config
        assert cli("run", "--strict").code == 0
        with config.store as store:
            return [read(seed, store=store) for seed in config.seeds]

    return run


@pytest.mark.parametrize("surplus", [response("a's second"), response("half")[:20], b"\n"])
def test_a_connection_with_unread_bytes_is_not_used_again(surplus, tls, run_in_turn):
    with keeping_connections(surplus, tls) as (url, asked):
        data = run_in_turn(*(f'json = "{url}/{name}"' for name in "abc"))
    assert data == [["/a"], ["/b"], ["/c"]]
    assert asked == [["/a"], ["/b", "/c"]]


@pytest.mark.parametrize(
    "table",
    [
        'json = "URL/NAME"\nheaders.Authorization = "Bearer KEY"',
        'json = "URL/NAME"\nheaders.X-Tenant = "KEY"',
        'json = "URL/NAME?api_key=KEY"',
        'json = "URL/KEY/NAME"',
        'json = "http://me:KEY@HOST/NAME"',
    ],
)
def test_only_the_same_credentials_share_a_connection(table, run_in_turn):
    keys = {"a": "f3a9c1d07be2aa91", "b": "0c5d7e1f9a2b4c68", "c": "f3a9c1d07be2aa91"}
    with keeping_connections() as (url, asked):
        table = table.replace("URL", url).replace("HOST", url.removeprefix("http://"))
        run_in_turn(*(table.replace("NAME", n).replace("KEY", key) for n, key in keys.items()))
    assert asked == [["/a", "/c"], ["/b"]]


def test_no_connection_to_a_proxy_is_kept(run, monkeypatch):
    with keeping_connections(response("a's second")) as (url, asked):
        monkeypatch.setenv("http_proxy", url)
        monkeypatch.setenv("no_proxy", "")
        seed = Seed("it", fetch=lambda run: [run.http.get(f"{url}/{n}").json() for n in "ab"])
        data = run(seed).data
    assert (data, asked) == ([["/a"], ["/b"]], [["/a"], ["/b"]])


def test_a_run_has_at_most_100_requests_under_way(run):
    under_way, most = set(), []

    async def answer(request):
        under_way.add(request.url)
        most.append(len(under_way))
        await asyncio.sleep(0)
        under_way.remove(request.url)
        return httpx2.Response(200)

    async def fetch(run):
        await asyncio.gather(*(run.http.get(f"http://localhost/{n}") for n in range(300)))

    run(Seed("it", fetch=fetch), transport=httpx2.MockTransport(answer))
    assert (len(most), max(most)) == (300, 100)
