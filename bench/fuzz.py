"""Coverage-guided fuzzing of the readers that are ours. Needs `pip install atheris`.

Usage: python -m bench.fuzz [READER ...] -max_total_time=600 [FOLDER OF MORE SAMPLES]

A reader must return or refuse. Any other error ends the run, and its input is saved in build/fuzz.
"""

import io
import math
import random
import sys
import tempfile
from contextlib import suppress
from datetime import UTC
from functools import cache
from pathlib import Path
from unittest.mock import patch

import atheris
import httpx2
import pyarrow as pa
import pyarrow.parquet as pq

from bench.fuzz_samples import SAMPLES, changed

with atheris.instrument_imports(include=["bestbefore"]):
    from bestbefore import BestBeforeError, Budget, Project, Seed, feed_dates, read_date, read_feed
    from bestbefore.catalog._outbreak import alerts_in
    from bestbefore.config.imports import opml_tables
    from bestbefore.data.date_column import DateColumn
    from bestbefore.dates.ics import due_moments
    from bestbefore.dates.parser import DateParser
    from bestbefore.fetch.answer import Download
    from bestbefore.fetch.formats import parse_json
    from bestbefore.model.paths import json_path
    from bestbefore.probe import documents, html, kinds, tables, xml
    from bestbefore.probe.guesser import choices_in
    from bestbefore.sources.feed import ordinary
    from bestbefore.sources.feed.ordinary import UnusualFeed
    from bestbefore.sources.files.index import read_page
    from bestbefore.sources.portal import listings
    from bestbefore.sources.portal.listings import frequency_of
    from bestbefore.store.envelope import read_meta
    from bestbefore.store.keys import own_key
    from bestbefore.store.protocol import Lease, PutVersion
    from bestbefore.store.versions import Unpacked, Versions

NOW = read_date("2026-06-01T00:00Z")  # fixed, so that a saved input fails again
LONGEST_READ_SECONDS = 20


def download(content):
    return Download(io.BytesIO(content))


def judge(dates):
    column = DateColumn(DateParser(), NOW)
    column.extend(dates)
    column.readings({})


def read_as(kind, settings, content):
    source = Seed("it", **{kind: "it"} | settings).source
    source.content_of(download(content), source.reader(NOW, math.inf)).dates.readings({})


def guessed(candidates):
    return next((choice.settings for choice in choices_in(candidates, {}, NOW)), {})


def feed(content):
    """The fast reader must also agree with feedparser."""
    items = read_feed(content)
    with patch.object(ordinary, "ordinary_entries", side_effect=UnusualFeed):
        try:
            assert read_feed(content) == items
        except BestBeforeError as error:
            raise AssertionError("only feedparser refuses it") from error
    judge(feed_dates(items))


def xml_document(content):
    read_as("xml", guessed(xml.candidates(download(content), {})), content)


def web_page(content):
    kinds.feed_link(download(content))
    settings = guessed(html.candidates(download(content), {}, with_tables=True))
    read_as(settings.pop("kind", "html"), settings, content)


def file_listing(content):
    source = Seed("it", files="it", date="name").source
    source.reader(NOW, math.inf).add(source.dataset_of(read_page(download(content)))).content()


def json_document(content):
    """Plain JSON, JSON Lines or JSON-stat."""
    parsed = Seed("it", json="it").source.read(download(content)).document
    read_as("json", guessed(documents.candidates(parsed, {})), content)


def table(content):
    """Separated or aligned by spaces."""
    settings = guessed(tables.candidates(download(content), {}))
    for keep_data in (True, False):
        read_as("table", settings | {"keep_data": keep_data}, content)


def parquet(content):
    """The bytes as the cells of a sound file: few changes to a file's own bytes leave it one."""
    cells, file = content.decode(errors="replace").split(","), io.BytesIO()
    pq.write_table(pa.table({"date": cells, "value": cells[::-1]}), file)
    read_as("table", {"date": "date", "value": "value", "keep_data": False}, file.getvalue())


def portal(content):
    if page := listings.page_of(parse_json(content)):
        found = listings.data_sets(page, "https://example.org", DateParser())
        judge({one["id"]: [one["date"]] for one in found})
        list(map(frequency_of, found))


def calendar(content):
    due_moments(content, None, UTC, NOW)


def opml(content):
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        opml_tables(Path(file.name))


@cache
def two_versions():
    """Return a project whose first version is stored as a difference, and their stored bytes."""
    answers = ["day,n\n2026-05-01,1\n", "day,n\n2026-05-01,2\n2026-05-02,3\n"]
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, text=answers.pop(0)))
    seed = Seed("it", table="http://127.0.0.1/", date="day")
    project = Project([seed], "sqlite:///:memory:", transport=transport)
    project.run("it"), project.run("it")
    key = own_key(seed, "versions")
    return project, key, project.store.versions(key, [1, 2], lists_all=True)


def stored_version(content):
    """The bytes are laid over a version as it is stored, or become the file within a sound one.

    Damage must be refused, and never give other data.
    """
    project, key, (rows, packed) = two_versions()
    writes = {number: PutVersion(key, rows[number], packed[number]) for number in rows}

    def read_all():
        project.store.acquire(lease := Lease("fuzz", "fuzz", 60_000))
        project.store.commit(lease, list(writes.values()))
        first = project.get("it", version=1)
        return first.data, pa.table(first), list(project.changes("it", 1, 2))

    number, at = 1 + len(content) % 2, sum(content[:1])
    damaged = packed[number][:at] + content[1:9] + packed[number][at + len(content[1:9]) :]
    sound, writes[number] = writes[number], PutVersion(key, rows[number], damaged)
    with suppress(BestBeforeError):
        assert read_all()[0] == [{"day": "2026-05-01", "n": "1"}]
    writes[number] = sound
    read_all()
    kept = Versions(project.seeds[0], project.store).unpacked(rows[1])
    (contents := kept.contents()).answers[""].files[0].content = content
    writes[1] = PutVersion(key, *Unpacked.of(rows[1], contents).packed())
    read_all()


def text(content):
    for parse in (read_date, Budget.parse, json_path, alerts_in):
        with suppress(BestBeforeError):
            parse(content.decode(errors="replace"))


READERS = {
    "feed": feed,
    "xml": xml_document,
    "html": web_page,
    "files": file_listing,
    "json": json_document,
    "table": table,
    "parquet": parquet,
    "portal": portal,
    "ics": calendar,
    "opml": opml,
    "meta": read_meta,
    "version": stored_version,
    "text": text,
}


def mutate(content, max_bytes, seed):
    luck = random.Random(seed)
    if luck.random() < 0.5:
        return changed(content, luck)[:max_bytes]
    return atheris.Mutate(content, max_bytes)


def main(program, *arguments):
    names = [name for name in arguments if name in READERS] or list(READERS)
    options = [option for option in arguments if option not in READERS]

    def one_input(content):
        with suppress(BestBeforeError):  # a refusal is an answer
            kinds.kind_of(download(content))
        for name in names:
            with suppress(BestBeforeError):
                READERS[name](content)

    corpus = Path("build/fuzz", "-".join(names))  # what one run finds, the next starts from
    corpus.mkdir(parents=True, exist_ok=True)
    for name in names:
        for number, sample in enumerate(SAMPLES[name]):
            READERS[name](sample.encode())  # one that is refused would lead nowhere
            (corpus / f"{name}-{number}").write_bytes(sample.encode())
    limits = [f"-timeout={LONGEST_READ_SECONDS}", "-max_len=8192", "-artifact_prefix=build/fuzz/"]
    atheris.Setup([program, *limits, str(corpus), *options], one_input, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv)
