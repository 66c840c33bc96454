"""Many plain dates are read by fast paths. Each `Dated` is read by the general one."""

from random import Random

import pytest

from bestbefore.data import date_column, sieve
from bestbefore.data.arrays import strings
from bestbefore.data.date_column import DateColumn, Dated
from bestbefore.dates.moments import to_ms, zone
from bestbefore.dates.parser import DateParser
from bestbefore.dates.periods import instant
from tests.support import NOW
from tests.support.spellings import INSTANTS, SPELLINGS, made_up_dates

PARSERS = [
    DateParser(),
    DateParser(zone("Europe/Paris")),
    DateParser(zone("America/St_Johns")),
    DateParser(period="month"),
    DateParser(format="%d/%m/%Y"),
    DateParser(format="%Y-%d-%m %H:%M:%S"),
]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(date_column, "_FEW_DATES", 200)
    monkeypatch.setattr(sieve, "_HELD_ROWS", 2000)
    monkeypatch.setattr(sieve, "_HELD_KEYS", 2000)


def all_that_is_told(dates, parser):
    column = DateColumn(parser, to_ms(NOW))
    column.extend(dates)
    summaries = column.readings({}, day_first_before=True)
    return summaries, column.usable(), column.left_out(), column.warnings(), column.latest(100)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_column_comes_to_the_same_by_either_path(spelling):
    chance = Random(spelling)
    for number, parser in [(9000, chance.choice(PARSERS[:3])), *((400, one) for one in PARSERS)]:
        dates = made_up_dates(chance, spelling, number)
        assert all_that_is_told(dates, parser) == all_that_is_told(map(Dated, dates), parser)


def test_parts_come_to_the_same_by_either_path():
    chance = Random(1)
    parts = {name: made_up_dates(chance, name, 300) for name in SPELLINGS}
    parts |= {"empty": [], "mixed": [NOW, None, True, *parts["utc"]], "equal": [2024, 2024.0] * 150}
    one_by_one = {name: list(map(Dated, dates)) for name, dates in parts.items()}
    assert all_that_is_told(parts, DateParser()) == all_that_is_told(one_by_one, DateParser())


@pytest.mark.parametrize("spelling", INSTANTS)
def test_an_instant_with_any_digits_is_read_as_the_parser_reads_it_or_left_to_it(spelling):
    chance, trusted = Random(spelling), 0
    example = str(SPELLINGS[spelling](NOW.replace(second=7, microsecond=123_456)))
    texts = [
        "".join(
            chance.choice("0123456789") if char.isdigit() and chance.random() < 0.2 else char
            for char in example
        )
        for _ in range(1000)
    ]
    for parser in PARSERS:
        found = sieve.Sieve(DateColumn(parser, 0), 0).instants(strings(texts)).to_pylist()
        for text, ms in zip(texts, found, strict=True):
            if ms is not None:
                trusted += 1
                assert parser.read(text) == instant(ms), text
    assert trusted > 300


def test_a_bare_day_is_read_as_one_that_follows_a_weekday():
    chance = Random(1)
    for _ in range(1000):
        day, month, year = chance.randint(0, 32), chance.randint(0, 13), chance.randint(1960, 2600)
        numbers = chance.choice([(day, month, year), (month, day, year), (year, month, day)])
        text = chance.choice("-/.").join(f"{n:0{chance.randint(1, 2)}}" for n in numbers)
        assert DateParser().read(text) == DateParser().read(f"Monday, {text}"), text
