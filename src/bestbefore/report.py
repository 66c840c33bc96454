"""Reading the store: one batch for the facts of all seeds, then the core's verdict on each."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from bestbefore.core.check import RANK, STATUSES, Check, Severity
from bestbefore.core.clocks import ClockReading
from bestbefore.core.envelope import (
    NO_DATA,
    Envelope,
    Meta,
    header_in,
    meta_from,
    read_meta,
    unwrap,
)
from bestbefore.core.escalation import escalate, escalates
from bestbefore.core.graph import inputs_first
from bestbefore.core.part_mutes import mark_muted, sorted_out, unmuted_stale_parts
from bestbefore.core.records import Attempt, RunRecord, Watch
from bestbefore.core.routing import Mute, Silencers, Window
from bestbefore.core.seed import Seed
from bestbefore.core.upstream import inherit
from bestbefore.core.verdict import Facts, has_trouble_beyond_parts, judge, read_clocks
from bestbefore.dates.moments import iso, to_ms
from bestbefore.errors import ConfigError
from bestbefore.runtime.logs import both_ends
from bestbefore.stores.keys import MUTES_KEY, own_key, run_lock
from bestbefore.stores.protocol import LIST_SIZE, Large, Size, Unreadable, Value
from bestbefore.stores.renaming import as_stored
from bestbefore.stores.store import Store, check_arguments, decoded, decoded_each, envelope_in

_NO_DATA_SIZES = frozenset(map(len, NO_DATA))


class Report:
    """The health of some seeds at one moment. `to_dict` is its public form."""

    def __init__(
        self,
        at: int,
        checks: dict[str, Check],
        facts: dict[str, Facts],
        seeds: Mapping[str, Seed] = {},
    ) -> None:
        self.at, self.checks, self.facts, self._seeds = at, checks, facts, seeds

    def readings(self, name: str) -> list[ClockReading]:
        """Return what each clock of a seed says, its job's first. They are worked out anew."""
        return read_clocks(self._seeds[name], self.facts[name], self.at)

    def content_is_stale(self, name: str) -> bool:
        """Return whether a seed's content is too old, even where another status outranks that."""
        if self.checks[name].status == "STALE_CONTENT":
            return True
        return any(r.spent and r.deadline for r in self.readings(name) if r.kind.of_content)

    @property
    def overall(self) -> Severity:
        """The worst severity of any seed; `ok` if there are none."""
        severities: set[Severity] = {check.severity for check in self.checks.values()}
        return max(severities, key=RANK.__getitem__, default="ok")

    @property
    def blind(self) -> bool:
        """The store answered, but not one seed could be assessed."""
        return bool(self.checks) and all(c.status == "REDIS_PARTIAL" for c in self.checks.values())

    def worst_first(self) -> list[tuple[str, Check]]:
        """Return (name, check) for each seed: by severity, status, oldest content, then name."""

        def order(entry: tuple[str, Check]) -> tuple[int, int, int, str]:
            name, check = entry
            age_min = check.content_age_min or 0
            return -RANK[check.severity], STATUSES.index(check.status), -age_min, name.lower()

        return sorted(self.checks.items(), key=order)

    def to_dict(self, *, compact: bool = False) -> dict[str, Any]:
        """Return the report. The compact form has `problems`, those not ok, for `checks`."""
        document: dict[str, Any] = msgspec.to_builtins(self._document(compact))
        return document

    def to_json(self, *, compact: bool = False) -> bytes:
        """Return `to_dict` as UTF-8 JSON."""
        return msgspec.json.encode(self._document(compact))

    def _document(self, compact: bool) -> dict[str, Any]:
        statuses = Counter([check.status for check in self.checks.values()])
        problems = {name: check for name, check in self.checks.items() if check.severity != "ok"}
        severities = Counter([check.severity for check in problems.values()])
        return {
            "overall": max(severities, key=RANK.__getitem__, default="ok"),
            "checkedAt": iso(self.at),
            "summary": {
                "total": len(self.checks),
                "ok": len(self.checks) - len(problems),
                "degraded": severities["degraded"],
                "critical": severities["critical"],
            },
            "statusCounts": {status: statuses[status] for status in STATUSES},
            "problemKeys": list(problems),
            **({"problems": problems} if compact else {"checks": self.checks}),
        }


def severity_for_alerts(report: Report, seed: Seed) -> Severity:
    """Return the severity that a seed would have if its muted parts were well."""
    check, facts = report.checks[seed.name], report.facts[seed.name]
    if not (check.muted_parts and check.stale_parts):
        return check.severity
    if not (unmuted_stale_parts(check) or has_trouble_beyond_parts(seed, facts, check, report.at)):
        return "ok"
    if check.is_escalated and not escalates(seed, check, facts, report.at, set(check.muted_parts)):
        return "degraded"
    return check.severity


def health(seeds: Iterable[Seed], *, store: Store, at: datetime | None = None) -> Report:
    """Judge the seeds now, or as they would stand `at` another moment if nothing more were written.

    Raises StoreError if the store cannot be read at all.
    """
    seeds = list(seeds)
    check_arguments(store, *seeds)
    return assess(seeds, seeds, store, at)


def assess(
    seeds: Sequence[Seed],
    among: Sequence[Seed],
    store: Store,
    at: datetime | None,
    windows: Sequence[Window] = (),
) -> Report:
    """Return the report on `seeds`, for whom any seed of `among` may stand in, or be an input."""
    named = {seed.name: seed for seed in seeds}
    if len(named) < len(seeds):
        twice = Counter(seed.name for seed in seeds).most_common(1)[0][0]
        raise ConfigError("two seeds have this name; rename one", seed=twice)
    derived, inputs = [seed for seed in seeds if seed.depends_on], []
    if derived:
        derived = inputs_first(derived, {seed.name: seed for seed in among} | named)
        inputs = [seed for seed in derived if seed.name not in named]
        seeds = [*seeds, *inputs]
        named.update((seed.name, seed) for seed in inputs)
    groups = {seed.cascade for seed in seeds} - {None}
    grouped = [seed for seed in among if seed.cascade in groups] if groups else []
    facts, mutes = _gather([*seeds, *(seed for seed in grouped if seed.name not in named)], store)
    stand_ins = {seed.cascade: seed.name for seed in grouped if facts[seed.name].has_data}
    now = to_ms(at or datetime.now(UTC))
    judged = zip(seeds, facts.values(), strict=False)  # the stand-ins come last
    checks = {
        s.name: judge(s, found, now, s.cascade and stand_ins.get(s.cascade)) for s, found in judged
    }
    inherit(derived, checks)
    for seed in seeds:
        if seed.escalate:
            escalate(seed, checks[seed.name], facts[seed.name], now)
    seed_mutes, part_mutes = sorted_out(mutes, now)
    for name in part_mutes.keys() & checks.keys():
        mark_muted(checks[name], part_mutes[name])
    silencers = Silencers(seed_mutes, windows, now)
    if silencers.active:
        for seed in seeds:
            checks[seed.name].muted = silencers.of(seed) or msgspec.UNSET
    for seed in inputs:  # they were not asked for
        del checks[seed.name]
    return Report(now, checks, facts, named)


def _gather(seeds: Sequence[Seed], store: Store) -> tuple[dict[str, Facts], dict[str, Mute]]:
    """Return each seed's facts, in the order of `seeds`, and the mutes by pattern."""
    names, seeds = [seed.name for seed in seeds], as_stored(seeds, store)
    run_keys = [own_key(seed, "run") for seed in seeds]
    watch_keys = {s.name: own_key(s, "watch") for s in seeds if s.deadline and s.watched}
    keys = [*(seed.meta_key for seed in seeds), *run_keys, *watch_keys.values(), MUTES_KEY]
    values, sizes = store.read(keys, [seed.key for seed in seeds])
    records = decoded_each(values[len(seeds) : 2 * len(seeds)], RunRecord, run_keys)
    mutes = decoded(values.pop(), dict[str, Mute], MUTES_KEY) or {}
    facts: dict[str, Facts] = {}
    doubtful = []
    for seed, meta, record, size in zip(seeds, values, records, sizes, strict=False):
        found = facts[seed.name] = _facts(seed, meta, record, size)
        is_doubtful = meta is None or size in _NO_DATA_SIZES
        if is_doubtful and found.has_data and size != LIST_SIZE and not found.reported:
            doubtful.append(seed)
    for (name, key), value in zip(watch_keys.items(), values[2 * len(seeds) :], strict=True):
        facts[name].watch = decoded(value, Watch, key)
    if doubtful:
        for seed, peeked in zip(doubtful, store.peek([s.key for s in doubtful]), strict=True):
            if not isinstance(peeked, Large):
                _consult_envelope(facts[seed.name], peeked)
            elif header := header_in(peeked.head):
                facts[seed.name].meta = meta_from(header)
            elif b'"_seed"' in peeked.head + peeked.tail:  # a header that is long, or comes last
                _consult_envelope(facts[seed.name], store.read([seed.key])[0][0])
    if blank := [seed for seed in seeds if facts[seed.name].is_blank and not seed.watched]:
        for seed, holder in zip(blank, store.read([run_lock(s) for s in blank])[0], strict=True):
            facts[seed.name].is_running = isinstance(holder, bytes)
    return dict(zip(names, facts.values(), strict=True)), mutes


def _facts(seed: Seed, meta: Value, record: RunRecord | Unreadable | None, size: Size) -> Facts:
    """Return what a seed's stored meta, run record and payload size say."""
    if isinstance(meta, Unreadable):
        return Facts(unreadable=meta.reason)
    if isinstance(size, Unreadable):
        return Facts(unreadable=size.reason)
    facts = Facts(size != 0)
    if meta is not None:
        facts.meta = found = read_meta(meta)
        if found is None:
            facts.garbled = f"its meta, {seed.meta_key}, is not a JSON object"
        elif found.error:
            found.error = both_ends(found.error)
    if isinstance(record, Unreadable):
        facts.warning = "The record of its last run is unreadable."
    elif record is not None:
        facts.record, last = record, record.last
        if seed.watched:
            _take_report(facts, last)
        # A run that failed, and did not keep, found no good copy.
        elif (
            last.outcome == "failed"
            and size
            and facts.meta
            and (facts.meta.fetched_at or 0) <= last.at
        ):
            facts.garbled = f"its data, {seed.key}, was unreadable at the last run"
    return facts


def _take_report(facts: Facts, last: Attempt) -> None:
    """Update a watched seed's facts from what its job reported, unless its meta is later."""
    if facts.meta and (facts.meta.fetched_at or 0) > last.at:
        facts.record = None
        return
    if last.fetched_at or facts.meta is None:
        facts.meta = Meta(
            last.fetched_at, last.records, "", last.newest_item_at, last.oldest_item_at
        )
    facts.meta.error = last.error
    facts.has_data |= last.fetched_at is not None
    facts.reported = True


def _consult_envelope(facts: Facts, value: Value) -> None:
    """Update the facts from a payload that may be a "no data" mark, or has no meta."""
    if isinstance(value, Unreadable):
        facts.unreadable = value.reason
        return
    try:
        envelope = unwrap(value or b"")
    except ValueError as error:
        facts.garbled = f"its data is unreadable: {error}"
        return
    facts.has_data = envelope is not None
    if envelope and envelope.header and facts.meta is None:
        facts.meta = meta_from(envelope.header)


def read(seed: Seed, *, store: Store) -> Any:
    """Return the stored data without its envelope, or None. A failed read raises StoreError."""
    check_arguments(store, seed)
    envelope = read_envelope(seed, store)
    return envelope.data() if envelope else None


def read_envelope(seed: Seed, store: Store) -> Envelope | None:
    """Return the stored copy with its header, or None. A failed read raises StoreError."""
    (seed,) = as_stored([seed], store)
    (value,), _ = store.read([seed.key])
    return envelope_in(value, seed.key)


def read_data_sets(seed: Seed, store: Store) -> dict[str, dict[str, Any]]:
    """Return the stored list of a portal, by id; nothing for any other seed."""
    listing = read(seed, store=store) if seed.declares_budgets else None
    if not isinstance(listing, list):
        return {}
    return {str(item.get("id")): item for item in listing if isinstance(item, dict)}
