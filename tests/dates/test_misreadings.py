import pytest

from bestbefore import Budget, health, read_date
from bestbefore.data.date_column import Dated
from bestbefore.dates.words import briefly_both, sentence
from bestbefore.errors import nearest
from tests.support import Upstream, at, dated_seed, end_of, ms


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("จ., 07 มี.ค. 2005 09:15:00 +0000", "2005-03-07T09:15"),
        ("๗ มีนาคม พ.ศ. ๒๕๔๘ 09:15", "2005-03-07T09:15"),
        ("2567-07-05T14:30:00+07:00", "2024-07-05T07:30"),
        ("٢٠٢٤-٠٧-٠٥T١٤:٣٠:٠٠Z", "2024-07-05T14:30"),  # noqa: RUF001
        ("Thứ 6, ngày 5 tháng 7 năm 2024 14:30", "2024-07-05T14:30"),
        ("5 de julio de 2024, 2:30 p. m.", "2024-07-05T14:30"),
        ("2024-12-31T24:00:00", "2025-01-01T00:00"),
        ("31/12/2024 24:00 +0100", "2024-12-31T23:00"),
        ("2024-12-31 00:24:00", "2024-12-31T00:24"),
        ("5 Jul 2024 09:00 MEST", "2024-07-05T07:00"),
        ("5 Jul 2024 09:00 (JST)", "2024-07-05T00:00"),
        ("5. Juli 2024, 09:00 Uhr MESZ", "2024-07-05T07:00"),
        ("July 5, 2024 9:00 AM ET", "2024-07-05T13:00"),
        ("January 5, 2024 9:00 AM ET", "2024-01-05T14:00"),
    ],
)
def test_instants(text, utc):
    assert read_date(text) == ms(utc)


@pytest.mark.parametrize(
    ("text", "day"),
    [
        *(("R7.6.11", "2025-06-11"), ("令和元年5月1日", "2019-05-01")),
        *(("H31.4.30", "2019-04-30"), ("25年6月11日", "2025-06-11")),
        *(("2024年1-3月", "2024-03-31"), ("2024-07-05+02:00", "2024-07-05")),
        ("Jan-Mar 2024", "2024-03-31"),
        *(("tháng 1 năm 2024", "2024-01-31"), ("Tháng 11/2024", "2024-11-30")),
        ("5 كانون الثاني 2024", "2024-01-05"),
    ],
)
def test_days_and_periods(text, day):
    assert read_date(text) == end_of(day)


@pytest.mark.parametrize(
    "text",
    [
        *("2024/ 1- 3.", "1-3/2024", "5 Jul 2024 14:00-16:00", "5 Jul 2024 9:00-11:00"),
        *("2024-07-05 10:00-12:00", "05.07.2024 10:00-10:30 Uhr", "5 Jul 2024 9:00am-11:00am"),
        *("1 Mar - Apr 2024", "Mar 1 - Apr 2024", "Mar - Apr 5, 2024", "Mar 2023 - Apr 24"),
        *("1 mar-abr 2024", "Mar/Apr 5 2024", "1 mar abr 2024"),
    ],
)
def test_a_range_is_not_read_as_something_else(text):
    assert read_date(text) is None


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("2024-07-05T03:00-05:00", {}),
        ("2024-07-05 03:00:00-05:00", {}),
        ("5 Jul 2024 03:00 -05:00", {}),
        ("2024-07-05 04:00-04:00", {}),
        ("2024-07-05 00:00-08:00", {}),
        ("2024-07-05 03:00-05:00", {"date_format": "%Y-%m-%d %H:%M%z"}),
    ],
)
def test_an_offset_is_no_range(text, settings):
    assert read_date(text, **settings) == ms("2024-07-05T08:00")


@pytest.mark.parametrize(
    "text", ["mar 05-nov-2024", "mar., nov. 5, 2024", "Di, 2024-11-05", "Ma 2024-11-05"]
)
def test_a_weekday_is_no_range_and_no_month(text):
    assert read_date(text) == end_of("2024-11-05")


@pytest.mark.parametrize(
    "text",
    [
        *("Est 2024", "Win 2024", "2024 NaN", "OK 2024", "No. 12/2024", "Can 10, 2024"),
    ],
)
def test_a_short_word_is_not_taken_for_a_rare_name_of_a_month(text):
    assert read_date(text) is None


@pytest.mark.parametrize("text", ["31 Est 2024", "31. VIII. 2024", "2024. VIII. 31.", "Awst 2024"])
def test_a_rare_name_is_read_where_nothing_else_could_stand(text):
    assert read_date(text) == end_of("2024-08-31")


@pytest.mark.parametrize(
    ("dates", "settings", "newest", "advice"),
    [
        (["25-06-11"], {}, "2011-06-25", '"%y-%m-%d"'),
        (["04-04-25", "24-12-24 10:00"], {}, "2025-04-04", '"%y-%m-%d"'),
        (["25-06-24", "31-05-24"], {}, "2024-06-25", None),
        (["2024 II", "2024 III"], {}, "2024-03-31", '"quarter"'),
        (["2024 II", "III/2024"], {"period": "quarter"}, "2024-09-30", None),
        (["II 2024"], {"period": "month"}, "2024-02-29", None),
        (["III 2024", "VIII.2023"], {}, "2024-03-31", None),
    ],
)
def test_another_meaning_is_a_warning_unless_it_is_ruled_out(
    run, check, dates, settings, newest, advice
):
    run(seed := dated_seed(Upstream(dates), **settings))
    warnings = check(seed).get("warnings", [])
    assert check(seed)["newestItemAt"] == end_of(newest)
    assert [advice in warning for warning in warnings] == ([True] if advice else [])
    assert check(seed)["cause"] == ("fetch" if advice else "publisher")


def test_a_single_date_is_read_as_the_first_release_read_it():
    assert read_date("Mas 17, 2024") == end_of("2024-03-17")  # Zulu
    assert read_date("31-05-24") == read_date("V 2024") == end_of("2024-05-31")


@pytest.mark.parametrize(
    ("dates", "settings"),
    [
        (["25-06-11"], {"date_format": "%y-%m-%d"}),
        (["25-06-11", "24-12-26 10:00"], {"date_format": "%y-%m-%d"}),
        (["11-06-25"], {"date_format": "%d-%m-%y"}),
        (["06-11-25", "05-31-25"], {}),
    ],
)
def test_a_format_or_the_column_places_a_short_year(run, check, dates, settings):
    run(seed := dated_seed(Upstream(dates), **settings))
    assert (check(seed)["newestItemAt"], "warnings" in check(seed)) == (end_of("2025-06-11"), False)
    assert None not in [read_date(date, **settings) for date in dates if settings]


@pytest.mark.parametrize(
    ("name", "zone", "utc"),
    [("CST", "Asia/Shanghai", "01:00"), ("CST", "UTC", "15:00"), ("IST", "Europe/Dublin", "08:00")],
)
def test_an_abbreviation_of_the_seeds_zone_means_that_zone(name, zone, utc):
    assert read_date(f"5 Jul 2024 09:00 {name}", timezone=zone) == ms(f"2024-07-05T{utc}")


@pytest.mark.parametrize(
    ("date", "quoted"), [("1 May 2026 09:00 XYZT", "'XYZT' is unknown"), ("soon", "'soon'")]
)
def test_what_could_not_be_read_is_named(run, check, date, quoted):
    run(seed := dated_seed(Upstream([date])))
    assert quoted in check(seed)["warnings"][0]


@pytest.mark.parametrize("date", ["4/12/20 23:18", "04.12.2020 11:18 PM", "Sun 4-12-20 23:18 UTC"])
def test_the_offered_format_reads_the_value(run, date):
    month_first = run(dated_seed(Upstream([date]))).error.split('"')[3]
    assert read_date(date, date_format=month_first) == ms("2020-04-12T23:18")


def test_a_day_first_feed_keeps_its_dates(run, check):
    items = [Dated("03/04/2026", item="a"), Dated("20/03/2026", item="b")]
    seed = dated_seed(Upstream(items), content_dates=lambda _: items)
    for _ in range(2):
        run(seed)
        assert check(seed)["newestItemAt"] == end_of("2026-04-03")


@pytest.mark.parametrize("flipped", [["01/12/2026"], ["01/13/2026", "01/12/2026"]])
def test_a_flipped_order_is_refused(run, check, clock, flipped):
    clock.now = at("2026-12-25")
    run(seed := dated_seed(upstream := Upstream(["13/01/2026", "12/01/2026"])))
    upstream.answer = flipped
    assert "used to come first" in run(seed).error
    assert check(seed)["newestItemAt"] == end_of("2026-01-13")


def test_a_daily_date_in_one_order_is_never_refused(run, clock):
    clock.now = at("2026-01-20T12:00")
    seed = dated_seed(upstream := Upstream())
    for _ in range(110):
        upstream.answer = [f"{clock.now:%d/%m/%Y}"]
        assert run(seed).outcome == "published"
        clock.advance(days=1)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        *(("2026-01-05", "2026"), ("2026-01-01", "2026-Q1"), ("2026-01-05T09:00Z", "2026-01-05")),
        *(("2025", "2025-12-31"), ("2026-03", "2026-03-31")),
    ],
)
def test_another_precision_is_no_fresher_and_no_advance(run, check, clock, before, after):
    run(seed := dated_seed(upstream := Upstream([before]), max_silence="2d"))
    newest = check(seed)["newestItemAt"]
    upstream.answer = [after]
    for days in (1, 2):
        clock.advance(days=1)
        run(seed)
        assert (check(seed)["newestItemAt"], check(seed)["silenceMin"]) == (newest, days * 1440)


@pytest.mark.parametrize("name", ["DE-Augsburg", "de-augsburg", "gb-eng"])
def test_a_region_in_any_case(name):
    budget = Budget.parse("1bd", calendar=name)
    assert budget.deadline(at("2025-04-17T12:00")) == at("2025-04-22T12:00")


@pytest.mark.parametrize(
    ("typed", "meant"), [("auth", None), ("html", None), ("ulr", "url"), ("evry", "every")]
)
def test_a_hint_names_only_what_is_near(typed, meant):
    hint = nearest(typed, ["date", "ttl", "url", "every"])
    assert hint == (f"did you mean {meant!r}?" if meant else "known: date, every, ttl, url")


def test_the_oldest_content_is_listed_first(run, store, clock):
    days = {"a": "2025-05-01", "b": "2023-01-01", "c": "2025-03-01"}
    seeds = [dated_seed(Upstream([day]), name) for name, day in days.items()]
    for seed in seeds:
        run(seed)
    report = health(seeds, store=store, at=clock())
    assert [name for name, _ in report.worst_first()] == ["b", "c", "a"]


def test_words():
    assert briefly_both(62 * 60, 60 * 60) == ("62h", "60h")
    assert briefly_both(60 * 60 + 5, 60 * 60) == ("over 2d", "2d")
    assert (sentence("did you mean 'x'?"), sentence("no")) == ("did you mean 'x'?", "no.")
