"""Listing the objects at `s3://BUCKET/GLOB`, with the credentials that AWS's own tools use."""

import os
from contextlib import closing
from typing import Any

from bestbefore.errors import ConfigError, FetchError, require
from bestbefore.sources.files.globs import Glob, is_glob
from bestbefore.sources.files.listing import File, Listing

_TRIES = 3  # more would outlast a run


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
    options = Config(
        signature_version=UNSIGNED if is_public else None, retries={"total_max_attempts": _TRIES}
    )
    return Session().create_client("s3", os.environ.get("AWS_REGION"), config=options)


def _file(name: str, found: dict[str, Any]) -> File:
    return File(name, found["Size"], f"{found['LastModified']:%Y-%m-%dT%H:%M:%SZ}")
