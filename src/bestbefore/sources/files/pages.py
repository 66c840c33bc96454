"""Listings that come as a document: a directory index, or the pages of a bucket's XML."""

from collections.abc import Awaitable, Callable

from bestbefore.core.documents import not_a
from bestbefore.core.download import SAMPLE_BYTES, Download
from bestbefore.core.payload import MIB
from bestbefore.errors import FetchError
from bestbefore.sources.files.bucket_xml import is_bucket_xml, read_bucket_xml
from bestbefore.sources.files.index import is_index, read_index
from bestbefore.sources.files.listing import Listing
from bestbefore.sources.next_request import with_query

MAX_PAGES = 1000  # a page may hold fewer keys than asked for, or none
_MAX_BYTES = 32 * MIB  # room for the most files that we take, in Apache's wordy table


def is_listing(start: bytes) -> bool:
    """Return whether a file starts as a listing. Only ASCII matters, so UTF-16's zeros go."""
    text = start[:SAMPLE_BYTES].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin1")
    return is_bucket_xml(text) or is_index(text)


def read_page(found: Download) -> Listing:
    """Return what one document lists. Raise FetchError if it is no listing, or not whole."""
    if found.size() > _MAX_BYTES:
        raise FetchError(f"the listing is over the limit of {_MAX_BYTES // MIB} MiB")
    text = found.text()
    if is_bucket_xml(text):
        return read_bucket_xml(text)
    if is_index(text):
        return read_index(text)
    raise not_a("a directory index or a bucket listing", text)


async def with_later_pages(
    first: Listing, url: str, fetch: Callable[[str], Awaitable[Listing]]
) -> Listing:
    """Return the whole listing. Raise FetchError if its pages loop or never end."""
    whole, page, asked = Listing(list(first.files)), first, set()
    while page.more:
        if page.more in asked:
            raise FetchError("the bucket listing's pages go round in a loop")
        asked.add(page.more)
        if len(asked) >= MAX_PAGES:
            raise FetchError(f"the bucket listing is over the limit of {MAX_PAGES:,} pages")
        page = await fetch(with_query(url, dict([page.more])))
        for file in page.files:
            whole.add(file)
    return whole
