"""Bodies that do not come from `shared` are made up from the APIs' docs."""

import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import httpx2
import pytest

from bestbefore import catalog
from bestbefore.catalog import fred
from tests.support import Reply, at, end_of, ms, rss, shared, stored

KEY = {"FRED_API_KEY": "0123456789", "FIRMS_API_KEY": "0123456789"}


@pytest.fixture
def gdp():
    return json.loads(shared("samples/worldbank/gdp_all_2020-2024.json").read_text())[1]


def page(rows, number=1, pages=1):
    return [{"page": number, "pages": pages}, rows]


def test_paging_and_a_last_year_of_nulls(built_in, publisher, run, check, gdp):
    rows = [row | {"value": None} if row["date"] == "2024" else row for row in gdp]
    publisher.routes = {f"&page={n}": page(rows[n - 1 :: 3], n, 3) for n in (1, 2, 3)}
    seed = built_in("power_losses")
    countries = run(seed).data["countries"]
    assert (countries["US"]["year"], "1W" in countries, len(publisher.requests)) == (2023, False, 3)
    assert check(seed)["newestItemAt"] == end_of("2023-12-31")


@pytest.mark.parametrize("name", ["power_losses", "low_carbon_generation"])
@pytest.mark.parametrize("rows", [400, 900])
def test_a_partial_reply_is_rejected(built_in, publisher, run, check, clock, gdp, name, rows):
    publisher.routes["/"] = page(gdp)
    seed = built_in(name)
    run(seed)
    clock.advance(days=1)
    publisher.routes["/"] = page(gdp[:rows])
    assert run(seed).outcome == "kept"
    assert (check(seed)["seedAgeMin"], check(seed)["newestItemAt"]) == (1440, end_of("2024-12-31"))


def test_a_frozen_outlook_does_not_advance_in_january(built_in, publisher, run, check, clock):
    publisher.routes["/"] = shared("samples/imf/apdreo_all.json")
    seed = built_in("imf_growth", "min_records = 30")
    for day in ("2025-11-09", "2026-01-02", "2027-01-02"):
        clock.now = at(day)
        assert run(seed).data["countries"]["JP"]["year"] == clock.now.year
        assert check(seed)["newestItemAt"] == end_of("2024-12-31")
        assert check(seed)["silenceMin"] == (clock() - at("2025-11-09")) / timedelta(minutes=1)
    publisher.routes["/"] = shared("samples/imf/whdreo_no_series_http200.json")
    assert "no series" in run(seed).error


def rates(day, codes=("JPY", "USD", "GBP")):
    currencies = {"id": "CURRENCY", "values": [{"id": c} for c in codes]}
    dimensions = {"series": [currencies], "observation": [{"values": [{"id": day}]}]}
    series = {str(n): {"observations": {"0": [n + 1]}} for n in range(len(codes))}
    answer = {"dataSets": [{"series": series}], "structure": {"dimensions": dimensions}}
    return httpx2.MockTransport(lambda request: httpx2.Response(200, json=answer))


def test_the_ecbs_real_publication_days_raise_no_alarm(run, check, clock):
    days = shared("histories/ecb-reference-rates.txt").read_text().split()
    seed = catalog.built_in("ecb_fx_rates").replace(max_stale="9d")
    for day in days:
        clock.now = datetime.fromisoformat(f"{day}T17:15").replace(tzinfo=ZoneInfo("Europe/Berlin"))
        assert day == days[0] or check(seed)["status"] == "OK", day
        run(seed, transport=rates(day))


def test_a_stall_on_a_tuesday_shows_on_wednesday(run, check, clock):
    seed = catalog.built_in("ecb_fx_rates")
    for moment, status in [("05T17", "OK"), ("06T15", "OK"), ("06T16", "STALE_CONTENT")]:
        clock.now = at(f"2026-05-{moment}:00")
        assert run(seed, transport=rates("2026-05-05")).data["rates"]["EURUSD"]["rate"] == 2
        assert check(seed)["status"] == status


def test_a_copy_from_before_the_deadline_keeps_its_ages_and_its_lost_pair(run, check, clock):
    seed = catalog.built_in("ecb_fx_rates")
    earlier = seed.replace(due=None, grace=None, timezone=None)
    clock.now = at("2026-05-04T15:00")
    run(earlier, transport=rates("2026-05-04", ("JPY", "USD", "GBP", "CHF")))
    clock.now = at("2026-05-07T15:00")
    run(earlier, transport=rates("2026-05-07"))
    for _ in ("before its first run", "after it"):
        assert check(seed)["staleParts"] == ["EURCHF"]
        assert check(seed)["newestItemAt"] <= end_of("2026-05-07")
        run(seed, transport=rates("2026-05-07"))


def test_quotes_rest_over_a_long_weekend(built_in, publisher, run, check, clock):
    meta = {"regularMarketPrice": 101, "previousClose": 100}
    meta["regularMarketTime"] = ms("2026-04-02T20:00") // 1000  # the eve of Good Friday
    publisher.routes["/"] = {"chart": {"result": [{"meta": meta}]}}
    seed = built_in("market_quotes")
    for moment, status in [("2026-04-06T14:00", "OK"), ("2026-04-06T21:00", "STALE_CONTENT")]:
        clock.now = at(moment)
        assert (run(seed).data["quotes"][0]["change"], check(seed)["status"]) == (1, status)


def test_a_stalled_series_shows_as_a_part(built_in, publisher, run, check):
    def rows(day, value):
        return {
            "observations": [{"date": day, "value": value}, {"date": "2026-05-04", "value": "."}]
        }

    publisher.routes = {
        "gscpi": "Date,Mar-26,Apr-26\n28-Feb-2026,0.1,0.2\n31-Mar-2026,#N/A,1\n",
        "ICSA": rows("2026-04-11", "340000"),
        "fred": rows("2026-05-01", "0.5"),
    }
    seed = built_in("economic_stress")
    index = run(seed, env=KEY).data
    assert (index["compositeScore"], index["label"]) == (17.5, "Low")
    assert (check(seed)["status"], check(seed)["staleParts"]) == ("STALE_CONTENT", ["ICSA"])


def test_a_fred_series_of_your_own(run, check):
    body = shared("samples/fred/gdp_observations_2025-01-20.json").read_bytes()
    seed = fred.series("gdp", "GDP", period="quarter", max_content_age="130d")
    run(seed, env=KEY, transport=httpx2.MockTransport(lambda _: httpx2.Response(200, content=body)))
    assert check(seed)["newestItemAt"] == end_of("2024-09-30")


def test_oil_stocks(built_in, publisher, run, check, store):
    totals = {"Korea": "89", "Norway": "Net Exporter", "Turkiye": "501", "Total IEA": "140"}
    publisher.routes = {
        "latest": {"year": "2026", "month": "01"},
        "year=2026&month=01": [
            {"countryName": name, "yearMonth": 202601, "total": n} for name, n in totals.items()
        ],
    }
    seed = built_in("iea_oil_stocks")
    assert [tuple(member.values()) for member in run(seed).data["members"]] == [
        ("KR", 89, False, True),
        ("NO", None, True, False),
        ("TR", None, False, False),
    ]
    assert (check(seed)["status"], check(seed)["newestItemAt"]) == ("OK", end_of("2026-01-31"))
    assert stored(store, "energy:iea-oil-stocks:v1:KR")["data"]["daysOfCover"] == 89


def test_one_dead_feed_shows_in_the_digest(built_in, publisher, run, check, clock):
    publisher.routes = {"npr": rss(("a", clock.ago(days=8)), ("b", "")), "/": rss(("c", clock()))}
    seed = built_in("news_digest")
    assert run(seed).data["feedStatuses"] == {"NPR News": "partial-undated"}
    assert check(seed)["staleParts"] == ["NPR News"]


def test_reliefweb_joins_in_when_it_has_a_name(built_in, publisher, run, clock):
    report = {"title": "Flood", "url_alias": "https://a.example", "date": {"created": clock.ago()}}
    publisher.routes["reliefweb"] = {"data": [{"fields": report}]}
    (item,) = run(built_in("climate_news"), env={"RELIEFWEB_APP_NAME": "my-app"}).data["items"]
    assert (item["sourceName"], item["publishedAt"]) == ("ReliefWeb Disasters", ms(clock()))


@pytest.mark.parametrize("status", [200, 400])
def test_fires_and_a_refused_key(built_in, publisher, run, status):
    header = "latitude,longitude,bright_ti4,acq_date,acq_time,satellite,confidence,frp,daynight"
    publisher.routes["/"] = f"{header}\n50,30,390,2026-05-04,522,N,h,81,D\n"
    seed = built_in("wildfires")
    (fire,) = run(seed, env=KEY).data["fireDetections"]
    assert (fire["detectedAt"], fire["possibleExplosion"]) == (ms("2026-05-04T05:22"), True)
    publisher.routes["/"] = Reply("Invalid MAP_KEY.", status)
    assert run(seed, env=KEY).outcome == "kept"


def test_a_gap_in_one_share_does_not_make_a_stuck_sum_advance(built_in, publisher, run, check, gdp):
    stuck = [row for row in gdp if row["date"] <= "2021"]
    seed = built_in("low_carbon_generation")
    for renewables in (stuck, stuck[:-20], stuck):
        publisher.routes = {"RNEW": page(renewables), "NUCL": page(gdp[-150:]), "/": page(gdp)}
        assert run(seed).outcome == "published"
        assert check(seed)["newestItemAt"] == end_of("2021-12-31")


def test_one_thin_indicator_does_not_wipe_its_field(built_in, publisher, run):
    answer = json.loads(shared("samples/imf/apdreo_all.json").read_text())
    publisher.routes["/"] = json.dumps(answer).replace('"LUR"', '"PPPPC"')
    seed = built_in("imf_growth")
    run(seed)
    publisher.routes["/"] = answer
    assert "gdpPerCapitaPpp" in run(seed).error


def test_a_month_without_figures_is_rejected(built_in, publisher, run):
    row = {"countryName": "Korea", "yearMonth": 202601, "total": ""}
    publisher.routes = {"latest": {"year": 2026, "month": 1}, "monthly": [row]}
    assert run(built_in("iea_oil_stocks")).outcome == "failed"


@pytest.mark.parametrize(
    ("status", "body", "key_is_blamed"),
    [
        (200, "Invalid MAP_KEY.", True),
        (400, "Invalid MAP_KEY.", True),
        (400, "Sorry. " * 50 + "Invalid MAP_KEY.", True),  # past what a message quotes
        (400, "Invalid source.", False),
    ],
)
def test_only_the_body_says_that_the_fires_key_is_refused(
    built_in, publisher, run, status, body, key_is_blamed
):
    publisher.routes["/"] = Reply(body, status)
    assert ("KEY is refused" in run(built_in("wildfires"), env=KEY).error) == key_is_blamed
