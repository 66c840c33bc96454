"""The health report: what the store holds about the seeds, read in one batch, and each verdict."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypedDict

import msgspec
from msgspec import UNSET, Struct, UnsetType

from bestbefore.dates.moments import iso, to_ms
from bestbefore.errors import StoreError
from bestbefore.model.alerting import Maintenance, Mute
from bestbefore.model.graph import inputs_first, refuse_namesakes
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import both_ends
from bestbefore.store.envelope import NO_DATA, header_in, meta_from, read_meta, unwrap
from bestbefore.store.keys import DAMAGED_KEY, MUTES_KEY, own_key, run_lock
from bestbefore.store.protocol import LIST_SIZE, Large, Size, Unreadable, Value
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store, check_arguments, decoded, decoded_each, marks_in
from bestbefore.verdict.check import RANK, STATUSES, Check, Severity, Status
from bestbefore.verdict.clocks.reading import ClockReading
from bestbefore.verdict.escalation import escalate, escalates, inherit
from bestbefore.verdict.judge import Facts, has_trouble_beyond_parts, judge, read_clocks
from bestbefore.verdict.mutes import Silencers, mark_muted, sorted_out, unmuted_stale_parts
from bestbefore.verdict.records import Attempt, RunRecord, WatchRecord

if TYPE_CHECKING:
    from bestbefore.config import Config

_NO_DATA_SIZES = frozenset(map(len, NO_DATA))


class Summary(TypedDict):
    total: int
    ok: int
    degraded: int
    critical: int


class ReportReply(Struct, rename="camel", kw_only=True):
    """A report as JSON. The compact form has `problems`, the checks that are not ok."""

    overall: Severity
    unread_files: list[str] | UnsetType = UNSET
    checked_at: str
    summary: Summary
    status_counts: dict[Status, int]
    problem_keys: list[str]
    checks: dict[str, Check] | UnsetType = UNSET
    problems: dict[str, Check] | UnsetType = UNSET


class Report:
    """The health of some seeds at one moment. `to_dict` is its public form."""

    def __init__(
        self,
        at: int,
        checks: dict[str, Check],
        facts: dict[str, Facts],
        seeds: Mapping[str, Seed] = {},
    ) -> None:
        self.at, self.checks, self.facts, self.seeds = at, checks, facts, seeds
        self.mutes: dict[str, Mute] = {}  # as they are stored
        self.unread_files: list[str] = []  # those with a mistake, whose seeds nobody watches

    def readings(self, name: str) -> list[ClockReading]:
        """Return what each clock of a seed says, its job's first. They are worked out anew."""
        return read_clocks(self.seeds[name], self.facts[name], self.at)

    def last_written(self) -> int | None:
        """Return the time of the latest run or publish of any of its seeds, in epoch ms."""
        written = [facts.record.last.at for facts in self.facts.values() if facts.record]
        written += [f.meta.fetched_at for f in self.facts.values() if f.meta and f.meta.fetched_at]
        return max(written, default=None)

    def content_is_stale(self, name: str) -> bool:
        """Return whether a seed's content is too old, even where another status outranks that."""
        if self.checks[name].status == "STALE_CONTENT":
            return True
        return any(r.spent and r.deadline for r in self.readings(name) if r.kind.of_content)

    @property
    def overall(self) -> Severity:
        """The worst severity of any seed, or `ok`; `critical` while a file's seeds are unknown."""
        if self.unread_files:
            return "critical"
        severities: set[Severity] = {check.severity for check in self.checks.values()}
        return max(severities, key=RANK.__getitem__, default="ok")

    @property
    def blind(self) -> bool:
        """The store answered, but not one seed could be assessed."""
        return bool(self.checks) and all(c.status == "REDIS_PARTIAL" for c in self.checks.values())

    def raise_if_blind(self) -> None:
        if self.blind:
            raise StoreError(f"no seed could be assessed. {self.worst_first()[0][1].reason}")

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

    def _document(self, compact: bool) -> ReportReply:
        statuses = Counter([check.status for check in self.checks.values()])
        problems = {name: check for name, check in self.checks.items() if check.severity != "ok"}
        severities = Counter([check.severity for check in problems.values()])
        total, degraded, critical = len(self.checks), severities["degraded"], severities["critical"]
        ok = total - len(problems)
        return ReportReply(
            overall=self.overall,
            unread_files=self.unread_files or UNSET,
            checked_at=iso(self.at),
            summary=Summary(total=total, ok=ok, degraded=degraded, critical=critical),
            status_counts={status: statuses[status] for status in STATUSES},
            problem_keys=list(problems),
            checks=UNSET if compact else self.checks,
            problems=problems if compact else UNSET,
        )


def severity_for_alerts(report: Report, name: str) -> Severity:
    """Return the severity that a seed would have if its muted parts were well."""
    seed, check, facts = report.seeds[name], report.checks[name], report.facts[name]
    if not (check.muted_parts and (check.stale_parts or check.findings)):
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


def report_on(config: "Config", seeds: Sequence[Seed] = (), at: datetime | None = None) -> Report:
    """Return the health of these seeds, or of all the file's, now or `at` another moment."""
    report = assess(seeds or config.seeds, config.seeds, config.store, at, config.windows)
    if not seeds:
        report.unread_files = list(map(config.name_of, config.unread))
    return report


def assess(
    seeds: Sequence[Seed],
    among: Sequence[Seed],
    store: Store,
    at: datetime | None,
    windows: Sequence[Maintenance] = (),
) -> Report:
    """Return the report on `seeds`, for whom any seed of `among` may stand in, or be an input."""
    named = {seed.name: seed for seed in seeds}
    if len(named) < len(seeds):
        refuse_namesakes(seeds)
    special = [seed for seed in seeds if seed.depends_on or seed.cascade or seed.escalate]
    derived, inputs = [seed for seed in special if seed.depends_on], []
    if derived:
        derived = inputs_first(derived, {seed.name: seed for seed in among} | named)
        inputs = [seed for seed in derived if seed.name not in named]
        seeds, special = [*seeds, *inputs], [*special, *inputs]
        named.update((seed.name, seed) for seed in inputs)
    groups = {seed.cascade for seed in special} - {None}
    grouped = [seed for seed in among if seed.cascade in groups] if groups else []
    wanted = named | {seed.name: seed for seed in grouped if seed.name not in named}
    gathered, mutes = gather(list(wanted.values()), store)
    facts = dict(zip(wanted, gathered, strict=True))
    stand_ins = {seed.cascade: seed.name for seed in grouped if facts[seed.name].has_data}
    now = to_ms(at or datetime.now(UTC))
    checks = {
        seed.name: judge(seed, found, now, stand_ins.get(seed.cascade))
        for seed, found in zip(seeds, gathered, strict=False)  # the stand-ins come last
    }
    inherit(derived, checks)
    for seed in special:
        if seed.escalate:
            escalate(seed, checks[seed.name], facts[seed.name], now)
    seed_mutes, part_mutes = sorted_out(mutes, now)
    for name in part_mutes.keys() & checks.keys():
        mark_muted(checks[name], part_mutes[name])
    silencers = Silencers(seed_mutes, windows, now)
    if silencers.active:
        for seed in seeds:
            checks[seed.name].muted = silencers.of(seed) or UNSET
    for seed in inputs:  # they were not asked for
        del checks[seed.name]
    report = Report(now, checks, facts, named)
    report.mutes = mutes
    return report


def read(seed: Seed, *, store: Store) -> Any:
    """Return the stored data without its envelope, or None. A failed read raises StoreError."""
    from bestbefore.engine.recall import served_data

    check_arguments(store, seed)
    return served_data(seed, store)


def read_data_sets(seed: Seed, store: Store) -> dict[str, dict[str, Any]]:
    """Return the stored list of a portal, by id; nothing for any other seed."""
    listing = read(seed, store=store) if seed.declares_budgets else None
    if not isinstance(listing, list):
        return {}
    return {str(item.get("id")): item for item in listing if isinstance(item, dict)}


def gather(seeds: Sequence[Seed], store: Store) -> tuple[list[Facts], dict[str, Mute]]:
    """Return each seed's facts, in the order of `seeds`, and the mutes by pattern."""
    seeds = as_stored(seeds, store)
    meta_keys, run_keys, data_keys, watch_keys = [], [], [], {}
    for place, seed in enumerate(seeds):
        meta_keys.append(seed.meta_key)
        run_keys.append(own_key(seed, "run"))
        data_keys.append(seed.key)
        if seed.deadline and seed.watched:
            watch_keys[place] = own_key(seed, "watch")
    keys = [*meta_keys, *run_keys, *watch_keys.values(), DAMAGED_KEY, MUTES_KEY]
    values, sizes = store.read(keys, data_keys)
    mutes = decoded(values.pop(), dict[str, Mute], MUTES_KEY) or {}
    damaged = marks_in(values.pop())
    records = decoded_each(values[len(seeds) : 2 * len(seeds)], RunRecord, run_keys)
    facts = list(map(_facts, seeds, values, records, sizes))
    for (place, key), value in zip(watch_keys.items(), values[2 * len(seeds) :], strict=True):
        facts[place].watch = decoded(value, WatchRecord, key)

    for seed, found in zip(seeds, facts, strict=True) if damaged else ():
        if found.has_data and found.meta and damaged.get(seed.key) == (found.meta.fetched_at or 0):
            found.garbled = f"its data, {seed.key}, was unreadable when it was last asked for"

    # Without a meta, or at the size of a "no data" mark, only the payload itself can tell.
    metas = values[: len(seeds)]
    if all(metas) and _NO_DATA_SIZES.isdisjoint(sizes):
        return facts, mutes
    unclear = [
        (seed, found, size)
        for seed, found, meta, size in zip(seeds, facts, metas, sizes, strict=True)
        if meta is None or size in _NO_DATA_SIZES
    ]
    _look_into_payloads(
        [(s, f) for s, f, size in unclear if f.has_data and size != LIST_SIZE and not f.reported],
        store,
    )
    _look_for_first_runs([(s, f) for s, f, _ in unclear if f.is_blank and not s.watched], store)
    return facts, mutes


def _facts(seed: Seed, meta: Value, record: RunRecord | Unreadable | None, size: Size) -> Facts:
    """Return what a seed's stored meta, run record and payload size say."""
    if not (meta is None or isinstance(meta, bytes)):
        return Facts(unreadable=meta.reason)
    if not isinstance(size, int):
        return Facts(unreadable=size.reason)
    facts, found = Facts(size != 0), None
    if meta is not None:
        facts.meta = found = read_meta(meta)
        if found is None:
            facts.garbled = f"its meta, {seed.meta_key}, is not a JSON object"
        elif found.error:
            found.error = both_ends(found.error)
    if isinstance(record, RunRecord):
        facts.record, last = record, record.last
        if seed.watched:
            _take_report(facts, last)
        elif last.outcome == "failed" and size and found and (found.fetched_at or 0) <= last.at:
            facts.garbled = f"its data, {seed.key}, was unreadable at the last run"
    elif record is not None:
        facts.warning = "The record of its last run is unreadable."
    return facts


def _take_report(facts: Facts, last: Attempt) -> None:
    """Update a watched seed's facts from what its job reported, unless its meta is later."""
    if facts.meta and (facts.meta.fetched_at or 0) > last.at:
        facts.record = None
        return
    if last.fetched_at or facts.meta is None:
        facts.meta = last.as_meta()
    facts.meta.error = last.error
    facts.has_data |= last.fetched_at is not None
    facts.reported = True


def _look_into_payloads(unclear: list[tuple[Seed, Facts]], store: Store) -> None:
    """Update these facts from the seeds' payloads. Of a large one, only the ends are read."""
    if not unclear:
        return
    payloads = store.peek([seed.key for seed, _ in unclear])
    for (seed, facts), payload in zip(unclear, payloads, strict=True):
        if not isinstance(payload, Large):
            _consult_envelope(facts, payload)
        elif header := header_in(payload.head):
            facts.meta = meta_from(header)
        elif b'"_seed"' in payload.head + payload.tail:  # a header that is long, or comes last
            _consult_envelope(facts, store.value(seed.key))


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


def _look_for_first_runs(blank: list[tuple[Seed, Facts]], store: Store) -> None:
    """Note in the facts of seeds with nothing stored whether a run holds their lease."""
    if not blank:
        return
    holders, _ = store.read([run_lock(seed) for seed, _ in blank])
    for (_, facts), holder in zip(blank, holders, strict=True):
        facts.is_running = isinstance(holder, bytes)
