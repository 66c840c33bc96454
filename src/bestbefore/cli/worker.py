"""`worker`: one of any number of processes that run seeds for `serve`."""

from bestbefore.cli.options import COMMON, Common
from bestbefore.core.errors import ConfigError
from bestbefore.core.words import counted
from bestbefore.logs import log
from bestbefore.service.broker import open_broker
from bestbefore.service.live import Live
from bestbefore.service.worker import work


def worker(*, concurrency: int | None = None, common: Common = COMMON) -> None:
    """Run the seeds that `serve` hands out through the file's `broker`.

    Args:
        concurrency: How many at once. Default: the file's `concurrency`.
    """
    if concurrency is not None and concurrency < 1:
        raise ConfigError("--concurrency must be at least 1")
    with common.loaded(timestamps=True) as config:
        live = Live(config, alerting=False)
        if (broker := open_broker(config)) is None:
            raise ConfigError('workers need one; write broker = "redis://…"', setting="broker")
        what = f"{counted(len(config.seeds), 'seed')} in {config.store}"
        log.info("a worker for %s, taking runs from %s", what, broker.name)
        work(live, broker, concurrency or config.concurrency)
