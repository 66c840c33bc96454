"""What the sweeps keep from one to the next: one small document, which all instances share."""

from msgspec import Struct

from bestbefore.service.alerts.incidents import Incident
from bestbefore.stores.store import Store, decoded

KEY = "bestbefore:logbook"
NAMES_KEY = "bestbefore:logbook:names"  # apart, since it is long and seldom needed


class Standing(Struct, rename="camel", omit_defaults=True, gc=False):
    status: str
    since: int
    seen: int
    cause: str | None = None


class Logbook(Struct, rename="camel", omit_defaults=True):
    observed: list[tuple[int, int]] = []  # the spans in which sweeps followed each other closely
    standings: dict[str, Standing] = {}  # of the seeds that are not OK
    incidents: dict[str, Incident] = {}


def read_logbook(store: Store) -> Logbook:
    (value,), _ = store.read([KEY])
    return decoded(value, Logbook, KEY) or Logbook()
