"""Tables whose first rows have no date, such as orders that are listed before they are settled."""

import random

import pytest

from tests.sources.test_table_faults import read
from tests.support import end_of

OLDER = "2026-01-03,7\n2026-01-02,8\n2026-01-01,9\n"
NO_DATES = ["", "n/a", "TBD", "-", "pending"]


@pytest.mark.parametrize("no_date", NO_DATES)
@pytest.mark.parametrize("title", ["", "Orders\n", "2026-03-01\n", "Made,2026-03-01\n"])
def test_every_row_under_a_named_header_counts(title, no_date):
    chance = random.Random(f"{title}{no_date}")
    for _ in range(20):
        dates = [f"2026-01-{day:02}" for day in range(1, 6)]
        cells = chance.sample(dates + [no_date] * 6, 11)
        content = title + "settled,note\n" + "".join(f"{text},an order\n" for text in cells)
        assert sorted(row["settled"] for row in read(content, date="settled").data) == sorted(cells)


@pytest.mark.parametrize("no_date", ["", "n/a", "TBD"])
@pytest.mark.parametrize("header", ["", ",amount\n", "2026-03-01\n,amount\n"])
def test_a_column_given_by_position_keeps_a_date_among_gaps(header, no_date):
    content = f"{header}{no_date},1\n2026-01-09,2\n{no_date},3\n{OLDER}"
    assert read(content, date=1).content.dates.usable() == 4


@pytest.mark.parametrize(
    "above",
    [
        "2026-03-01\n,1\n",
        "2026-03-01,Report\n,1\n",
        "2026-03-01,14\n,amount\n",
        "2026-03-01,14\nTenor,10\n",
    ],
)
def test_a_date_above_the_header_is_still_the_files_own(above):
    assert read(above + OLDER, date=1).records == 3


@pytest.mark.parametrize("no_date", NO_DATES)
@pytest.mark.parametrize("heading", ["date", "settled"])
@pytest.mark.parametrize("top", ["{0},1\n{0},2\n{0},3\n2026-01-09,4\n", "2026-01-09,1\n{0},2\n"])
def test_probe_finds_the_header_above_rows_without_a_date(look, top, heading, no_date):
    found = look(f"Orders\n{heading},amount\n{top.format(no_date)}{OLDER}")
    assert (found.settings["date"], found.settings["value"]) == (heading, "amount")
    assert (found.dated, found.newest) == (4, end_of("2026-01-09"))


@pytest.mark.parametrize("no_date", [*NO_DATES, "0000-00-00"])
@pytest.mark.parametrize("beside", ["Bern", "12.5"])
def test_probe_finds_the_header_above_dated_and_undated_rows_in_turn(look, no_date, beside):
    days = [f'"Friday, January {day}, 2026"' for day in (30, 23, 16, 9, 2)]
    cells = [no_date, days[0], no_date, days[1], no_date, *days[2:]]
    found = look("settled,note\n" + "".join(f"{text},{beside}\n" for text in cells))
    assert (found.settings["date"], found.dated, found.records) == ("settled", 5, 8)


@pytest.mark.parametrize("no_date", ["pending", "0000-00-00"])
def test_probe_finds_a_column_named_date_that_mostly_holds_one_placeholder(look, no_date):
    found = look(f"date,amount\n{OLDER}" + f"{no_date},5\n" * 6)
    assert (found.settings.get("date"), found.dated, found.records) == ("date", 3, 9)


@pytest.mark.parametrize("title", ["", "Yields\n", "Source,the bank\n"])
def test_probe_keeps_a_header_of_numbers(look, title):
    found = look(f"{title}Date,10\n{OLDER}")
    assert (found.settings["date"], found.records) == ("Date", 3)


@pytest.mark.parametrize("title", ["", "Yields\n"])
def test_probe_keeps_a_header_of_numbers_that_names_no_date(look, title):
    assert look(f"{title}Tenor,10\n{OLDER}").settings["date"] == "Tenor"


def test_a_title_that_gives_the_files_date_is_not_the_header():
    rows = read(f"Date,2026-03-01\nDate,amount\n{OLDER}", date="Date").data
    assert rows[0] == {"Date": "2026-01-03", "amount": "7"}
