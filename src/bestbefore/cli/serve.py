"""`serve`: the scheduler, the dashboard and the routes, in one process."""

from bestbefore.cli.options import COMMON, Common
from bestbefore.core.words import counted
from bestbefore.runtime.logs import log
from bestbefore.server_state import ServerState
from bestbefore.web.server import run_server


def serve(
    *, host: str = "127.0.0.1", port: int = 8000, no_run: bool = False, common: Common = COMMON
) -> None:
    """Run the seeds on their schedules, and serve the dashboard, the health report and the data.

    Args:
        host: The address to listen on. Default: 127.0.0.1.
        port: Default: 8000.
        no_run: Only serve and watch: something else runs the seeds.
    """
    with common.loaded(timestamps=True) as config:
        what = f"{counted(len(config.seeds), 'seed')} in {config.store}"
        server = ServerState(config)
        run_server(
            server, host, port, run=not no_run, ready=lambda url: log.info("%s: %s", what, url)
        )
