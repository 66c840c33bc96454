"""Large CSV and JSON files, judged by whole processes, in CPU time beside a peer's process."""

import gzip
import json
import random
import sys
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bench.figures import Figure, cpu_seconds, medians
from bench.parquet import forget
from bench.processes import COMMAND, call
from bestbefore import load_config

ROWS, ITEMS = 1_000_000, 200_000
FIRST, SPAN_SECONDS = datetime(2015, 1, 1, tzinfo=UTC), 10 * 365 * 86_400
SITES = [f"site {number}" for number in range(20)]
SEED = '[seeds.readings]\n{}\ndate = "at"\nkeep_data = false\nmax_content_age = "99y"\n{}'
DUCKDB = """import duckdb
duckdb.sql('''select max("at"), count(*) from read_csv('{}') {}''').write_csv("peer.csv")"""
JSON_LOAD = 'import json; max(item["at"] for item in json.load(open("readings.json"))["items"])'


def iso(moment):
    return moment.isoformat()[:19] + "Z"


def with_offset(moment):
    hours = 2 if 4 <= moment.month <= 10 else 1
    return moment.astimezone(timezone(timedelta(hours=hours))).isoformat()


class Csv(NamedTuple):
    """One way to save the readings."""

    spell: Any = iso
    line: str = "{at},{site},{value}\n"
    top: str = ""  # above the header
    odd_dates: tuple[str, ...] = ()  # of which one stands in every 5,000th row
    name: str = "readings.csv"
    settings: str = ""
    grouping: str = ""  # in the peer's query
    is_sorted: bool = False


SPELLINGS = {
    "days": Csv(lambda moment: moment.date().isoformat()),
    "days, written day first": Csv(lambda moment: f"{moment:%d/%m/%Y}"),
    "quarters": Csv(lambda moment: f"{moment.year}-Q{(moment.month + 2) // 3}"),
    "epoch seconds": Csv(lambda moment: int(moment.timestamp())),
    "epoch milliseconds": Csv(lambda moment: int(moment.timestamp()) * 1000 + moment.second),
}
AS_SAVED = {
    "oldest first": Csv(is_sorted=True),
    "with offsets": Csv(with_offset),
    "with a space and microseconds, in a local zone": Csv(
        lambda moment: f"{moment.isoformat(' ')[:19]}.{moment.second * 16_661:06}",
        settings='timezone = "Europe/Paris"',
    ),
    "with BOM, title, semicolons and CRLF, and the date last": Csv(
        line="{site};{value};{at}\r\n", top="\ufeffReadings of all sites\r\n"
    ),
    "among ten columns": Csv(line="{site},{value},{value},{at}" + ",{site},{value}" * 3 + "\n"),
    "with every cell quoted": Csv(line='"{at}","{site}","{value}"\n'),
    "with some blank and odd dates": Csv(odd_dates=("", "n/a", "2020-02-03")),
    "with `group_by` and `value`": Csv(
        settings='group_by = "site"\nvalue = "value"', grouping="group by site"
    ),
    "gzipped": Csv(name="readings.csv.gz"),
}


def readings(number, form):
    """Yield items, which are the same on every run."""
    chance = random.Random(1)
    seconds = [chance.randrange(SPAN_SECONDS) for _ in range(number)]
    for second in sorted(seconds) if form.is_sorted else seconds:
        moment = FIRST + timedelta(seconds=second)
        value = round(chance.uniform(-20, 40), 2)
        yield {"at": form.spell(moment), "site": chance.choice(SITES), "value": value}


def write_csv(form, rows):
    """Write the file and its seed."""
    opened = partial(gzip.open, compresslevel=1) if form.name.endswith(".gz") else open
    with opened(form.name, "wt", encoding="utf-8", newline="") as file:
        file.write(form.top + form.line.format(at="at", site="site", value="value"))
        for number, item in enumerate(readings(rows, form), 1):
            if form.odd_dates and number % 5000 == 0:
                item["at"] = form.odd_dates[number % len(form.odd_dates)]
            file.write(form.line.format_map(item))
    Path("bestbefore.toml").write_text(SEED.format(f'table = "{form.name}"', form.settings))


def beside(peer, records, rounds):
    """Return the CPU milliseconds of `run` and of a peer's program, if `run` read every record."""

    def ours():
        forget()
        call([COMMAND, "run", "--strict"])

    times = medians(
        ours, partial(call, [sys.executable, "-c", peer]), rounds=rounds, clock=cpu_seconds
    )
    meta = load_config().status().facts["readings"].meta
    assert meta.record_count == records, meta
    assert abs(meta.newest_item_at / 1000 - FIRST.timestamp() - SPAN_SECONDS) < 4 * 86_400, meta
    return times


def beside_duckdb(work, form, rounds=3):
    write_csv(form, ROWS)
    return Figure(work, *beside(DUCKDB.format(form.name, form.grouping), ROWS, rounds), "ms", 2.5)


def large_csv():
    yield beside_duckdb("Judging a million rows, beside DuckDB", Csv(), rounds=5)


def other_csvs():
    for name, form in SPELLINGS.items():
        yield beside_duckdb(f"A CSV of a million {name}", form)
    for name, form in AS_SAVED.items():
        yield beside_duckdb(f"A CSV of a million instants, {name}", form)


def large_json():
    Path("bestbefore.toml").write_text(SEED.format('json = "readings.json"', 'items = "items"'))
    Path("readings.json").write_text(json.dumps({"items": list(readings(ITEMS, Csv()))}))
    yield Figure("Judging 200,000 items, beside `json.load`", *beside(JSON_LOAD, ITEMS, 7), "ms", 3)
