"""The request for another page. What a source wrote is escaped, and never filled in."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, unquote_plus, urljoin, urlsplit

import httpx2

from bestbefore.errors import FetchError
from bestbefore.http.transfer import same_site
from bestbefore.runtime.credentials import is_credential
from bestbefore.runtime.secrets import without_credentials
from bestbefore.sources.request import Request


def parameter_of(request: Request, name: str) -> Any:
    """Return a parameter of the URL, or else of the body; None if neither has it."""
    value: Any = request.body
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return _parameters(request.place).get(name, value)


def with_parameter(request: Request, name: str, value: str | int) -> Request:
    """Return the request with a parameter set: in a body that is a table, unless the URL has it."""
    if isinstance(request.body, dict) and name not in _parameters(request.place):
        body = table = deepcopy(request.body)
        *parents, last = name.split(".")
        for key in parents:
            table = table.setdefault(key, {})
        table[last] = value
        return replace(request, body=body)
    return replace(request, place=with_query(request.place, {name: str(value)}))


def at_link(first: Request, base: str, link: str) -> Request:
    """Return the request for a link. Only the site of the `first` request gets its credentials."""
    try:
        url, origin = httpx2.URL(urljoin(base, link.strip())), httpx2.URL(first.place)
    except (ValueError, httpx2.InvalidURL):
        raise FetchError("its next link is no valid URL") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise FetchError("its next link is no http(s) URL")
    keys = {name: v for name, v in _parameters(first.place).items() if is_credential(name) and v}
    linked = _parameters(str(url))
    if same_site(url, origin):
        missing = {name: value for name, value in keys.items() if name not in linked}
        place = str(url.copy_with(userinfo=origin.userinfo))
        return replace(first, place=with_query(place, missing))
    echoed = {n for n, v in linked.items() if v in keys.values() or without_credentials(v) != v}
    place = with_query(str(url.copy_with(userinfo=b"")), dict.fromkeys(echoed))
    if without_credentials(unquote(place)) != unquote(place):
        raise FetchError("its next link would take a credential to another host")
    return Request(place)


def _parameters(url: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))


def with_query(url: str, parameters: Mapping[str, str | None]) -> str:
    """Return a URL with these parameters set; None removes one. The others keep their spelling."""
    parts = urlsplit(url)
    pairs = [
        pair
        for pair in parts.query.split("&")
        if pair and unquote_plus(pair.partition("=")[0]) not in parameters
    ]
    pairs += [
        f"{quote(name, safe='$')}={quote(value, safe='')}"
        for name, value in parameters.items()
        if value is not None
    ]
    return parts._replace(query="&".join(pairs), fragment="").geturl()
