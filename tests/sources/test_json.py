import json

import pytest

from bestbefore import ConfigError, Seed
from tests.support import Reply, end_of

ITEMS = [{"on": {"day": "2026-05-01"}, "name": "Zürich"}, {"on": {"day": "2026-04-01"}}]
DATED = ('date = "on.day"', 'max_content_age = "9d"')


@pytest.mark.parametrize(
    ("document", "items"),
    [
        (ITEMS, ""),
        ({"rows": ITEMS}, 'items = "rows"'),
        ({"a": ITEMS[0], "b": ITEMS[1]}, ""),
        ([{"page": 1}, ITEMS], 'items = "[1]"'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_items_and_dates(declare, tmp_path, run, check, document, items, encoding):
    (tmp_path / "it.json").write_text(json.dumps(document, ensure_ascii=False), encoding)
    seed = declare('json = "it.json"', items, *DATED)
    assert run(seed).data == document
    assert (check(seed)["records"], check(seed)["newestItemAt"]) == (2, end_of("2026-05-01"))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"error": "slow down"}, "slow down"),
        ([{"message": [{"key": "Invalid value"}]}], "Invalid value"),
        ("<html><title>Log in</title>", "HTML page"),
        ('[{"on": {"day": "2026-', "truncated"),
        ("Please limit requests", "Please limit requests"),
        ("[" * 10_000 + "]" * 10_000, "200 levels"),
        ({"statusCode": 500, "message": "oops"}, "oops"),
        ({"ok": False, "error_code": 401}, "401"),
        ({"status": 429, "title": "Too many", "detail": "wait"}, "Too many"),
        ({"Information": "25 requests a day"}, "25 requests"),
        ({"message": "rate limit", "documentation_url": "https://x"}, "rate limit"),
        ('[{"a": 1},]', "is malformed"),
    ],
    ids=range(12),
)
def test_an_error_with_status_200_is_a_failed_fetch(declare, publisher, run, body, cause):
    publisher.routes["/"] = body
    assert cause in run(declare(f'json = "{publisher.url}"')).error


def test_variables_are_read_when_the_seed_runs(declare, publisher, run):
    publisher.routes["/"] = lambda request: [request.headers["X-Key"], publisher.url]
    seed = declare('json = "${BASE}/it"', 'headers = { X-Key = "${API_KEY}" }')
    assert "BASE is not set" in run(seed, env={}).error
    run(seed, env={"BASE": publisher.url, "API_KEY": "0123456789"})
    assert publisher.requests[0].headers["X-Key"] == "0123456789"
    assert run(seed, env={}).data == ["${API_KEY}", publisher.url]


def test_headers_do_not_follow_a_redirect_to_another_host(declare, publisher, run):
    elsewhere = publisher.url.replace("127.0.0.1", "localhost")
    publisher.routes = {"/old": Reply("", 302, {"Location": f"{elsewhere}/new"}), "/new": [1]}
    assert run(declare(f'json = "{publisher.url}/old"', 'headers = { X-Key = "k" }')).data == [1]
    assert [request.headers["X-Key"] for request in publisher.requests] == ["k", None]


def test_a_seed_can_be_judged_without_keeping_its_data(declare, publisher, run, check):
    publisher.routes["/"] = ITEMS
    seed = declare(f'json = "{publisher.url}"', "keep_data = false", *DATED)
    assert (run(seed).data, check(seed)["status"], check(seed)["records"]) == (None, "OK", 2)


def test_a_credential_is_known_by_the_place_where_it_is_sent(declare, publisher, run):
    publisher.routes["/"] = lambda request: [request.path, request.headers["Authorization"]]
    url = f'json = "{publisher.url}/?api_key=${{NASA}}"'
    seed = declare(url, 'headers = { Authorization = "Bearer ${GH}" }')
    run(seed, env={"NASA": "0123456789", "GH": "abcdefghij"})
    assert run(seed, env={}).data == ["/?api_key=${NASA}", "Bearer ${GH}"]


def test_no_piece_of_a_url_from_the_environment_is_shown(declare, publisher, run):
    publisher.routes["/"] = lambda request: Reply(f"bad: {request.path.split('=')[1]}", 400)
    error = run(declare('json = "${AT}"'), env={"AT": f"{publisher.url}/p4thsecret?k=qu3rysecret"})
    assert "secret" not in error.error


@pytest.mark.parametrize(
    "lines",
    [
        ['json = "{}"', 'items = "nosuch(items)"'],
        ['json = "{}"', 'headers = {{ X-Name = "Zürich ☃" }}'],
        ['json = "http://127.0.0.1:99999/"'],
    ],
)
def test_a_mistake_that_only_a_run_meets_is_still_ours(declare, publisher, run, lines):
    publisher.routes["/"] = {"items": [1]}
    assert run(declare(*(line.format(publisher.url) for line in lines))).misconfigured


def test_a_group_that_no_item_has_is_a_mistake(declare, publisher, run):
    publisher.routes["/"] = ITEMS
    assert "group_by" in run(declare(f'json = "{publisher.url}"', 'group_by = "nam"', *DATED)).error


@pytest.mark.parametrize(
    ("body", "charset", "setting", "expected"),
    [
        ('["Zürich", "caf'.encode() + b'\xe9"]', "", "", ["Zürich", "caf\ufffd"]),
        ('["Москва"]'.encode("cp1251"), "", "", ["Москва"]),
        ('["Zürich"]'.encode("cp1252"), "; charset=utf-8", "", ["Zürich"]),
        ('["Жук"]'.encode("cp1251"), "; charset=windows-1251", "", ["Жук"]),
        ('["Жук"]'.encode("cp1251"), "; charset=utf-8", 'encoding = "cp1251"', ["Жук"]),
        ('["Жук"]'.encode("utf-8-sig"), "; charset=iso-8859-1", "", ["Жук"]),
        ('["Жук"]'.encode(), "; charset=zip", "", ["Жук"]),
        (rb'["\ud83d", "\ud83d\ude00", "\\ud83d"]', "", "", ["\ufffd", "😀", r"\ud83d"]),
    ],
)
def test_text_is_decoded_by_the_setting_then_as_declared(
    declare, publisher, run, body, charset, setting, expected
):
    publisher.routes["/"] = Reply(body, 200, {"Content-Type": f"application/json{charset}"})
    assert run(declare(f'json = "{publisher.url}"', setting)).data == expected


def test_an_unknown_encoding_is_refused(declare):
    with pytest.raises(ConfigError, match="no known encoding"):
        declare('json = "it.json"', 'encoding = "klingon"')


def test_a_fetcher_gets_json_in_the_declared_charset_and_never_a_part_of_it(publisher, run):
    async def fetch(run):
        return (await run.http.get(publisher.url)).json()

    seed = Seed("it", fetch=fetch)
    headers = {"Content-Type": "application/json; charset=koi8-r"}
    publisher.routes["/"] = Reply('["Жук"]'.encode("koi8-r"), 200, headers)
    assert run(seed).data == ["Жук"]
    publisher.routes["/"] = Reply([1], 206)
    assert "only a part" in run(seed).error


@pytest.mark.parametrize("status", [202, 204, 206])
def test_a_success_that_is_not_the_whole_answer_is_a_failed_fetch(declare, publisher, run, status):
    publisher.routes["/"] = Reply("" if status == 204 else {"state": "queued"}, status)
    assert f"HTTP {status}" in run(declare(f'json = "{publisher.url}"')).error


def test_a_notice_in_place_of_keyed_items_is_quoted(declare, publisher, run):
    publisher.routes["/"] = {"Hinweis": "Come back tomorrow"}
    seed = declare(f'json = "{publisher.url}"', 'items = "keys(days)"', 'date = "@"')
    assert "Come back tomorrow" in run(seed).error


@pytest.mark.parametrize("body", ["[#]", "[1]\n[#]\n"], ids=["document", "lines"])
def test_a_number_of_thousands_of_digits_is_a_fault_of_the_answer(declare, publisher, run, body):
    publisher.routes["/"] = body.replace("#", "9" * 5000)
    assert "a number that is far too long" in run(declare(f'json = "{publisher.url}"')).error
