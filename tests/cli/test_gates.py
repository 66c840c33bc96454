import json
from datetime import UTC, datetime

import pytest

from bestbefore import open_store
from tests.support import NOW, Reply, ms, put

AT = ("--at", NOW.isoformat())
CACHED = {"problems": {}, "checkedAt": "2020-01-01T00:00:00Z"}
NO_SEEDS = {"problems": {}, "summary": {"total": 0}}
DEAD = "Seed freshness alert: 1 seed(s) exceeded maxStaleMin.\n- gdeltIntel: age=882m max=720m\n"


@pytest.fixture
def write_meta(configure):
    configure('[seeds.gdeltIntel]\nmax_stale = "720m"')

    def write(age, **more):
        meta = {"fetchedAt": ms(NOW) - age * 60_000, "recordCount": 6} | more
        with open_store() as store:
            put(store, {"seed:gdeltIntel": "[1]", "seed-meta:gdeltIntel": meta})

    return write


def test_a_dead_job_fails_the_gate(write_meta, cli):
    write_meta(882)
    assert cli("check", *AT)[:2] == (1, DEAD)
    write_meta(720)
    assert cli("check", "--strict", *AT)[:2] == (0, "Seed freshness OK: 1 seed(s) checked.\n")


def test_stale_content_is_listed_with_its_own_clock_and_fails_only_strict(write_meta, cli):
    write_meta(12, newestItemAt=ms(NOW) - 100 * 60_000, maxContentAgeMin=60)
    code, out, _ = cli("check", *AT)
    assert (code, out.splitlines()[1]) == (0, "- gdeltIntel: age=100m max=60m")
    assert cli("check", "--strict", *AT).code == 1


@pytest.mark.parametrize("path", ["", "/", "/api/health", "/api/health?compact=1&fail=critical"])
def test_the_gate_on_a_server(write_meta, cli, publisher, path):
    write_meta(882)
    report = json.loads(cli("status", "--json", *AT).out)
    publisher.routes["/api/health?compact=1"] = report | {"checkedAt": str(datetime.now(UTC))}
    assert cli("check", "--url", publisher.url + path)[:2] == (1, DEAD)
    assert publisher.requests[0].path == "/api/health?compact=1"


@pytest.mark.parametrize(
    "reply", ["<html>Log in</html>", {"ok": True}, Reply("down", 503), CACHED, NO_SEEDS]
)
def test_no_report_never_passes(cli, publisher, reply):
    publisher.routes["/"] = reply
    assert cli("check", "--url", publisher.url).code == 3


def test_check_can_fetch_first(configure, cli):
    configure('[seeds.it]\njson = "it.json"').with_name("it.json").write_text("[1]")
    assert (cli("check").code, cli("check", "--run").code) == (1, 0)


def test_diff(cli, tmp_path):
    def save(name, encoding, **statuses):
        checks = {seed: {"status": status} for seed, status in statuses.items()}
        (tmp_path / name).write_text(json.dumps({"checks": checks}), encoding)

    save("before", "utf-8", same="OK", worse="OK", gone="OK")
    save("after", "utf-16", same="OK", worse="EMPTY", new="OK")
    code, out, _ = cli("diff", "before", "after")
    assert (code, [line.split() for line in out.splitlines()[1:]]) == (
        1,
        [
            ["worse", "changed", "OK", "EMPTY"],
            ["gone", "vanished", "OK", "-"],
            ["new", "appeared", "-", "OK"],
        ],
    )
    assert (cli("diff", "after", "after").code, cli("diff", "after", "absent").code) == (0, 2)


@pytest.mark.parametrize(
    ("text", "command", "says"),
    [
        ("", "check", "no seeds"),
        ("", "check --url http://[::1", "--url"),
        ("", "serve --port 99999", "--port"),
        ('store = "redis://:a/b@127.0.0.1"', "status", "PASSWORD"),
        ('[seeds.it]\nuse = "gdelt_intel"\nmax_part_age.cyba = "1d"', "status", "'cyber'"),
    ],
)
def test_wrong_usage_says_what_is_wrong(configure, cli, text, command, says):
    configure(text)
    code, _, err = cli(*command.split())
    assert (code, says in err) == (2, True)
