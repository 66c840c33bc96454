import pytest

from bestbefore import ConfigError, load_config
from tests.support import ROOT, Reply, stored
from tests.support.portals import asset, ckan, package, query_of, socrata
from tests.test_manual import examples, shell

SITE, DAY_MIN = "https://data.example.org", 1440
SEARCH = "/data.example.org/api/3/action/package_search"


@pytest.fixture
def portal(configure, publisher):
    def declare(*lines, place=SITE):
        head = [f'mirror = "{publisher.url}"', "[seeds.it]", f'portal = "{place}"']
        return load_config(configure("\n".join([*head, *lines]))).seeds[0]

    return declare


@pytest.fixture
def packages(publisher, clock):
    listed = [
        package("buses", "1", clock.ago(days=3)),
        package("census", "-1", clock.ago(days=900)),
        package("ferries", "7", clock.ago(days=13)),
        package("parks", None, clock.ago(days=40)),
        package("trees", "at full moon", clock.ago(days=40)),
    ]
    publisher.routes[SEARCH] = ckan(listed, most_rows=2)
    return listed


@pytest.fixture
def budgets(store):
    def in_days(seed):
        parts = stored(store, seed.meta_key)["parts"]
        return {name: one.get("maxContentAgeMin", 0) / DAY_MIN for name, one in parts.items()}

    return in_days


def test_each_data_set_has_its_own_budget(portal, packages, run, check, store, clock, budgets):
    run(seed := portal())
    assert budgets(seed) == {"buses": 2, "census": 0, "ferries": 14, "parks": 0, "trees": 0}
    assert check(seed)["staleParts"] == ["buses"]
    assert "frequency of 1 data set cannot be read ('at full moon')" in str(check(seed)["warnings"])
    assert stored(store, seed.key)["data"][0] == {
        "id": "buses",
        "title": "Buses",
        "link": f"{SITE}/dataset/buses",
        "publisher": "Roads Office",
        "frequency": "1",
        "date": clock.ago(days=3),
    }


def test_max_part_age_covers_those_that_declare_none(portal, packages, run, budgets):
    run(seed := portal('max_part_age = { "*" = "30d", buses = "5d" }'))
    assert budgets(seed) == {"buses": 5, "census": 0, "ferries": 14, "parks": 30, "trees": 30}


def test_a_metadata_edit_is_no_new_data(portal, packages, run, check, clock):
    run(seed := portal())
    now = clock.ago(minutes=1)
    resources = [{"metadata_modified": now, "created": clock.ago(days=9)}]
    packages[0] |= {"metadata_modified": now, "review_date": now, "resources": resources}
    run(seed)
    assert check(seed)["staleParts"] == ["buses"]
    packages[0]["last_modified"] = None
    run(seed)
    assert check(seed)["staleParts"] == ["buses"]
    resources[0]["last_modified"] = now
    run(seed)
    assert check(seed)["status"] == "OK"


def test_one_that_leaves_a_complete_listing_is_dropped(portal, packages, run, check, budgets):
    run(seed := portal())
    del packages[0]
    run(seed)
    assert "buses" not in budgets(seed)
    assert check(seed)["status"] == "OK"


@pytest.mark.parametrize(
    "last_page",
    [
        Reply("busy", 500),
        Reply("gone", 404),
        "<!doctype html><html><body>Maintenance</body></html>",
        '{"success": true, "result": {"count": 5, "res',
        {"success": False, "error": {"message": "Solr is down"}},
        {"success": True, "result": {"count": 5, "results": []}},
        {"success": True, "result": {"count": 0, "results": []}},
        {"success": True, "result": {"count": 5, "results": [package("buses", "1", None)]}},
    ],
)
def test_a_listing_that_breaks_off_drops_nothing(
    portal, packages, publisher, run, store, budgets, last_page
):
    run(seed := portal())
    whole = publisher.routes[SEARCH]
    publisher.routes[SEARCH] = lambda r: last_page if query_of(r)["start"] == "4" else whole(r)
    run(seed)
    assert len(budgets(seed)) == len(stored(store, seed.key)["data"]) == 5
    assert not any("socrata" in request.path for request in publisher.requests)


def test_a_deletion_between_pages_drops_nothing(portal, packages, publisher, run, check, budgets):
    run(seed := portal())
    before, after = publisher.routes[SEARCH], ckan(packages[1:], most_rows=2)
    publisher.routes[SEARCH] = lambda r: (before if query_of(r)["start"] == "0" else after)(r)
    run(seed)
    assert "ferries" in budgets(seed)  # which moved to the page that was read already
    assert "Some data sets may be missing" in str(check(seed)["warnings"])


def test_ckan_gets_the_filter_and_a_stable_order(portal, packages, publisher, run):
    run(portal('filter = "organization:roads"'))
    asked = [query_of(request) for request in publisher.requests]
    assert {(query["fq"], query["sort"]) for query in asked} == {
        ("+(organization:roads)", "id asc")
    }


def test_socrata_past_its_offsets_in_europe(portal, publisher, run, check, clock):
    assets = [asset(f"a{n:05}", "Weekly", clock.ago(days=1)) for n in range(10_001)]
    assets[-1]["resource"]["data_updated_at"] = clock.ago(days=15)
    publisher.routes["/api.eu.socrata.com/api/catalog/v1"] = socrata(assets)
    run(seed := portal('headers = { Authorization = "key-for-ckan", X-App-Token = "for-socrata" }'))
    assert check(seed)["staleParts"] == ["a10000"]
    last = publisher.requests[-1]
    assert query_of(last)["domains"] == "data.example.org"
    assert (last.headers["authorization"], last.headers["x-app-token"]) == (None, "for-socrata")


def test_socrata_that_ends_early_keeps_the_copy(portal, publisher, run, clock, budgets):
    assets = [asset(name, "Daily", clock.ago(days=1)) for name in "ab"]
    publisher.routes["/api.us.socrata.com/"] = socrata(assets)
    run(seed := portal())
    shorter = socrata(assets[:1])
    publisher.routes["/api.us.socrata.com/"] = lambda r: shorter(r) | {"resultSetSize": 2}
    run(seed)
    assert budgets(seed) == {"a": 2, "b": 2}


def test_socrata_that_grows_between_pages(portal, publisher, run, clock, budgets):
    a, b, c, d = (asset(name, "Daily", clock.ago(days=1)) for name in "abcd")
    pages = {"": ([a], 3), "a": ([b, c], 4), "c": ([d], 4)}

    def answer(request):
        results, total = pages[query_of(request)["scroll_id"]]
        return {"results": results, "resultSetSize": total}

    publisher.routes["/api.us.socrata.com/"] = answer
    run(seed := portal())
    assert list(budgets(seed)) == ["a", "b", "c", "d"]


def test_dcat_with_a_filter_and_untidy_entries(portal, publisher, run, store):
    entries = [
        {"identifier": "a", "title": "Road works", "modified": "25/03/2026"},
        {"identifier": "a", "title": "Road tolls", "modified": "03/25/2026"},
        {"title": "Road signs", "modified": "03/04/2026", "landingPage": "javascript:x"},
        {"title": "Road maps", "modified": "25-06-11"},
        {"title": "Road names", "modified": "04-04-25"},
        {"identifier": "b", "title": "Parks"},
    ]
    publisher.routes["/data.json"] = {"dataset": entries}
    run(seed := portal('filter = "road"', place=f"{SITE}/data.json"))
    assert [(one["id"], one["date"], one["link"]) for one in stored(store, seed.key)["data"]] == [
        ("a", "2026-03-25", None),
        ("a (2)", "2026-03-25", None),
        ("Road signs", None, None),
        ("Road maps", None, None),
        ("Road names", None, None),
    ]


def test_a_portal_has_no_table_of_places(declare):
    with pytest.raises(ConfigError, match="give each portal a seed"):
        declare('portal = { a = "a.json" }')


@pytest.mark.parametrize("home", ["<!doctype html><html><body>Data</body></html>", Reply("", 404)])
@pytest.mark.parametrize("software", ["ckan", "socrata", "dcat"])
def test_add_recognises_a_site(cli, configure, publisher, clock, software, home):
    date = clock.ago(days=1)
    route, answer = {
        "ckan": (SEARCH, ckan([package("a", "7", date)])),
        "socrata": ("/api.us.socrata.com/", socrata([asset("a", "Weekly", date)])),
        "dcat": ("/data.json", {"dataset": [{"identifier": "a", "modified": date}]}),
    }[software]
    publisher.routes[route] = answer
    publisher.routes["/"] = lambda r: home if r.path == "/data.example.org/" else Reply("", 404)
    path = configure(f'mirror = "{publisher.url}"\n')
    assert cli("add", SITE).code == 0
    assert f'portal = "{SITE}"' in path.read_text()
    assert "older" not in path.read_text()  # which would refuse the newest one's withdrawal
    assert cli("run").code == 0


def test_the_recipe(configure):
    (script,), (shown,) = (
        examples(kind, ROOT / "docs/recipes/portal.md") for kind in ("sh", "text")
    )
    printed = shell(script.values[0])
    assert [line for line in shown.values[0].splitlines() if line not in printed] == []


def test_a_resource_that_is_a_link_is_dated_by_its_creation(portal, packages, run, check, clock):
    packages[0] |= {"last_modified": None, "resources": [{"created": clock.ago(hours=1)}]}
    run(seed := portal())
    assert check(seed)["status"] == "OK"


@pytest.mark.parametrize("prefix", ["", "dct:"])
def test_a_dcat_data_set_goes_by_its_files(prefix, portal, publisher, run, check, store, clock):
    def data_set(name, modified, *of_files):
        files = [{f"{prefix}modified": one} for one in of_files]
        fields = {"identifier": name, "accrualPeriodicity": "R/P1D", "distribution": files}
        return fields | {f"{prefix}modified": modified}

    now, old = clock.ago(hours=1), clock.ago(days=30)
    publisher.routes["/data.json"] = {
        "dataset": [
            data_set("retitled", now, old, None),
            data_set("one new file", old, old, now),
            data_set("undated files", now, None),
            data_set("continual", "R/P1D"),
        ]
    }
    run(seed := portal())
    assert (check(seed)["staleParts"], check(seed).get("warnings")) == (["retitled"], None)
    assert {len(one) for one in stored(store, seed.key)["data"]} == {6}


def test_a_data_json_does_not_stand_in_for_an_api_that_is_down(portal, packages, publisher, run):
    run(seed := portal())
    publisher.routes[SEARCH] = "<!doctype html><title>Maintenance</title>"
    publisher.routes["/data.json"] = {"dataset": [{"identifier": "urn:1"}]}
    assert run(seed).outcome == "kept"
