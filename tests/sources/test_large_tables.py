"""Each way of dealing with many cells at once gives what going through them one by one gives."""

import csv
import json
from io import StringIO
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bestbefore.data import arrays
from bestbefore.data.cells import DateCells, is_figure, is_gap
from bestbefore.data.date_column import DateColumn, Dated
from bestbefore.dates.moments import to_ms, zone
from bestbefore.dates.parser import DateParser
from bestbefore.fetch.formats import parse_json
from bestbefore.sources.table.plain_text import split_evenly
from tests.support import NOW
from tests.support.reading import read_as
from tests.support.spellings import SPELLINGS, made_up_dates

CELLS = ["1.5", "-2", "", "a b", " x ", '"q"', '"a,b"', '""', '"1;2"']
ODD_CELLS = ['"a\nb"', '"a""b"', 'a"b', ' "a"', '"a" ', '"', "\r", '"a"b', "\n", '","', '"\r\n"']


def test_regular_lines_are_split_as_csv_reads_them():
    chance, split = Random(1), 0
    for _ in range(4000):
        mark, end = chance.choice(",;\t"), chance.choice(["\n", "\r\n"])
        width, cells = chance.randint(1, 4), CELLS + chance.sample(ODD_CELLS, chance.randint(0, 2))
        widths = [width + (chance.random() < 0.05) for _ in range(chance.randint(1, 4))]
        lines = "".join(mark.join(chance.choices(cells, k=own)) + end for own in widths)
        if block := split_evenly(lines, mark):
            split += 1
            reader = csv.reader(StringIO(lines, newline=""), delimiter=mark, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in reader]
            assert block.rows(range(len(block))) == list(filter(any, rows)), lines
    assert split > 1300


def test_gaps_are_found_alike_in_a_column():
    chance = Random(1)
    pieces = [
        *"00012-.:x( )[]/#$\n",
        "n",
        "a",
        "N/A",
        "none",
        "null",
        "tbd",
        "div/0!",
        "EUR",
        "word",
    ]
    cells = ["".join(chance.choices(pieces, k=chance.randint(0, 6))) for _ in range(18_000)]
    texts = list(map(str.strip, cells))
    assert arrays.with_values(cells).to_pylist() == [not is_gap(text) for text in texts]
    assert arrays.with_figures(cells).to_pylist() == list(map(is_figure, texts))


@pytest.mark.parametrize("width", [1, 2])
def test_dates_are_made_alike_from_whole_columns(width, monkeypatch):
    """Some cells take their year from the row above, which may be in the batch before."""
    monkeypatch.setattr(arrays, "LONG_ROWS", 0)
    chance = Random(width)
    cells = [
        *("", "2024", "2024.0", "2024 Q1", "Q2", "Q3", "Jan 2024", "Feb", "2024/ 1.", "2.", "3"),
        *("2024-01-31", "2024-01", "31.01.2024", "45000", "45000.5", "2024/ 1- 3.", "4- 6."),
        *("2024-01-31T10:00Z", "1700000000", "202401", "2024 Jan", "5 Jan 2024", "Total", "2024M1"),
        *(" 2024-01-31", "2024-01-31\xa0", " Q2 ", " "),
    ]
    for _ in range(1000):
        rows = [chance.choices(cells, k=width) for _ in range(6)]
        singly, together = (
            DateCells(list(range(width)), ["year", "qtr"], None, True) for _ in range(2)
        )
        cut = chance.randint(1, 5)
        batches = (list(zip(*some, strict=True)) for some in (rows[:cut], rows[cut:]))
        texts = [t for columns in batches for t in arrays.dates_in(together, columns).to_pylist()]
        assert texts == [singly.text(list(map(str.strip, row))) for row in rows], rows


def summaries(column):
    return column.readings({}, day_first_before=True), column.latest(100)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_has_the_dates_and_the_count_of_its_rows(spelling):
    chance = Random(spelling)
    is_grouped = chance.random() < 0.5
    rows = [
        (chance.choice("ab"), str(date), chance.choice(["1.5", "-2", "3", ""]))
        for date in made_up_dates(chance, spelling, 9000)
    ]
    csv.writer(
        text := StringIO(),
        delimiter=chance.choice(",;\t"),
        quoting=chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        lineterminator=chance.choice(["\n", "\r\n"]),
    ).writerows([("Readings",), ("site", "at", "value"), *rows])
    settings = {"date": "at", "value": "value", "timezone": "Europe/Paris", "keep_data": False}
    found = read_as(
        "table", text.getvalue(), **settings | ({"group_by": "site"} if is_grouped else {})
    )
    parser = DateParser(zone("Europe/Paris"))
    one_by_one = DateColumn(parser, to_ms(NOW))
    one_by_one.extend(
        Dated(date, site if is_grouped else "") for site, date, value in rows if value
    )
    assert found.records == sum(bool(value) for _, _, value in rows)
    assert summaries(found.content.dates) == summaries(one_by_one)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@settings(max_examples=200)
@given(JSON, st.booleans())
def test_json_is_parsed_as_the_standard_library_parses_it(value, is_ascii):
    text = json.dumps([value, 10**30], ensure_ascii=is_ascii)
    assert repr(parse_json(text)) == repr(json.loads(text))
