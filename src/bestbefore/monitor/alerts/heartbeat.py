"""The ping that tells a dead-man's switch that sweeps still complete."""

import httpx2

from bestbefore.dates.moments import HOUR, MINUTE, SECOND
from bestbefore.fetch.transfer import USER_AGENT
from bestbefore.runtime.logs import conceal, describe
from bestbefore.runtime.network import explaining_setup, tls_context
from bestbefore.runtime.retry import retry_after
from bestbefore.runtime.threads import Overdue, run_blocking, within

PING_DEADLINE_SECONDS: float = 10
_BETWEEN_PINGS_MS = MINUTE  # Healthchecks.io takes five a minute, and instances add up
_LONGEST_PAUSE_MS = HOUR  # so that a wrong Retry-After does not end the pings


class Heartbeat:
    """Spaces the pings of one process. Moments are in Unix milliseconds."""

    def __init__(self) -> None:
        self._pinged_at = 0
        self._pause_ms = 0

    def is_due(self, now: int) -> bool:
        """Return whether the pause is over, or the clock has gone back."""
        return not 0 <= now - self._pinged_at < self._pause_ms

    def ping(self, url: str, now: int) -> str | None:
        """Request the URL. Return what went wrong, for people, or None."""
        conceal(url, "HEARTBEAT_URL")
        self._pinged_at, self._pause_ms = now, _BETWEEN_PINGS_MS
        try:
            reply = run_blocking(within(PING_DEADLINE_SECONDS, _head_of_reply(url)))
        except Overdue:
            return f"its ping got no answer in {PING_DEADLINE_SECONDS} s"
        except Exception as error:
            return f"its ping failed: {describe(error)}"
        asked_ms = retry_after(reply.headers.get("retry-after"), now / SECOND) * SECOND
        self._pause_ms = max(_BETWEEN_PINGS_MS, round(min(asked_ms, _LONGEST_PAUSE_MS)))
        return None if reply.is_success else f"its ping got HTTP {reply.status_code}"


async def _head_of_reply(url: str) -> httpx2.Response:
    """Return the response to a GET, without reading its body."""
    with explaining_setup():
        client = httpx2.AsyncClient(follow_redirects=True, timeout=None, verify=tls_context())
    async with (
        client,
        client.stream("GET", url, headers={"User-Agent": USER_AGENT}) as reply,
    ):
        return reply
