"""The settings that say how a URL is asked and paged, and the request that they make on a day."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta, tzinfo
from typing import TYPE_CHECKING, Any

from bestbefore.errors import ConfigError
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.paths import checked_path
from bestbefore.runtime.secrets import Secrets

if TYPE_CHECKING:
    from bestbefore.fetch.oauth import Client
    from bestbefore.fetch.run import Run


_TODAY = re.compile(r"\{today([+-]\d{1,5}(?=d))?d?:([^{}]*%[^{}]*)\}")
_METHODS = ("GET", "POST", "PUT", "PATCH", "QUERY")
_OAUTH_FIELDS = ("token_url", "client_id", "client_secret")
_LONGEST_LOOK_BACK_DAYS = 366  # each day may cost a request
_DEFAULT_MAX_PAGES = 100
_FORMS = ({"next"}, {"cursor", "param"}, {"offset"}, {"page"})


@dataclass(frozen=True)
class Request:
    """One request, with its variables and days filled in. `place` is a URL or a path."""

    place: str
    headers: dict[str, str] = field(default_factory=dict)
    method: str = "GET"
    body: str | dict[str, Any] | None = None
    oauth: "Client | None" = None

    def content(self) -> bytes | None:
        """Return the body as it is sent: a table as JSON, and a text as it is."""
        if isinstance(self.body, dict):
            return json.dumps(self.body, default=lambda moment: moment.isoformat()).encode()
        return None if self.body is None else self.body.encode()


class RequestSettings:
    """A seed's `headers`, `body`, `method`, `oauth` and `look_back`, as `settings` has them."""

    def __init__(self, settings: Mapping[str, Any], zone: tzinfo) -> None:
        self._headers: dict[str, str] = settings.get("headers", {})
        self._body, self._oauth = settings.get("body"), settings.get("oauth")
        self._method = settings.get("method") or ("GET" if self._body is None else "POST")
        self._look_back, self._zone = settings.get("look_back", 0), zone

    def requests(self, place: str, run: "Run") -> list[Request]:
        """Return the request for the run's day, then those that differ on each earlier day."""
        today, requests = run.now.astimezone(self._zone).date(), []
        for back in range(self._look_back + 1):
            request = self._on(today - timedelta(days=back), place, run.secrets)
            if request not in requests:
                requests.append(request)
        return requests

    def _on(self, day: date, place: str, secrets: Secrets) -> Request:
        from bestbefore.fetch.oauth import Client

        def fill(text: str, field: str) -> str:
            return secrets.expand_body(with_day(text, day), field)

        place = secrets.expand(with_day(place, day))
        headers = {name: secrets.expand_header(name, v) for name, v in self._headers.items()}
        if isinstance(self._body, dict) and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
        client = None
        if self._oauth:
            fields = {name: v for name, v in self._oauth.items() if name not in _OAUTH_FIELDS and v}
            token_url, client_id, secret = (secrets.expand(self._oauth[n]) for n in _OAUTH_FIELDS)
            filled = tuple((name, secrets.expand_body(v, name)) for name, v in fields.items())
            client = Client(token_url, client_id, secret, filled)
        return Request(place, headers, self._method, map_texts(self._body, fill), client)


def with_day(text: str, day: date) -> str:
    """Return a text with each `{today:FORMAT}` and `{today-7d:FORMAT}` filled in."""
    return _TODAY.sub(lambda at: (day + timedelta(days=int(at[1] or 0))).strftime(at[2]), text)


def map_texts(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    """Return a body in which each text is `change(text, the name of its field)`."""
    if isinstance(value, dict):
        return {key: map_texts(inner, change, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [map_texts(inner, change, name) for inner in value]
    return change(value, name) if isinstance(value, str) else value


def _body(value: object) -> str | dict[str, Any]:
    if not isinstance(value, str | dict):
        raise ConfigError("it must be a table, which is sent as JSON, or a text")
    return value


def _method(value: object) -> str:
    if (method := valid.text(value).strip().upper()) not in _METHODS:
        raise ConfigError(f"it must be one of {', '.join(_METHODS)}")
    return method


def _oauth(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or not value.keys() >= set(_OAUTH_FIELDS):
        raise ConfigError("it must be a table of token_url, client_id, client_secret and others")
    if not all(isinstance(text, str) for text in value.values()):
        raise ConfigError("its values must be texts; put spaces between several scopes")
    return value


def _look_back(value: object) -> int:
    if type(value) is not int or not 0 <= value <= _LONGEST_LOOK_BACK_DAYS:
        raise ConfigError(f"it must be a number of days from 0 to {_LONGEST_LOOK_BACK_DAYS}")
    return value


@dataclass(frozen=True)
class Paging:
    """`form` is link, next, cursor, offset or page. `path` is a JMESPath into each page."""

    form: str
    path: str
    parameter: str
    max_pages: int
    checks_total: bool = True

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Paging | None":
        """Return how a source with these checked settings is paged; None if it is not."""
        if (pages := settings.get("pages")) is None:
            return None
        (form,) = pages.keys() - {"param"}
        path = pages.get("next") or pages.get("cursor", "")
        parameter = pages.get("param") or pages.get("offset") or pages.get("page", "")
        max_pages = settings.get("max_pages", _DEFAULT_MAX_PAGES)
        return cls(form, path, parameter, max_pages, settings.get("check_total", True))


def _pages(value: object) -> dict[str, str]:
    if value == "link":
        return {"link": ""}
    if not isinstance(value, dict) or set(value) not in _FORMS:
        raise ConfigError(
            'write "link", { next = "PATH" }, { cursor = "PATH", param = "NAME" },'
            ' { offset = "NAME" } or { page = "NAME" }'
        )
    for name in value.keys() & {"next", "cursor"}:
        checked_path(value[name])
    return {name: valid.text(text) for name, text in value.items()}


def text_table(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or not all(isinstance(v, str | int) for v in value.values()):
        raise ConfigError('it must be a table of names and texts, such as { name = "value" }')
    return {name: str(text) for name, text in value.items()}


def check_together(declared: Declaration, place: object) -> None:
    """Raise ConfigError for a setting of a request that needs another."""
    given = declared.given
    if given.get("look_back") and not _TODAY.search(repr([place, given.get("body")])):
        raise declared.error("look_back", "it needs a day such as {today:%Y-%m-%d} in the URL")
    if "pages" not in given:
        for setting in given.keys() & {"max_pages", "check_total"}:
            raise declared.error(setting, "it needs `pages`")
    elif "[?" in str(given.get("items")):  # which would make a page look like the empty last one
        for form in _pages(given["pages"]).keys() & {"offset", "page"}:
            raise declared.error("pages", f"paging by {form} needs `items` without a filter")


REQUEST_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "headers": text_table,
    "body": _body,
    "method": _method,
    "oauth": _oauth,
    "look_back": _look_back,
}
PAGING_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "pages": _pages,
    "max_pages": valid.positive_number,
    "check_total": valid.flag,
}
