import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest

from bestbefore.fetch import oauth
from tests.support import Publisher, Reply

FORMS = ['"link"', '{ next = "next" }', '{ cursor = "after", param = "n" }']
FORMS += ['{ offset = "n" }', '{ page = "n" }']
ITEMS = [{"id": n, "at": f"2020-01-0{n + 1}"} for n in range(5)]


def page(request):
    n = int(dict(parse_qsl(urlsplit(request.path).query))["n"])
    more = {"next": f"?n={n + 1}", "after": n + 1} if n < 4 else {}
    link = {"Link": f'<?n={n + 1}>; rel="next"'} if more else {}
    return Reply({"items": ITEMS[n : n + 1]} | more, 200, link)


@pytest.fixture
def stored(cli):
    return lambda: json.loads(cli("get", "it").out)


@pytest.mark.parametrize("pages", FORMS)
@pytest.mark.parametrize("third", [Reply("down", 500), {"items": ITEMS[:1], "next": "?n=0"}])
def test_a_failed_or_repeated_page_keeps_the_copy(declare, publisher, cli, stored, pages, third):
    publisher.routes = {"/a": page}
    declare(f'json = "{publisher.url}/a?n=0"', 'items = "items"', f"pages = {pages}", 'every="1h"')
    assert cli("run", "it").code == 0
    assert stored() == ITEMS
    publisher.routes = {"n=2": third, "/a": page}
    result = cli("run", "it")
    assert "page 3" in result.out + result.err
    assert stored() == ITEMS


def test_a_token_is_reused_renewed_and_kept_from_others(declare, publisher, cli, stored, tmp_path):
    oauth._tokens.clear()
    tokens = []

    def issue(request):
        tokens.append(f"issued-token-{len(tokens)}")
        return {"access_token": tokens[-1], "expires_in": 3600}

    with Publisher().serving() as other:
        other.routes["/b"] = {"items": ITEMS[1:]}
        first = {"items": ITEMS[:1], "next": f"{other.url}/b?api_key=k3y-of-ours&n=1"}
        publisher.routes = {"/token": issue, "/a": first}
        declare(
            f'json = "{publisher.url}/a?api_key=k3y-of-ours"',
            'items = "items"\npages = { next = "next" }\nevery = "1h"\nheaders = { X-Mine = "1" }',
            f'oauth = {{ token_url = "{publisher.url}/token", client_id = "i",'
            ' client_secret = "s3cret" }',
        )
        assert [cli("run", "it").code, cli("run", "it").code, len(tokens)] == [0, 0, 1]
        sent = other.requests[0]
        assert (sent.path, sent.headers["authorization"], sent.headers["x-mine"]) == (
            "/b?n=1",
            None,
            None,
        )
    publisher.routes["/a"] = lambda request: Reply(request.headers["authorization"], 401)
    result = cli("run", "it")
    assert (len(tokens), stored()) == (2, ITEMS)
    files = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"issued-token" not in files + (result.out + result.err).encode()


def test_a_next_link_is_never_a_path(declare, publisher, cli):
    publisher.routes["/a"] = {"items": ITEMS, "next": "file:///items.json"}
    declare(f'json = "{publisher.url}/a"', 'items = "items"\npages = { next = "next" }\nevery="1h"')
    result = cli("run", "it")
    assert "no http(s) URL" in " ".join((result.out + result.err).split())


def test_add_writes_the_day_the_body_and_the_pages(publisher, cli, stored, tmp_path):
    day = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%d}"
    publisher.routes[day] = page
    added = cli("add", f"{publisher.url}/{day}?n=0", "--name", "it", "--body", '{"q": {"a": 1}}')
    assert added.code == 0, added
    text = (tmp_path / "bestbefore.toml").read_text()
    assert all(part in text for part in ("{today:%Y-%m-%d}", "look_back = 3", 'pages = "link"'))
    assert cli("run", "it").code == 0
    assert stored() == ITEMS
    assert json.loads(publisher.requests[-1].body) == {"q": {"a": 1}}


@pytest.mark.parametrize(
    ("kind", "settings", "whole", "item"),
    [
        ("table", 'date = "at"', "id,at\n{}", "{id},{at}\n"),
        ("xml", 'items = "//row"\ndate = "at"', "<rows>{}</rows>", "<row><at>{at}</at></row>"),
        (
            "html",
            'items = "#a > li"\ndate = "b"',
            "<html><ul id=a>{}</ul></html>",
            "<li><b>{at}</b></li>",
        ),
        ("feed", "", "<rss><channel>{}</channel></rss>", "<item><title>{at}</title></item>"),
    ],
)
@pytest.mark.parametrize("pages", ['"link"', '{ page = "n" }'])
def test_other_kinds_join_pages(
    declare, publisher, cli, stored, kind, settings, whole, item, pages
):
    def reply(request):
        body, status, headers = page(request)
        return Reply(
            whole.format("".join(item.format(**i) for i in body["items"])), status, headers
        )

    publisher.routes["/a"] = reply
    declare(f'{kind} = "{publisher.url}/a?n=0"', settings, f"pages = {pages}", 'every = "1h"')
    result = cli("run", "it")
    assert result.code == 0, result
    assert len(stored()) == len(ITEMS)


def test_a_cursor_is_escaped_and_never_filled_in(declare, publisher, cli):
    cursor = "a&b=${HOME}{today:%Y}#"
    publisher.routes = {"c=": {"items": ITEMS[1:]}, "/a": {"items": ITEMS[:1], "c": cursor}}
    pages = 'pages = { cursor = "c", param = "c" }'
    declare(f'json = "{publisher.url}/a"', 'items = "items"', pages, 'every = "1h"')
    assert cli("run", "it").code == 0
    assert parse_qsl(urlsplit(publisher.requests[-1].path).query) == [("c", cursor)]


def test_more_than_max_pages_fails(declare, publisher, run):
    publisher.routes["/a"] = page
    settings = 'items = "items"\npages = "link"\nmax_pages = 4\nevery = "1h"'
    assert "max_pages" in run(declare(f'json = "{publisher.url}/a?n=0"', settings)).error


def test_a_cursor_goes_into_the_body_and_may_end_by_repeating(declare, publisher, run):
    def answer(request):
        after = json.loads(request.body)["variables"].get("after", 0)
        return {"items": ITEMS[after : after + 3], "end": min(after + 3, 5)}

    publisher.routes["/"] = answer
    lines = ['body = { query = "q", variables = {} }', 'items = "items"', 'method = "post"']
    pages = 'pages = { cursor = "end", param = "variables.after" }'
    assert run(declare(f'json = "{publisher.url}"', *lines, pages)).data == ITEMS


@pytest.mark.parametrize(
    ("issued", "said"),
    [
        ({"access_token": "issued"}, None),
        ("<html>", "not JSON"),
        (Reply("", 500), "no OAuth token"),
    ],
)
def test_a_server_that_refuses_basic_gets_form_fields(declare, publisher, run, issued, said):
    oauth._tokens.clear()
    publisher.routes = {
        "/token": lambda request: issued if b"client_secret=" in request.body else Reply("", 401),
        "/a": ITEMS,
    }
    client = f'token_url = "{publisher.url}/token", client_id = "i", client_secret = "s3cret"'
    result = run(declare(f'json = "{publisher.url}/a"', f"oauth = {{ {client} }}"))
    assert said in result.error if said else result.data == ITEMS
