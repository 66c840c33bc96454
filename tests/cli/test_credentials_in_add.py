"""`add` writes a variable for each credential, wherever in a request that stands."""

import pytest

from bestbefore.config.credentials import Credentials

SECRET = "hunter2-hunter2"


@pytest.mark.parametrize(
    ("kind", "settings", "variable"),
    [
        ("sql", {"sql": f"postgresql://me:{SECRET}@localhost/shop"}, "IT_PASSWORD"),
        ("json", {"body": {"login": {"password": SECRET}, "q": ["rain"]}}, "IT_PASSWORD"),
        ("json", {"body": f"q=rain&api_key={SECRET}"}, "IT_API_KEY"),
        ("json", {"body": f'{{"q": "rain", "password": "{SECRET}"}}'}, "IT_PASSWORD"),
        ("json", {"oauth": {"token_url": "t", "client_secret": SECRET}}, "IT_CLIENT_SECRET"),
    ],
)
def test_it_is_not_written(kind, settings, variable):
    variables = Credentials("it", {})
    written = repr(variables.out_of(kind, {kind: "http://localhost/"} | settings))
    assert (SECRET in written, f"${{{variable}}}" in written) == (False, True)
    assert list(variables.wanted) == [variable]
