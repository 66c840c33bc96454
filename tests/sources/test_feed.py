import gzip

import pytest

from bestbefore import FetchError, feed_dates, read, read_feed
from bestbefore.data.date_column import DateColumn
from bestbefore.dates.parser import DateParser
from bestbefore.runtime.payload import digest
from tests.support import Reply, end_of, manifest, ms, rss, shared

DATE = "Fri, 01 May 2026 10:00:00 GMT"


@pytest.mark.parametrize("row", manifest("feeds"))
def test_real_feeds(row, declare, run, check):
    path = shared(f"feeds/{row['file']}")
    seed = declare(f"feed = '{path}'", 'max_content_age = "9d"')
    result = run(seed)
    if row["items"] == "0":
        cause = {"not-a-feed": "HTML", "none": "truncated" if "cut off" in row["note"] else "empty"}
        assert cause[row["newest"]] in result.error
        return
    assert check(seed)["records"] == int(row["items"])
    for field in ("newest", "oldest"):
        count_from = end_of if "bare day" in row["note"] else ms
        expected = None if row[field] == "none" else count_from(row[field]) // 1000
        found = check(seed)[f"{field}ItemAt"]
        assert (found and found // 1000) == expected


@pytest.fixture
def seed(declare, publisher):
    return declare(f'feed = "{publisher.url}/feed"', 'max_content_age = "9d"')


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("<!DOCTYPE html><title>Just a moment</title>", "HTML page, not a feed: Just a moment"),
        (rss(("a", DATE), ("b", DATE))[:-40], "truncated"),
        ({"error": "quota exceeded"}, "quota exceeded"),
        ("<Error><Code>AccessDenied</Code></Error>", "AccessDenied"),
        ("", "empty"),
        (Reply("gone", 410), "HTTP 410"),
        (Reply("", 302, {"Location": "/feed"}), "more than 10 times"),
        (Reply("", 200, {"Content-Length": 2**29}), "256 MiB"),
    ],
)
def test_a_bad_answer_names_its_cause_and_replaces_nothing(
    seed, publisher, run, store, reply, cause
):
    publisher.routes["/feed"] = rss(("good", DATE))
    run(seed)
    publisher.routes["/feed"] = reply
    assert cause in run(seed).error
    assert read(seed, store=store)[0]["title"] == "good"


def test_a_download_is_limited_after_decompression(seed, publisher, run):
    publisher.routes["/feed"] = Reply(
        gzip.compress(bytes(2**20)) * 257, 200, {"Content-Encoding": "gzip"}
    )
    assert "256 MiB" in run(seed).error


def test_the_same_items_under_new_dates_are_no_fresher(seed, publisher, run, check, clock):
    publisher.routes["/feed"] = rss(("a", DATE), ("b", DATE))
    run(seed)
    clock.advance(days=10)
    publisher.routes["/feed"] = rss(("a", clock.ago(hours=1)))
    run(seed)
    assert check(seed)["newestItemAt"] == ms("2026-05-01T10:00")
    publisher.routes["/feed"] = rss(("a", clock.ago(hours=1)), ("c", clock.ago(hours=2)))
    run(seed)
    assert check(seed)["contentAgeMin"] == 120


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "koi8-r", "shift_jis"])
def test_encodings(encoding):
    text = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>{rss(("Жук", DATE))}'
    assert read_feed(text.encode(encoding))[0]["title"] == "Жук"


def test_atom_0_3():
    entry = "<entry><title>a</title><issued>2004-01-02T03:04:05Z</issued></entry>"
    feed = f'<feed version="0.3" xmlns="http://purl.org/atom/ns#">{entry}</feed>'
    assert read_feed(feed.encode())[0]["date"] == "2004-01-02T03:04:05Z"


def test_entities_are_never_expanded():
    body = rss(("&x;", DATE))
    assert "boom" not in str(read_feed(f'<!DOCTYPE rss [\n<!ENTITY x "boom">\n]>{body}'.encode()))
    with pytest.raises(FetchError, match="entities"):
        read_feed(f'<!DOCTYPE rss [<!ENTITY y "z"><!ENTITY x "&y;&y;">]>{body}'.encode())


def test_a_longer_closing_tag_does_not_pass_for_the_feeds_own(declare, publisher, run):
    entry = "<entry><title>a</title><feedburner:origLink>x</feedburner:origLink></entry>"
    publisher.routes["/"] = f"<feed>{entry}<entry><tit"
    assert "truncated" in run(declare(f'feed = "{publisher.url}"')).error


def test_an_item_with_a_ticking_summary_is_the_same_item(declare, publisher, run, check, clock):
    seed = declare(f'feed = "{publisher.url}"', 'max_content_age = "9d"')
    for views in (1, 2):
        item = {"id": "1", "title": "a", "summary": f"{views} views", "date_published": clock.ago()}
        publisher.routes["/"] = {"items": [item]}
        run(seed)
        age = check(seed)["contentAgeMin"]
        clock.advance(hours=1)
    assert age == 60


def atom(entry):
    return f'<feed xmlns="http://www.w3.org/2005/Atom"><entry>{entry}</entry></feed>'


@pytest.mark.parametrize(
    ("feed", "title"),
    [
        (rss(("Vec&lt;String&gt;", DATE)), "Vec<String>"),
        (rss(("<![CDATA[<b>Bold</b> &amp; true]]>", DATE)), "Bold & true"),
        (atom("<title>The &lt;b&gt; tag</title>"), "The <b> tag"),
        (atom('<title type="html">&lt;b&gt;Vec&amp;lt;T&amp;gt;&lt;/b&gt;</title>'), "Vec<T>"),
        ('{"items": [{"title": "Vec<String>"}]}', "Vec<String>"),
    ],
)
def test_only_an_html_title_loses_its_markup(feed, title):
    assert read_feed(feed.encode())[0]["title"] == title


def test_a_stray_byte_spoils_no_other_character():
    body = rss(("Zürich caf#", DATE)).encode().replace(b"#", b"\xe9")
    assert read_feed(body, "text/xml; charset=utf-8")[0]["title"] == "Zürich caf\ufffd"


@pytest.mark.parametrize(("published", "date"), [("soon", "2026-05-01"), ("2026-04-01",) * 2])
def test_updated_stands_in_only_for_an_unreadable_published(published, date):
    feed = atom(f"<published>{published}</published><updated>2026-05-01</updated>")
    assert read_feed(feed.encode())[0]["date"] == date


@pytest.mark.parametrize(
    ("change", "age"),
    [({"id": "2"}, 60), ({"url": "/b"}, 60), ({"id": "2", "summary": "Rain"}, 0)],
)
def test_a_new_id_or_link_alone_makes_no_new_item(seed, publisher, run, check, clock, change, age):
    first = {"id": "1", "title": "Outlook", "url": "/a", "summary": "Sun"}
    for item in (first, first | change):
        clock.advance(hours=1)
        publisher.routes["/feed"] = {"items": [item | {"date_published": clock.ago()}]}
        run(seed)
    assert check(seed)["contentAgeMin"] == age


def test_an_item_is_known_by_a_digest_that_was_stored_without_its_angle_brackets():
    now, stored = ms("2026-05-09"), digest(repr(("Vec", "1")))
    column = DateColumn(DateParser(), now, first_dates={stored: DateParser().read(DATE)})
    entry = "<id>1</id><title>Vec&lt;T&gt;</title><updated>2026-05-08T00:00Z</updated>"
    column.extend(feed_dates(read_feed(atom(entry).encode())))
    assert column.readings({})[""].newest == ms("2026-05-01T10:00")


def test_an_undated_feed_is_judged_by_its_changes(declare, publisher, run, check, clock):
    seed = declare(f'feed = "{publisher.url}"', 'max_silence = "auto"')
    for days, titles, status in [(0, "a", "OK"), (400, "a", "STALE_CONTENT"), (1, "ab", "OK")]:
        clock.advance(days=days)
        publisher.routes["/"] = rss(*((title, "") for title in titles))
        run(seed)
        assert check(seed)["status"] == status


def test_an_element_that_feedparser_mistakes_for_its_own_field_is_passed_over():
    feed = atom("<title>a</title><title_detail>b</title_detail>")
    assert read_feed(feed.encode())[0]["title"] == "a"


def test_a_character_reference_of_thousands_of_digits_is_a_fault_of_the_feed():
    with pytest.raises(FetchError, match="character reference"):
        read_feed(atom(f"<summary>&amp;#{'1' * 5000};</summary>").encode())


def test_the_xml_declaration_counts_where_the_header_does_not_fit():
    body = f'<?xml version="1.0" encoding="windows-1251"?>{rss(("Жук", DATE))}'.encode("cp1251")
    assert read_feed(body, "text/xml; charset=utf-8")[0]["title"] == "Жук"


def test_a_root_within_a_comment_is_passed_over():
    content = f"<!-- was <feed> -->{rss(('a', DATE))}"
    assert read_feed(content.encode())[0]["title"] == "a"
