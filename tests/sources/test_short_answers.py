"""An answer that stops short replaces no good copy, and its publisher is not called late."""

from datetime import timedelta

import pytest

from tests.support import NOW, Reply, stored
from tests.support.portals import query_of


def rows(number, start=0):
    """Oldest first, and all years old."""
    first = NOW - timedelta(days=9000)
    return [
        {"at": f"{first + timedelta(hours=n):%FT%TZ}", "n": n} for n in range(start, start + number)
    ]


@pytest.fixture
def paged(declare, publisher):
    def seed(*pages, paging='{ page = "p" }', items='items = "items"'):
        def page(request):
            number = int(query_of(request).get("p", 1))
            link = {"Link": f'</?p={number + 1}>; rel="next"'} if number < len(pages) else None
            return Reply(pages[number - 1] if number <= len(pages) else {"items": []}, headers=link)

        publisher.routes["/"] = page
        lines = [f"pages = {paging}", items, 'date = "at"', 'max_content_age = "1d"']
        return declare(f'json = "{publisher.url}/"', *lines)

    return seed


def of(total, *sizes, name="total"):
    return [{name: total, "items": rows(size, sum(sizes[:n]))} for n, size in enumerate(sizes)]


@pytest.mark.parametrize(
    "pages",
    [
        of(30, 10),
        of(30, 10, 0),
        [*of(30, 10), {"total": 0, "items": []}],
        of(25, 10, 10, name="total_count"),
        of(30, 10, 5),
        of(3000, *[100] * 5),
        of(30, 10, name="hydra:totalItems"),
        [
            {"count": 30, "next": "/?p=2", "items": rows(10)},
            {"count": 30, "next": None, "items": []},
        ],
        of(3, 10, name="total_pages"),
        [{"total": 30, "has_more": False, "items": rows(10)}],
    ],
)
def test_pages_that_stop_short_leave_the_good_copy(pages, paged, run, store):
    assert run(paged(*of(30, 10, 10, 10))).records == 30
    assert run(seed := paged(*pages)).outcome == "kept"
    assert len(stored(store, seed.key)["data"]) == 30


@pytest.mark.parametrize(
    "pages",
    [of(30, 10, 10, 9), of(8, 7), of(31, 10, 10, 10), of(4321, *[100] * 10, name="total_count")],
)
def test_a_count_that_is_a_little_out_or_a_search_that_ends_is_a_doubt(pages, paged, run, check):
    assert run(seed := paged(*pages)).outcome == "published"
    assert (check(seed)["cause"], "pages end after" in check(seed)["warnings"][0]) == (
        "fetch",
        True,
    )


def test_a_total_that_shrinks_meanwhile_and_items_that_are_filtered_are_whole(paged, run, check):
    pages = [*of(21, 10), of(20, 10, 10)[1]]
    assert (
        run(seed := paged(*pages, paging='"link"', items='items = "items[?n < `3`]"')).records == 3
    )
    assert check(seed)["cause"] == "publisher"


@pytest.mark.parametrize(
    "error", [{"reason": "rate limit", "n": 60}, {"msg": "busy"}, {}, [{"errorCode": 1, "n": 2}]]
)
def test_an_object_after_a_list_is_no_item(error, paged, run):
    assert "page 2: it is an object" in run(paged(rows(3), error, paging='"link"', items="")).error


def test_a_last_page_of_one_json_line_is_an_item(paged, run):
    assert run(paged(rows(3), rows(1, 3)[0], paging='"link"', items="")).records == 4


def test_a_total_that_means_something_else(paged, run):
    assert "check_total" in run(paged(*of(1520, 3))).error
    assert run(paged(*of(1520, 3), items='items = "items"\ncheck_total = false')).records == 3


def test_a_seed_may_start_at_a_later_page(declare, run, publisher):
    publisher.routes["/"] = {"total": 30, "next": None, "items": rows(10, 20)}
    lines = f'json = "{publisher.url}/?page=3"', 'items = "items"', 'pages = { next = "next" }'
    assert run(declare(*lines)).records == 10


def as_csv(items):
    return "at,n\n" + "".join(f"{item['at']},{item['n']}\n" for item in items)


def as_xml(items):
    return "<all>" + "".join(f'<row at="{item["at"]}"/>' for item in items) + "</all>"


FORMS = {
    "json": (list, 'date = "at"'),
    "table": (as_csv, 'date = "at"'),
    "xml": (as_xml, 'items = "/all/row"\ndate = "@at"'),
}


@pytest.mark.parametrize("kind", FORMS)
@pytest.mark.parametrize(
    ("items", "query", "cause"),
    [
        (rows(1000), "", "fetch"),
        (rows(5000), "", "fetch"),
        (rows(30), "?$limit=30", "fetch"),
        (rows(1000)[::-1], "", "publisher"),
        (rows(5000)[::-1], "", "publisher"),
        (rows(999), "", "publisher"),
    ],
    ids=range(6),
)
def test_a_round_count_is_a_doubt(kind, items, query, cause, declare, publisher, run, check):
    spell, settings = FORMS[kind]
    publisher.routes["/"] = spell(items)
    run(seed := declare(f'{kind} = "{publisher.url}/{query}"', settings, 'max_content_age = "1d"'))
    assert (check(seed)["cause"], "warnings" in check(seed)) == (cause, cause == "fetch")


@pytest.mark.parametrize(
    ("answer", "items", "cause"),
    [
        ({"records": rows(40), "offset": "itrAbc123Def456/recXyz789"}, "records", "fetch"),
        ({"records": rows(40), "offset": "+01:00"}, "records", "publisher"),
        ({"response": {"total": "81234", "data": rows(5000)}}, "response.data", "fetch"),
        ({"response": {"total": "1000", "data": rows(1000)}}, "response.data", "publisher"),
    ],
    ids=range(4),
)
def test_other_signs_of_more(answer, items, cause, declare, publisher, run, check):
    publisher.routes["/"] = answer
    lines = f'items = "{items}"', 'date = "at"', 'max_content_age = "1d"'
    run(seed := declare(f'json = "{publisher.url}"', *lines))
    assert check(seed)["cause"] == cause
