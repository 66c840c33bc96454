"""The `cors` setting: the other sites whose pages may read the API."""

from urllib.parse import urlsplit

from bestbefore.config.hosts import host_name
from bestbefore.errors import ConfigError

_DEFAULT_PORTS = {"http": 80, "https": 443}  # a browser leaves them out of `Origin`
_EXAMPLE = '["https://app.example"]'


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
