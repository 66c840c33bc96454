"""One page of S3's XML listing, in either version."""

import re
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from bestbefore.errors import FetchError
from bestbefore.sources.files.listing import File, Listing

_START = re.compile(r"\s*+(?:<\?xml[^>]*+>\s*+)?(?:<[?!][^>]*+>\s*+){0,9}<ListBucketResult\b")


def is_bucket_xml(text: str) -> bool:
    return _START.match(text) is not None


def read_bucket_xml(text: str) -> Listing:
    """Return the page's objects and folders. Raise FetchError if it is not whole."""
    if "<!DOCTYPE" in text:  # the only place for entities
        raise FetchError("the bucket listing has a DOCTYPE, which S3 never sends")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise FetchError(f"the bucket listing is truncated or malformed: {error}") from None

    def key(parent: ElementTree.Element, tag: str) -> str:
        written = parent.findtext("{*}" + tag, "")
        return unquote_plus(written) if is_encoded else written

    is_encoded = root.findtext("{*}EncodingType") == "url"
    listing, last = Listing(), ""
    for entry in root.iterfind("{*}Contents"):
        last, size = key(entry, "Key"), entry.findtext("{*}Size", "").strip()
        if last and not last.endswith("/"):  # making a folder delivers nothing
            size_bytes = int(size) if re.fullmatch("[0-9]{1,18}", size) else None
            listing.add(File(last, size_bytes, entry.findtext("{*}LastModified")))
    for entry in root.iterfind("{*}CommonPrefixes"):
        listing.add(File(key(entry, "Prefix")))
    if root.findtext("{*}IsTruncated", "").strip().lower() != "true":
        return listing
    if token := root.findtext("{*}NextContinuationToken"):
        listing.more = ("continuation-token", token)
    elif marker := key(root, "NextMarker") or last:
        listing.more = ("marker", marker)
    else:
        raise FetchError("the bucket listing breaks off, and does not say where it goes on")
    return listing
