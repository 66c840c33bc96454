from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bestbefore import read_date
from tests.support import NOW, Upstream, at, dated_seed, end_of, ms

MOMENT = "2024-07-05T14:30:00Z"


@pytest.mark.parametrize(
    "spelling",
    [
        *(MOMENT, "2024-07-05 14:30", "2024-07-05T16:30:00+02:00", "20240705T143000Z"),
        *("2024-07-05t14:30:00z", "2024-07-05 14:30:00 UTC", "2024-07-05 10:30:00 -0400"),
        *("Fri, 05 Jul 2024 14:30:00 GMT", "5 Jul 2024 10:30 EDT", "Fri Jul 5 14:30:00 2024"),
        *("July 5th, 2024 at 2:30 PM", "Fri, 5 Jul 24 16:30:00 +0200 (CEST)", "20240705143000"),
        "Fri Jul 05 2024 16:30:00 GMT+0200 (Central European Summer Time)",
        *("ven, 05 lug 2024 16:30:00 +0200", "Sex, 05 Jul 2024 11:30:00 -0300"),
        *("5 juillet 2024 à 14h30", "5. Juli 2024, 14:30 Uhr", "5 июля 2024 17:30 MSK"),
        *("2024年7月5日 23:30 JST", "5 de julio de 2024 14:30", "2024/07/05 14:30"),
        *(1720189800, 1720189800000, 1720189800000000, 1720189800000000000, 1720189800.0),
        *("1720189800", "/Date(1720189800000)/", at(MOMENT), datetime(2024, 7, 5, 14, 30)),
    ],
)
def test_instants(spelling):
    assert read_date(spelling) == ms(MOMENT)


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-07-25",
        "25/07/2024",
        "7/25/2024",
        "25.07.24",
        "25-Jul-2024",
        20240725,
        date(2024, 7, 25),
    ],
)
def test_a_day_counts_from_its_last_millisecond(spelling):
    assert read_date(spelling) == end_of("2024-07-25")


def test_a_weekday_is_not_taken_for_a_month():
    assert read_date("mar, 15 nov 2022") == end_of("2022-11-15")
    assert read_date("mar, 15 mar 2022") == end_of("2022-03-15")


@pytest.mark.parametrize(
    "value",
    [
        *(None, "", "n/a", True, 0, -5, 42, float("nan"), float("inf"), [], {}, "2024-02-30"),
        *("1970-01-01", "1970-01-01T00:00:00Z", "Mon, 01 Jan 0001 00:00:00 +0000", "9999-12-31"),
        *("yesterday", "now", "2 days ago", "hace 2 días", "14:30", "July 5", "Friday", "12.5"),
    ],
)
def test_nothing_is_filled_in_from_today(value):
    assert read_date(value) is None


@given(st.text("0123456789-/:. TZ+JanmarQWM,", max_size=30) | st.text() | st.floats())
def test_no_value_breaks_a_run(value):
    stamp = dated_seed(Upstream()).date_parser.read(value)
    assert stamp is None or isinstance(stamp, tuple)


@pytest.mark.parametrize(
    ("dates", "settings", "newest"),
    [
        (["03/04/2026", "25/03/2026"], {}, "2026-04-03"),
        (["03/04/2026", "02/25/2026"], {}, "2026-03-04"),
        (["03/04/2026"], {"date_format": "%d/%m/%Y"}, "2026-04-03"),
        (["04/04/2026"], {}, "2026-04-04"),
    ],
)
def test_the_column_decides_the_order(run, check, dates, settings, newest):
    run(seed := dated_seed(Upstream(dates), **settings))
    assert check(seed)["newestItemAt"] == end_of(newest)


@pytest.mark.parametrize("dates", [["03/04/2026", "02/01/2026"], ["25/03/2026", "03/25/2026"]])
def test_a_column_that_cannot_decide_asks_for_the_format(run, dates):
    result = run(dated_seed(Upstream(dates)))
    assert result.outcome == "failed"
    assert "date_format" in result.error


def test_an_order_once_decided_settles_a_later_tie(run, check):
    upstream = Upstream(["25/03/2026"])
    run(seed := dated_seed(upstream))
    upstream.answer = ["03/04/2026"]
    run(seed)
    assert check(seed)["newestItemAt"] == end_of("2026-04-03")


def test_dates_without_a_zone_are_in_the_seeds(run, check):
    run(seed := dated_seed(Upstream(["2026-05-01 09:00"]), timezone="Asia/Tokyo"))
    assert check(seed)["newestItemAt"] == ms("2026-05-01T00:00")


def test_a_day_in_progress_follows_the_clock_to_its_end(run, check, clock):
    run(seed := dated_seed(Upstream(["2026-05-04"])))
    assert check(seed)["newestItemAt"] == ms(NOW)
    clock.advance(days=3)
    run(seed)
    assert check(seed)["newestItemAt"] == end_of("2026-05-04")


def test_future_rows_of_a_frozen_file_do_not_ripen(run, check, clock, caplog):
    run(seed := dated_seed(Upstream(["2026-05-01", "2026-05-20", None])))
    assert "left out 2 dates (1 missing, 1 in the future)" in caplog.text
    clock.advance(days=17)
    run(seed)
    assert check(seed)["newestItemAt"] == end_of("2026-05-01")


def test_a_date_stored_by_a_clock_that_ran_ahead_is_replaced(run, check, clock):
    clock.advance(days=30)
    run(seed := dated_seed(Upstream(["2026-05-01", "2026-05-20"])))
    clock.now = NOW
    assert check(seed)["contentAgeMin"] is None
    run(seed)
    assert check(seed)["newestItemAt"] == end_of("2026-05-01")


@pytest.mark.parametrize(("zone", "utc"), [("PKT", "05:00"), ("WIB", "03:00"), ("IST", "04:30")])
def test_an_eastern_zone_is_not_taken_for_a_later_time(zone, utc):
    assert read_date(f"Fri, 01 May 2026 10:00:00 {zone}") == ms(f"2026-05-01T{utc}")
