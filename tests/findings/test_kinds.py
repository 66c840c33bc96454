"""Each way to break a release is held, and each innocent change is published."""

import csv
import random
from datetime import timedelta
from email.utils import format_datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bestbefore import open_store
from bestbefore.model.declaration import FINDING_KINDS
from tests.support import NOW, Clock, rss
from tests.support.regions import SETTINGS, as_file, changed, daily, without
from tests.support.source import Source


def days_of(rows):
    return sorted({row["day"] for row in rows})


def is_newest(rows):
    return lambda row: row["day"] == rows[-1]["day"]


def some(chance, share):
    return lambda row: chance.random() < share


def with_a_hole(rows, chance):
    hole = days_of(rows)[(start := chance.randint(3, 12)) : start + chance.randint(2, 6)]
    return [row for row in rows if row["day"] not in hole]


BREAKS = [
    ("shrunk", lambda rows, _: rows[-len(rows) // 3 :]),
    ("shrunk", lambda rows, _: changed(rows, "region", lambda _: "region a")),
    ("lost", with_a_hole),
    ("lost", lambda rows, chance: [row for row in rows if chance.random() > 0.15]),
    ("lost", lambda rows, _: rows[len(rows) * 2 // 5 :]),
    ("lost", lambda rows, _: [row for row in rows if row["region"] != "region c"]),
    ("older", lambda rows, chance: [r for r in rows if r["day"] < days_of(rows)[-2]]),
    ("columns", lambda rows, _: without(rows, "total")),
    ("duplicates", lambda rows, chance: rows + chance.sample(rows, len(rows) // 10)),
    ("duplicates", lambda rows, _: rows + changed(rows[-40:], "cases", lambda n: n + 1)),
    ("blank", lambda rows, chance: changed(rows, "cases", lambda _: "", some(chance, 0.3))),
    ("blank", lambda rows, _: changed(rows, "cases", lambda _: "withheld")),
    ("zeros", lambda rows, chance: changed(rows, "cases", lambda _: 0, some(chance, 0.3))),
    ("zeros", lambda rows, _: changed(rows, "cases", lambda _: 0, is_newest(rows))),
    ("scale", lambda rows, _: changed(rows, "cases", lambda n: n * 10)),
    (
        "scale",
        lambda rows, _: changed(rows, "cases", lambda n: n / 1000, lambda r: "b" in r["region"]),
    ),
    ("fallen", lambda rows, _: changed(rows, "total", lambda n: n - 90, is_newest(rows))),
    (
        "fallen",
        lambda rows, _: changed(
            rows,
            "total",
            lambda n: n // 9,
            lambda r: is_newest(rows)(r) and r["region"] > "region h",
        ),
    ),
]
INNOCENT = {
    "nothing": lambda rows, _: rows,
    "a window rolls on": lambda rows, _: [r for r in rows if r["day"] > days_of(rows)[0]],
    "a category is renamed": lambda rows, _: changed(
        rows, "region", lambda name: name.replace(" c", " sea")
    ),
    "the newest period lacks rows": lambda rows, chance: rows[: -chance.randint(1, 9)],
    "the newest period is low": lambda rows, _: changed(
        rows, "cases", lambda n: n // 50, is_newest(rows)
    ),
    "a large jump": lambda rows, _: changed(rows, "cases", lambda n: n * 40, is_newest(rows)),
    "a large revision": lambda rows, chance: changed(
        rows, "cases", lambda n: round(n * chance.uniform(0.3, 3))
    ),
    "one series stands still": lambda rows, _: changed(
        rows, "cases", lambda _: 500, lambda row: row["region"] == "region b"
    ),
    "row order": lambda rows, chance: chance.sample(rows, len(rows)),
    "a mistyped figure": lambda rows, _: [rows[0] | {"cases": 10**7}, *rows[1:]],
    "a new column": lambda rows, _: [row | {"note": "x"} for row in rows],
    "a new series": lambda rows, _: rows + changed(rows[::50], "region", lambda _: "elsewhere"),
}
SHAPES = st.tuples(
    st.sampled_from(list(SETTINGS)), st.integers(25, 45), st.integers(10, 14), st.integers(0, 999)
)
quickly = settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])


def kinds(source):
    return [one.kind for one in source.status().checks["it"].findings or ()]


def second_release(folder, shape, change):
    """Return the outcome, the kinds found, and whether the first release is still served."""
    kind, days, regions, number = shape
    with open_store("sqlite:///:memory:") as store:
        it = Source(folder / "it", store, Clock(), kind, SETTINGS[kind])
        first = it.send(as_file(daily(-2, days, regions, number), kind)).data
        rows = change(daily(-1, days + 1, regions, number), random.Random(number))
        result = it.send(as_file(rows, kind))
        assert "could not" not in str(it.status().checks["it"].warnings)
        return result.outcome, kinds(it), it.data() == first


def test_every_kind_is_tried():
    assert {kind for kind, _ in BREAKS} | {"garbled"} == set(FINDING_KINDS)


@pytest.mark.parametrize(("kind", "change"), BREAKS)
@quickly
@given(shape=SHAPES)
def test_a_broken_release_is_held(tmp_path, kind, change, shape):
    outcome, found, is_kept = second_release(tmp_path, shape, change)
    assert (outcome, is_kept) == ("held", True)
    assert kind in found


@pytest.mark.parametrize("change", INNOCENT)
@quickly
@given(shape=SHAPES)
def test_an_innocent_change_is_published(tmp_path, change, shape):
    assert second_release(tmp_path, shape, INNOCENT[change]) == ("published", [], False)


@pytest.mark.parametrize(
    "garble",
    [
        lambda lines: [*lines[:90], "<<<<<<< HEAD", *lines[90:200], "=======", *lines[200:], ""],
        lambda lines: [*lines[:200], lines[0], *lines[200:], ""],
        lambda lines: [*lines[:-1], lines[-1][:-3]],
        lambda lines: [*lines[:-20], lines[-20][:-1]],
    ],
)
@pytest.mark.parametrize("date", ["day", None])
def test_a_garbled_table_is_held(source, garble, date):
    it = source("table", date=date)
    it.send(as_file(daily(-2)))
    lines = garble(as_file(daily(-1, 41)).splitlines())
    assert it.send("\n".join(lines)).outcome == "held"
    assert "garbled" in kinds(it)


@pytest.mark.parametrize("end", ["\n", ""])
def test_a_table_without_dates_that_breaks_off_is_held(source, end):
    lines = ["town,people", *(f"town {n},{12345 + n}" for n in range(1000))]
    it = source("table")
    it.send("\n".join(lines) + "\n")
    last = lines[600] if end else lines[600][:-3]
    assert it.send("\n".join([*lines[:600], last]) + end).outcome == "held"
    assert kinds(it) == ["garbled"]


def numbered(rows, name, start):
    return [{name: at} | row for at, row in enumerate(rows, start)]


def in_us_order(rows, padded):
    def spelled(day):
        year, month, day = day.split("-")
        return f"{month}/{day}/{year}" if padded else f"{int(month)}/{int(day)}/{year}"

    return changed(rows, "day", spelled)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (as_file, lambda rows: as_file(rows, quoting=csv.QUOTE_ALL)),
        (as_file, lambda rows: as_file(rows, delimiter=";").replace("\n", "\r\n")),
        (as_file, lambda rows: as_file(rows).rstrip()),
        (as_file, lambda rows: f"Cases by region\n\n{as_file(rows)}\nSource: the office\n"),
        (as_file, lambda rows: as_file(rows).replace("cases", "Cases")),
        (as_file, lambda rows: as_file(changed(rows, "total", "{:,}".format))),
        (lambda rows: as_file(in_us_order(rows, True)), lambda r: as_file(in_us_order(r, False))),
        (lambda rows: as_file(numbered(rows, "", 0)), as_file),
        (lambda rows: as_file(numbered(rows, "row", 1)), as_file),
        (
            lambda rows: as_file(numbered(rows, "n", 1)),
            lambda r: as_file(numbered(r[::-1], "n", 1)),
        ),
    ],
)
def test_another_spelling_is_published_without_a_word(source, before, after):
    it = source("table", date="day")
    assert it.send(before(daily(-2)), after(daily(-1))).outcome == "published"
    assert not it.status().checks["it"].warnings


@pytest.mark.parametrize(
    ("before", "after"),
    [("{n}000;0.5", "{n}.000;0,5"), ("{n},125;1", "{n},125;1,5")],
    ids=["points part thousands", "a comma turns out to be decimal"],
)
def test_how_one_column_writes_numbers_is_shown_by_another(source, before, after):
    it = source("table")
    lines = (
        ["town;a;b", *(f"t{n};{form.format(n=n)}" for n in range(1, 30))]
        for form in (before, after)
    )
    assert it.send(*map("\n".join, lines)).outcome == "published"


def feed(first, last):
    dates = {n: format_datetime(NOW - timedelta(hours=200 - n)) for n in range(first, last)}
    return rss(*((f"Story {n}", date) for n, date in reversed(dates.items())))


@quickly
@given(steps=st.lists(st.tuples(st.integers(0, 25), st.integers(6, 20)), min_size=6, max_size=6))
def test_a_rolling_feed_is_published(tmp_path, steps):
    with open_store("sqlite:///:memory:") as store:
        it, last = Source(tmp_path / "it", store, Clock(), "feed", {}), 30
        for more, length in steps:
            last += more + 10
            assert it.send(feed(last - length, last)).outcome == "published"


@settings(quickly, max_examples=15)
@given(number=st.integers(0, 9999), size=st.integers(1, 30), is_numbered=st.booleans())
def test_a_list_of_current_events_is_published(tmp_path, number, size, is_numbered):
    chance, fires, names = random.Random(number), [], iter(range(100, 999))
    with open_store("sqlite:///:memory:") as store:
        it = Source(tmp_path / "it", store, clock := Clock(), "json", {"date": "updated"})
        for turn in range(5):
            fires = [fire for fire in fires[:-1] if chance.random() > 0.25]  # and the newest closes
            for _ in range(chance.randint(not fires, 2) if turn else size):
                name = next(names)
                fire = {
                    "id": name if is_numbered else f"fire {name}",
                    "acres": chance.randint(1, 999),
                }
                fire["updated"] = clock.ago(minutes=chance.randint(0, 9 if turn else 9000))
                fires.append(fire | ({"shelter": "school"} if chance.random() < 0.3 else {}))
            fires.sort(key=lambda fire: fire["updated"])
            assert it.send(fires).outcome == "published", kinds(it)


@quickly
@given(winds=st.lists(st.sampled_from([0, 0.1, 90, None, "calm"]), min_size=5, max_size=5))
def test_a_single_live_reading_is_published(tmp_path, winds):
    with open_store("sqlite:///:memory:") as store:
        it = Source(tmp_path / "it", store, clock := Clock(), "json", {"date": "at"})
        for wind in winds:
            reading = {"at": clock.ago(), "station": "Hill", "wind": wind}
            assert it.send(reading | ({"gust": wind} if wind else {})).outcome == "published"


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (rss(("Temporarily unavailable", format_datetime(NOW))), "shrunk"),
        (feed(20, 30), "older"),
        (feed(30, 33), "older"),
    ],
)
def test_a_notice_or_an_old_mirror_does_not_replace_a_feed(source, answer, kind):
    it = source("feed")
    assert it.send(feed(30, 40), answer).outcome == "held"
    assert (kinds(it), len(it.data())) == ([kind], 10)


def test_dates_that_turn_unreadable_are_held(source):
    it = source("json", date="day")
    assert it.send(daily(-2), changed(daily(-1), "day", lambda _: "soon")).outcome == "held"
    assert "older" in kinds(it)


def test_one_lost_day_is_a_warning_that_names_it(source):
    it, rows = source("table", date="day"), daily(-1, 11)
    result = it.send(as_file(daily(-2, 10)), as_file(rows[:24] + rows[36:]))
    check = it.status().checks["it"]
    assert (result.outcome, check.status) == ("published", "OK")
    assert check.warnings == [f"12 of 120 rows are gone, of {rows[24]['day']}."]


def test_a_newest_day_that_is_always_zero_is_routine(source):
    it = source("table", date="day")
    for last in range(-5, 0):
        rows = daily(last, 40 + last)
        result = it.send(as_file(changed(rows, "cases", lambda _: 0, is_newest(rows))))
        assert result.outcome == "published"


def test_a_flag_that_is_cleared_is_no_zero(source):
    it = source("table", date="day")
    for rows in (daily(-2, 8), daily(-1, 8)):
        result = it.send(as_file([row | {"is_new": int(is_newest(rows)(row))} for row in rows]))
    assert result.outcome == "published"


def test_a_file_that_starts_afresh_each_month_loses_nothing(source):
    it = source("table", date="day")
    assert it.send(as_file(daily(-4, 30)), as_file(daily(-3, 1))).outcome == "published"


def test_what_a_source_does_routinely_is_no_finding(source):
    def sizes(*counts):
        it = source("json", source_version=str(counts))
        return it.send(*([{"name": f"shop {n}"} for n in range(count)] for count in counts)).outcome

    assert sizes(100, 99, 100, 98, 100, 45) == "held"
    assert sizes(100, 60, 100, 65, 100, 45) == "published"


def test_a_snapshot_of_running_totals_may_be_corrected_but_not_fall(source):
    def totals(day):
        return [{"town": f"town {n}", "count": 1000 + 10 * day + n} for n in range(20)]

    it = source("json")
    assert it.send(*map(totals, range(7)), totals(60), totals(8)).outcome == "published"
    assert it.send(totals(9), totals(2)).outcome == "held"
    assert kinds(it) == ["fallen"]


def test_a_mistyped_running_total_may_be_corrected(source):
    it, rows = source("table", date="day"), daily(-1, regions=1)
    mistyped = changed(rows, "total", lambda n: 2 * n, is_newest(rows))
    assert it.send(as_file(mistyped), as_file(rows)).outcome == "published"


def test_a_snapshot_may_turn_to_zeros_only_if_it_has_had_some(source):
    def gauges(*rain):
        return [{"gauge": f"gauge {n}", "mm": mm} for n, mm in enumerate(rain)]

    wet, dry = gauges(*range(1, 21)), gauges(*[0] * 20)
    assert source("json").send(wet, dry).outcome == "held"
    it = source("json", source_version="with a dry day")
    assert it.send(gauges(*[0, 4] * 10), wet, dry).outcome == "published"


def test_a_wide_table_is_judged_by_series_and_period(source):
    def wide(factor):
        lines = (
            f"land {n}," + ",".join(str(factor * (n + y % 3 + 1)) for y in range(9))
            for n in range(6)
        )
        return "\n".join(["land," + ",".join(map(str, range(2015, 2024))), *lines, ""])

    it = source("table", layout="wide")
    assert it.send(wide(1), wide(100)).outcome == "held"
    assert kinds(it) == ["scale"]


def test_what_a_transform_leaves_is_judged(source):
    it = source("json", date="day", transform=lambda rows: without(rows, "total"))
    assert it.send(daily(-3), without(daily(-2), "total")).outcome == "published"
    assert it.send(changed(daily(-1), "cases", lambda _: 0)).outcome == "held"


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("shrunk", daily(-1)[-60:]),
        ("lost", daily(-1, 26)),
        ("older", daily(-9)),
        ("columns", without(daily(-1), "total")),
    ],
)
@pytest.mark.parametrize("form", ["table", "json"])
def test_without_kept_data_counts_columns_and_dates_are_reported(source, form, kind, rows):
    it = source(form, **SETTINGS[form], keep_data=False)
    assert it.send(as_file(daily(-2), form), as_file(rows, form)).outcome == "published"
    assert kind in kinds(it)
    it.send(as_file(rows[::-1], form))
    assert kind in kinds(it)
    it.send(as_file(daily(0), form))
    assert it.status().checks["it"].status == "OK"


def test_a_rule_that_fails_keeps_nothing_out_and_says_so(source, monkeypatch):
    monkeypatch.setattr("bestbefore.data.findings.Comparison._older", lambda _: 1 / 0)
    it = source("json", date="day")
    assert it.send(daily(-2), daily(-1)).outcome == "published"
    assert "could not be checked" in it.status().checks["it"].warnings[0]


@pytest.mark.parametrize(
    ("kind", "change"),
    [("zeros", lambda _: 0), ("scale", lambda n: n * 100), ("blank", lambda _: ""), ("lost", None)],
)
def test_a_short_stretch_of_a_long_history_counts(source, kind, change):
    it, rows = source("table", date="day"), without(daily(-1, 1500, 1), "total")
    stretch = rows[-25:-5]
    broken = changed(stretch, "cases", change) if change else []
    assert it.send(as_file(rows[:-1]), as_file(rows[:-25] + broken + rows[-5:])).outcome == "held"
    assert kinds(it) == [kind]


def test_one_period_of_a_few_is_no_small_loss(source):
    it, rows = source("table", date="day"), daily(-1, 5)
    assert it.send(as_file(rows), as_file(rows[:24] + rows[36:])).outcome == "held"


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_new_period_in_another_unit_is_held(source, factor):
    it, rows = source("table", date="day"), daily(-1)
    rows = changed(rows, "cases", lambda n: n * factor, is_newest(rows))
    assert it.send(as_file(daily(-2)), as_file(rows)).outcome == "held"
    assert kinds(it) == ["scale"]


def test_a_forecast_may_change_its_mind(source):
    def forecast(dry_days):
        rows = daily(10, 10)
        return as_file(
            changed(rows, "cases", lambda _: 0, lambda row: row in rows[: 12 * dry_days])
        )

    it = source("table", date="day")
    assert it.send(forecast(2), forecast(5)).outcome == "published"
    assert it.send(as_file(changed(daily(10, 10), "total", lambda _: 0))).outcome == "held"


@pytest.mark.parametrize("first", [0, 3])
def test_counts_may_start_again_each_day(source, first):
    it = source("json")
    for hour in [*range(12, 24), *range(24), 0, 1]:
        it.clock.advance(minutes=50)
        rows = [{"site": f"site {n}", "today": first + hour * (50 + n)} for n in range(20)]
        assert it.send(rows).outcome == "published", hour


def test_totals_may_start_again_with_the_month(source):
    it, rows = source("table", date="day"), daily(-3, 25)
    rows = changed(rows, "total", lambda n: n // 60, is_newest(rows))
    assert it.send(as_file(rows[:-12]), as_file(rows)).outcome == "published"


def test_a_list_may_return_to_its_usual_length(source):
    it = source("json")
    lists = ([{"name": f"alert {n}"} for n in range(count)] for count in (14, 16, 15, 17, 65, 16))
    assert it.send(*lists).outcome == "published"


@pytest.mark.parametrize("before", [[1] * 20, [0, 5, 0, 2]])
def test_a_flag_or_a_short_list_may_turn_to_zeros(source, before):
    it = source("json")
    answers = (before, [0] * 16 + before[:4])
    lists = ([{"dock": f"dock {n}", "open": one} for n, one in enumerate(own)] for own in answers)
    assert it.send(*lists).outcome == "published"


def test_the_day_of_the_month_is_no_running_total(source):
    it = source("table", date="date")
    rows = [
        {"date": row["day"], "region": row["region"], "Day": row["day"][-2:], "n": row["cases"]}
        for row in daily(-3, 25)
    ]
    assert it.send(as_file(rows[:-12]), as_file(rows)).outcome == "published"
