import pytest

from bestbefore.fetch.paging import likely_paging
from tests.support.reading import read_as

ROWS = [{"at": f"2026-04-0{day}", "next": "/other", "total_count": 99} for day in (1, 2, 3)]


def remarks(document, headers=None, **settings):
    return read_as("json", document, headers, **{"items": "rows", "date": "at"} | settings)


@pytest.mark.parametrize(
    ("envelope", "sign"),
    [
        ({"next": "https://example.org/?key=secret", "count": 3, "limit": 3}, "`next` names"),
        ({"@odata.nextLink": "x"}, "`@odata.nextLink` names"),
        ({"meta": {"next_cursor": "secret"}}, "`meta.next_cursor` names"),
        ({"_links": {"next": {"href": "/2"}}}, "`_links.next` names"),
        ({"links": [{"rel": "next", "href": "/2"}]}, "`links` names"),
        ({"has_more": True}, "`has_more` is true"),
        ({"properties": {"exceededTransferLimit": True}}, "exceededTransferLimit` is true"),
        ({"page": 1, "pages": "323"}, "page 1 of 323"),
        ({"page": {"number": 0, "totalPages": 2}}, "page 1 of 2"),
        ({"total": 1200, "limit": 3}, "3 of 1,200"),
        ({"totalResults": 4}, "3 of 4"),
    ],
)
def test_more_pages_are_a_doubt_unless_the_newest_come_first(envelope, sign):
    oldest_first = remarks(envelope | {"rows": ROWS})
    newest_first = remarks(envelope | {"rows": ROWS[::-1]})
    assert sign in oldest_first.doubt
    assert "secret" not in repr((oldest_first.warnings, oldest_first.doubt))
    assert sign in newest_first.warnings[0]
    assert newest_first.doubt is None


@pytest.mark.parametrize(
    "envelope",
    [
        {},
        {"next": None, "count": 3},
        {"next": "2026-05-01"},
        {"total": 1200},
        {"has_more": False, "next_cursor": "abc"},
        {"page": 3, "pages": 3, "total": 9},
        {"offset": 6, "total": 9},
        {"total": 3, "limit": 100, "_links": {"next": "/api?offset=100"}},
    ],
)
def test_a_whole_answer_or_its_last_page_draws_no_remark(envelope):
    for items in ("rows", "rows[:1]"):
        found = remarks(envelope | {"rows": ROWS}, items=items)
        assert (found.warnings, found.doubt) == ([], None)


def test_paging_in_headers_or_before_the_items():
    link = '</1>; rel="prev", </3>; rel="next"'
    assert "Link header" in remarks(ROWS, {"link": link}, items=None).doubt
    assert remarks(ROWS, {"link": '</1>; rel="prev"'}, items=None).doubt is None
    assert "3 of 50" in remarks(ROWS, {"x-total-count": "50"}, items=None).doubt
    assert "page 1 of 2" in remarks([{"page": 1, "pages": 2}, ROWS], items="[1]").doubt


def test_a_date_field_that_has_gone_is_named_but_an_empty_one_is_not():
    assert "date = 'at'" in remarks({"rows": [{"when": "2026-04-01"}]}).doubt
    assert remarks({"rows": [{"at": None}, {}]}).doubt is None


@pytest.mark.parametrize(("rows", "cause"), [(ROWS, "fetch"), (ROWS[::-1], "publisher")])
def test_unread_pages_blame_no_publisher(declare, publisher, run, check, rows, cause):
    publisher.routes["/"] = {"rows": rows, "has_more": True}
    settings = ('items = "rows"', 'date = "at"', 'max_content_age = "3d"')
    seed = declare(f'json = "{publisher.url}"', *settings)
    run(seed)
    assert (check(seed)["status"], check(seed)["cause"]) == ("STALE_CONTENT", cause)
    assert "more pages" in str(check(seed))


@pytest.mark.parametrize(
    ("envelope", "pages"),
    [
        ({"links": [{"rel": "next", "href": "/2"}]}, {"next": "links[?rel=='next'].href | [0]"}),
        ({"_links": {"next": {"href": "/2"}}}, {"next": "_links.next.href"}),
        ({"meta": {"next_cursor": "abc"}}, {"cursor": "meta.next_cursor", "param": "cursor"}),
        ({"pageInfo": {"endCursor": "abc"}}, {"cursor": "pageInfo.endCursor", "param": "after"}),
        ({"exceededTransferLimit": True}, {"offset": "resultOffset"}),
        ({"skip": 0, "total": 9}, {"offset": "skip"}),
        ({"page": 1, "pages": 3}, {"page": "page"}),
        ({"totalResults": 9}, {"offset": "offset"}),
        ({}, None),
    ],
)
def test_the_paging_that_a_first_page_suggests(envelope, pages):
    assert likely_paging(envelope | {"rows": ROWS}, {}) == pages
