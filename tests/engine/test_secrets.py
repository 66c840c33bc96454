"""A secret that a source echoes, however it is spelled, reaches no log, store or response."""

import base64
import html
import json
import logging
import re
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bestbefore.runtime.credentials import is_credential
from bestbefore.runtime.logs import Redactor, conceal, redact
from bestbefore.runtime.secrets import Secrets
from tests.support import Reply, stored

KEY = "Zq7x/Kd93+mW&p é=Lr5"
TOKEN = "f3a9c1d07be24c55"


def b64(text):
    return base64.b64encode(text.encode()).decode()


SPELLINGS = {
    "plain": str,
    "php": lambda s: json.dumps(s)[1:-1].replace("/", "\\/"),
    "unicode": lambda s: "".join(f"\\u{ord(c):04X}" for c in s),
    "html": lambda s: html.escape(s).replace("/", "&#x2F;"),
    "named": lambda s: html.escape(s).replace("/", "&sol;").replace("é", "&eacute;"),
    "decimal": lambda s: "".join(f"&#{ord(c)};" for c in s),
    "percent": quote,
    "form": quote_plus,
    "lower": lambda s: re.sub("%..", lambda m: m[0].lower(), quote(s, safe="")),
    "twice": lambda s: quote(quote(s, safe="")),
    "bytes": lambda s: repr(s.encode())[2:-1],
    "base64": b64,
    "base64url": lambda s: base64.urlsafe_b64encode(s.encode()).decode().rstrip("="),
    "base64 in a URL": lambda s: quote(b64(s), safe=""),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("others", [0, 200])
def test_every_spelling_is_replaced_and_the_rest_stays(spell, others):
    secrets = Secrets({"KEY": KEY})
    for number in range(others):
        secrets.keep_out_of_data(f"another-{number}-secret", "OTHER")
    secrets.get("KEY")
    text, clean = f"a%20b &amp; <{spell(KEY)}> \\/", "a%20b &amp; <${KEY}> \\/"
    assert redact(text) == clean
    assert secrets.cleaned({text: [text, 1]})[0] == {clean: [clean, 1]}


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_inside_longer_base64(user):
    conceal(TOKEN, "KEY")
    assert re.fullmatch(r".{,7}\$\{KEY\}.{,4}", redact(b64(f"{user}:{TOKEN}")))


@given(st.text("ab%2F&#x;\\u0é"), st.text("ab%2F&#x;\\u0é"))
def test_the_text_around_a_secret_never_changes(before, after):
    redactor = Redactor()
    redactor.add("Zq7x/Kd93", "KEY")
    assert redactor.replace(f"{before} Zq7x%2fKd93 {after}") == f"{before} ${{KEY}} {after}"


def test_passwords_in_urls():
    assert redact("s3://me:p@ss:w@host/a:b@c") == "s3://***@host/a:b@c"
    endless = "s3://" + "a:" * 500_000  # a quadratic pattern would take twenty minutes
    assert redact(endless) == endless


@pytest.mark.parametrize(
    "name",
    [
        "PGPASSWORD",
        "APIKEY",
        "apiKey",
        "MAPKEY",
        "COMMONKEY",
        "HOCKEY_KEY",
        "OAUTH",
        "Authorization",
        "X-Auth",
        "DBPWD",
        "sig",
        "app_id",
        "AUTHORITY_TOKEN",
    ],
)
def test_names_that_count(name):
    assert is_credential(name)


@pytest.mark.parametrize(
    "name", ["HOCKEY_URL", "TURKEY", "AUTHORITY", "localAuthority", "keywords"]
)
def test_an_ordinary_word_leaves_the_data_alone(name):
    secrets = Secrets({name: "https://example.org/scores"})
    data = [secrets.expand(f"${{{name}}}")]
    assert secrets.cleaned(data)[0] == ["https://example.org/scores"]


@pytest.fixture
def traces(cli, configure, tmp_path, caplog, served):
    """Run a seed, and return all that was printed, logged, stored and served."""

    def run(*lines):
        text = "\n".join(["[seeds.it]", *lines])
        configure(text)
        with caplog.at_level(logging.DEBUG, "bestbefore"):
            said = [cli(*c.split()) for c in ("run -v", "status --json", "get it --rejected")]
        client = served(text)
        pages = [client.get(p).text for p in ("/api/data/it", "/api/history/it", "/seeds/it")]
        files = [p.read_bytes().decode("latin-1") for p in tmp_path.glob("bestbefore.db*")]
        return "\n".join([*map(str, said), caplog.text, *pages, *files])

    return run


@pytest.mark.parametrize("status", [200, 403])
def test_a_typed_parameter(traces, publisher, status):
    publisher.routes["/"] = lambda request: Reply([{"self": request.path}], status)
    found = traces(f'json = "{publisher.url}/a?api_key=plainsecretword"')
    assert "${api_key}" in found
    assert "plainsecretword" not in found


def test_a_secret_where_a_message_is_cut(traces, publisher, monkeypatch):
    monkeypatch.setenv("KEY", TOKEN * 20)
    publisher.routes["/"] = {"error": f"bad key {TOKEN * 20}"}
    found = traces(f'json = "{publisher.url}/a?k=${{KEY}}"')
    assert "bad key ${KEY}" in found
    assert TOKEN not in found


@pytest.mark.parametrize("typed_in", ["url", "header"])
def test_basic_credentials(traces, publisher, typed_in):
    publisher.routes["/"] = lambda r: [{"sent": r.headers["authorization"], "as": "pw/9x7Kq2"}]
    lines = ['json = "{}"'.format(publisher.url.replace("//", "//me:pw%2F9x7Kq2@"))]
    if typed_in == "header":
        basic = b64("me:pw/9x7Kq2")
        lines = [f'json = "{publisher.url}"', f'headers.Authorization = "Basic {basic}"']
    found = traces(*lines)
    assert "Basic ${" in found
    assert b64("me:pw/9x7Kq2") not in found
    assert "9x7Kq2" not in found


def test_a_token_in_a_path_and_in_a_group(traces, publisher, monkeypatch, clock):
    monkeypatch.setenv("FEED_URL", f"{publisher.url}/private/{TOKEN}.json")
    publisher.routes["/"] = lambda request: [
        {"at": clock.ago(days=1), "self": request.path, TOKEN: 1},
        {"at": f"see {TOKEN}", "self": "x" * 190 + TOKEN},
    ]
    found = traces(
        'json = "${FEED_URL}"', 'date = "at"', 'group_by = "self"', 'max_part_age = "2d"'
    )
    assert "/private/${FEED_URL}.json" in found
    assert TOKEN[:9] not in found


def test_ordinary_links_and_parameters_stay(declare, run, store, publisher):
    base = f"{publisher.url}/api/v2/covid19-cases/2026-05-04T10:00:00Z/getLatestByStation"
    publisher.routes["/"] = data = [{"published_at": 1, "link": f"{base}/1"}]
    seed = declare('json = "${BASE_URL}/all?sort_key=published_at"')
    run(seed, env={"BASE_URL": base})
    assert stored(store, seed.key)["data"] == data


@pytest.mark.parametrize("script", ["sys.exit('no: ' + token)", "print(json.dumps([token]))"])
def test_what_a_command_inherits(traces, monkeypatch, script):
    monkeypatch.setenv("VENDOR_TOKEN", TOKEN)
    script = f"import json, os, sys; token = os.environ['VENDOR_TOKEN']; {script}"
    found = traces(f"command = {json.dumps([sys.executable, '-c', script])}")
    assert "${VENDOR_TOKEN}" in found
    assert TOKEN not in found
