"""What is applied after `judge`: staleness that comes from inputs, and `escalate`."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import UNSET

from bestbefore.dates.moments import MINUTE, iso, parse_iso
from bestbefore.dates.words import listed
from bestbefore.model.budget import Budget
from bestbefore.model.seed import Seed
from bestbefore.verdict.broken_releases import broken_releases
from bestbefore.verdict.check import SEVERITY, Check
from bestbefore.verdict.clocks.reading import ClockReading
from bestbefore.verdict.judge import Facts, read_clocks, read_whole_clocks

MOST_ROOTS = 100  # in one `staleInputs`; without a limit, a report grows as roots times dependents

_Roots = tuple[str, ...]


def inherit(ordered: Iterable[Seed], checks: Mapping[str, Check]) -> None:
    """Change the checks of dependents by those of their inputs, which `ordered` has first."""
    roots: dict[str, _Roots] = {}  # by seed, the root causes that it hands on, if any
    ends: dict[str, int] = {}  # by seed, the earliest `bestBefore` of it and its inputs
    for seed in ordered:
        check = checks[seed.name]
        # Seeds with the same roots share one tuple, so a dense layer reads it once.
        distinct = {id(found): found for name in seed.depends_on if (found := roots.get(name))}
        inherited = _merged(list(distinct.values()))
        if inherited:
            _mark(seed, check, inherited, checks)
        if check.severity != "ok" and check.cause != "upstream":
            inherited = _merged([inherited, (seed.name,)])
        roots[seed.name] = inherited

        moments = [ends[name] for name in seed.depends_on if name in ends]
        if check.best_before:
            moments.append(parse_iso(check.best_before))
            check.best_before = iso(min(moments))
        if moments:
            ends[seed.name] = min(moments)


def _merged(groups: list[_Roots]) -> _Roots:
    """Return the first names, in alphabetical order, of all these; one group as it is."""
    if len(groups) == 1:
        return groups[0]
    names = tuple(sorted(set().union(*groups))[:MOST_ROOTS])
    return next((group for group in groups if group == names), names)


def _mark(seed: Seed, check: Check, roots: _Roots, checks: Mapping[str, Check]) -> None:
    """Name the roots in a dependent's check. Only trouble with its content is put down to them."""
    check.stale_inputs = list(roots)
    if len(roots) == 1:
        sentence = f"Its input {roots[0]} is {checks[roots[0]].status}."
    elif len(roots) < MOST_ROOTS:
        sentence = f"Its inputs {listed(roots)} are not ok."
    else:
        sentence = f"At least {MOST_ROOTS} of its inputs are not ok, such as {roots[0]}."
    has_enough = (check.records or 0) >= (seed.min_records or 0)
    is_only_broken = check.findings and check.cause == "publisher" and has_enough
    if check.status in ("OK", "STALE_CONTENT") or is_only_broken:
        check.status, check.cause = "STALE_CONTENT", "upstream"
        check.severity = SEVERITY[check.status]
        check.reason = f"{sentence} {check.reason}"
    else:
        check.reason = f"{check.reason} {sentence}"


def escalate(seed: Seed, check: Check, facts: Facts, now: int) -> None:
    """Make a degraded check critical, if its own content has been stale or broken for long.

    A clock without a usable date ran out at no known moment, so only `escalate = true` counts it.
    """
    if not seed.escalate or check.severity != "degraded" or not escalates(seed, check, facts, now):
        return
    check.severity = "critical"
    if _wait(seed, check):
        state = "stale" if check.status == "STALE_CONTENT" or not check.findings else "broken"
        check.reason += f" It is critical, as it has been {state} for {seed.escalate} or more."


def escalates(
    seed: Seed, check: Check, facts: Facts, now: int, without_parts: Collection[str] = ()
) -> bool:
    """Return whether a content clock has been spent for as long as the seed's `escalate` asks."""
    readings = read_whole_clocks(seed, facts, now) if check.parts else read_clocks(seed, facts, now)
    spent = [r for r in readings if r.spent and r.kind.of_content]
    deadlines = [r.deadline for r in spent if r.part not in without_parts]
    broken = broken_releases(seed, facts.record, now)
    deadlines += [one.findings.since for one in broken if one.part not in without_parts]
    parts = check.parts or {}
    for name in check.stale_parts or ():
        part = parts[name]
        if name in without_parts or part.max_content_age_min is UNSET:
            continue
        if part.newest_item_at is None or part.content_age_min is None:
            deadlines.append(None)
        else:
            deadlines.append(part.newest_item_at + part.max_content_age_min * MINUTE)
    if (wait := _wait(seed, check)) is None:
        return bool(deadlines)
    return any(deadline and now >= deadline + wait.ms for deadline in deadlines)


def critical_from(seed: Seed, check: Check, reading: ClockReading, now: int) -> int | None:
    """Return from when a spent content clock escalates, in epoch milliseconds; None for never."""
    if not (seed.escalate and reading.spent):
        return None
    if (wait := _wait(seed, check)) is None:
        return min(reading.deadline or now, now)
    return reading.deadline + wait.ms if reading.deadline else None


def _wait(seed: Seed, check: Check) -> Budget | None:
    """Return how long content must have been stale to escalate; None for at once."""
    is_empty = seed.empty_is_stale and check.records == 0  # older than any budget
    return seed.escalate if isinstance(seed.escalate, Budget) and not is_empty else None
