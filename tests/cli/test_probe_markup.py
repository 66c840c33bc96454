import gzip
import json
from datetime import UTC, datetime

import pytest

from tests.support import end_of, ms, rss, shared


@pytest.fixture
def probe(cli, publisher):
    def found(body, *flags):
        publisher.routes["/"] = body
        code, out, err = cli("probe", "--json", publisher.url, *flags)
        assert code == 0, err
        return json.loads(out)

    return found


def page(body, head=""):
    return f"<!doctype html><html><head><title>A</title>{head}</head><body>{body}</body></html>"


def each(template, *days):
    return "".join(template.format(day) for day in days or ("01", "03", "02"))


@pytest.mark.parametrize(
    ("file", "records", "newest"),
    [
        ("sitemap.xml", 99, ms("2022-10-14T00:43:14")),
        ("sitemap-index.xml", 2, ms("2022-10-14T00:43:14")),
        ("sdmx-ecb-generic.xml", 252, end_of("2019-12-31")),
        ("sdmx-structure-specific.xml", 12, end_of("2010-10-31")),
        ("page-visible-date.html", 1, ms("2016-11-18T06:31:41")),
        ("page-json-ld.html", 1, ms("2019-04-03T08:04:01")),
    ],
)
def test_real_files_through_probe_add_and_run(probe, cli, publisher, file, records, newest):
    found = probe(shared(f"fleets/{file}").read_bytes())
    assert (found["records"], found["newestItemAt"], found["doubts"]) == (records, newest, [])
    assert cli("add", publisher.url, "--name", "it").code == 0
    cli("run")
    check = json.loads(cli("status", "--json").out)["checks"]["it"]
    assert (check["status"], check["newestItemAt"]) == ("STALE_CONTENT", newest)


SDMX = "<M><Header><Prepared>2025-06-01T00:00:00</Prepared></Header><DataSet>{}</DataSet></M>"
SHAPES = {
    "gzipped sitemap": gzip.compress(
        f"<urlset>{each('<url><lastmod>2025-05-{}</lastmod></url>')}</urlset>".encode()
    ),
    "sdmx without the last values": SDMX.format(
        each('<Obs TIME_PERIOD="2025-05-{}" OBS_VALUE="0"/>')
        + '<Obs TIME_PERIOD="2025-05-04" OBS_VALUE="NaN"/><Obs TIME_PERIOD="2025-05-05"/>'
    ),
    "sdmx 2.0": SDMX.format(each('<Obs><Time>2025-05-{}</Time><ObsValue value="1"/></Obs>')),
    "dates on holders": "<E><Cube>"
    + each('<Cube time="2025-05-{}"><Cube c="USD" rate="1.1"/><Cube c="JPY" rate="160"/></Cube>')
    + "</Cube></E>",
    "a list under a stamp": '<r generated="2025-06-01">'
    + each("<o><channel>web</channel><date>2025-05-{}</date></o>")
    + "</r>",
    "times": page(
        f"<ul>{each('<li><a href=/a>A</a><time datetime=2025-05-{}>x</time></li>')}</ul>"
    ),
    "rows": page(f"<table><tr><th>Day{each('<tr><td>1999<td>{} May 2025<td>2.5')}</table>"),
    "cards beside a sidebar": page(
        each('<div class="card"><h2>A</h2><span>Posted on May {}, 2025 by us</span></div>')
        + f"<aside>{each('<div class=card><span>2025-06-{}</span></div>')}</aside>"
    ),
    "a sentence": page(
        "<p>Founded 1 June 2025.</p><p>Last updated on 3rd May 2025. Next update 9 June 2025.</p>"
    ),
    "a label apart": page(
        "<dl><dt>Date modified:</dt><dd>2025-05-03</dd><dt>By</dt><dd>us</dd></dl>"
    ),
    "a stamp like the time of rendering": page(
        "<div><span>Updated 2025-05-03</span></div><div><span>Generated 2025-06-01</span></div>"
    ),
    "one item under a stamp": "<r><meta><updated>2025-06-01</updated></meta>"
    "<i><d>2025-05-03</d></i></r>",
    "german": page("<footer><p>© 2025</p><p>Stand: 3. Mai 2025</p></footer>"),
    "meta": page("Hi", '<meta property="article:modified_time" content="2025-05-03">'),
    "a graph": page(
        '<script type="application/ld+json">{"@graph": [{"@type": "WebSite", "dateModified":'
        ' "2025-06-01"}, {"@type": "WebPage", "dateModified": "2025-05-03"}]}</script>'
    ),
    "names that are no selectors": page(
        """<p>a</p><x:y class='a"],p' id="b,p">Updated 2025-05-03</x:y><p>2025-06-01</p>"""
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes(probe, shape):
    found = probe(SHAPES[shape])
    assert found["newestItemAt"] == end_of("2025-05-03")
    assert found["doubts"] == [] or shape == "names that are no selectors"


@pytest.mark.parametrize(
    "body",
    [
        page("<p>Page generated 2025-05-03 10:00</p>"),
        page("<p>Updated NOW</p>"),
        page("<p>We opened on 3 May 2025.</p>"),
        page(f"<ul>{each('<li>2025-05-{}</li>')}</ul><p>Last updated 2025-06-01</p>"),
        '<r at="2025-05-03"><i>a</i><i>b</i></r>',
        page(f"<table><tr><th>Expires{each('<tr><td>2025-05-{}')}</table>"),
        page(each("<p><b>2025-05-{}</b></p>") + "<p><b>Generated 2025-06-01</b></p>"),
        "<r><generated>2025-05-03</generated></r>",
        f"<urlset>{'<url><lastmod>2025-05-03</lastmod></url>' * 3}</urlset>",
    ],
    ids=range(9),
)
def test_a_date_that_may_be_the_time_of_rendering_is_not_added(probe, cli, publisher, body):
    assert probe(body.replace("NOW", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"))["doubts"]
    assert "nothing was added" in cli("add", publisher.url, "--name", "it").err


def test_a_given_date_settles_the_doubt(probe):
    found = probe('<r at="2025-05-03"><i>a</i><i>b</i></r>', "--items", "/r", "--date", "@at")
    assert (found["newestItemAt"], found["doubts"]) == (end_of("2025-05-03"), [])
    assert probe(SHAPES["a list under a stamp"], "--date", "date")["records"] == 3
    found = probe(
        f"<urlset>{'<url><lastmod>2025-05-03</lastmod></url>' * 3}</urlset>", "--date", "lastmod"
    )
    assert (found["records"], found["doubts"]) == (3, [])


def test_a_stamp_for_a_whole_page_draws_a_warning(probe):
    assert "whole page" in probe(SHAPES["meta"])["warnings"][0]


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        ("<a>" + each("<r><day>2025-05-{}</day><n>1</n></r>") + "</a>", ["--items", "r"]),
        (page("<ul>" + each("<li><i>2025-05-{}</i> News</li>") + "</ul>"), ["--items", "li"]),
        (
            page("<ul>" + each("<li><i>2025-05-{}</i> News</li>") + "</ul>"),
            ["--items", "li", "--date", "i"],
        ),
        (page("<p>Text</p>", '<meta property="article:published_time" content="2025-05-03">'), []),
    ],
)
def test_what_is_left_to_guess(probe, body, flags):
    assert probe(body, *flags)["newestItemAt"] == end_of("2025-05-03")


def test_a_page_is_followed_to_its_feed(probe, publisher):
    publisher.routes["/feed.xml"] = rss(("One", "2025-05-03"))
    found = probe(page("", '<link rel="alternate" type="application/rss+xml" href="/feed.xml">'))
    assert (found["kind"], found["records"]) == ("feed", 1)
