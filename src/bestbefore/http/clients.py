"""Making httpx2's clients, and lending them to one run after another."""

import ssl
from functools import cache
from typing import Any

import httpx2

from bestbefore.http.transfer import USER_AGENT
from bestbefore.runtime.network import explaining_setup

# Every client has a pool, and a process may often have only 1,024 files open.
_LENT_LIMITS = httpx2.Limits(max_connections=100, max_keepalive_connections=4)


class Clients:
    """The clients of one event loop, whose connections serve one run after another.

    A run has a client to itself, so that it sees no other run's cookies.
    """

    def __init__(self) -> None:
        self._spare: list[httpx2.AsyncClient] = []

    def borrow(self) -> httpx2.AsyncClient:
        """Return a client without cookies. Raises ConfigError if the environment allows none."""
        return self._spare.pop() if self._spare else new_client(limits=_LENT_LIMITS)

    def give_back(self, client: httpx2.AsyncClient) -> None:
        """Keep a client for the next run. None of its requests may still be under way."""
        client.cookies.clear()
        self._spare.append(client)

    async def aclose(self) -> None:
        while self._spare:
            await self._spare.pop().aclose()


def new_client(
    transport: httpx2.AsyncBaseTransport | None = None, proxy: str | None = None, **options: Any
) -> httpx2.AsyncClient:
    """Return a client that the caller closes. `transport` stands in for the network."""
    with explaining_setup(has_own_proxy=bool(proxy)):
        return httpx2.AsyncClient(
            transport=transport,
            proxy=None if transport else proxy,
            verify=_tls(),
            headers={"User-Agent": USER_AGENT},
            **options,
        )


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()  # loading the certificates takes longer than most runs
