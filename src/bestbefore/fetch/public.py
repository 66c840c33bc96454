"""Keeping a seed that was added on the page away from the server's own network."""

import asyncio
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from bestbefore.errors import FetchError

PUBLIC_ONLY = "bestbefore_public_only"  # a request's extension
_ENDS_IN_IPV4 = ip_network("64:ff9b::/96"), ip_network("::/96")  # NAT64; and "compatible"


def is_public(text: str) -> bool:
    """Return whether an IP address is one of the internet, with any IPv4 address within it."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address):
        if any(address in network for network in _ENDS_IN_IPV4):
            return is_public(str(IPv4Address(address.packed[-4:])))
        if within := address.ipv4_mapped or address.sixtofour:
            return is_public(str(within))
        if address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast


def refuse_private_address(host: str) -> None:
    """Raise FetchError if a host, as it is written, is an address that is not public."""
    addresses = ["127.0.0.1"] if f".{host.lower()}".rstrip(".").endswith(".localhost") else []
    with suppress(OSError, ValueError):  # it is a name
        is_ipv6 = ":" in host
        addresses.append(str(ip_address(host if is_ipv6 else socket.inet_aton(host))))
    if not all(map(is_public, addresses)):
        raise _not_allowed(host)


async def refuse_private_name(host: str) -> None:
    """Raise FetchError if a host has an address that is not public.

    One that we cannot look up passes: a proxy may know it, and else no connection is made.
    """
    with suppress(socket.gaierror, UnicodeError):
        found = await asyncio.get_running_loop().getaddrinfo(host, None)
        if not all(is_public(str(address[0])) for *_, address in found):
            raise _not_allowed(host)


async def refuse_private_peer(stream: Any, host: str) -> None:
    """Close a new connection to a private address: a name may have changed since its check."""
    if not is_public(stream.get_extra_info("server_addr")[0]):
        await stream.aclose()
        raise _not_allowed(host)


def public_only(host: str) -> dict[str, Any]:
    """Return the extensions of a request whose connection is checked, unless it is to a proxy."""
    is_direct = False

    async def trace(event: str, details: dict[str, Any]) -> None:
        nonlocal is_direct
        if event == "connection.connect_tcp.started":
            is_direct = details["host"] == host
        elif event == "connection.connect_tcp.complete" and is_direct:
            await refuse_private_peer(details["return_value"], host)

    return {PUBLIC_ONLY: True, "trace": trace}  # for our own connections, and for httpx2's


def _not_allowed(host: str) -> FetchError:
    return FetchError(
        f"{host} is a private address, which a seed that is added on the page may not reach;"
        " declare it in a file, or set private_sources = true"
    )
