"""What sweeps keep of a portal: how many data sets each publisher has, and when one was overdue.

The `Roll` is the present. Each `Turn` holds what a change of the roll replaced, so the past is
read backwards from the present, as far as the turns reach. Moments are epoch milliseconds.
"""

from zlib import crc32

import msgspec
from msgspec import Struct

from bestbefore.core.clocks import Readings
from bestbefore.core.seed import Seed
from bestbefore.errors import StoreError
from bestbefore.history.logbook import LEDGER_LIMIT, Logbook
from bestbefore.report import Report, read_envelope
from bestbefore.runtime.logs import log
from bestbefore.stores.keys import own_key
from bestbefore.stores.protocol import Append, Put, Write
from bestbefore.stores.store import Store, decoded

UNNAMED = ""  # stands for the portal's own publisher, where a data set names none


class Spell(Struct, array_like=True, gc=False):
    """A time in which a data set was seen to be overdue. Those of one incident share a number."""

    publisher: str
    since: int
    incident: int


class Roll(Struct):
    began: int
    sizes: dict[str, int] = {}  # by publisher, the data sets that are judged
    overdue: dict[str, Spell] = {}  # by id
    unseen: dict[str, int] = {}  # by id, the incidents of those that an incomplete listing lacks
    incidents: int = 0  # ever


class Turn(Struct, omit_defaults=True):
    at: int
    sizes: dict[str, int] = {}  # the former ones, of the publishers whose size changed
    ended: list[Spell] = []


class _DataSet(Struct, gc=False):
    id: str
    publisher: str | None = None


def is_portal(seed: Seed) -> bool:
    reader = seed.origin.reader if seed.origin else None
    return getattr(reader, "kind", None) == "portal"


def read_roll(seed: Seed, store: Store) -> Roll | None:
    key = own_key(seed, "roll")
    return decoded(store.read([key])[0][0], Roll, key)


def portal_writes(seeds: list[Seed], report: Report, book: Logbook, store: Store) -> list[Write]:
    """Bring the logbook up to date, and return the writes for the portals that have changed.

    A listing is loaded only after a publish, or when other data sets are overdue.
    """
    writes: list[Write] = []
    before, book.portals = book.portals, {}
    for seed in filter(is_portal, seeds):
        facts, stale = report.facts[seed.name], report.checks[seed.name].stale_parts or []
        book.portals[seed.name] = before.get(seed.name, 0)
        if not (facts.has_data and facts.meta):
            continue
        digest = crc32(msgspec.json.encode([facts.meta.fetched_at, stale]))
        if digest == before.get(seed.name):
            continue
        if (publishers := _publishers(seed, facts.meta.fetched_at, store)) is not None:
            writes += _roll_writes(seed, report, publishers, store)
            book.portals[seed.name] = digest
    return writes


def _publishers(seed: Seed, fetched_at: int | None, store: Store) -> dict[str, str] | None:
    """Return each data set's publisher by its id; None if the next sweep must try again."""
    try:
        envelope = read_envelope(seed, store)
        if envelope is None or (envelope.header or {}).get("fetchedAt") != fetched_at:
            return None  # a run has published since the report
        listing = msgspec.json.decode(envelope.payload, type=list[_DataSet] | None)
    except (StoreError, ValueError) as error:
        log.warning("the publishers of %s could not be read: %s", seed.name, error)
        return None
    return {data_set.id: data_set.publisher or UNNAMED for data_set in listing or []}


def _roll_writes(
    seed: Seed, report: Report, publishers: dict[str, str], store: Store
) -> list[Write]:
    now, stored = report.at, read_roll(seed, store)
    old = stored or Roll(now)
    roll = _next_roll(old, report.readings(seed.name), publishers, now)
    if roll == stored:
        return []
    writes: list[Write] = [Put(own_key(seed, "roll"), msgspec.json.encode(roll))]
    former = {name: old.sizes.get(name, 0) for name in old.sizes | roll.sizes}
    resized = {name: size for name, size in former.items() if size != roll.sizes.get(name, 0)}
    ended = [spell for name, spell in old.overdue.items() if roll.overdue.get(name) != spell]
    if stored and (resized or ended):
        turn = msgspec.json.encode(Turn(now, resized, ended))
        writes.append(Append(own_key(seed, "turns"), turn, LEDGER_LIMIT))
    return writes


def _next_roll(old: Roll, readings: Readings, publishers: dict[str, str], now: int) -> Roll:
    """Return the roll. A data set that an incomplete listing lacks counts for neither side."""
    roll = Roll(old.began, incidents=old.incidents)
    for reading in readings:
        name = reading.part
        if name is None or reading.deadline is None:  # no budget, or no usable date
            continue
        spell = old.overdue.get(name)
        incident = spell.incident if spell else old.unseen.get(name)
        if (publisher := publishers.get(name)) is None:
            if incident:
                roll.unseen[name] = incident
            continue
        roll.sizes[publisher] = roll.sizes.get(publisher, 0) + 1
        if not reading.spent:
            continue
        if incident is None:
            incident = roll.incidents = roll.incidents + 1
        if spell is None or spell.publisher != publisher:
            spell = Spell(publisher, now, incident)
        roll.overdue[name] = spell
    return roll
