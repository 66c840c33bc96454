import pytest

from bestbefore import read_date
from tests.support import Upstream, dated_seed, end_of, ms

ENDS = {
    "2024-12-31": "2024|2024 (P)|2024 [YR2024]|2024*|YR2024|2024/25|2024-2025|2024年|2024.0",
    "2024-09-30": "2024-Q3|2024Q3|2024 Q3|Q3 2024|3Q24|q3-2024|3rd quarter 2024|Jul-Sep 2024",
    "2024-07-31": "2024-07|2024M07|2024 M7|Jul 2024|2024 JUL|Jul-24|07/2024|202407|juillet 2024",
    "2024-02-29": "2024-02|February, 2024|2024年2月|2024.02|2024M02D29",
    "2024-08-04": "2024-W31|2024W31|Week 31, 2024|2024-W31-7",
    "2021-01-03": "2020-W53",
    "2024-06-30": "2024H1|H1 2024|2024-S1",
}


@pytest.mark.parametrize(
    ("label", "end"), [(label, end) for end, labels in ENDS.items() for label in labels.split("|")]
)
def test_a_period_counts_from_its_end(label, end):
    assert read_date(label) == end_of(end)


@pytest.mark.parametrize(
    "label", ["2024-Q5", "2024M13", "2024-W54", "Jul 24", "Q3", "Total 2024", "*" * 90 + "x"]
)
def test_what_is_no_period(label):
    assert read_date(label) is None


@pytest.mark.parametrize(
    ("period", "end"),
    [("week", "2024-07-07"), ("month", "2024-07-31"), ("Quarter", "2024-09-30")],
)
@pytest.mark.parametrize("first_day", ["2024-07-01", "2024-07-01T00:00:00+02:00"])
def test_first_days_stand_for_their_periods(run, check, period, end, first_day):
    seed = dated_seed(Upstream([first_day]), period=period)
    run(seed)
    assert check(seed)["newestItemAt"] == end_of(end)


def test_a_running_year_counts_as_its_first_fetch_and_never_ripens(run, check, clock):
    seed, first = dated_seed(Upstream(["2025", "2026", "2027"])), ms(clock())
    for days in (0, 210, 180):
        clock.advance(days=days)
        run(seed)
        assert check(seed)["newestItemAt"] == first
