"""`serve` and `worker`: the commands that keep running."""

import os
from contextlib import suppress
from functools import partial

from bestbefore.cli.common import COMMON, Common
from bestbefore.config import DEFAULT_PATH
from bestbefore.config.includes import InForce
from bestbefore.config.live import LiveConfig
from bestbefore.dates.words import counted
from bestbefore.engine.workers import open_broker, work
from bestbefore.errors import ConfigError, StoreError
from bestbefore.monitor.alerts.senders import Sender
from bestbefore.monitor.sweeper import ServerState
from bestbefore.runtime.logs import log
from bestbefore.store import open_store
from bestbefore.web.beginning import WaitingState
from bestbefore.web.server import run_server


def serve(
    *, host: str = "127.0.0.1", port: int = 8000, no_run: bool = False, common: Common = COMMON
) -> None:
    """Run the seeds on their schedules, and serve the dashboard, the health report and the data.

    Without a bestbefore.toml it shows how to begin, and takes up a seed from the page or the file.

    Args:
        host: The address to listen on. Default: 127.0.0.1.
        port: Default: 8000.
        no_run: Only serve and watch: something else runs the seeds.
    """
    # By identity: `-c bestbefore.toml` gives an equal path, and a file that is named must exist.
    if common.config is DEFAULT_PATH and not os.path.lexists(DEFAULT_PATH):
        _wait_for_the_file(common, host, port, run=not no_run)
        return
    with common.loaded(timestamps=True, in_force=InForce({}, Sender)) as project:
        what = f"{counted(len(project.seeds), 'seed')} in {project.store}"
        server = ServerState(project.config)
        run_server(server, host, port, run=not no_run, ready=partial(log.info, "%s: %s", what))


def _wait_for_the_file(common: Common, host: str, port: int, *, run: bool) -> None:
    common.start_logging(timestamps=True)
    server = WaitingState(common.config, open_store(common.store) if common.store else None, run)

    with suppress(StoreError):  # it goes on looking, and then tells of the error
        server.read_added()

    def ready(url: str) -> None:
        if server.is_waiting:
            log.warning("there is no %s yet, so nothing runs; how to begin: %s", common.config, url)
        else:
            log.info(
                "%s in %s: %s", counted(len(server.config.seeds), "seed"), server.config.store, url
            )

    try:
        run_server(server, host, port, run=run, ready=ready)
    finally:
        server.config.store.close()


def worker(*, concurrency: int | None = None, common: Common = COMMON) -> None:
    """Run the seeds that `serve` hands out through the file's `broker`.

    Args:
        concurrency: How many at once. Default: the file's `concurrency`.
    """
    if concurrency is not None and concurrency < 1:
        raise ConfigError("--concurrency must be at least 1")
    with common.loaded(timestamps=True, in_force=InForce({})) as project:
        server = LiveConfig(config := project.config)
        if (broker := open_broker(config)) is None:
            raise ConfigError('workers need one; write broker = "redis://…"', setting="broker")
        what = f"{counted(len(project.seeds), 'seed')} in {project.store}"
        log.info("a worker for %s, taking runs from %s", what, broker.name)
        work(server, broker, concurrency or config.concurrency)
