"""One turn of the service, for a process that cron starts and that then ends."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from bestbefore.core.errors import StoreError
from bestbefore.core.moments import MINUTE
from bestbefore.logs import log
from bestbefore.service.alerts.outage import Outage
from bestbefore.service.live import Live
from bestbefore.service.sweeper import Sweeper
from bestbefore.stores.store import decoded

_PATIENCE = 16 * MINUTE


@contextmanager
def then_sweep(live: Live) -> Iterator[None]:
    """Sweep after the block, even if the store failed it. A file remembers an outage."""
    sweeper = Sweeper(live, _PATIENCE)
    memory = live.config.folder / f".{live.config.path.stem}-outage.json"
    if memory.exists():
        sweeper.outage = decoded(memory.read_bytes(), Outage, str(memory)) or Outage()
    try:
        try:
            yield
        except StoreError:
            sweeper.sweep()
            raise
        sweeper.sweep()
    finally:
        try:
            if sweeper.outage.began and live.senders:
                memory.write_bytes(msgspec.json.encode(sweeper.outage))
            elif memory.exists():
                memory.unlink()
        except OSError as error:
            log.error("%s cannot be written, so nobody is paged for the store: %s", memory, error)
