"""Made-up feeds of 50 items, as a blog or a news site writes them, read beside fastfeedparser."""

import random
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from html import escape

from bench.figures import Figure, cpu_seconds, medians
from bestbefore import feed_dates, read_feed

ITEMS, ROUNDS, READS_A_ROUND = 50, 45, 4
WORDS = "the of a river council said report water prices rose in Zürich week new and for to"
NAMESPACES = (
    'xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:media="http://search.yahoo.com/mrss/"'
    ' xmlns:content="http://purl.org/rss/1.0/modules/content/"'
)


def posts(luck):
    """Yield each post's link, time, title, summary and content; the last two in HTML."""

    def words(number):
        return " ".join(luck.choices(WORDS.split(), k=number)).capitalize()

    def paragraph():
        return (
            f'<p>{words(20)}&nbsp;&#8211; <a href="https://example.org/?p=1&amp;q=2">{words(3)}</a>.'
            f" It&#8217;s <em>{words(2)}</em> &amp; “{words(15)}”.</p>\n"
        )

    for number in range(ITEMS):
        time = datetime(2026, 5, 1, tzinfo=UTC) - timedelta(seconds=luck.randrange(10**7))
        content = "".join(paragraph() for _ in range(5))
        title = f"{words(5)} &amp; {words(2)}&#8217;s"
        yield f"https://example.org/2026/post-{number}/", time, title, paragraph(), content


def rss(luck):
    items = "".join(
        f"""<item>
  <title>{title}</title>
  <link>{link}?from=feed&amp;page=1</link>
  <guid isPermaLink="false">{link}</guid>
  <pubDate>{format_datetime(time)}</pubDate>
  <dc:creator><![CDATA[The news desk]]></dc:creator>
  <category><![CDATA[Water]]></category>
  <category><![CDATA[Prices]]></category>
  <description>{escape(summary)}</description>
  <content:encoded><![CDATA[{content}]]></content:encoded>
  <media:content url="{link}a.jpg" medium="image"><media:title>A river</media:title></media:content>
</item>
"""
        for link, time, title, summary, content in posts(luck)
    )
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" {NAMESPACES}><channel>
<title>News</title><link>https://example.org/</link><description>All of it</description>
{items}</channel></rss>""".encode()


def atom(luck):
    entries = "".join(
        f"""<entry>
  <title type="html"><![CDATA[{title}]]></title>
  <link rel="alternate" type="text/html" href="{link}"/>
  <link rel="replies" type="text/html" href="{link}#comments"/>
  <id>{link}</id>
  <published>{time.isoformat()}</published>
  <updated>{(time + timedelta(hours=1)).isoformat()}</updated>
  <author><name>The news desk</name></author>
  <category term="Water"/>
  <dc:language>en</dc:language>
  <summary type="html"><![CDATA[{summary}]]></summary>
  <content type="html">{escape(content)}</content>
  <media:thumbnail url="{link}a.jpg"/>
</entry>
"""
        for link, time, title, summary, content in posts(luck)
    )
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<feed xmlns="http://www.w3.org/2005/Atom" {NAMESPACES}>
<title>News</title><id>https://example.org/</id><updated>2026-05-01T00:00:00Z</updated>
{entries}</feed>""".encode()


def reader_of(read, feeds):
    """Return a function that reads the next few feeds. None comes twice, so no cache helps."""
    waiting = iter(feeds)

    def read_some():
        for _ in range(READS_A_ROUND):
            assert len(read(next(waiting))) == ITEMS

    return read_some


def feeds():
    import fastfeedparser

    for name, write in (("RSS", rss), ("Atom", atom)):
        made = [write(random.Random(seed)) for seed in range((ROUNDS + 1) * READS_A_ROUND)]
        ours_ms, peer_ms = medians(
            reader_of(lambda feed: feed_dates(read_feed(feed)), made),
            reader_of(lambda feed: fastfeedparser.parse(feed).entries, made),
            rounds=ROUNDS,
            clock=cpu_seconds,
        )
        work = f"Judging a feed of 50 items in {name}, beside fastfeedparser"
        yield Figure(work, ours_ms / READS_A_ROUND, peer_ms / READS_A_ROUND, "ms", 5)
