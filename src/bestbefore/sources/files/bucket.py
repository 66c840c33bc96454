"""Listing the objects at `s3://BUCKET/GLOB`, with the credentials in the `AWS_…` variables."""

import os
from datetime import timedelta
from typing import TYPE_CHECKING

from bestbefore.errors import ConfigError, FetchError, require
from bestbefore.sources.files.globs import Glob, is_glob
from bestbefore.sources.files.listing import File, Listing

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Store

_RETRIES = 2  # the library's ten would outlast a run


def list_bucket(place: str) -> Listing:
    """Return the objects that a glob matches, those below a prefix, or the one object named.

    Names start after the last folder that has no wildcard.
    """
    require("obstore", extra="s3")
    from obstore.exceptions import BaseError

    bucket, *segments = place.partition("://")[2].rstrip("/").split("/")
    if not bucket or is_glob(bucket):
        raise ConfigError("name one bucket, as in s3://BUCKET/exports/*.csv")
    folders = []
    while segments and not is_glob(segments[0]):
        folders.append(segments.pop(0))
    prefix, glob, listing = "/".join(folders), Glob(segments), Listing()
    try:
        store = _store(bucket)
        for page in store.list(prefix or None, chunk_size=1000):
            for found in page:
                name = found["path"].removeprefix(prefix).removeprefix("/")
                if name and glob.matches(name) and not _is_folder_marker(name, found["size"]):
                    listing.add(_file(name, found))
        if not (listing.files or segments or place.endswith("/")) and folders:
            listing.add(_file(folders[-1], store.head(prefix)))
    except (BaseError, OSError, ValueError) as error:
        cause = " ".join(str(error).partition("Debug source:")[0].split())
        raise FetchError(f"the bucket {bucket!r} cannot be listed: {cause}") from None
    return listing


def _store(bucket: str) -> "S3Store":
    from obstore.store import S3Store

    # The library refuses http:// unless told; whoever sets such an endpoint means it.
    endpoints = [value for name, value in os.environ.items() if name.startswith("AWS_ENDPOINT")]
    return S3Store(
        bucket,
        client_options={"allow_http": any(url.startswith("http://") for url in endpoints)},
        retry_config={"max_retries": _RETRIES, "retry_timeout": timedelta(minutes=1)},
    )


def _is_folder_marker(name: str, size: int) -> bool:
    """Return whether it is the empty object that stands for a folder, unlike `_SUCCESS`.

    The library drops the `/` that ends such a key.
    """
    last = name.rpartition("/")[2]
    return size == 0 and "." not in last and not last.startswith("_")


def _file(name: str, found: "ObjectMeta") -> File:
    return File(name, found["size"], f"{found['last_modified']:%Y-%m-%dT%H:%M:%SZ}")
