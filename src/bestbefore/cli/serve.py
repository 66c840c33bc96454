"""`serve`: the scheduler, the dashboard and the routes, in one process."""

import os

from bestbefore.alerts.senders import Sender
from bestbefore.cli.options import COMMON, Common
from bestbefore.config import DEFAULT_PATH
from bestbefore.config.includes import InForce
from bestbefore.core.words import counted
from bestbefore.runtime.logs import log
from bestbefore.server_state import ServerState
from bestbefore.stores import open_store
from bestbefore.web.beginning import WaitingState
from bestbefore.web.server import run_server


def serve(
    *, host: str = "127.0.0.1", port: int = 8000, no_run: bool = False, common: Common = COMMON
) -> None:
    """Run the seeds on their schedules, and serve the dashboard, the health report and the data.

    Without a bestbefore.toml it shows how to begin, and takes up the file when it appears.

    Args:
        host: The address to listen on. Default: 127.0.0.1.
        port: Default: 8000.
        no_run: Only serve and watch: something else runs the seeds.
    """
    # By identity: `-c bestbefore.toml` gives an equal path, and a file that is named must exist.
    if common.config is DEFAULT_PATH and not os.path.lexists(DEFAULT_PATH):
        _wait_for_the_file(common, host, port, run=not no_run)
        return
    with common.loaded(timestamps=True, in_force=InForce({}, Sender)) as config:
        what = f"{counted(len(config.seeds), 'seed')} in {config.store}"
        server = ServerState(config)
        run_server(
            server, host, port, run=not no_run, ready=lambda url: log.info("%s: %s", what, url)
        )


def _wait_for_the_file(common: Common, host: str, port: int, *, run: bool) -> None:
    common.start_logging(timestamps=True)
    server = WaitingState(common.config, open_store(common.store) if common.store else None, run)

    def ready(url: str) -> None:
        log.warning("there is no %s yet, so nothing runs; how to begin: %s", common.config, url)

    try:
        run_server(server, host, port, run=run, ready=ready)
    finally:
        server.config.store.close()
