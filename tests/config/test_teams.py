from pathlib import Path

import pytest

from bestbefore import ConfigError, catalog, load_config

MAIN = 'include = ["teams/*.toml"]\n[seeds.main]\n'
ALERT = '[[alerts]]\nurl = "json://127.0.0.1/hook"\n'


def team(name, text):
    Path("teams").mkdir(exist_ok=True)
    Path(f"teams/{name}").write_text(text)


def reloaded(state):
    for _ in range(3):
        state.reload()
    return sorted(state.config.by_name)


def test_defaults_and_paths_are_a_files_own(configure, tmp_path):
    team("a.toml", '[defaults]\nowner = "a"\n[seeds.a]\nfeed = "a.xml"\ndepends_on = ["main"]')
    team("b.toml", "[seeds.b]")
    team(".#b.toml", "an editor's lock")
    seeds = load_config(configure(MAIN + '[defaults]\nowner = "root"')).config.by_name
    assert {name: s.owner for name, s in seeds.items()} == {"main": "root", "a": "a", "b": None}
    assert seeds["a"].origin.folder == tmp_path / "teams"
    assert list(seeds["a"].known_inputs) == ["main"]


def test_a_default_that_does_not_apply_is_passed_over(configure):
    config = load_config(
        configure("""
        [defaults]
        every = "7m"
        grace = "1h"
        max_content_age = "77d"
        headers = { a = "b" }
        reject = { older = true }
        tags = ["team"]
        [seeds.feed]
        feed = "a.xml"
        due = "0 6 * * *"
        tags = ["own"]
        [seeds.undated]
        json = "a.json"
        cron = "0 6 * * *"
        [seeds.watched]
        """)
    ).config
    feed, undated, watched = config.seeds
    assert all([feed.every, feed.grace, feed.max_content_age, feed.reject.older])
    assert (feed.source.given["headers"], feed.tags) == ({"a": "b"}, ("team", "own"))
    assert not any([undated.every, undated.grace, undated.max_content_age, undated.reject.older])
    assert watched.every


def test_a_built_in_keeps_its_own_settings(configure):
    for name in catalog.NAMES:
        text = f'[defaults]\nevery = "7m"\nowner = "a"\n[seeds.it]\nuse = "{name}"'
        (seed,), own = load_config(configure(text)).seeds, catalog.built_in(name)
        assert (seed.every, seed.cron, seed.owner) == (own.every, own.cron, "a")


MISTAKES = [
    "[seeds.",
    'store = "x"',
    '[seeds.a]\nevery = "soon"',
    '[defaults]\ngrace = "soon"',
    '[defaults]\nevry = "1h"',
    "[seeds.main]",
    '[seeds.a]\ndepends_on = ["nothing"]',
    '[[import]]\nopml = "none.opml"',
    '[[maintenance]]\ncron = "0 2 * * *"',
]


@pytest.mark.parametrize("text", MISTAKES)
def test_an_error_names_its_file(configure, text):
    team("a.toml", text)
    with pytest.raises(ConfigError, match=r"^teams.a\.toml"):
        load_config(configure(MAIN).name)


@pytest.mark.parametrize("text", [*MISTAKES, '[[alerts]]\nurl = "${NOT_SET_ANYWHERE}"'])
def test_a_broken_file_holds_back_only_its_own_changes(live, text):
    team("a.toml", "[seeds.old]")
    team("b.toml", "[seeds.b]")
    state = live(MAIN)
    team("a.toml", text)
    team("b.toml", "[seeds.b2]")
    assert reloaded(state) == ["b2", "main", "old"]
    ((subject, trouble),) = state.troubles.items()
    assert (subject.endswith("a.toml"), trouble.endswith("are held back.")) == (True, True)
    team("a.toml", "[seeds.mended]")
    assert reloaded(state) == ["b2", "main", "mended"]
    assert state.troubles == {}


def test_a_seed_moves_between_files_beside_a_clash(live):
    team("b.toml", "[seeds.moved]")
    state = live(MAIN)
    team("a.toml", "[seeds.moved]\n[seeds.a]")
    team("b.toml", "# none left")
    team("c.toml", "[seeds.main]\n[seeds.c]")
    assert reloaded(state) == ["a", "main", "moved"]
    assert [path.name for path in state.config.held_back] == ["c.toml"]


def test_an_input_is_renamed_in_two_files_beside_a_clash(live):
    team("a.toml", "[seeds.old]")
    team("b.toml", '[seeds.b]\ndepends_on = ["old"]')
    state = live(MAIN)
    team("a.toml", "[seeds.newer]")
    team("b.toml", '[seeds.b]\ndepends_on = ["newer"]')
    team("c.toml", "[seeds.main]")
    assert reloaded(state) == ["b", "main", "newer"]
    assert [path.name for path in state.config.held_back] == ["c.toml"]


def test_files_appear_change_and_vanish(live):
    state = live(MAIN)
    assert "no file matches" in state.troubles["Imports"]
    team("a.toml", '[[import]]\nopml = "a.opml"')
    assert reloaded(state) == ["main"]
    one = '<outline xmlUrl="http://a.example/{}"/>'
    for count in (1, 2):
        team("a.opml", f"<opml>{''.join(map(one.format, range(count)))}</opml>")
        assert (len(reloaded(state)), state.troubles) == (count + 1, {})
    Path("teams/a.opml").unlink()
    assert len(reloaded(state)) == 3
    assert "a.opml" in str(state.troubles)
    Path("teams/a.toml").unlink()
    assert reloaded(state) == ["main"]
    config = state.config
    reloaded(state)
    assert state.config is config


def test_targets_keep_their_ids(configure):
    (alone,) = load_config(configure(ALERT)).config.targets
    team("b.toml", ALERT)
    main, b = load_config(configure(MAIN + ALERT)).config.targets
    team("a.toml", ALERT)
    ids = [target.id for target in load_config().config.targets]
    assert (main.id, ids[0], ids[2], len(set(ids))) == (alone.id, alone.id, b.id, 3)


def test_what_an_import_leaves_out_is_one_warning_and_no_error(configure, cli):
    configure(MAIN)
    err = cli("run", "--due").err
    assert (err.count("no file matches"), err.startswith("warning: ")) == (1, True)
