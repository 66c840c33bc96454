"""`Project`, as a program uses it."""

import subprocess
import sys
import warnings
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

from bestbefore import ConfigError, FetchError, Project, Seed, StaleError, StaleWarning
from bestbefore.model.kinds import KINDS
from tests.support import ROOT, Upstream, at, dated_seed


@pytest.fixture
def upstream(clock):
    return Upstream([clock.ago(days=1)])


@pytest.fixture
def project(upstream, store, clock):
    seeds = [dated_seed(upstream, every="1h", tags=["press"]), Seed("export", max_content_age="2d")]
    return Project(seeds, store, clock=clock)


def test_get_runs_a_seed_only_when_that_is_called_for(project, upstream, clock):
    with pytest.raises(FetchError, match="nothing has been published"):
        project.get("news", refresh="never")
    copy = project.get("news")
    assert (copy.status, copy.data, copy.newest) == ("OK", upstream.answer, at(clock.ago(days=1)))
    calls = []
    for minutes, refresh in [(5, "due"), (5, "always"), (90, "never"), (0, "due")]:
        clock.advance(minutes=minutes)
        project.get("news", refresh=refresh)
        calls.append(upstream.calls)
    assert calls == [1, 2, 2, 3]


def test_get_gives_the_last_good_copy_and_says_when_it_is_stale(project, upstream, clock):
    good, upstream.answer = project.get("news").data, FetchError("it is down")
    clock.advance(days=1)
    with pytest.warns(StaleWarning, match="news is STALE_SEED") as caught:
        assert project.get("news").data == good
    assert caught[0].filename == __file__
    with pytest.raises(StaleError, match="STALE_SEED"):
        project.get("news", on_stale="raise")
    with warnings.catch_warnings(action="error"):
        assert project.get("news", on_stale="ignore").status == "STALE_SEED"


def test_get_without_any_copy_says_why(project, upstream):
    upstream.answer = FetchError("it is down")
    with pytest.raises(FetchError, match="it is down"):
        project.get("news")


def test_get_runs_a_seed_whose_input_has_advanced(upstream, store, clock):
    derived = Seed("copy", fetch=lambda run: run.input("news"), depends_on=["news"])
    project = Project([dated_seed(upstream), derived], store, clock=clock)
    for upstream.answer in ([clock.ago(days=2)], [clock.ago(days=1)]):
        clock.advance(minutes=1)
        project.run("news")
        assert project.get("copy").data == upstream.answer


def test_accept_lifts_the_ban_of_a_rollback(project, upstream, clock):
    good, bad, other = ([clock.ago(days=days)] for days in (3, 2, 1))
    for upstream.answer in (good, bad):
        project.run("news")
    project.rollback("news")
    assert project.run("news").outcome == "kept"
    assert project.accept("news").data == bad
    for upstream.answer in (other, bad):
        assert project.run("news").outcome == "published"


def test_reports(project, clock):
    def check():
        return project.status("export").checks["export"]

    project.report("export", np.int64(12), clock.now)
    assert (check().status, check().records) == ("OK", 12)
    project.report("export", error="the disk is full")
    assert check().last_run.error == "the disk is full"
    project.report("export")
    assert (check().last_run.outcome, check().last_run.error) == ("published", None)


def test_mutes_and_selections(project):
    assert project.select("e*") + project.select(tags=["press"]) == ["export", "news"]
    assert project.mute("*", "2h").seeds == 2
    assert project.status().checks["news"].muted
    assert project.unmute("*").ended == ["*"]
    assert not project.status().checks["news"].muted


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda p: p.run("new"), "did you mean 'news'"),
        (lambda p: p.run(p.seeds[0]), "by its name"),
        (lambda p: p.status(["news"]), "by its name"),
        (lambda p: p.status(at="2027-01-01"), "datetime"),
        (lambda p: p.rollback("news", back="1"), "whole number"),
        (lambda p: p.get("news", refresh=True), "due, never, always"),
        (lambda p: p.report("export", True), "whole number"),
        (lambda p: Project(p.seeds[0], p.store), "list of seeds"),
        (lambda p: Project(["news"], p.store), "not a Seed"),
        (lambda p: Project(p.seeds * 2, p.store), "news"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(project, call, said):
    with pytest.raises(ConfigError, match=said):
        call(project)


def test_a_seed_is_frozen(project):
    seed = project.seeds[0]
    with pytest.raises(FrozenInstanceError, match="replace"):
        seed.every = "5m"
    assert (str(seed.replace(every="5m").every), str(seed.every)) == ("5 minutes", "1 hour")
    seed = Seed("it", table="it.csv", where=(where := {"geo": ["DE"]}))
    where["geo"].append("FR")
    assert seed.replace().where == {"geo": ["DE"]}


def modules_after(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_status_imports_no_engine_and_a_run_no_pandas(configure, tmp_path):
    (tmp_path / "it.csv").write_text("day,n\n" + "2026-01-01,1\n" * 500)
    configure('[seeds.it]\ntable = "it.csv"\ndate = "day"\nmax_content_age = "9d"')
    command = "from bestbefore.cli import invoke; invoke(['{}'])".format
    ran = modules_after(command("run"))
    assert ("pyarrow" in ran, "pandas" in ran) == (True, False)
    asked = modules_after(command("status"))
    assert "bestbefore.monitor.report" in asked
    assert not asked & {"pyarrow", "httpx2", "bestbefore.engine"}


def test_a_new_kind_is_one_file_and_one_line(configure, tmp_path, monkeypatch, run, check):
    """The file is the one that the manual shows."""
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    (tmp_path / "toml_source.py").write_text(page.split("```python\n")[1].partition("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(KINDS, "toml", "toml_source:TomlSource")
    rows = [("Bern", "2026-05-03", 1.5), ("Chur", "2026-01-01", 2), ("Chur", "2026-05-03", '""')]
    text = "".join(f'[[rows]]\ntown = "{t}"\nday = {d}\nrain = {r}\n' for t, d, r in rows)
    (tmp_path / "it.toml").write_text(text)
    rules = {"date": "day", "group_by": "town", "value": "rain", "max_part_age": "9d"}
    seed = Seed("it", toml="it.toml", **rules)
    assert len(run(seed).data) == 3
    is_fresh = {
        name: part["contentAgeMin"] < part["maxContentAgeMin"]
        for name, part in check(seed)["parts"].items()
    }
    assert is_fresh == {"Bern": True, "Chur": False}
