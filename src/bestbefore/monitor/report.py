"""The health report: the facts of all seeds, then the core's verdict on each."""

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
from bestbefore.monitor.facts import gather
from bestbefore.store.renaming import read_envelope
from bestbefore.store.store import Store, check_arguments
from bestbefore.verdict.check import RANK, STATUSES, Check, Severity, Status
from bestbefore.verdict.clocks.reading import ClockReading
from bestbefore.verdict.escalation import escalate, escalates
from bestbefore.verdict.judge import Facts, has_trouble_beyond_parts, judge, read_clocks
from bestbefore.verdict.mutes import Silencers, mark_muted, sorted_out, unmuted_stale_parts
from bestbefore.verdict.upstream import inherit

if TYPE_CHECKING:
    from bestbefore.config import Config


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
        return ReportReply(
            overall=self.overall,
            unread_files=self.unread_files or UNSET,
            checked_at=iso(self.at),
            summary=Summary(
                total=total, ok=total - len(problems), degraded=degraded, critical=critical
            ),
            status_counts={status: statuses[status] for status in STATUSES},
            problem_keys=list(problems),
            checks=UNSET if compact else self.checks,
            problems=problems if compact else UNSET,
        )


def severity_for_alerts(report: Report, name: str) -> Severity:
    """Return the severity that a seed would have if its muted parts were well."""
    seed, check, facts = report.seeds[name], report.checks[name], report.facts[name]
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
    check_arguments(store, seed)
    envelope = read_envelope(seed, store)
    return envelope.data() if envelope else None


def read_data_sets(seed: Seed, store: Store) -> dict[str, dict[str, Any]]:
    """Return the stored list of a portal, by id; nothing for any other seed."""
    listing = read(seed, store=store) if seed.declares_budgets else None
    if not isinstance(listing, list):
        return {}
    return {str(item.get("id")): item for item in listing if isinstance(item, dict)}
