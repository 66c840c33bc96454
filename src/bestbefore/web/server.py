"""Listening, until SIGTERM or Ctrl-C."""

import secrets
import signal
import socket
from collections.abc import Callable
from ipaddress import ip_address

import uvicorn

from bestbefore.errors import ConfigError
from bestbefore.monitor.service import in_the_background
from bestbefore.monitor.sweeper import ServerState
from bestbefore.runtime.logs import conceal, guard, log
from bestbefore.web.access import TOKEN_VARIABLE, tokens_in, why_reads_are_closed
from bestbefore.web.app import create_app
from bestbefore.web.beginning import once_configured
from bestbefore.web.site import Site


def run_server(
    state: ServerState, host: str, port: int, *, run: bool, ready: Callable[[str], object]
) -> None:
    """Serve until SIGTERM or Ctrl-C. `ready` gets the server's URL, once it is listening."""
    token, read_token = tokens_in(state.env)
    guard("uvicorn.error")
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        exposed = not ip_address(address).is_loopback
        site = Site(state, token, exposed, read_token=read_token, runs_seeds=run)
        if not (token or site.exposed):
            site.link_key = secrets.token_urlsafe(24)
            conceal(site.link_key, "the sign-in key")
        has_readers = token or read_token or state.config.public_tags
        if site.exposed and not (has_readers or state.config.public):
            raise ConfigError(
                f"others can reach {host}; export {TOKEN_VARIABLE}, or set public = true in the"
                " file to let anyone read"
            )
        if not has_readers and (why := why_reads_are_closed(site)):
            log.warning(
                "only a browser that opens the sign-in link can read, as %s; export %s, or set"
                " public = true in the file to let anyone read",
                why,
                TOKEN_VARIABLE,
            )
        server = uvicorn.Server(
            uvicorn.Config(
                create_app(site),
                access_log=False,
                log_level="warning",
                lifespan="off",
                timeout_graceful_shutdown=2,
            )
        )
        # uvicorn hands a signal on when it has stopped, and the runs still need to finish then.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        name = socket.gethostname() if ip_address(address).is_unspecified else host
        url = f"http://{f'[{name}]' if ':' in name else name}:{port}"
        state.address = state.address or url
        background = once_configured if state.is_waiting else in_the_background
        with background(state, run=run):
            ready(url)
            if site.link_key:  # a secret, so not for the log
                print(f"To act from the page, open {url}/sign-in?key={site.link_key}", flush=True)
            server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise ConfigError("--port must be between 0 and 65535")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        problem = f"cannot listen on {host}:{port} ({error.strerror})"
        raise ConfigError(f"{problem}; choose another --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
