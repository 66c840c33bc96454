"""Asking a server whether its answer has changed. What it says never dates the content."""

from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from bestbefore.dates.moments import SECOND
from bestbefore.runtime.payload import digest
from bestbefore.verdict.records import Validator

_LONGEST_ETAG = 500  # characters; it is stored with every publish


class Unchanged(Exception):
    """The server says that the copy which we hold is still its latest."""


class Conditional:
    """For one request. `validator` is what the next may send, once this answer is published."""

    def __init__(self, known: Validator | None, now: int) -> None:
        self._known = known
        self._now = now
        self._request = ""
        self.validator: Validator | None = None

    def headers(self, request: object) -> dict[str, str]:
        """Return the conditional headers; none, unless the request is the same as last time."""
        self._request = digest(repr(request))
        if self._known is None or self._known.request != self._request:
            self._known = None
            return {}
        pairs = {"If-None-Match": self._known.etag, "If-Modified-Since": self._known.last_modified}
        return {name: value for name, value in pairs.items() if value}

    def is_about_another(self, status: int, url: str) -> bool:
        """Return whether a 304 came from another URL than our copy did, and so says nothing."""
        return status == 304 and self._known is not None and self._known.resource != digest(url)

    def take(self, status: int, headers: Mapping[str, str], url: str) -> None:
        """Raise Unchanged for a 304 that was asked for. `url` answered, after any redirects."""
        if status == 304 and self._known and not self.is_about_another(status, url):
            self.validator = self._known
            raise Unchanged
        etag, modified = headers.get("etag", ""), headers.get("last-modified", "")
        usable = etag.isascii() and etag.isprintable() and len(etag) < _LONGEST_ETAG
        # One from the future would hide every change until then; and one from the very second of
        # the answer, a change later in that second.
        settled = modified and _moment(modified) < min(self._now, _moment(headers.get("date", "")))
        found = Validator(
            self._request,
            etag if usable and etag else None,
            modified if settled else None,
            resource=digest(url),
            plain_at=self._now,
        )
        self.validator = found if found.etag or found.last_modified else None


def _moment(text: str) -> float:
    try:
        return parsedate_to_datetime(text).timestamp() * SECOND if text.isascii() else float("inf")
    except (ValueError, OverflowError):  # no date, so none to rely on
        return float("inf")
