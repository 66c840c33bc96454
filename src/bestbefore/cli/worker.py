"""`worker`: one of any number of processes that run seeds for `serve`."""

from bestbefore.cli.options import COMMON, Common
from bestbefore.config.includes import InForce
from bestbefore.core.words import counted
from bestbefore.errors import ConfigError
from bestbefore.runtime.logs import log
from bestbefore.scheduling.broker import open_broker
from bestbefore.scheduling.worker import work
from bestbefore.server_state import ServerState


def worker(*, concurrency: int | None = None, common: Common = COMMON) -> None:
    """Run the seeds that `serve` hands out through the file's `broker`.

    Args:
        concurrency: How many at once. Default: the file's `concurrency`.
    """
    if concurrency is not None and concurrency < 1:
        raise ConfigError("--concurrency must be at least 1")
    with common.loaded(timestamps=True, in_force=InForce({})) as config:
        server = ServerState(config, alerting=False)
        if (broker := open_broker(config)) is None:
            raise ConfigError('workers need one; write broker = "redis://…"', setting="broker")
        what = f"{counted(len(config.seeds), 'seed')} in {config.store}"
        log.info("a worker for %s, taking runs from %s", what, broker.name)
        work(server, broker, concurrency or config.concurrency)
