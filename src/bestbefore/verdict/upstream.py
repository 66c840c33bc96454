"""Staleness that a seed inherits from its inputs. It is applied to the checks after `judge`."""

from collections.abc import Iterable, Mapping

from bestbefore.dates.moments import iso, parse_iso
from bestbefore.dates.words import listed
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import SEVERITY, Check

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
            _mark(check, inherited, checks)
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


def _mark(check: Check, roots: _Roots, checks: Mapping[str, Check]) -> None:
    """Name the roots in a dependent's check. Only trouble with its content is put down to them."""
    check.stale_inputs = list(roots)
    if len(roots) == 1:
        sentence = f"Its input {roots[0]} is {checks[roots[0]].status}."
    elif len(roots) < MOST_ROOTS:
        sentence = f"Its inputs {listed(roots)} are not ok."
    else:
        sentence = f"At least {MOST_ROOTS} of its inputs are not ok, such as {roots[0]}."
    if check.status in ("OK", "STALE_CONTENT"):
        check.status, check.cause = "STALE_CONTENT", "upstream"
        check.severity = SEVERITY[check.status]
        check.reason = f"{sentence} {check.reason}"
    else:
        check.reason = f"{check.reason} {sentence}"
