import gzip
import json

import pytest

from bestbefore.errors import ConfigError, FetchError
from tests.support import end_of
from tests.support.reading import read_as

XML = """<r xmlns="urn:a" xmlns:d="urn:d"><i k="a"><d:at>2025-05-01</d:at><n>Zürich</n></i>
<i k="b"><d:at>2025-05-03</d:at><n/></i></r>"""
HTML = """<html><head><title>News</title></head><body><ul id="news">
<li data-k="a"><a href="/1">Zürich</a> <b>on 1 May 2025</b></li>
<li data-k="b"><a href="javascript:x()">B</a> <b>on 3 May 2025</b></li></ul></body></html>"""
BOTH = [
    ("xml", XML, {"items": "/r/i", "date": "d:at", "group_by": "@k"}),
    ("html", HTML, {"items": "#news > li", "date": "b", "group_by": "@data-k"}),
]
both = pytest.mark.parametrize(("kind", "body", "settings"), BOTH, ids=["xml", "html"])


@both
def test_items_and_groups(kind, body, settings):
    found = read_as(kind, gzip.compress(body.encode()), **settings)
    data = found.data
    assert list(found.newest()) == ["a", "b"]
    assert "Zürich" in data[0].values()
    assert "javascript" not in repr(data)


@both
def test_every_cut_is_a_failed_fetch(kind, body, settings):
    for length in range(len(body.removesuffix("</body></html>"))):
        with pytest.raises(FetchError):
            read_as(kind, body[:length], **settings)
    with pytest.raises(FetchError, match="gzip"):
        read_as(kind, gzip.compress(body.encode())[:-9], **settings)


@both
@pytest.mark.parametrize(
    "answer",
    [
        '{"error": "<p>no</p>"}',
        "<Error><Code>AccessDenied</Code></Error>",
        "<html><body>Please sign in</body></html>",
        HTML.replace("News", "Just a moment..."),
        HTML.replace("News", "503 Service Unavailable"),
    ],
    ids=range(5),
)
def test_another_answer_is_a_failed_fetch(kind, body, settings, answer):
    with pytest.raises(FetchError):
        read_as(kind, answer, **settings)


@both
def test_a_date_field_that_has_gone_is_a_doubt(kind, body, settings):
    assert read_as(kind, body, **settings).doubt is None
    assert "no item has" in read_as(kind, body, **settings | {"date": "gone"}).doubt


@both
def test_a_bad_selector_is_the_files_fault(kind, body, settings):
    with pytest.raises(ConfigError, match=r"XPath|CSS"):
        read_as(kind, body, items="a[")


@both
def test_parts_guards_and_encoding_in_a_run(cli, tmp_path, kind, body, settings):
    (tmp_path / "a").write_bytes(body.replace("Zürich", "Київ").encode("cp1251"))
    (tmp_path / "bestbefore.toml").write_text(
        f'[seeds.it]\n{kind} = {{ one = "a" }}\nitems = "{settings["items"]}"\n'
        f'date = "{settings["date"]}"\nencoding = "cp1251"\nmax_content_age = "9000d"\n'
        f'require = ["{settings["group_by"]}"]\n'
    )
    assert cli("run").code == 0
    (tmp_path / "a").write_text(body.replace('k="', 'z="').replace("ü", "u"))
    assert "only 0%" in "".join(cli("run", "it")[1:])
    assert "Київ" in json.loads(cli("get", "it").out)["one"][0].values()
    check = json.loads(cli("status", "--json").out)["checks"]["it"]
    assert check["newestItemAt"] == end_of("2025-05-03")


def test_a_dtd_reads_nothing_and_expands_nothing(publisher, tmp_path):
    (dtd := tmp_path / "a.dtd").write_text('<!ENTITY e "loaded">')
    for place in (dtd.as_uri(), publisher.url):
        data = read_as("xml", f'<!DOCTYPE r SYSTEM "{place}"><r>&e;</r>').data
        assert data == [{"r": "&e;"}]
        with pytest.raises(FetchError, match="entities"):
            read_as("xml", f'<!DOCTYPE r [<!ENTITY e SYSTEM "{place}">]><r>&e;</r>')
    assert not publisher.requests
    nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    with pytest.raises(FetchError):
        read_as("xml", f'<!DOCTYPE r [<!ENTITY e0 "a">{nested}]><r a="&e9;"/>')


@pytest.mark.parametrize(("kind", "depth"), [("xml", 91), ("xml", 9999), ("html", 300)])
def test_depth_is_limited(kind, depth):
    tag = "div" if kind == "html" else "a"
    with pytest.raises(FetchError, match="limit"):
        read_as(kind, f"<{tag}>" * depth + f"</{tag}>" * depth)


@pytest.mark.parametrize("kind", ["xml", "html"])
def test_size_is_limited_after_unpacking(kind):
    with pytest.raises(FetchError, match="MiB, the limit"):
        read_as(kind, gzip.compress(b" " * 2**20) * 65)
