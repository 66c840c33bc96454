"""The manual's examples run, its links lead somewhere, and it names all that is public."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bestbefore import load_config
from bestbefore.config.seeds import TOP_SETTINGS
from bestbefore.model.kinds import KINDS, source_class
from bestbefore.model.seed import FILE_SETTINGS
from docs.generate import PAGES as GENERATED
from docs.generate import REFERENCE
from tests.support import ROOT
from tests.support.dbt import node, write_manifest
from tests.support.recipes import FENCE, blocks
from tests.support.servers import Server, program

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TESTED_APART = (ROOT / "README.md", *ROOT.glob("docs/recipes/*.md"))  # they need a publisher


def examples(language, *pages):
    return [pytest.param(text, id=p.name) for p in pages or PAGES for text in blocks(p, language)]


def shell(script, **env):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        env=os.environ | env | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("text", examples("toml"))
def test_a_file_loads(configure, tmp_path, text):
    write_manifest(tmp_path, node("shop.orders"))
    config = load_config(configure(text)).config
    assert config.seeds or config.targets


@pytest.mark.parametrize("code", examples("python", *(p for p in PAGES if p not in TESTED_APART)))
def test_python_runs(code):
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_tutorial(configure, tmp_path):
    steps, shown, (file,) = (
        [example.values[0] for example in examples(language, ROOT / "docs/tutorial.md")]
        for language in ("sh", "text", "toml")
    )
    printed = shell("\n".join(steps))
    assert [text for text in shown if text not in printed] == []
    assert (tmp_path / "bestbefore.toml").read_text() == file


@pytest.mark.parametrize("file", GENERATED)
def test_the_generated_pages_are_current(file):
    assert (REFERENCE / file).read_text("utf-8") == GENERATED[file](), "run `make docs`"


def test_every_setting_has_its_row():
    rows = set(re.findall(r"(?m)^\| `(\w+)` ", (REFERENCE / "settings.md").read_text("utf-8")))
    of_sources = {name for kind in KINDS for name in (kind, *source_class(kind).settings)}
    assert rows == {*FILE_SETTINGS, *TOP_SETTINGS, *of_sources, "keep_data"}


def test_the_curl_line(configure):
    program("curl")
    (line,) = examples("sh", ROOT / "docs/reference/operations.md")
    configure("[seeds.nightlyExport]")
    with Server(BESTBEFORE_TOKEN="a-token") as server:
        script = line.values[0].replace("http://127.0.0.1:8000", server.url)
        assert '"records":1200' in shell(script, BESTBEFORE_TOKEN="a-token")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


SOURCES = "sources xml-and-html files portals requests"
SETTINGS = f"settings {SOURCES} guards alerts delivery teams"
REPLIES = "routes scorecard front-end"
WHERE_EACH_IS_TOLD = {
    "python": "python catalog",
    "attribute": "python",
    "argument": f"python catalog settings {SOURCES}",
    "built-in": "catalog",
    "setting": SETTINGS,
    "flag": "commands",
    "metric": "operations",
    "value": "verdicts routes",
    **dict.fromkeys(["route", "query", "request", "reply", "field"], REPLIES),
}


def words_in_code(pages):
    text = "\n".join(
        (ROOT / f"docs/reference/{page}.md").read_text("utf-8") for page in pages.split()
    )
    code = [block for _, _, block in FENCE.findall(text)] + re.findall(
        "`(.+?)`", FENCE.sub("", text)
    )
    return {word for text in code for word in re.findall(r"-*\w[\w-]*", text)}


def test_it_names_all_that_is_public():
    """Each name stands as code, whole, on a page where a reader would look for it."""
    told = {kind: words_in_code(pages) for kind, pages in WHERE_EACH_IS_TOLD.items()}
    untold = []
    for line in (ROOT / "tests/public-surface.txt").read_text().splitlines():
        kind, promised = re.match(r"([\w-]+).*?: (.*)", line).groups()
        untold += [(kind, n) for n in re.findall(r"-*\w[\w-]*", promised) if n not in told[kind]]
    assert not untold, str(sorted(set(untold)))
