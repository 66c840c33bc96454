"""`hosts`, `cors` and `public`: the names that the server answers to, and who may read it."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from bestbefore.errors import ConfigError
from bestbefore.model import declaration as valid

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?", re.IGNORECASE)
_DEFAULT_PORTS = {"http": 80, "https": 443}  # a browser leaves them out of `Origin`
_EXAMPLE = '["https://app.example"]'


def read_public(value: object) -> bool | tuple[str, ...]:
    """Return whether anyone may read everything; or the tags of the seeds on the status page."""
    if isinstance(value, bool):
        return value
    if not (isinstance(value, dict) and list(value) == ["tags"] and value["tags"]):
        raise ConfigError('write true or false, without quotes; or { tags = ["public"] }')
    return tuple(valid.texts(value["tags"]))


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


def read_origins(value: object) -> frozenset[str]:
    """Return the origins in the setting, spelled as a browser sends them. "*" stands for any."""
    if not isinstance(value, list):
        raise ConfigError(f"it must be a list of origins, such as {_EXAMPLE}")
    return frozenset(entry if entry == "*" else _origin(entry) for entry in value)


def _origin(entry: object) -> str:
    refusal = ConfigError(
        f"{entry!r} is no origin; write the scheme and the whole host, with no path, "
        f"as in {_EXAMPLE}"
    )
    try:
        url = urlsplit(str(entry).strip())
        host, port = host_name(url.netloc), url.port
    except ValueError:
        raise refusal from None
    if url.scheme not in _DEFAULT_PORTS or not host or url.path.strip("/") or url.query:
        raise refusal
    origin = f"{url.scheme}://[{host}]" if ":" in host else f"{url.scheme}://{host}"
    return origin if port in (None, _DEFAULT_PORTS[url.scheme]) else f"{origin}:{port}"
