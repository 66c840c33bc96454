"""What the built-in seeds ask for, and how they take a refusal. Bodies are made up."""

import json
import logging

import httpx2
import pytest

from bestbefore import ConfigError, catalog, load_config
from bestbefore.catalog.market_quotes import SYMBOLS
from bestbefore.catalog.wildfires import fetch_satellite
from tests.support import Reply, ms, put, shared

KEY = {"FIRMS_API_KEY": "0123456789"}
QUOTE = {"chart": {"result": [{"meta": {"regularMarketPrice": 101}}]}}
FIRES = "latitude,longitude,bright_ti4,acq_date,acq_time,satellite,confidence,frp,daynight\n"


def every_country(value, without=""):
    rows = json.loads(shared("samples/worldbank/gdp_all_2020-2024.json").read_text())[1]
    rows = [row | {"value": value} for row in rows if row["countryiso3code"] != without]
    return [{"page": 1, "pages": 1}, rows]


def test_hydro_counts_once(built_in, publisher, run):
    publisher.routes = {
        "NUCL": every_country(2),
        "RNEW": every_country(77, without="NOR"),
        "HYRO": every_country(55),
    }
    countries = run(built_in("low_carbon_generation")).data["countries"]
    fields = ("value", "nuclearShare", "renewablesExHydroShare", "hydroShare")
    assert [countries["BR"][field] for field in fields] == [79, 2, 22, 55]
    assert [countries["NO"][field] for field in fields] == [57, 2, 0, 55]


def test_a_carried_over_sum_counts_hydro_once(built_in, publisher, run, store, clock):
    seed = built_in("low_carbon_generation")
    years = dict.fromkeys(("nuclear", "renewablesExHydro", "hydro"), 2021)
    old = {"value": 100, "nuclearShare": 2, "renewablesExHydroShare": 77, "hydroShare": 55}
    data = {"countries": {"BR": old | {"year": 2021, "sourceYears": years}}}
    put(store, {seed.key: {"_seed": {"fetchedAt": ms(clock()), "recordCount": 1}, "data": data}})
    publisher.routes = {"RNEW": every_country(1, without="BRA"), "/": every_country(1)}
    assert [run(seed).data["countries"]["BR"]["value"] for _ in range(2)] == [79, 79]


def test_reliefweb_is_asked_for_the_climate_theme(built_in, publisher, run):
    run(built_in("climate_news"), env={"RELIEFWEB_APPNAME": "my-app"})
    (asked,) = [request.path for request in publisher.requests if "reliefweb" in request.path]
    assert httpx2.URL(asked).params["filter[value]"] == "4588"


def test_a_retired_satellite_leaves_the_fires_fresh(built_in, publisher, run, check, clock):
    seed = built_in("wildfires")
    retired = {"VIIRS_SNPP_NRT": lambda run: fetch_satellite("VIIRS_SNPP_NRT", run)}
    publisher.routes["/"] = lambda _: f"{FIRES}50,30,390,{clock():%Y-%m-%d},0,N,h,81,D\n"
    run(seed.replace(parts=seed.parts | retired), env=KEY)
    clock.advance(days=3)
    publisher.routes = {"SNPP": FIRES} | publisher.routes
    assert len(run(seed, env=KEY).data["fireDetections"]) == 1
    assert check(seed)["status"] == "OK"


def test_refused_quotes_are_not_asked_for_again_and_again(built_in, publisher, run):
    publisher.routes["/"] = Reply("Too Many Requests", 429)
    assert "429" in run(built_in("market_quotes")).error
    # Without a pace all leave at once, and only the first three refusals can lead to a retry.
    assert len(publisher.requests) <= len(SYMBOLS) + 3


def test_paced_quotes_stop_at_the_fourth_refusal(run):
    asked = []
    refusing = httpx2.MockTransport(lambda request: asked.append(request) or httpx2.Response(429))
    run(catalog.built_in("market_quotes").replace(request_interval="20ms"), transport=refusing)
    assert len(asked) == 4


def test_one_refused_symbol_does_not_stop_the_others(built_in, publisher, run):
    publisher.routes = {"GSPC": Reply("Too Many Requests", 429), "/": QUOTE}
    assert len(run(built_in("market_quotes")).data["quotes"]) == len(SYMBOLS) - 1


@pytest.mark.parametrize("name", ["market_quotes", "earthquakes"])
def test_headers_are_sent_and_kept_secret(built_in, publisher, run, caplog, name):
    caplog.set_level(logging.DEBUG)
    seed = built_in(name, 'headers = { User-Agent = "Mozilla/5.0", Cookie = "${PASS}" }')
    publisher.routes["/"] = lambda request: Reply(f"no {request.headers['cookie']}", 400)
    assert run(seed, env={}).misconfigured
    error = run(seed, env={"PASS": "crumb-0123456789"}).error
    sent = {(r.headers["user-agent"], r.headers["cookie"]) for r in publisher.requests}
    assert sent == {("Mozilla/5.0", "crumb-0123456789")}
    assert "crumb-0123456789" not in error + caplog.text


def test_headers_do_not_follow_a_redirect_to_another_host(built_in, publisher, run):
    publisher.routes = {"usgs": Reply("", 302, {"Location": "https://other.example/a"})}
    run(built_in("earthquakes", 'headers = { X-Team = "ours" }'))
    assert [request.headers["x-team"] for request in publisher.requests] == ["ours", None]


def test_headers_must_be_a_table(built_in):
    with pytest.raises(ConfigError, match="table of names"):
        built_in("earthquakes", 'headers = "Mozilla"')


def test_the_mirror_leaves_a_plain_url_of_your_own_alone(configure, publisher, run):
    publisher.routes["/"] = [1]
    text = f'mirror = "{publisher.url}/mirror"\n[seeds.it]\njson = "{publisher.url}/own"'
    run(load_config(configure(text)).seeds[0])
    assert [request.path for request in publisher.requests] == ["/own"]


def test_fewer_countries_can_be_accepted(built_in, publisher, run):
    header, rows = every_country(1)
    seed = built_in("power_losses")
    for some in (rows, rows[:1000]):
        publisher.routes["/"] = [header, some]
        result = run(seed)
    assert (result.outcome, "bestbefore accept" in result.error) == ("kept", True)
