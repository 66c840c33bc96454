"""What the environment says of the network: whose certificates to trust, and which proxy to use."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from bestbefore.errors import ConfigError
from bestbefore.runtime.logs import describe
from bestbefore.runtime.side_files import MEMORY_FOLDER

# Of each pair, the first that is set counts. The libraries that we use know one pair each.
_OPENSSL_VARIABLES = "SSL_CERT_FILE", "SSL_CERT_DIR"
_REQUESTS_VARIABLES = "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"


def tls_context() -> ssl.SSLContext:
    """Return a context that trusts what the environment names, or the system's certificates."""
    with explaining_setup():
        context = httpx2.create_ssl_context()  # which reads SSL_CERT_FILE and SSL_CERT_DIR
    if name := _first_set(_REQUESTS_VARIABLES):
        place = os.environ[name]
        try:
            context.load_verify_locations(*((None, place) if os.path.isdir(place) else (place,)))
        except OSError as error:
            raise _unreadable(name, error) from None
    return context


@contextmanager
def certificate_bundle() -> Iterator[str | None]:
    """Yield one file of what `tls_context` trusts, for Apprise; None if the system has no file."""
    names = _first_set(_OPENSSL_VARIABLES), _first_set(_REQUESTS_VARIABLES)
    places = {os.environ[name] for name in names if name and os.path.exists(os.environ[name])}
    if not names[0] and (system := ssl.get_default_verify_paths().cafile):
        places.add(system)
    if len(places) < 2:
        yield next(iter(places), None)
        return
    files = [file for p in map(Path, places) for file in (p.glob("*.[0-9]") if p.is_dir() else [p])]
    # In memory if it can be, as an alert must go out from a machine whose disk is full.
    with TemporaryDirectory(dir=MEMORY_FOLDER if MEMORY_FOLDER.is_dir() else None) as folder:
        (bundle := Path(folder, "bundle.pem")).write_bytes(b"\n".join(map(Path.read_bytes, files)))
        yield str(bundle)


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next(filter(os.environ.get, variables), None)


def _unreadable(variable: str, error: OSError) -> ConfigError:
    return ConfigError(
        f"the environment variable {variable} names {os.environ[variable]}, from which no"
        f" certificates can be read ({error.strerror}); correct it or unset it"
    )


@contextmanager
def explaining_setup(*, has_own_proxy: bool = False) -> Iterator[None]:
    """Around the making of a client: raise a ConfigError that names what is at fault."""
    try:
        yield
    except OSError as error:
        if name := _first_set(_OPENSSL_VARIABLES):
            raise _unreadable(name, error) from None
        raise ConfigError(f"the system's certificates cannot be read: {error}") from None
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
