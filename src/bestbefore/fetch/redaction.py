"""Keeping the credentials that a source echoes out of the files that are kept."""

import gzip
import zipfile
from collections.abc import Iterator
from io import BytesIO

from bestbefore.fetch.formats import GZIP, PARQUET, ZIP, container_of
from bestbefore.fetch.transfer import LARGEST_DOWNLOAD
from bestbefore.runtime.logs import describe, log
from bestbefore.runtime.secrets import Secrets

_DEEPEST = 2  # a workbook in an archive


def redacted(content: bytes, secrets: Secrets) -> bytes | None:
    """Return a file with each credential replaced; None if it may hold one that cannot be.

    Only plain text can be mended. Any other file is searched, with all that is packed in it.
    """
    if not secrets.has_credentials:
        return content
    if container_of(BytesIO(content)) is None and b"\0" not in content:
        return secrets.cleaned_text(content)
    try:
        # Without its zeros, UTF-16 and UTF-32 spell a credential as ASCII does.
        texts = (piece.replace(b"\0", b"") for piece in _pieces(content, _DEEPEST))
        return content if all(secrets.cleaned_text(text) == text for text in texts) else None
    except Exception as error:  # each library has its own
        log.warning("a file cannot be searched for credentials: %s", describe(error))
        return None


def _pieces(content: bytes, depth: int) -> Iterator[bytes]:
    """Yield a file, and all that unpacking it gives."""
    yield content
    container = container_of(file := BytesIO(content))
    if container in (GZIP, ZIP) and depth < 0:
        raise ValueError("it is packed too many times")
    if container == GZIP:
        yield from _pieces(gzip.GzipFile(fileobj=file).read(LARGEST_DOWNLOAD), depth - 1)
    elif container == ZIP:
        archive = zipfile.ZipFile(file)
        if sum(member.file_size for member in archive.infolist()) > 4 * LARGEST_DOWNLOAD:
            raise ValueError("it unpacks to over 1 GiB")
        for member in archive.infolist():
            yield from _pieces(archive.read(member), depth - 1)
    elif container == PARQUET:
        import pyarrow.parquet as pq

        for batch in pq.ParquetFile(file).iter_batches(use_threads=False):
            yield batch.serialize().to_pybytes()
            yield from (
                b"".join(filter(None, c.dictionary.buffers()))
                for c in batch.columns
                if hasattr(c, "dictionary")
            )
