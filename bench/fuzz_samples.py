"""Made-up inputs from which the fuzzer starts, and changes to them that keep their form."""

import json
import re

_FEED_NAMESPACES = (
    'xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:media="http://search.yahoo.com/mrss/"'
)
_CKAN_ENTRY = {
    "name": "rain",
    "title": {"en": "Rain"},
    "organization": {"title": "Harbour"},
    "extras": [{"key": "frequency", "value": "every 2 weeks"}],
    "resources": [{"last_modified": "2026-05-01T10:00:00"}, {"modified": "02.05.2026"}],
}
_SOCRATA_ENTRY = {
    "resource": {"id": "ab-12", "name": "Rain", "data_updated_at": "2026-05-01T10:00:00Z"},
    "classification": {"domain_metadata": [{"key": "Data_Update-Frequency", "value": "Daily"}]},
    "permalink": "https://example.org/d/ab-12",
}
_DCAT_ENTRY = {"identifier": "rain", "modified": "13/05/2026", "accrualPeriodicity": "R/P1M"}
_DIMENSIONS = {
    "geo": {"category": {"index": ["DE", "FR"]}},
    "time": {"category": {"index": {"a": 0, "b": 1}, "label": {"a": "2024", "b": "2025"}}},
}
_LAYOUT = {"id": ["geo", "time"], "size": [2, 2], "role": {"time": ["time"]}}

SAMPLES = {
    "version": ["day,n\n2026-05-01,1.5\n2026-05-02,\n", 'day;n\n01.05.2026;"1.234,5"\n'],
    "feed": [
        f"""<rss version="2.0" {_FEED_NAMESPACES}><channel><title>News</title><item>
<title>A &amp; B</title><link>https://example.org/a</link><guid isPermaLink="false">a</guid>
<pubDate>Fri, 01 May 2026 10:00:00 GMT</pubDate><dc:date>2026-05-01</dc:date>
<description><![CDATA[<p>Zürich</p>]]></description>
<media:group><media:title>C</media:title></media:group></item></channel></rss>""",
        """<feed xmlns="http://www.w3.org/2005/Atom" xml:base="https://example.org/"><entry>
<title type="html">&lt;b&gt;A&lt;/b&gt;</title><id>urn:a</id><author><name>Desk</name></author>
<link rel="alternate" href="https://example.org/a"/><updated>2026-05-01T10:00:00Z</updated>
<content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">B <b>C</b></div></content>
</entry></feed>""",
        '{"items": [{"id": "1", "title": "A", "url": "/a", "date_published": "2026-05-01"}]}',
    ],
    "xml": [
        '<?xml version="1.0" encoding="UTF-8"?><rates><day at="2026-05-01"><rate>1.5</rate></day>'
        '<day at="2026-05-02"><rate>1.6</rate></day></rates>',
        '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"><url>'
        "<loc>https://example.org/</loc><lastmod>2026-05-01</lastmod></url></urlset>",
        '<StructureSpecificData><DataSet><Series FREQ="M"><Obs TIME_PERIOD="2026-04"'
        ' OBS_VALUE="1"/></Series></DataSet></StructureSpecificData>',
    ],
    "html": [
        """<!DOCTYPE html><html><head><meta charset="utf-8"><title>News</title>
<link rel="alternate" type="application/rss+xml" href="/feed">
<script type="application/ld+json">{"dateModified": "2026-05-01"}</script></head><body>
<ul id="news"><li class="post"><a href="/a">A</a><time datetime="2026-05-01">Friday</time></li>
<li class="post"><a href="/b">B</a><time datetime="2026-04-01">Wednesday</time></li></ul>
<p>Last updated: <span>1 May 2026</span></p></body></html>""",
    ],
    "files": [
        '<html><title>Index of /</title><pre><a href="a-2026-05-01.csv">a-2026-05-01.csv</a>'
        " 01-May-2026 10:00 12K\n</pre></html>",
        "<ListBucketResult><Contents><Key>a-2026-05-01.csv</Key><Size>12</Size>"
        "<LastModified>2026-05-01T10:00:00Z</LastModified></Contents></ListBucketResult>",
    ],
    "json": [
        '{"total": 2, "rows": [{"at": "2026-05-01", "value": 1}, {"at": 1777629600, "value": 2}]}',
        '{"at": "2026-05-01T10:00Z", "value": 1}\n{"at": "2026-05-02T10:00Z", "value": 2}\n',
        json.dumps(
            {"class": "dataset", **_LAYOUT, "dimension": _DIMENSIONS, "value": [1, 2, None, 4]}
        ),
        json.dumps({"rates": {"dimension": _LAYOUT | _DIMENSIONS, "value": {"0": 1, "3": 4}}}),
    ],
    "table": [
        "Rain\ndate,place,mm\n2026-05-01,Bern,1.5\n2026-05-02,Bern,2\n",
        "place;2025Q4;2026Q1\nBern;1,5;2\n",
        "# Rain\n# year  month   mm\n  2026      3  1.5\n  2026      4     \n  2026      5  2.0\n",
    ],
    "parquet": ["2026-05-01,2026-05-02,1.5"],
    "portal": [
        json.dumps({"success": True, "result": {"count": 1, "results": [_CKAN_ENTRY]}}),
        json.dumps({"resultSetSize": 1, "results": [_SOCRATA_ENTRY]}),
        json.dumps({"dataset": [_DCAT_ENTRY]}),
    ],
    "ics": [
        """BEGIN:VCALENDAR
BEGIN:VEVENT
UID:1
SUMMARY:Prices
DTSTART;TZID=Europe/Berlin:20260501T100000
RRULE:FREQ=MONTHLY;INTERVAL=1;BYDAY=1FR;COUNT=12
EXDATE:20260605T080000Z
END:VEVENT
END:VCALENDAR
"""
    ],
    "opml": [
        '<opml version="2.0"><body><outline text="News"><outline type="rss" text="A & B"'
        ' xmlUrl="https://example.org/feed?a=1&b=2"/></outline></body></opml>'
    ],
    "meta": ['{"fetchedAt": 1777629600000, "recordCount": 2, "newestItemAt": 1777629600000}'],
    "text": ["Fri, 01 May 2026 10:00:00 GMT", "2026-Q1", "2 business days", "rows[*].at"],
}

_VALUES = [
    re.compile(pattern)
    for pattern in (
        rb'(?<=")\w[^"]*(?=")',  # within quotes
        rb'(?<=: )(?:"[^"]*"|\w+)',  # of a JSON field
        rb"\[[^][]*\]|\{[^{}]*\}",
        rb"(?<=>)[^<>]+",
        rb"\d+",
        rb"\w+",
    )
]
_ELEMENT_OR_LINE = re.compile(rb"<([\w:]+)[^<>]*(?:/>|>.*?</\1>)|[^<\n]*\n", re.DOTALL)
_AWKWARD_VALUES = [
    *["", " ", "0", "-1", "1.5", "1e999", "NaN", "9" * 30, "9" * 5000, "²", "٣", "é", "\0"],
    *["null", "true", "[]", "{}", "[[]]", "[{}]", '""', r"\ud800", "&#0;", "&amp;#1;", "a:b"],
    *["0001-01-01T00:00+14:00", "9999-12-31T23:59-12:00", "31/12/9999", "http://[", "${A}", "'"],
]


def changed(content, luck):
    """Return the content with one value made awkward, or with one element or line copied."""
    pattern = luck.choice([*_VALUES, _ELEMENT_OR_LINE])
    if not (places := list(pattern.finditer(content))):
        return content
    target, other = luck.choices(places, k=2)
    if pattern is _ELEMENT_OR_LINE:
        new = other[0] + target[0]
    else:
        new = luck.choice([other[0], luck.choice(_AWKWARD_VALUES).encode()])
    return content[: target.start()] + new + content[target.end() :]
