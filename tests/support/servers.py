"""Real servers on loopback: Redis, a REST front for it, and a relay that watches the socket."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import httpx2
import pytest
import redis

from tests.support import Publisher, Reply

TOKEN = "rest-token-for-tests"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed, and could not be")


def certificate(folder):
    """Return the files of a new certificate for 127.0.0.1, and of its key."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def free_port():
    """Return a port that the system gives to nobody else while our server starts.

    A closed connection leaves it in TIME_WAIT for a minute, in which it can be had only by number.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
    return address[1]


def eventually(condition, seconds=60):
    """Wait for another process. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class RedisServer:
    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2)
        self.client.response_callbacks.clear()
        self._command = [program("redis-server"), "--bind", "127.0.0.1", "--save", ""]
        self._command += map(str, ["--port", self.port, "--dir", folder, *options])

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        eventually(lambda: listening(self.port))
        return self

    def kill(self, *exception):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, kill


class UpstashFront(Publisher):
    """Upstash's documented pipeline route. `faults` are replies to give first."""

    def __init__(self, server):
        super().__init__()
        self.client = server.client
        self.faults = []
        self.refused = ()
        self.routes["/pipeline"] = self.pipeline

    def pipeline(self, request):
        if request.headers["authorization"] != f"Bearer {TOKEN}":
            return Reply({"error": "Unauthorized"}, 401)
        if len(request.body) > 10_000_000:
            return Reply({"error": "ERR max request size exceeded"}, 400)
        if self.faults:
            return self.faults.pop(0)
        return json.dumps(
            [self.one(c) for c in json.loads(request.body)],
            default=lambda raw: raw.decode(errors="replace"),
        )

    def one(self, command):
        if command[0] in self.refused:
            return {"error": f"Command not allowed: {command[0]}"}
        try:
            return {"result": self.client.execute_command(*command)}
        except redis.ResponseError as error:
            code = f"{error.status_code} " if error.status_code else ""  # redis-py takes it off
            return {"error": code + str(error).removeprefix(code)}


class Relay:
    """Counts round trips to a port. In those of `lose`, the request or the reply goes missing."""

    def __init__(self, port):
        self.port = port
        self.trips = 0
        self.lose = {}

    def relay(self, near):
        far = socket.create_connection(("127.0.0.1", self.port))
        state = {"asking": False, "lost": None}

        def replies():
            with suppress(OSError):
                while data := far.recv(1 << 16):
                    state["asking"] = False
                    if state["lost"] != "reply":
                        near.sendall(data)

        threading.Thread(target=replies, daemon=True).start()
        with far, suppress(OSError):
            while data := near.recv(1 << 16):
                if not state["asking"]:
                    self.trips += 1
                    state.update(asking=True, lost=self.lose.get(self.trips))
                if state["lost"] != "request":
                    far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def serving(self):
        relay = self.relay

        class Handler(BaseRequestHandler):
            def handle(self):
                relay(self.request)

        class Server(ThreadingTCPServer):
            daemon_threads = True

        with Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            self.url = f"redis://127.0.0.1:{server.server_address[1]}"
            try:
                yield self
            finally:
                server.shutdown()


class Meddling:
    """A backend whose every call goes through `meddle(name, call)`."""

    def __init__(self, backend, meddle):
        self._backend, self._meddle = backend, meddle
        self.name, self.largest_value = backend.name, backend.largest_value
        self.is_local = False

    def __getattr__(self, name):
        if not callable(method := getattr(self._backend, name)):
            return method
        return lambda *arguments: self._meddle(name, lambda: method(*arguments))


class Process:
    """The installed command, in a process of its own."""

    def __init__(self, *arguments, **env):
        command = [sys.executable, "-m", "bestbefore", *map(str, arguments)]
        self.process = subprocess.Popen(command, env=os.environ | env)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


class Server(Process):
    def __init__(self, *arguments, command="serve", **env):
        port = free_port()
        super().__init__(command, *arguments, "--port", port, **env)
        self.url = f"http://127.0.0.1:{port}"
        token = env.get("BESTBEFORE_TOKEN")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        eventually(lambda: listening(port) or self.process.poll() is not None)

    def get(self, path):
        return httpx2.get(self.url + path, headers=self.headers, timeout=60)
