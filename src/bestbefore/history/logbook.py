"""What the sweeps keep from one to the next: one small document, which all instances share."""

from msgspec import Struct

from bestbefore.alerts.incidents import Incident
from bestbefore.stores.keys import LOGBOOK_KEY
from bestbefore.stores.store import Store, decoded


class Standing(Struct, rename="camel", omit_defaults=True, gc=False):
    """A seed's status, and when sweeps first and last saw it, in Unix milliseconds."""

    status: str
    since: int
    seen: int
    cause: str | None = None


class Logbook(Struct, rename="camel", omit_defaults=True):
    observed: list[tuple[int, int]] = []  # the spans in which sweeps followed each other closely
    standings: dict[str, Standing] = {}  # of the seeds that are not OK
    incidents: dict[str, Incident] = {}


def read_logbook(store: Store) -> Logbook:
    """Return the stored logbook, or an empty one."""
    (value,), _ = store.read([LOGBOOK_KEY])
    return decoded(value, Logbook, LOGBOOK_KEY) or Logbook()
