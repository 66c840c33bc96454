import pytest

from tests.support import end_of, stored
from tests.support.servers import TOKEN

FILE = '[seeds.job]\nmax_content_age = "9d"\nmax_silence = "2d"\n[seeds.ours]\njson = "a"'


@pytest.fixture
def client(served):
    return served(FILE)


def test_a_job_reports_fails_and_recovers(client, clock):
    def report(**fields):
        check = client.post("/api/report/job", json=fields).json()
        assert check == client.get("/api/health").json()["checks"]["job"]
        clock.advance(days=1)
        return check

    check = report(recordCount=5, newestItemAt="3 mai 2026", oldestItemAt=1700000000)
    assert (check["status"], check["newestItemAt"]) == ("OK", end_of("2026-05-03"))
    check = report(error="disk full")
    assert (check["status"], check["records"], check["seedAgeMin"]) == ("SEED_ERROR", 5, 1440)
    assert report(recordCount=0, newestItemAt="2026-05-03")["status"] == "EMPTY_DATA"
    assert report(recordCount=5, newestItemAt="2026-05-03")["status"] == "STALE_CONTENT"
    assert report(recordCount=5, newestItemAt="2026-05-06")["status"] == "OK"
    assert stored(client.state.config.store, "seed-meta:job") is None


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        ("{", 400, "not JSON"),
        ("[]", 400, "object"),
        ("[" * 10_000, 400, "200 levels"),
        (" " * 2**20 + "{}", 413, "1 MiB"),
        ('{"records": 1}', 422, "'recordCount'"),
        ('{"recordCount": true}', 422, "recordCount"),
        ('{"recordCount": NaN}', 422, "recordCount"),
        ('{"error": 1}', 422, "$.error"),
        ('{"newestItemAt": [1]}', 422, "newestItemAt"),
        ('{"newestItemAt": "2030"}', 422, "future"),
        ('{"newestItemAt": "03/04/2026"}', 422, "date_format"),
        ('{"newestItemAt": "2020", "oldestItemAt": "2021"}', 422, "later"),
    ],
    ids=range(12),
)
def test_a_malformed_report_says_why_and_changes_nothing(client, body, status, says):
    before = client.get("/api/health").json()
    reply = client.post("/api/report/job", content=body)
    assert (reply.status_code, says in reply.json()["error"]) == (status, True)
    assert client.get("/api/health").json() == before


@pytest.mark.parametrize("body", ["", "{}"])
def test_a_report_of_nothing_says_that_the_job_ran(client, body):
    reply = client.post("/api/report/job", content=body)
    assert (reply.status_code, reply.json()["seedAgeMin"]) == (200, 0)


def test_only_a_watched_seed_takes_reports(client):
    replies = [
        client.post(f"/api/report/{name}", json={"recordCount": 1}) for name in ("ours", "x")
    ]
    assert [reply.status_code for reply in replies] == [409, 404]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", f"Token {TOKEN}", "Basic ???"])
@pytest.mark.parametrize(
    ("public", "exposed", "read"),
    [("false", False, 401), ("false", True, 401), ("true", True, 200)],
)
def test_who_may_ask(served, header, public, exposed, read):
    client = served(f"public = {public}\n{FILE}", exposed=exposed)
    assert client.get("/api/health").status_code == 200
    client.headers["Authorization"] = header
    assert client.post("/api/report/job", json={"recordCount": 1}).status_code == 401
    assert {client.get(path).status_code for path in ("/", "/metrics", "/api/health")} == {read}
    assert client.get("/livez").status_code == 200


def test_a_browser_may_read_with_the_token_as_its_password_but_not_write(served):
    client = served(FILE, exposed=True)
    assert client.get("/", auth=("", TOKEN)).status_code == 200
    assert client.post("/api/report/job", json={}, auth=("", TOKEN)).status_code == 401


def test_without_a_token_nobody_writes(served):
    client = served(FILE, token="")
    assert client.post("/api/report/job", headers={"Authorization": "Bearer "}).status_code == 401
