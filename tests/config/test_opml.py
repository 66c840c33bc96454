import json
from pathlib import Path

import pytest

from bestbefore import ConfigError, load_config
from tests.support import ROOT, manifest, rss, shared
from tests.test_manual import examples, shell

LISTS = [row for row in manifest("fleets") if not row.values[0] or row.values[0]["kind"] == "opml"]


def opml(*outlines):
    return f"<opml><body>{''.join(outlines)}</body></opml>"


def feed(url, title="A feed"):
    return f'<outline text="{title}" xmlUrl="{url}"/>'


def folder(title, *outlines):
    return f'<outline text="{title}">{"".join(outlines)}</outline>'


@pytest.fixture
def imported(configure):
    def load(text, more=""):
        Path("feeds.opml").write_text(text, "utf-8")
        return load_config(configure(f'[[import]]\nopml = "feeds.opml"\n{more}')).config

    return load


@pytest.mark.parametrize("row", LISTS)
def test_real_lists(configure, row):
    path = shared(f"fleets/{row['file']}")
    config = load_config(configure(f"[[import]]\nopml = '{path}'")).config
    urls = {seed.places[0] for seed in config.seeds}
    assert len(config.seeds) == len(urls) == json.loads(row["expected"])["distinct_urls"]
    assert config.warnings == []


def test_a_feed_has_its_folders_as_tags_and_learns_its_silence(imported):
    one = feed("https://a.example/?a=1&b=2&amp;copy=3", "News & Views")
    text = opml(folder("World", folder("Asia", one)), folder("Best", one))
    (seed,) = imported(text, 'tags = ["news"]').seeds
    assert seed.tags == ("World", "Asia", "Best", "news")
    assert seed.places == ["https://a.example/?a=1&b=2&copy=3"]
    assert (seed.description, seed.learns_silence) == ("News & Views", True)


def test_a_name_depends_only_on_the_url(imported):
    (alone,) = imported(opml(feed("https://www.a.example/1"))).seeds
    more = opml(feed("https://www.a.example/2"), folder("F", feed("https://www.a.example/1", "B")))
    assert imported(more).seeds[1].name == alone.name
    assert alone.name.startswith("a.example-")


def test_a_table_adds_to_an_imported_seed(imported):
    text = opml(feed("https://a.example/1"), feed("https://a.example/2"))
    name = imported(text).seeds[0].name
    config = imported(text, f'every = "5m"\n[seeds."{name}"]\ncron = "0 6 * * *"')
    assert [(bool(s.cron), bool(s.every), s.watched) for s in config.seeds] == [
        (True, False, False),
        (False, True, False),
    ]
    assert f"is {name!r} meant?" in imported(text, f'[seeds."{name[:-1]}"]').warnings[0]


def test_labels_for_a_seed_that_no_import_has_are_not_passed_over(imported):
    config = imported(opml(feed("https://a.example/1")), '[seeds.other]\nowner = "us"')
    assert config.warnings == ["no import has 'other', so it is only watched"]


def test_a_list_reads_no_variable_and_no_file(imported, publisher, cli, monkeypatch):
    monkeypatch.setenv("PRIVATE", "do-not-send")
    publisher.routes["feed"] = rss(("One", "Mon, 04 May 2020 10:00:00 GMT"))
    others = [feed(url, "Local") for url in ("feeds.opml", "file:///feeds.opml", "${PRIVATE}")]
    config = imported(opml(feed(publisher.url + "/feed?${PRIVATE}", "${PRIVATE}"), *others))
    assert [seed.description for seed in config.seeds] == ["${PRIVATE}"]
    for command in ("run", "status", "check"):
        assert cli(command).err.count("feeds.opml: left out 3 feeds") == 1
    assert [request.path for request in publisher.requests] == ["/feed?$%7BPRIVATE%7D"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE opml [<!ENTITY a "b">]>' + opml(feed("&a;")), "defines entities"),
        (opml("<outline>" * 100, "</outline>" * 100), "levels deep"),
        (opml(feed("https://a.example"))[:-9], "truncated"),
        (opml(" " * 17 * 2**20), "16 MiB"),
        (rss(), "no OPML"),
    ],
    ids=range(5),
)
def test_a_bad_list_is_refused(imported, text, cause):
    with pytest.raises(ConfigError, match=f"feeds.opml.*{cause}"):
        imported(text)


def test_two_imports_of_one_feed_need_a_prefix(imported):
    text, again = opml(feed("https://a.example")), '[[import]]\nopml = "feeds.opml"\n'
    with pytest.raises(ConfigError, match="prefix"):
        imported(text, again)
    assert imported(text, again + 'prefix = "b."').seeds[1].name.startswith("b.a.example-")


def test_the_recipe(configure, publisher):
    publisher.routes["/"] = rss(("One", "Mon, 04 May 2020 10:00:00 GMT"))
    folders = [folder(name, feed(f"{publisher.url}/{name}")) for name in ("Politics", "Sport")]
    Path("subscriptions.opml").write_text(opml(*folders))
    (recipe,) = examples("sh", ROOT / "docs/reference/teams.md")
    printed = shell(recipe.values[0])
    assert "It brings 2 seeds" in printed
    politics, sport = load_config().config.by_name
    assert (printed.count(politics), printed.count(sport)) == (2, 1)  # both ran, and one is listed


def test_add_takes_a_list_once(cli):
    Path("export.xml").write_text(
        '<?xml version="1.0"?><!-- x -->' + opml(feed("http://a.example"))
    )
    assert cli("add", "export.xml").code == 0
    assert "already" in cli("add", "export.xml").err
    assert len(load_config().seeds) == 1


def test_add_says_to_parse_dbt_sources(cli):
    Path("sources.yml").write_text("version: 2\nsources:\n  - name: shop\n")
    assert "dbt parse" in cli("add", "sources.yml").err
    assert "dbt parse" in cli("add", shared("fleets/dbt-crypto-sources.json")).err
    assert not Path("bestbefore.toml").exists()


def test_add_imports_a_dbt_manifest(cli, monkeypatch):
    monkeypatch.delenv("WAREHOUSE_URL", raising=False)
    done = cli("add", shared("fleets/dbt-crypto-manifest.json"))
    assert "export WAREHOUSE_URL=" in done.out, done.err
    assert [(s.name, s.places) for s in load_config().seeds] == [
        ("raw.trades", ["${WAREHOUSE_URL}"])
    ]
