"""Coverage-guided fuzzing of the parsers that are ours. Needs `pip install atheris`.

Usage: python -m bench.fuzz -max_total_time=600 [FOLDER OF SAMPLES]
"""

import io
import math
import sys
import time
from contextlib import suppress
from datetime import UTC
from pathlib import Path

import atheris
import pyarrow as pa
import pyarrow.parquet as pq

with atheris.instrument_imports(include=["bestbefore"]):
    from bestbefore import BestBeforeError, Budget, read_date, read_feed
    from bestbefore.catalog._think_global_health import alerts_in
    from bestbefore.core.declaration import Declaration
    from bestbefore.core.download import Download
    from bestbefore.core.envelope import read_meta
    from bestbefore.core.progress import path
    from bestbefore.dates.ics import due_moments
    from bestbefore.probe import documents, html, kinds, tables, xml
    from bestbefore.sources.files import FilesSource
    from bestbefore.sources.html import HtmlSource
    from bestbefore.sources.json import JsonSource
    from bestbefore.sources.table import TableSource
    from bestbefore.sources.xml import XmlSource


def as_guessed(kind, settings, content):
    source = kind(Declaration("it", settings), Path())
    data = source.read(Download(io.BytesIO(content)), int(time.time() * 1000), math.inf)
    return source.count(source.public(data)), source.has_dates and list(source.dates(data))


def table(content):
    as_guessed(TableSource, tables.guess(Download(io.BytesIO(content)), {}).settings, content)


def parquet(content):
    """The bytes as the cells of a sound file: few changes to a file's own bytes leave it one."""
    cells, file = content.decode(errors="replace").split(","), io.BytesIO()
    pq.write_table(pa.table({"date": cells, "value": cells[::-1]}), file)
    as_guessed(TableSource, {"date": "date", "value": "value", "keep_data": False}, file.getvalue())


def document(content):
    """Plain JSON, JSON Lines or JSON-stat."""
    parsed = JsonSource(Declaration("it", {}), Path()).read(
        Download(io.BytesIO(content)), 0, math.inf
    )
    as_guessed(JsonSource, documents.guess(parsed, {}).settings, content)


def page(content):
    kinds.kind_of(Download(io.BytesIO(content)))
    kinds.feed_link(Download(io.BytesIO(content)))


def listing(content):
    source = FilesSource(Declaration("it", {"date": "name"}), Path())
    source.items(source.read(Download(io.BytesIO(content)), 0, math.inf))


def xml_document(content):
    as_guessed(XmlSource, xml.guess(Download(io.BytesIO(content)), {}).settings, content)


def web_page(content):
    guess = html.guess(Download(io.BytesIO(content)), {}, int(time.time() * 1000))
    as_guessed(HtmlSource, guess.settings, content)


def calendar(content):
    due_moments(content, None, UTC, int(time.time() * 1000))


def one_input(content):
    text = content.decode(errors="replace")
    for parse in (
        table,
        parquet,
        document,
        page,
        xml_document,
        web_page,
        listing,
        calendar,
        read_feed,
        read_meta,
    ):
        with suppress(BestBeforeError):  # a refusal is an answer
            parse(content)
    for parse in (read_date, Budget.parse, path, alerts_in):
        with suppress(BestBeforeError):
            parse(text)


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
