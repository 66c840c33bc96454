"""Recognising an open-data portal, by its listing or its home page."""

import re
from urllib.parse import urlsplit

from bestbefore.core.documents import parse_json
from bestbefore.core.download import Download
from bestbefore.errors import FetchError
from bestbefore.probe.kinds import feed_link
from bestbefore.sources.download import is_url
from bestbefore.sources.portal.listings import page_of

_SETTINGS = {"filter", "headers", "oauth", "encoding", "timeout", "timezone", "calendar"}
_LISTING_MARK = re.compile(rb'"(resultSetSize|search_facets|success|dataset|dcat:dataset)"')
_SOFTWARE_MARK = re.compile(rb'content="ckan\b|\bsocrata\b', re.IGNORECASE)
_FIELDS = {
    "CKAN": {"metadata_modified", "resources"},
    "Socrata": {"resource"},
    "DCAT": {"identifier", "dct:identifier"},
}


def may_be_meant(given: dict[str, object]) -> bool:
    """Return whether a portal takes all of these settings."""
    return given.keys() <= _SETTINGS


def is_site(place: str) -> bool:
    """Return whether it is the address of a whole site, or of a portal's list of data sets."""
    if not is_url(place):
        return False
    url = urlsplit(place)
    return url.path.strip("/") in ("", "dataset", "browse") and not url.query


def is_listing(found: Download) -> bool:
    """Return whether JSON is a catalog's listing of data sets."""
    if not _holds(found, _LISTING_MARK):
        return False
    try:
        page = page_of(parse_json(found.text()))
    except FetchError:  # the reader of JSON says what is wrong with it
        return False
    finally:
        found.file.seek(0)
    first = page.entries[0] if page and page.entries else None
    return bool(page and isinstance(first, dict) and first.keys() & _FIELDS[page.software])


def may_be_home_page(found: Download, place: str) -> bool:
    """Return whether a page is a site's first, and names a portal's software or has no feed."""
    return is_site(place) and (_holds(found, _SOFTWARE_MARK) or not feed_link(found))


def _holds(found: Download, mark: re.Pattern[bytes]) -> bool:
    content = found.file.read()
    found.file.seek(0)
    return bool(mark.search(content))
