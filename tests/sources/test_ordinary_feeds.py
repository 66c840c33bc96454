"""The fast reader of feeds gives what feedparser gives, or leaves the feed to it."""

import random
import subprocess
import sys

import pytest

from bestbefore import read_feed
from bestbefore.sources import feed
from bestbefore.sources.feed import ordinary
from bestbefore.sources.feed.ordinary import UnusualFeed
from tests.support import rss, shared
from tests.support.feeds import GOOGLE_PLAY, FeedWriter

DATE = "Fri, 01 May 2026 10:00:00 GMT"


class HandedOver(Exception):
    pass


def refuse(error):
    def read(body):
        raise error

    return read


def fast_items(content):
    """Return the items, or None if the feed is left to feedparser."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feed, "_feedparser_entries", refuse(HandedOver))
        try:
            return read_feed(content)
        except HandedOver:
            return None


def general_items(content):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordinary, "ordinary_entries", refuse(UnusualFeed))
        return read_feed(content)


def share_read_fast(feeds):
    """Return the share of the feeds that the fast reader takes, having checked its items."""
    taken = 0
    for content in feeds:
        if (items := fast_items(content)) is not None:
            assert items == general_items(content), content
            taken += 1
    return taken / len(feeds)


@pytest.mark.parametrize(("oddness", "least_share"), [(0, 0.7), (0.02, 0.4), (0.1, 0.1)])
def test_random_feeds_give_the_same_items_both_ways(oddness, least_share):
    writer = FeedWriter(random.Random(1), oddness)
    assert share_read_fast([writer.feed().encode() for _ in range(600)]) > least_share


def test_most_real_feeds_are_read_fast_and_give_the_same_items():
    paths = [*shared("feeds").iterdir(), *shared("samples/feeds").iterdir()]
    paths = [path for path in paths if path.suffix in (".atom", ".rdf", ".rss", ".xml")]
    paths.remove(shared("feeds/reuters-truncated.xml"))
    paths.append(shared("samples/cdc/mmwr_342778_rss.xml"))
    assert share_read_fast([path.read_bytes() for path in paths]) > 0.92


def test_a_namespace_without_its_usual_prefix_gives_the_same_items():
    content = f'<rss><channel><item><title xmlns="{GOOGLE_PLAY}">a</title></item></channel></rss>'
    assert read_feed(content.encode()) == general_items(content.encode())


@pytest.mark.parametrize("base", ["http://[", "http://a]/", "http://a℀/"])
def test_a_base_that_is_no_address_gives_the_same_items(base):
    content = f'<feed xml:base="{base}"><entry><link href="https://e.org/"/></entry></feed>'
    assert read_feed(content.encode()) == general_items(content.encode())


def test_an_ordinary_feed_is_read_without_loading_feedparser():
    program = f"""
import sys, bestbefore
print(bestbefore.read_feed({rss(("a", DATE)).encode()!r})[0]["title"], "feedparser" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"a", b"False"]


@pytest.mark.parametrize(
    "doctype",
    ['<!DOCTYPE rss SYSTEM "{url}">', '<!DOCTYPE rss [<!ENTITY x SYSTEM "{url}">]>'],
)
@pytest.mark.parametrize("title", ["a", "&x;"])
def test_nothing_that_a_dtd_names_is_fetched(publisher, doctype, title):
    publisher.routes["/dtd"] = "boom"
    content = doctype.format(url=f"{publisher.url}/dtd") + rss((title, DATE))
    assert [item["title"] for item in read_feed(content.encode())] == [title]
    assert not publisher.requests


def test_a_deeply_nested_item_is_still_read():
    nest = "<a>" * 3000 + "</a>" * 3000
    content = f"<rss><channel><item>{nest}<title>a</title></item></channel></rss>"
    assert read_feed(content.encode())[0]["title"] == "a"


@pytest.mark.parametrize(
    "content",
    [f'<rss xmlns:a="{"x" * 1000}"></rss>', f"<rss>{' ' * 2**24}</rss>"],
    ids=["long namespace", "large"],
)
def test_a_feed_whose_tree_could_fill_the_memory_is_left_to_feedparser(content):
    assert fast_items(content.encode()) is None
