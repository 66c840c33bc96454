"""`--url`: asking a running server in place of the store."""

import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from bestbefore.cli.common import Common, Selected
from bestbefore.dates.moments import MINUTE, iso, wall_ms
from bestbefore.dates.parser import read_date
from bestbefore.errors import BestBeforeError, ConfigError, FetchError, NoData, Unusable
from bestbefore.fetch.formats import parse_json
from bestbefore.model.seed import Seed
from bestbefore.project import is_pattern, load_config
from bestbefore.runtime.logs import conceal, describe
from bestbefore.runtime.secrets import Secrets

Entries = dict[str, dict[str, Any]]

_OLDEST_REPORT_MS = 10 * MINUTE  # an older report comes from a cache, whatever the two clocks say
_URL = re.compile(r"https?://(?:[^/\[\]]+|\[[^/]+\](?::\d+)?)(?P<path>/.*)?", re.IGNORECASE)
_REFUSALS: dict[int | None, type[BestBeforeError]] = {404: NoData, 409: Unusable, 422: ConfigError}


class Remote:
    """The server at a URL, which may be that of its health route. It is sent BESTBEFORE_TOKEN."""

    def __init__(self, url: str) -> None:
        address, _, self._query = url.partition("?")
        if not (found := _URL.fullmatch(address)):
            raise ConfigError("--url must be an address such as http://HOST:8000")
        self._root = address.rstrip("/").removesuffix("/api/health")
        is_a_route = "health" in (found["path"] or "")
        self._health = address if is_a_route else f"{self._root}/api/health"

    def report(self, names: Sequence[str] = (), *, compact: bool = True) -> dict[str, Any]:
        """Return its health report, or raise FetchError."""
        # `fail` would turn a verdict into a 503, which here means that there is none.
        left_out = ("fail=",) if compact else ("fail=", "compact=")
        asked = [pair for pair in self._query.split("&") if pair and not pair.startswith(left_out)]
        url = f"{self._health}?{'&'.join(asked) or f'compact={compact:d}'}"
        url += f"&keys={quote(','.join(names))}" if names else ""
        try:
            report: dict[str, Any] = parse_json(_answer("GET", url, "20s"))
            if entries_of(report) is None:
                raise FetchError("its answer has no checks")
            if isinstance(summary := report.get("summary"), dict) and summary.get("total") == 0:
                raise FetchError("it has no seeds")
            made = read_date(report.get("checkedAt"))
            if made and made < wall_ms() - _OLDEST_REPORT_MS:
                raise FetchError(f"its answer is from {iso(made)}; is a cache in front of it?")
        except FetchError as error:
            raise _refusal(error, "gave no health report") from None
        return report

    def read(self, route: str, name: str, **query: object) -> bytes:
        """Return what `/api/ROUTE/NAME` gives."""
        asked = urlencode({field: value for field, value in query.items() if value is not None})
        url = f"{self._root}/api/{route}/{quote(name, safe='')}?{asked}"
        try:
            content = _answer("GET", url, "5m")
            if route == "data":
                parse_json(content)  # a proxy's own page is none
            return content
        except FetchError as error:
            raise _refusal(error, f"gave no {route}") from None

    def send_report(
        self, name: str, records: int | None, newest: object, error: str | None
    ) -> None:
        url = f"{self._root}/api/report/{quote(name, safe='')}"
        fields = {"recordCount": records, "newestItemAt": newest, "error": error}
        try:
            check = parse_json(_answer("POST", url, "20s", json=fields))
            if not (isinstance(check, dict) and "lastRun" in check):  # as a proxy's own page is
                raise FetchError("its answer is no check")
        except FetchError as failure:
            raise _refusal(failure, "did not take the report") from None


def _answer(method: str, url: str, timeout: str, **body: Any) -> bytes:
    from bestbefore.fetch.run import Run, fetch_once

    token = os.environ.get("BESTBEFORE_TOKEN", "").strip()
    conceal(token, "BESTBEFORE_TOKEN")

    async def ask(run: Run) -> bytes:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return (await run.http.request(method, url, headers=headers, **body)).content

    return fetch_once(Seed("server", timeout=timeout), ask, Secrets({}))


def _refusal(error: FetchError, failed_to: str) -> BestBeforeError:
    """Return the error that the store would have given, where the server says which."""
    said = re.match(r'\{"error":("(?:[^"\\]|\\.)*")', error.body)
    if said and (kind := _REFUSALS.get(error.status)):
        problem = msgspec.json.decode(said[1])
        return (ConfigError if "there is no seed" in problem else kind)(
            f"on that server, {problem}"
        )
    hint = "; export BESTBEFORE_TOKEN" if error.status == 401 else ""
    return FetchError(f"the server {failed_to}: {describe(error)}{hint}")


def names_to_ask(names: Sequence[str], selected: Selected, common: Common) -> Sequence[str]:
    """Return the names to ask a server for. Patterns, tags and owners are looked up in the file."""
    if not (selected or any(map(is_pattern, names))):
        return names
    return selected.of(load_config(common.config), names)


def entries_of(report: Any) -> Entries | None:
    """Return a report's checks, or its problems if it is compact; None if it is no report."""
    entries = report.get("checks", report.get("problems")) if isinstance(report, dict) else None
    if isinstance(entries, dict) and all(
        isinstance(entry, dict) and isinstance(entry.get("status"), str)
        for entry in entries.values()
    ):
        return entries
    return None
