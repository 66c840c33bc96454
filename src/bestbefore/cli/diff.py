"""`diff`: the gate for a rollout."""

from pathlib import Path

from bestbefore.cli.options import COMMON, Common
from bestbefore.cli.output import Cell, print_table
from bestbefore.cli.reports import saved_report
from bestbefore.core.words import counted
from bestbefore.errors import ConfigError


def diff(before: Path, after: Path, /, *, common: Common = COMMON) -> int:
    """Show which seeds changed status, appeared or vanished. Exits 1 if any did.

    Args:
        before: A report saved from `status --json` or /api/health.
        after: A later one.
    """
    (old, old_is_compact), (new, new_is_compact) = saved_report(before), saved_report(after)
    if old_is_compact or new_is_compact:
        raise ConfigError(
            f"{before if old_is_compact else after} is a compact report, which cannot tell a"
            " healthy seed from a vanished one; save it without ?compact=1"
        )
    rows: list[list[Cell]] = []
    for name in dict.fromkeys([*old, *new]):
        was, now = (entries.get(name, {}).get("status", "-") for entries in (old, new))
        if was != now:
            change = "appeared" if name not in old else "changed" if name in new else "vanished"
            reason = str(new.get(name, {}).get("reason", ""))
            rows.append([(name, "bold"), change, was, now, reason])
    if rows:
        print_table(("SEED", "CHANGE", "BEFORE", "AFTER", "REASON"), rows)
    else:
        print(f"No change in {counted(len(new), 'seed')}.")
    return int(bool(rows))
