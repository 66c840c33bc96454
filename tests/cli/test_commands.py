import json

import pytest

from bestbefore import load_config
from tests.support import rss

BLOG = '[seeds.blog]\nfeed = "feed.xml"\nmax_content_age = "9d"\n'


@pytest.fixture
def blog(configure, tmp_path):
    (tmp_path / "feed.xml").write_text(rss(("Old news", "2020-01-01")))
    configure(BLOG + "[seeds.export]\n")
    return tmp_path / "feed.xml"


def test_run_status_and_get(cli, blog):
    assert cli("get", "blog").code == 1
    assert cli("run").out.splitlines()[1].split() == ["blog", "published", "1", "record"]
    code, table, _ = cli("status")
    assert code == 0
    assert [line.split()[:2] for line in table.splitlines()[1:3]] == [
        ["export", "EMPTY"],
        ["blog", "STALE_CONTENT"],
    ]
    assert table.isascii()
    assert "\x1b" not in table
    later = json.loads(cli("status", "blog", "--json", "--at", "2099-01-01T00:00Z").out)
    assert later["statusCounts"]["STALE_SEED"] == later["summary"]["total"] == 1
    assert json.loads(cli("get", "blog").out)[0]["title"] == "Old news"
    assert json.loads(cli("get", "blog", "--envelope").out)["_seed"]["recordCount"] == 1


def test_exit_codes(cli, blog):
    cli("run")
    blog.unlink()
    assert cli("run").code == 0
    assert cli("run", "--strict").code == 1
    assert cli("run", "--store", "sqlite:///other.db").code == 1
    assert cli("status", "--store", "sqlite:///no/such/folder.db").code == 3
    for wrong in (
        ["run", "export"],
        ["run", "blgo"],
        ["nope"],
        ["status", "--at", "soon"],
        ["get"],
    ):
        assert cli(*wrong).code == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BLOG + 'max_stail = "1d"', ["blog", "max_stail", "'max_stale'"]),
        (BLOG + "every = 5", ["blog", "every", "unit"]),
        (BLOG + 'json = "a"', ["blog", "one source"]),
        (BLOG + 'items = "a"', ["blog", "goes with `json`"]),
        (BLOG + 'store = "upstash"', ["top of the file"]),
        ('[seeds.a]\njson = "a"\nmax_content_age = "1d"', ["'a'", "`date`"]),
        ('[seeds.a]\njson = "a"\nitems = "a["', ["items", "JMESPath"]),
        ('[seeds.a]\nfeed = "ftp://a"', ["feed", "http(s)"]),
        ('[seeds.a]\nuse = "disease_outbreak"', ["use", "'disease_outbreaks'"]),
        ('[seeds.a]\nuse = "nowhere:seed"', ["use", "nowhere"]),
        (
            '[seeds.a]\nuse = "disease_outbreaks"\n[seeds.b]\nuse = "disease_outbreaks"',
            ["another key"],
        ),
        ('[seed.a]\nfeed = "a"', ["'seeds'"]),
        ('store = "mysql://me:hunter2@host"', ["store", "***@"]),
        ('store = "${NO_SUCH_VARIABLE}"', ["NO_SUCH_VARIABLE"]),
        ("[seeds.a]\nfeed = https://a", ["line 2", "quotes"]),
    ],
)
def test_a_mistake_in_the_file(cli, configure, text, words):
    configure(text)
    code, out, err = cli("status")
    assert (code, out) == (2, "")
    assert [word for word in words if word not in err] == []


def test_only_running_a_seed_needs_its_credentials(cli, configure):
    configure('[seeds.a]\njson = "http://127.0.0.1/?key=${NO_SUCH_KEY}"')
    assert cli("status").code == 0
    assert (cli("run").code, "NO_SUCH_KEY" in cli("run").err) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    (tmp_path / "a.toml").write_text(BLOG + 'tags = ["Zürich"]', encoding, newline="\r\n")
    assert load_config(tmp_path / "a.toml").seeds[0].tags == ("Zürich",)


def test_a_users_own_seed_with_paths_beside_the_file(cli, tmp_path):
    app = tmp_path / "app"
    app.mkdir()
    (app / "my_seeds.py").write_text(
        "import bestbefore\nit = bestbefore.Seed('x', fetch=lambda r: [1])"
    )
    (app / "a.toml").write_text('[seeds.mine]\nuse = "my_seeds:it"\nevery = "1d"')
    assert cli("run", "-c", app / "a.toml").code == 0
    report = json.loads(cli("status", "--json", "-c", app / "a.toml").out)
    assert (report["checks"]["mine"]["maxStaleMin"], (app / "bestbefore.db").exists()) == (
        2880,
        True,
    )


def test_the_demo_tells_the_story(cli, tmp_path):
    code, out, _ = cli("demo")
    rows = [line.split()[1] for line in out.splitlines() if line.startswith("diseaseOutbreaks")]
    assert (code, rows) == (0, ["OK", "STALE_CONTENT", "STALE_SEED", "OK"])
    assert "made up" in out
    assert "[seeds.blog]" in out
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["get", "rollback"])
def test_a_seed_that_keeps_no_data_names_the_setting(configure, cli, command):
    configure('[seeds.it]\njson = "it.json"\nkeep_data = false').with_name("it.json").write_text(
        "[1]"
    )
    cli("run")
    assert "keep_data = false" in cli(command, "it").err
