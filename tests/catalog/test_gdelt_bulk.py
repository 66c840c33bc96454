"""GDELT's topics from the recorded GKG sample, while the API refuses."""

import zipfile
from hashlib import md5
from io import BytesIO

import pytest

from bestbefore.catalog import gdelt_intel
from tests.support import Reply, at, ms, shared

NAME = "20260610033000.gkg.csv.zip"
FOLDER = "/data.gdeltproject.org/gdeltv2"
MATCHED = ["military", "sanctions", "intelligence", "maritime"]
ARTICLE = {"url": "https://a.example/1", "title": "Drill", "seendate": "20260610T034500Z"}


def bulk_files(rows=None, url=f"http:/{FOLDER}/{NAME}"):
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(NAME[:-4], rows or shared("fleets/gdelt-gkg.csv").read_bytes())
    body = packed.getvalue()
    others = shared("fleets/gdelt-lastupdate.txt").read_text().splitlines()[:2]
    listing = "\n".join([*others, f"{len(body)} {md5(body).hexdigest()} {url}\n"])
    return {f"{FOLDER}/lastupdate.txt": listing, f"{FOLDER}/{NAME}": body}


@pytest.fixture
def seed(built_in, publisher, clock):
    clock.now = at("2026-06-10T04:00")
    publisher.routes = bulk_files() | {"/api/": Reply("Slow down", 429)}
    return built_in("gdelt_intel", 'timeout = "4s"', 'headers = { X-Team = "ours" }')


def filled(result):
    return {topic["id"]: topic for topic in result.data["topics"] if topic["articles"]}


def test_every_topic_with_a_match_is_fresh(seed, publisher, run, check):
    topics = filled(run(seed))
    assert {name: topic["route"] for name, topic in topics.items()} == dict.fromkeys(MATCHED, "gkg")
    assert [a["date"] for a in topics["intelligence"]["articles"]] == ["20260610T033000Z"] * 3
    assert check(seed)["newestItemAt"] == ms("2026-06-10T03:30")
    assert not set(check(seed).get("staleParts") or ()) & set(MATCHED)
    bulk = [(r.path, r.headers["x-team"]) for r in publisher.requests if FOLDER in r.path]
    assert bulk == [(f"{FOLDER}/lastupdate.txt", None), (f"{FOLDER}/{NAME}", None)]
    assert len(publisher.requests) - len(bulk) <= 6 + 3  # each topic, and three retries at most


def test_a_hanging_api_leaves_time_for_the_file(seed, publisher, run):
    publisher.routes["/api/"] = publisher.hang
    assert list(filled(run(seed.replace(timeout="2s")))) == MATCHED


def test_a_title_matches_by_whole_words_and_keeps_its_own_date(seed, publisher, run):
    rows = shared("fleets/gdelt-gkg.csv").read_bytes()
    rows = rows.replace(b"TITLE>Cal Fire", b"TITLE>Ransomware &amp; Fire")
    publisher.routes |= bulk_files(rows.replace(b"TITLE>Daily", b"TITLE>Apt Shacking") + b"\ncut")
    (article,) = filled(run(seed))["cyber"]["articles"]
    assert article["title"].startswith("Ransomware & Fire")
    assert article["date"] == "20260609T231200Z"


@pytest.mark.parametrize("fault", ["down", "checksum", "name", "older", "large"])
def test_the_last_good_copy_outlasts_a_bad_file(
    seed, publisher, run, clock, caplog, monkeypatch, fault
):
    brownout = publisher.routes
    seen = "20260610T034500Z" if fault == "older" else "20260610T010000Z"
    publisher.routes = {"/api/": {"articles": [ARTICLE | {"seendate": seen}]}}
    before = run(seed).data
    changes, said = {
        "down": ({f"{FOLDER}/lastupdate.txt": Reply("", 404)}, "HTTP 404"),
        "checksum": ({f"{FOLDER}/{NAME}": b"PK"}, "checksum"),
        "name": (bulk_files(url="http://other.example/../x.gkg.csv.zip"), "names no GKG file"),
        "older": ({}, "older than"),
        "large": ({}, "unpacks to more"),
    }[fault]
    if fault == "large":
        monkeypatch.setattr(gdelt_intel, "MOST_UNPACKED_BYTES", 1000)
    publisher.routes = brownout | changes
    clock.advance(hours=4)
    assert run(seed).data == before
    assert said in caplog.text


def test_only_the_files_name_is_taken_from_the_listing(seed, publisher, run):
    publisher.routes |= bulk_files(url=f"{publisher.url}/elsewhere/{NAME}")
    assert list(filled(run(seed))) == MATCHED


def test_a_working_api_with_an_invalid_escape_needs_no_file(seed, publisher, run):
    body = r"""{"articles": [{"url": "https://a.example", "title": "It\'s C:\\x \u00e9 \user"}]}"""
    publisher.routes["/api/"] = body
    topics = filled(run(seed)).values()
    assert [(t["route"], t["articles"][0]["title"]) for t in topics] == [
        ("api", r"It's C:\x é \user")
    ] * 6
    assert sum("sort=DateDesc" in request.path for request in publisher.requests) == 6
    assert not any(FOLDER in request.path for request in publisher.requests)


def test_a_file_that_is_named_before_it_is_there(seed, publisher, run):
    publisher.routes |= bulk_files(url=f"http:/{FOLDER}/20260610034500.gkg.csv.zip")
    assert list(filled(run(seed))) == MATCHED
