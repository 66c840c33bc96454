"""Listing an S3 bucket: through its API with AWS's credentials, or from a page of its XML."""

import os
import re
from contextlib import closing
from typing import Any
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from bestbefore.errors import ConfigError, FetchError, require
from bestbefore.sources.files.listing import Glob, ListedFile, Listing, is_glob

_TRIES = 3  # more would outlast a run
_START = re.compile(r"\s*+(?:<\?xml[^>]*+>\s*+)?(?:<[?!][^>]*+>\s*+){0,9}<ListBucketResult\b")


def list_bucket(place: str) -> Listing:
    """Return the objects that a glob matches, those below a prefix, or the one object named.

    Names start after the last folder that has no wildcard.
    """
    require("botocore", extra="s3")
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, *segments = place.partition("://")[2].rstrip("/").split("/")
    if not bucket or is_glob(bucket):
        raise ConfigError("name one bucket, as in s3://BUCKET/exports/*.csv")
    folders = []
    while segments and not is_glob(segments[0]):
        folders.append(segments.pop(0))
    prefix, glob, listing = "".join(f"{folder}/" for folder in folders), Glob(segments), Listing()
    try:
        with closing(_client()) as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
            for found in (found for page in pages for found in page.get("Contents", ())):
                name = found["Key"].removeprefix(prefix)
                is_folder = not name or name.endswith("/")  # making one delivers nothing
                if not is_folder and glob.matches(name):
                    listing.add(_file(name, found))
            if folders and not (listing.files or segments or place.endswith("/")):
                key = prefix.removesuffix("/")
                first = client.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1)
                for found in first.get("Contents", ()):
                    if found["Key"] == key:
                        listing.add(_file(folders[-1], found))
    except (BotoCoreError, ClientError, ValueError) as error:
        raise FetchError(f"the bucket {bucket!r} cannot be listed: {error}") from None
    return listing


def _client() -> Any:
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.session import Session

    is_public = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1", "yes", "on")
    retries = {"total_max_attempts": _TRIES}
    options = Config(signature_version=UNSIGNED if is_public else None, retries=retries)
    return Session().create_client("s3", os.environ.get("AWS_REGION"), config=options)


def _file(name: str, found: dict[str, Any]) -> ListedFile:
    return ListedFile(name, found["Size"], f"{found['LastModified']:%Y-%m-%dT%H:%M:%SZ}")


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
            listing.add(ListedFile(last, size_bytes, entry.findtext("{*}LastModified")))
    for entry in root.iterfind("{*}CommonPrefixes"):
        listing.add(ListedFile(key(entry, "Prefix")))
    if root.findtext("{*}IsTruncated", "").strip().lower() != "true":
        return listing
    if token := root.findtext("{*}NextContinuationToken"):
        listing.more = ("continuation-token", token)
    elif marker := key(root, "NextMarker") or last:
        listing.more = ("marker", marker)
    else:
        raise FetchError("the bucket listing breaks off, and does not say where it goes on")
    return listing
