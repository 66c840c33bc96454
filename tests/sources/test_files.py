import json
import os
import sys
from urllib.parse import parse_qs, urlsplit

import pytest

from bestbefore import ConfigError
from bestbefore.sources.files import index, listing
from bestbefore.sources.files.index import is_index, read_index
from bestbefore.sources.files.listing import date_in_name, format_pattern
from tests.support import SHARED, Reply, manifest, ms, stored

BUDGET = 'max_content_age = "9d"'
NGINX = """<html><head><title>Index of /pub/</title></head><body><h1>Index of /pub/</h1><hr><pre>\
<a href="../">../</a>
<a href="old/">old/</a>                 02-Jan-2020 10:00       -
<a href="a%20very%20long_2031-01-01.csv">a very lo..&gt;</a>     08-Jan-2024 17:40    1.5K
</pre><hr></body></html>"""
IIS = """<html><head><title>host - /pub/</title></head><body><H1>host - /pub/</H1><hr>
<pre><A HREF="/">[To Parent Directory]</A><br><br> 1/2/2020 10:00 AM  &lt;dir&gt; \
<A HREF="/pub/old/">old</A><br> 1/18/2024  5:40 PM   1536 <A HREF="/pub/a.csv">a.csv</A><br></pre>
<hr></body></html>"""
LIGHTTPD = """<!DOCTYPE html><html><body><h2>Index of /pub/</h2><table>
<tr><td><a href="../">..</a>/</td><td>2025-Jan-01 00:00:00</td><td>- &nbsp;</td></tr>
<tr><td><a href="a.csv">a.csv</a></td>
<td>2024-Jan-08 17:40:01</td><td>1.5K</td><td>text/csv</td></tr></table>
<p>Made 2025-01-01 00:00 by <a href="https://example.org/about">about</a></p></body></html>"""


def bucket_page(*keys, more=""):
    objects = "".join(
        f"<Contents><Key>{key}</Key><LastModified>2024-01-08T17:40:00.000Z</LastModified>"
        "<Size>5</Size></Contents>"
        for key in keys
    )
    truncated = f"<IsTruncated>{'true' if more else 'false'}</IsTruncated>"
    return f"<ListBucketResult>{truncated}{more}{objects}</ListBucketResult>"


def token(text):
    return f"<NextContinuationToken>{text}</NextContinuationToken>"


@pytest.fixture
def make(tmp_path):
    def files(*names, modified="2024-01-08T17:40:00"):
        for name in names:
            path = tmp_path / "in" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("12345")
            os.utime(path, (ms(modified) / 1000,) * 2)

    return files


@pytest.fixture
def names(store):
    return lambda seed: [item["name"] for item in data_of(store, seed)]


def data_of(store, seed):
    return stored(store, seed.key)["data"]


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("in/*.csv", ["a.csv"]),
        ("in/*/*.csv", ["eu/b.csv"]),
        ("in/**/*.csv", ["a.csv", "eu/b.csv", "eu/[x]/c.csv"]),
        ("in/eu", ["b.csv", "[x]/c.csv"]),
        ("in/eu/[x]/*", ["c.csv"]),
        ("in/.*", [".partial.csv"]),
        ("in/a.csv", ["a.csv"]),
    ],
)
def test_places_on_disk(declare, run, make, names, place, expected):
    make("a.csv", "a.txt", ".partial.csv", "eu/b.csv", "eu/[x]/c.csv")
    seed = declare(f'files = "{place}"', 'date = "modified"', BUDGET)
    run(seed)
    assert names(seed) == sorted(expected)


def test_a_link_to_a_folder_above_is_not_followed(declare, run, make, store, tmp_path):
    make("eu/a.csv")
    (tmp_path / "in/eu/up").symlink_to(tmp_path / "in")
    run(seed := declare('files = "in"', 'date = "modified"', BUDGET))
    assert data_of(store, seed) == [{"name": "eu/a.csv", "size": 5, "date": "2024-01-08T17:40:00Z"}]


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("orders_2026-05-18.csv", "2026-05-18"),
        ("gfs20260518.grib", "2026-05-18"),
        ("2026/05/18/part-0001.gz", "2026-05-18"),
        ("year=2026/month=5/day=18/0.parquet", "2026-05-18"),
        ("20260518063000.gkg.zip", "2026-05-18T06:30:00"),
        ("db_2026-05-18T06-30-00Z.sql", "2026-05-18T06:30:00Z"),
        ("2026/05/x_20260518_copied_20260601", "2026-05-18"),
        ("trips_2026-05.parquet", "2026-05"),
        ("x_2026-02-30.csv", None),
        ("x_01-2026-05.csv", None),
        ("tool-2022.10.tar.gz", None),
        ("order-120260518.pdf", None),
    ],
)
def test_dates_in_names(name, date):
    assert date_in_name(name).date == date


def test_a_declared_format_is_found_within_the_name(declare, run, check, make):
    assert date_in_name("20260101_to_20260131", format_pattern("_to_%Y%m%d")).date == "_to_20260131"
    make("Umsatz 03.02.2024.csv")
    run(seed := declare('files = "in"', 'date = "name"', 'date_format = "%d.%m.%Y"', BUDGET))
    assert check(seed)["newestItemAt"] == ms("2024-02-04") - 1


@pytest.mark.parametrize(("by", "late"), [("folder", "us"), ("name", "us/o_*.csv")])
def test_groups(declare, run, check, make, clock, by, late):
    make(f"eu/o_{clock():%Y%m%d}.csv", "eu/o_20200101.csv", "us/o_20200101.csv")
    run(seed := declare('files = "in"', 'date = "name"', f'group_by = "{by}"', BUDGET))
    assert late in check(seed)["reason"]
    assert "eu" not in check(seed)["reason"]


def test_parts_and_guards(declare, run, make, store, tmp_path):
    make("eu/20240101.csv", "eu/20240102.csv", "us/20240101.csv")
    lines = ['date = "name"', BUDGET, "reject = { older = true }"]
    run(seed := declare('files = { eu = "in/eu", us = "in/us/*.csv" }', *lines))
    (tmp_path / "in/eu/20240102.csv").unlink()
    run(seed)
    assert {part: len(files) for part, files in data_of(store, seed).items()} == {"eu": 2, "us": 1}


def test_without_keeping_data(declare, run, check, make, store):
    make("a.csv")
    run(seed := declare('files = "in"', 'date = "modified"', "keep_data = false", BUDGET))
    assert check(seed)["newestItemAt"] == ms("2024-01-08T17:40:00")
    assert "a.csv" not in json.dumps(stored(store, seed.key))


def test_a_missing_folder_fails_even_where_empty_is_allowed(declare, run):
    result = run(declare('files = "gone/*.csv"', "allow_empty = true"))
    assert "gone cannot be listed" in result.error


def test_too_many_files(declare, run, make, monkeypatch):
    monkeypatch.setattr(listing, "MAX_FILES", 2)
    make("a", "b", "c")
    assert "more than 2 files" in run(declare('files = "in"')).error


@pytest.mark.parametrize("line", ['date = "mtime"', 'group_by = "size"'])
def test_wrong_settings(declare, line):
    with pytest.raises(ConfigError, match="it must be"):
        declare('files = "in"', line)


@pytest.mark.parametrize(
    ("page", "files"),
    [
        (
            NGINX,
            [
                ("old/", None, "02-Jan-2020 10:00"),
                ("a very long_2031-01-01.csv", 1536, "08-Jan-2024 17:40"),
            ],
        ),
        (IIS, [("old/", None, "1/2/2020 10:00 AM"), ("a.csv", 1536, "1/18/2024 5:40 PM")]),
        (LIGHTTPD, [("a.csv", 1536, "2024-Jan-08 17:40:01")]),
    ],
    ids=["nginx", "iis", "lighttpd"],
)
def test_indexes(declare, run, check, publisher, page, files):
    assert read_index(page).files == files
    publisher.routes["/"] = page
    run(seed := declare(f'files = "{publisher.url}/pub/"', 'date = "modified"', BUDGET))
    assert ms("2024-01-08T17:40:00") <= check(seed)["newestItemAt"] <= ms("2024-01-18T17:40:00")
    assert [request.path for request in publisher.requests] == ["/pub/"]


def test_a_file_with_an_unknown_date_is_still_listed():
    assert read_index(NGINX.replace("08-Jan", "08-févr.")).files[1][1:] == (1536, None)


def test_an_article_or_a_feed_is_no_index():
    assert not is_index("<rss><channel><title>Index of /pub/</title></channel></rss>")
    assert not is_index("<html><title>Index of Economic Freedom</title></html>")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (NGINX[: NGINX.index("</pre>")], "truncated"),
        (LIGHTTPD[: LIGHTTPD.index('<tr><td><a href="a.csv')], "truncated"),
        pytest.param(NGINX.replace("1.5K", f"&#{'9' * 5000};"), "malformed", id="long reference"),
        ("<html><title>Back soon</title></html>", "Back soon"),
        ("<Error><Code>AccessDenied</Code></Error>", "AccessDenied"),
        (bucket_page("a")[:-9], "truncated"),
        (bucket_page(more=" "), "breaks off"),
        (bucket_page("a", more=token("same")), "loop"),
        ("<!DOCTYPE x>" + bucket_page("a"), "DOCTYPE"),
    ],
)
def test_a_bad_answer_leaves_the_last_good_copy(declare, run, publisher, names, answer, said):
    publisher.routes["/"] = bucket_page("good")
    run(seed := declare(f'files = "{publisher.url}/"', "allow_empty = true"))
    publisher.routes["/"] = answer
    assert said in run(seed).error
    assert names(seed) == ["good"]


@pytest.mark.parametrize(
    ("more", "parameter", "value"),
    [
        (token("a+/=&amp;x=${HOME}#"), "continuation-token", "a+/=&x=${HOME}#"),
        (" ", "marker", "../a?b"),
    ],
)
def test_pages_of_xml(declare, run, publisher, names, more, parameter, value):
    publisher.routes = {parameter: bucket_page("z"), "/": bucket_page("../a?b", more=more)}
    run(seed := declare(f'files = "{publisher.url}/b?prefix=p"'))
    asked = urlsplit(publisher.requests[1].path)
    assert (asked.path, parse_qs(asked.query)) == ("/b", {"prefix": ["p"], parameter: [value]})
    assert names(seed) == ["../a?b", "z"]

    publisher.routes = {parameter: Reply("", 500), "/": bucket_page("new", more=more)}
    assert "500" in run(seed).error
    assert names(seed) == ["../a?b", "z"]


def test_pages_without_end(declare, run, publisher, monkeypatch):
    monkeypatch.setattr(index, "MAX_PAGES", 3)
    publisher.routes["/"] = lambda request: bucket_page(more=token(len(publisher.requests)))
    assert "limit of 3 pages" in run(declare(f'files = "{publisher.url}/"')).error


def test_a_missing_extra_is_named(declare, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    assert "[s3] extra" in run(declare('files = "s3://bucket/*"')).error


@pytest.mark.parametrize("place", ["in", "in/*.csv"])
def test_probe_prefers_names_and_says_when_times_disagree(cli, make, place):
    make("o_2023-03-01.csv", "o_2023-03-02.csv")
    found = json.loads(cli("probe", place, "--json").out)
    assert (found["kind"], found["date"]) == ("files", "name")
    assert found["newestItemAt"] == ms("2023-03-03") - 1
    assert "modified gives 2024-01-08" in found["warnings"][0]


def test_probe_is_quiet_when_they_agree(cli, make):
    make("o_2024-01-07.csv")
    assert json.loads(cli("probe", "in", "--json").out)["warnings"] == []


@pytest.mark.parametrize(
    "row",
    [
        row
        for row in manifest("fleets")
        if row.values[0] is None or row.values[0]["kind"] in ("dir-index", "s3-list")
    ],
)
def test_recorded_listings(cli, row):
    expected, path = json.loads(row["expected"]), SHARED / "fleets" / row["file"]
    found = json.loads(cli("probe", path, "--json").out)
    assert found["newestItemAt"] == ms(expected["newest"])
    assert found["oldestItemAt"] == ms(expected["oldest"])
    assert found["records"] == expected.get("entries", expected.get("objects"))
    assert any("one page of several" in w for w in found["warnings"]) == ("truncated" in expected)

    assert cli("add", path, "--name", "it").code == 0
    assert cli("run", "it").code == 0
    check = json.loads(cli("status", "--json").out)["checks"]["it"]
    assert check["newestItemAt"] == ms(expected["newest"])
