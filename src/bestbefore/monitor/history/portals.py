"""What sweeps keep of a portal: how many data sets each publisher has, and when one was overdue.

`PortalState` is the present. Each `PortalChange` holds what it replaced, so the past is read
backwards from the present, as far as the changes reach. Moments are epoch milliseconds.
"""

from zlib import crc32

import msgspec
from msgspec import Struct

from bestbefore.errors import StoreError
from bestbefore.model.seed import Seed
from bestbefore.monitor.history.logbook import LEDGER_LIMIT, Logbook
from bestbefore.monitor.report import Report
from bestbefore.runtime.logs import log
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Append, Put, Write
from bestbefore.store.renaming import read_envelope
from bestbefore.store.store import Store
from bestbefore.verdict.clocks.reading import Readings

UNNAMED = ""  # stands for the portal's own publisher, where a data set names none


class OverdueSpan(Struct, array_like=True, gc=False):
    """A time in which a data set was seen to be overdue. Those of one incident share a number."""

    publisher: str
    since: int
    incident: int


class PortalState(Struct):
    began: int
    sizes: dict[str, int] = {}  # by publisher, the data sets that are judged
    overdue: dict[str, OverdueSpan] = {}  # by id
    unseen: dict[str, int] = {}  # by id, the incidents of those that an incomplete listing lacks
    incidents: int = 0  # ever


class PortalChange(Struct, omit_defaults=True):
    at: int
    sizes: dict[str, int] = {}  # the former ones, of the publishers whose size changed
    ended: list[OverdueSpan] = []


class _DataSet(Struct, gc=False):
    id: str
    publisher: str | None = None


def portal_writes(seeds: list[Seed], report: Report, book: Logbook, store: Store) -> list[Write]:
    """Bring the logbook up to date, and return the writes for the portals that have changed.

    A listing is loaded only after a publish, or when other data sets are overdue.
    """
    writes: list[Write] = []
    before, book.portals = book.portals, {}
    for seed in seeds:
        if not seed.declares_budgets:
            continue
        facts, stale = report.facts[seed.name], report.checks[seed.name].stale_parts or []
        book.portals[seed.name] = before.get(seed.name, 0)
        if not (facts.has_data and facts.meta):
            continue
        digest = crc32(msgspec.json.encode([facts.meta.fetched_at, stale]))
        if digest == before.get(seed.name):
            continue
        if (publishers := _publishers(seed, facts.meta.fetched_at, store)) is not None:
            writes += _state_writes(seed, report, publishers, store)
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


def _state_writes(
    seed: Seed, report: Report, publishers: dict[str, str], store: Store
) -> list[Write]:
    now, stored = report.at, store.record(own_key(seed, "roll"), PortalState)
    old = stored or PortalState(now)
    portal = _next_state(old, report.readings(seed.name), publishers, now)
    if portal == stored:
        return []
    writes: list[Write] = [Put(own_key(seed, "roll"), msgspec.json.encode(portal))]
    former = {name: old.sizes.get(name, 0) for name in old.sizes | portal.sizes}
    resized = {name: size for name, size in former.items() if size != portal.sizes.get(name, 0)}
    ended = [span for name, span in old.overdue.items() if portal.overdue.get(name) != span]
    if stored and (resized or ended):
        change = msgspec.json.encode(PortalChange(now, resized, ended))
        writes.append(Append(own_key(seed, "turns"), change, LEDGER_LIMIT))
    return writes


def _next_state(
    old: PortalState, readings: Readings, publishers: dict[str, str], now: int
) -> PortalState:
    """Return the state. A data set that an incomplete listing lacks counts for neither side."""
    portal = PortalState(old.began, incidents=old.incidents)
    for reading in readings:
        name = reading.part
        if name is None or reading.deadline is None:  # no budget, or no usable date
            continue
        span = old.overdue.get(name)
        incident = span.incident if span else old.unseen.get(name)
        if (publisher := publishers.get(name)) is None:
            if incident:
                portal.unseen[name] = incident
            continue
        portal.sizes[publisher] = portal.sizes.get(publisher, 0) + 1
        if not reading.spent:
            continue
        if incident is None:
            incident = portal.incidents = portal.incidents + 1
        if span is None or span.publisher != publisher:
            span = OverdueSpan(publisher, now, incident)
        portal.overdue[name] = span
    return portal
