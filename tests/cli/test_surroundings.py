"""The command among hosts, proxies, pipes and signals that it did not choose."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from bestbefore.fetch import connections
from tests.support import Publisher, Reply
from tests.support.servers import Process, eventually


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:80", 200),
        ("[::1]:1", 200),
        ("A.example.", 200),
        ("own.example", 200),
        ("other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("x@localhost", 403),
    ],
)
def test_hosts(served, host, status):
    client = served('hosts = ["a.example"]\npublic_url = "https://own.example/x"\n[seeds.it]')
    assert client.get("/metrics", headers={"Host": host}).status_code == status


def test_without_hosts_any_is_served_that_brings_the_token(served):
    assert served("[seeds.it]").get("/metrics", headers={"Host": "a.example"}).status_code == 200


def test_an_empty_store_option(cli, configure):
    configure("[seeds.it]")
    code, _, err = cli("status", "--store", "")
    assert code == 2
    assert "--store is empty" in err


def test_a_pipe_in_cp1252(configure):
    configure('[seeds.it]\njson = "Дата.json"')
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-m", "bestbefore", "run"], env=env, capture_output=True)
    assert rb"\u0414" in done.stdout
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize(
    "command", ["run", "probe URL", "check --url URL", "status --store upstash"]
)
@pytest.mark.parametrize(
    ("name", "value"), [("ALL_PROXY", "socks5://127.0.0.1:1"), ("SSL_CERT_FILE", "absent.pem")]
)
def test_a_bad_variable_is_named(cli, configure, publisher, monkeypatch, command, name, value):
    publisher.url = publisher.url.replace("http", "https")  # it is never asked
    configure(f'[seeds.it]\njson = "{publisher.url}"')
    for variable in [v for v in os.environ if v.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("UPSTASH_REDIS_REST_URL", publisher.url)
    monkeypatch.setenv("UPSTASH_REDIS_REST_TOKEN", "rest-token")
    monkeypatch.setenv(name, value)
    connections._tls.cache_clear()
    code, out, err = cli(*command.replace("URL", publisher.url).split())
    assert code == 2
    assert f"variable {name}" in out + err


def test_a_redirect_keeps_its_targets_cookies(declare, run, publisher):
    with Publisher().serving() as gate:
        again = Reply("", 302, {"Location": "/", "Set-Cookie": "seen=1"})
        gate.routes["/"] = lambda r: [1] if r.headers["cookie"] == "seen=1" else again
        publisher.routes["/"] = Reply("", 302, {"Location": gate.url})
        seed = declare(f'json = "{publisher.url}"', 'headers.Cookie = "ours=1"')
        assert run(seed).outcome == "published"
        assert [r.headers["cookie"] for r in gate.requests] == [None, "seen=1"]


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("ending", ["kill", "timeout"])
def test_a_command_and_its_children_end(configure, tmp_path, ending):
    # The pause lets the watchdog be told of the command: a kill in that instant is not covered.
    script = "setsid sleep 30 & echo $$ $! > new; sleep 1; mv new pids; wait"
    timeout = "1m" if ending == "kill" else "2s"
    configure(f'[seeds.it]\ncommand = {json.dumps(["sh", "-c", script])}\ntimeout = "{timeout}"')
    with Process("run") as running:
        eventually((tmp_path / "pids").exists)
        if ending == "timeout":
            running.process.wait(20)
    pids = (tmp_path / "pids").read_text().split()
    eventually(lambda: not any(map(is_running, pids)), 10)


def test_status_imports_nothing_that_only_a_run_needs(configure):
    configure('[seeds.it]\njson = "it.json"')
    command = [sys.executable, "-X", "importtime", "-m", "bestbefore", "status"]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert imported & {"msgspec", "asyncio", "httpx2", "pyarrow", "chardet"} == {"msgspec"}


@pytest.mark.parametrize("columns", [50, 200])
def test_on_a_terminal_the_report_fits_the_screen(configure, tmp_path, columns):
    (tmp_path / "it.json").write_text('[{"at": "2020-01-01", "n": 1}]')
    configure('[seeds.it]\njson = "it.json"\ndate = "at"\nmax_content_age = "9d"')
    shown, env = b"", os.environ | {"COLUMNS": str(columns), "TERM": "xterm"}
    for command in ("run", "status"):
        screen, terminal = os.openpty()
        streams = {"stdout": terminal, "stderr": terminal if command == "run" else None}
        with subprocess.Popen([sys.executable, "-m", "bestbefore", command], env=env, **streams):
            os.close(terminal)
            with suppress(OSError), open(screen, "rb", buffering=0) as output:  # EIO is its end
                shown = b""
                while chunk := output.read(4096):
                    shown += chunk
    lines = re.sub(r"\x1b\[[\d;]*m", "", shown.decode()).splitlines()
    reason = [line for line in lines if "STALE_CONTENT" not in line or columns == 200]
    assert b"\x1b[" in shown
    assert "(budget: 9 days)" in " ".join(" ".join(lines).split())
    assert max(map(len, reason)) <= columns + 10
