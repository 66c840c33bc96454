"""Health reports that come from elsewhere: a saved file, or a running server."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bestbefore.config.file import read_file
from bestbefore.core.check import SEVERITY
from bestbefore.core.documents import parse_json
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import MINUTE, SECOND, iso
from bestbefore.dates.single import read_date
from bestbefore.errors import ConfigError, FetchError
from bestbefore.runtime.logs import conceal, describe

Entries = dict[str, dict[str, Any]]

_OLDEST_REPORT_MS = 10 * MINUTE  # an older report comes from a cache, whatever the two clocks say
_URL = re.compile(r"https?://(?:[^/\[\]]+|\[[^/]+\](?::\d+)?)(?P<path>/.*)?", re.IGNORECASE)


def entries_of(report: Any) -> Entries | None:
    """Return a report's checks, or its problems if it is compact; None if it is no report."""
    entries = report.get("checks", report.get("problems")) if isinstance(report, dict) else None
    if isinstance(entries, dict) and all(
        isinstance(entry, dict) and isinstance(entry.get("status"), str)
        for entry in entries.values()
    ):
        return entries
    return None


def severity_of(entry: dict[str, Any]) -> str:
    """Return an entry's severity. A status that we do not know is critical."""
    return str(entry.get("severity") or SEVERITY.get(entry["status"], "critical"))


def saved_report(path: Path) -> tuple[Entries, bool]:
    """Return a saved report's entries, and whether it is compact; or raise ConfigError."""
    try:
        if not path.exists():
            raise FetchError("there is no such file")
        report = parse_json(read_file(path).encode())
        if (entries := entries_of(report)) is None:
            raise FetchError("it has no checks")
    except FetchError as error:
        hint = "save one with: bestbefore status --json"
        raise ConfigError(f"{path} is not a health report ({error}); {hint}") from None
    return entries, "checks" not in report


def served_report(url: str, names: Sequence[str] = ()) -> dict[str, Any]:
    """Return the report of the server at `url` (or its health route); or raise FetchError."""
    from bestbefore.runner.context import Run
    from bestbefore.runner.fetching import fetch_once
    from bestbefore.runtime.secrets import Secrets

    address, _, query = url.partition("?")
    if not (found := _URL.fullmatch(address)):
        raise ConfigError("--url must be an address such as http://HOST:8000")
    if "health" not in (found["path"] or ""):
        address = f"{address.rstrip('/')}/api/health"
    # `fail` would turn a verdict into a 503, which here means that there is none.
    asked = [pair for pair in query.split("&") if pair and not pair.startswith("fail=")]
    url = f"{address}?{'&'.join(asked) or 'compact=1'}"
    if names:
        url += f"&keys={quote(','.join(names))}"
    token = os.environ.get("BESTBEFORE_TOKEN", "").strip()
    conceal(token, "BESTBEFORE_TOKEN")

    async def ask(run: Run) -> Any:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return (await run.http.get(url, headers=headers)).json()

    try:
        report: dict[str, Any] = fetch_once(Seed("check", timeout="20s"), ask, Secrets({}))
        if entries_of(report) is None:
            raise FetchError("its answer has no checks")
        if isinstance(summary := report.get("summary"), dict) and summary.get("total") == 0:
            raise FetchError("it has no seeds")
        made = read_date(report.get("checkedAt"))
        if made and made < time.time() * SECOND - _OLDEST_REPORT_MS:
            raise FetchError(f"its answer is from {iso(made)}; is a cache in front of it?")
    except FetchError as error:
        if error.status == 404 and (unknown := re.search(r'"(there is no seed .*)"', error.body)):
            raise ConfigError(f"on that server, {unknown[1]}") from None
        hint = "; export BESTBEFORE_TOKEN" if error.status == 401 else ""
        raise FetchError(f"the server gave no health report: {describe(error)}{hint}") from None
    return report
