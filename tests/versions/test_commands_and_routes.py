"""`versions`, `changes`, `get`, `accept` and `rollback`, and the routes that do the same."""

import csv
import io
import json
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from bestbefore import load_config
from tests.support.servers import TOKEN

SEED = '[seeds.it]\ntable = "it.csv"\nreject = { shrink = "50%" }\n'
FILES = [b"id,n\r\na,1\r\nb,2\r\n", b"id;n\n=1+1;-5\na;1.0\nb;3\n", b"id,n\nerror,0\n"]


@pytest.fixture
def three(configure, clock):
    """Two versions and a rejected one, at 14:26:47, 14:36:47 and 14:46:47."""
    with load_config(configure(SEED), clock=clock) as project:
        for content in FILES:
            Path("it.csv").write_bytes(content)
            clock.advance(minutes=10)
            project.run("it")


def test_versions(three, cli):
    listed = json.loads(cli("versions", "it", "--json").out)
    assert listed[1] == {
        "version": 2,
        "seenAt": "2026-05-04T14:36:47Z",
        "state": "served",
        "records": 3,
        "newestItemAt": None,
        "added": 1,
        "removed": 0,
        "revised": 1,
        "findings": [],
        "files": 1,
        "redacted": False,
    }
    assert [line.split()[2] for line in cli("versions", "it").out.splitlines()[1:]] == [
        "earlier",
        "served",
        "rejected",
    ]
    assert "version 2: 1 added, 1 revised" in cli("history", "it").out


def test_get(three, cli, tmp_path):
    first = [{"id": "a", "n": "1"}, {"id": "b", "n": "2"}]
    for way in ("--version 1", "--back 1", "--at 2026-05-04T16:30+02:00"):
        assert json.loads(cli("get", "it", *way.split()).out) == first
        assert cli("get", "it", *way.split(), "--file", "-o", "out").code == 0
        assert Path("out").read_bytes() == FILES[0]
    assert cli("get", "it", "--file").out.encode() == FILES[1]
    assert (cli("get", "it", "-o", "out").out, len(json.loads(Path("out").read_text()))) == ("", 3)
    assert len(json.loads(cli("get", "it", "--at", "2026-05-04").out)) == 3  # at the day's end


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        (
            "get it --at 2026-05-04T14:00Z",
            1,
            "the oldest that is kept is from 2026-05-04T14:26:47Z",
        ),
        ("get it --at soon", 2, "is not a time"),
        ("get it --version 9", 1, "it keeps 1 to 3"),
        ("get it --version 1 --back 1", 2, "only one of"),
        ("get it --file --page 2", 1, "no page 2"),
        ("get it/a --file", 2, "no stored part 'a'"),
        ("get it --file -o no/such/folder", 1, "cannot be written"),
        ("changes it --json --csv", 2, "not both"),
        ("changes it --from 9", 1, "no version 9"),
        ("rollback it --back 0", 2, "at least 1"),
        ("rollback it --back 1 --version 1", 2, "not both"),
        ("rollback it --version 3", 1, "bestbefore accept it --version 3"),
        ("accept * --version 3", 2, "of one seed"),
    ],
)
def test_what_cannot_be_done_says_why(three, cli, command, code, said):
    result = cli(*command.split())
    assert (result.code, result.out, said in result.err) == (code, "", True)


def test_changes(three, cli):
    assert "from version 2 to 3: 1 added, 3 removed." in cli("changes", "it").out
    assert "revised  b: n = 2 → 3" in cli("changes", "it", "--to", 2).out
    ends = "--from", "2026-05-04T14:30Z", "--to", 2
    assert json.loads(cli("changes", "it", *ends, "--json").out) == {
        "from": 1,
        "to": 2,
        "added": 1,
        "removed": 0,
        "revised": 1,
        "key": ["id"],
        "columnsAdded": [],
        "columnsRemoved": [],
        "rows": [
            {"change": "added", "old": None, "new": {"id": "=1+1", "n": "-5"}},
            {
                "change": "revised",
                "old": {"id": "b", "n": "2"},
                "new": {"id": "b", "n": "3"},
                "columns": ["n"],
            },
        ],
    }
    assert list(csv.reader(io.StringIO(cli("changes", "it", *ends, "--csv").out))) == [
        ["change", "id", "n", "n (old)"],
        ["added", "'=1+1", "-5", ""],
        ["revised", "b", "3", "2"],
    ]


def test_accept_and_rollback(three, cli):
    Path("it.csv").unlink()
    assert "Accepted it as version 3: 1 record" in cli("accept", "it", "--version", 3).out
    assert "It serves version 1" in cli("rollback", "it", "--version", 1).out
    assert cli("get", "it", "--file").out.encode() == FILES[0]


def test_several_files_go_into_a_folder(configure, cli):
    configure('[seeds.it]\njson = { a = "a.json", "../b" = "b.json" }')
    for name in "ab":
        Path(f"{name}.json").write_text(f'["{name}"]')
    cli("run")
    assert "give -o FOLDER" in cli("get", "it", "--file").err
    assert cli("get", "it/../b", "--file").out == '["b"]'
    cli("get", "it", "--file", "-o", "out")
    assert sorted(file.read_text() for file in Path("out").iterdir()) == ['["a"]', '["b"]']


def test_add_keeps_the_data_of_a_long_table(configure, cli):
    Path("long.csv").write_text("day,n\n" + "2026-05-01,1\n2026-05-02,1\n" * 60_000)
    assert cli("add", "long.csv", "--name", "it", "--no-date").code == 0
    assert "keep_data" not in Path("bestbefore.toml").read_text()


def test_the_routes(three, served, cli):
    client = served(SEED)
    assert client.get("/api/versions/it").json() == json.loads(cli("versions", "it", "--json").out)
    assert client.get("/api/changes/it?from=1&to=2").json()["revised"] == 1
    for query in ("version=1", "at=2026-05-04T16:30:00+02:00"):
        assert len(client.get(f"/api/data/it?{query}").json()) == 2
        assert client.get(f"/api/file/it?{query}").content == FILES[0]
    headers = client.get("/api/file/it").headers
    assert headers["content-disposition"] == 'attachment; filename="it-v2.csv"'
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-security-policy"].startswith("sandbox")
    wrong = (
        "data/it?at=2020",
        "data/it?at=soon",
        "file/it?version=x",
        "changes/it?to=9",
        "versions/no",
    )
    assert [client.get(f"/api/{path}").status_code for path in wrong] == [404, 422, 422, 404, 404]
    assert client.post("/api/accept/it", json={"version": 3}).json()["version"] == 3
    assert client.post("/api/rollback/it", json={"version": 1}).json()["records"] == 2


OLD = ["/api/versions/it", "/api/changes/it", "/api/data/it?at=2027", "/api/data/it?version=1"]


@pytest.mark.parametrize(
    ("top", "token", "open_paths"),
    [("", "", OLD), ("public = true\n", "", []), ("public = true\n", TOKEN, [])],
)
def test_public_opens_no_version_and_a_file_always_needs_the_token(
    three, served, top, token, open_paths
):
    client = served(top + SEED, token=token)
    stranger, paths = TestClient(client.app, base_url="http://localhost"), [*OLD, "/api/file/it"]
    assert stranger.get("/api/data/it").status_code == 200
    assert [path for path in paths if stranger.get(path).status_code != 401] == open_paths
    assert ("error,0" in stranger.get("/seeds/it").text) == bool(open_paths)
    if token:
        assert {client.get(path).status_code for path in paths} == {200}
        assert "error,0" in client.get("/seeds/it").text


def test_json_routes_refuse_a_table_that_is_too_large_and_name_the_one_that_works(
    served, monkeypatch
):
    for module in ("sources.source", "web.data"):
        monkeypatch.setattr(f"bestbefore.{module}.MAX_KEPT_BYTES", 10)
    client = served(SEED)
    Path("it.csv").write_bytes(FILES[0])
    load_config().run("it")
    for path in ("/api/data/it", "/api/data/it?version=1"):
        assert "/api/file/it" in client.get(path).json()["error"]
    assert client.get("/api/file/it").content == FILES[0]
