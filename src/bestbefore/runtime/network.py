"""Naming the variable at fault when the environment lets no HTTP client be made."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2

from bestbefore.errors import ConfigError
from bestbefore.runtime.logs import describe


def tls_context() -> ssl.SSLContext:
    with explaining_setup():
        return httpx2.create_ssl_context()


@contextmanager
def explaining_setup(*, has_own_proxy: bool = False) -> Iterator[None]:
    """Around the making of a client: raise a ConfigError that names what is at fault."""
    try:
        yield
    except OSError as error:
        name = "SSL_CERT_FILE" if os.environ.get("SSL_CERT_FILE") else "SSL_CERT_DIR"
        if not os.environ.get(name):
            raise ConfigError(f"the system's certificates cannot be read: {error}") from None
        raise ConfigError(
            f"the environment variable {name} names {os.environ[name]}, from which no certificates"
            f" can be read ({error.strerror}); correct it or unset it"
        ) from None
    except (ValueError, ImportError, httpx2.InvalidURL) as error:
        remedy = "write http://HOST:PORT"
        if isinstance(error, ImportError):
            remedy = f"a SOCKS proxy needs `pip install socksio`; or {remedy}"
        if has_own_proxy:
            raise ConfigError(f"it is not usable; {remedy}", setting="proxy") from None
        if name := next(filter(_is_unusable_proxy, os.environ), ""):
            problem = f"the proxy in the environment variable {name} is not usable; {remedy}"
        else:
            problem = f"no request can be made ({describe(error)}); check NO_PROXY"
        raise ConfigError(problem) from None


def _is_unusable_proxy(variable: str) -> bool:
    """Return whether an environment variable names a proxy, and httpx2 cannot use it."""
    url = os.environ[variable]
    if not url or variable.lower() not in ("all_proxy", "http_proxy", "https_proxy"):
        return False
    try:
        httpx2.AsyncHTTPTransport(proxy=url if "://" in url else f"http://{url}")
    except (ValueError, ImportError, httpx2.InvalidURL):
        return True
    return False
