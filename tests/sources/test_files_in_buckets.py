"""Against moto's S3 server on loopback, with made-up credentials."""

import json
import os

import httpx2
import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import ThreadedMotoServer

from tests.support import Reply, ms, stored

SECRET = "made-up-secret-4f9a1c7e"
KEYS = [f"events/eu/2024-01-01/{number:04}.csv" for number in range(1100)]
NEWEST = "events/us/2024-02-03/0.csv"  # on the second page


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    httpx2.put(f"{url}/lake", trust_env=False).raise_for_status()
    backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
    for key in (*KEYS, NEWEST, "events/notes.txt", "events-old/2025-01-01.csv"):
        backend.put_object("lake", key, b"12345")
    backend.put_object("lake", "events/us/2024-03-01/", b"")
    backend.put_object("lake", "odd/a//2024-01-01.csv", b"12345")
    yield url
    backend.reset()
    server.stop()


@pytest.fixture(autouse=True)
def credentials(endpoint, monkeypatch):
    """The library opens its own sockets, so every address that it knows is set to loopback."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", endpoint)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


@pytest.mark.parametrize(
    ("place", "records", "last"),
    [
        ("events/**/*.csv", 1101, "us/2024-02-03/0.csv"),
        ("events", 1102, "us/2024-02-03/0.csv"),
        ("odd", 1, "a//2024-01-01.csv"),
        ("events/*", 1, "notes.txt"),
        ("events/notes.txt", 1, "notes.txt"),
    ],
)
def test_places(declare, run, store, place, records, last):
    seed = declare(f'files = "s3://lake/{place}"')
    assert run(seed).error is None
    files = stored(store, seed.key)["data"]
    assert (len(files), files[-1]["name"], files[-1]["size"]) == (records, last, 5)


@pytest.mark.parametrize(
    "place",
    ["s3://lake/events/", "{}/lake?list-type=2&prefix=events/", "{}/lake?prefix=events/"],
)
def test_probe_add_and_run_read_every_page(cli, endpoint, place):
    place = place.format(endpoint)
    found = json.loads(cli("probe", place, "--json").out)
    assert (found["records"], found["newestItemAt"]) == (1102, ms("2024-02-04") - 1)
    assert cli("add", place, "--name", "it").code == cli("run", "it").code == 0
    check = json.loads(cli("status", "--json").out)["checks"]["it"]
    assert check["newestItemAt"] == found["newestItemAt"]


def test_a_missing_bucket_fails_even_where_empty_is_allowed(declare, run):
    assert "NoSuchBucket" in run(declare('files = "s3://gone/*"', "allow_empty = true")).error


def test_a_failed_later_page_leaves_the_copy_and_shows_no_secret(
    declare, run, store, endpoint, publisher, monkeypatch
):
    run(seed := declare('files = "s3://lake/events/"'))
    first = httpx2.get(f"{endpoint}/lake?list-type=2&prefix=events/", trust_env=False).text
    refusal = Reply(f"<Error><Code>ExpiredToken</Code>{SECRET}</Error>", 400)
    publisher.routes = {"continuation-token": refusal, "/": first}
    monkeypatch.setenv("AWS_ENDPOINT_URL", publisher.url)
    error = run(seed).error
    assert "ExpiredToken" in error
    assert SECRET not in error
    assert len(stored(store, seed.key)["data"]) == 1102


@pytest.mark.parametrize("place", ["exports", "exports/", "event"])
def test_an_empty_prefix_may_be_allowed(place, declare, run):
    result = run(declare(f'files = "s3://lake/{place}"', "allow_empty = true"))
    assert (result.outcome, result.records) == ("published", 0)
