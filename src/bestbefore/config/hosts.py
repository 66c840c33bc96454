"""The `hosts` setting: the names that the server answers to."""

import re
from ipaddress import ip_address

from bestbefore.errors import ConfigError

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?", re.IGNORECASE)


def read_hosts(value: object) -> frozenset[str]:
    """Return the names in the setting, as `host_name` spells them."""
    example = '["status.example.org"]'
    if not isinstance(value, list):
        raise ConfigError(f"it must be a list of names, such as {example}")
    for entry in value:
        if not (isinstance(entry, str) and host_name(entry)):
            raise ConfigError(f"{entry!r} is no host's name; write each in full, as in {example}")
    return frozenset(map(host_name, value))


def host_name(host: str) -> str:
    """Return the name in `NAME[:PORT]` as a browser sends it, or "" if it is not one."""
    if not (found := _HOST.fullmatch(host)):
        return ""
    try:
        return (found[1] or found[2]).lower().removesuffix(".").encode("idna").decode()
    except UnicodeError:
        return ""


def is_loopback(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
