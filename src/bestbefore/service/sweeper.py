"""A sweep: judge every seed, and keep what that shows. One instance at a time takes the turn."""

import msgspec

from bestbefore.core.moments import SECOND
from bestbefore.report import health
from bestbefore.runner.lease import new_lease, release
from bestbefore.service import logbook
from bestbefore.service.live import Live
from bestbefore.service.logbook import Logbook
from bestbefore.service.observer import Observer
from bestbefore.stores.protocol import Put
from bestbefore.stores.store import decoded


class Sweeper:
    def __init__(self, live: Live, patience: int) -> None:
        self._live = live
        self.observer = Observer(patience)

    def sweep(self) -> None:
        config = self._live.config
        store = config.store
        lease = new_lease("bestbefore:sweep", self._live.now(), 60 * SECOND)
        if (found := store.acquire(lease, [logbook.KEY])) is None:
            return
        try:
            book = decoded(found[0], Logbook, logbook.KEY) or Logbook()
            report = health(config.seeds, store=store, at=self._live.clock())
            writes = self.observer.observe(config, report, book, store)
        except BaseException:
            release(lease, store)
            raise
        if store.commit(lease, [*writes, Put(logbook.KEY, msgspec.json.encode(book))]):
            self.observer.stored(config)
