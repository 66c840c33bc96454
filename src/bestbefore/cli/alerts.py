"""`mute`, `unmute` and `alerts test`."""

from typing import Literal

from bestbefore.cli.common import ALL, COMMON, Cell, Common, Selected, complain, print_table, say
from bestbefore.dates.moments import iso, to_ms
from bestbefore.dates.words import counted, listed
from bestbefore.errors import ConfigError
from bestbefore.project import Project
from bestbefore.verdict.mutes import split_part


def mute(
    name: str,
    duration: str | None = None,
    /,
    *,
    note: str = "",
    selected: Selected = ALL,
    common: Common = COMMON,
) -> None:
    """Hold back a seed's alerts for a while. Its status stays what it is.

    Args:
        name: A seed, SEED/PART or a pattern such as "gdelt*". Omit it beside --tag or --owner.
        duration: Such as 2h or 3d.
        note: Why, for those who see it.
    """
    if duration is None and not selected:
        raise ConfigError("say for how long, as in: bestbefore mute NAME 2h")
    asked, length = (None, name) if duration is None else (name, duration)
    with common.loaded_without_broken_files() as project:
        for one in _mute_names(project, asked, selected):
            new = project.mute(one, length, note)
            what = counted(new.seeds, "seed" if split_part(one)[1] is None else "part")
            say(f"Muted {one} ({what}) until {iso(to_ms(new.until))}.")


def _mute_names(project: Project, name: str | None, selected: Selected) -> list[str]:
    """Return a name or pattern as it is; but with a tag or an owner, the seeds that it means."""
    return [name] if name and not selected else selected.required(project, name)


def unmute(name: str | None = None, /, *, selected: Selected = ALL, common: Common = COMMON) -> int:
    """End a mute early. Exits 1 if another mute, or a maintenance window, still covers the seed.

    Args:
        name: A seed, SEED/PART or a pattern.
    """
    with common.loaded_without_broken_files() as project:
        return max([_unmute(project, one) for one in _mute_names(project, name, selected)])


def _unmute(project: Project, name: str) -> int:
    ended, warning = project.unmute(name)
    say(f"Unmuted {listed(ended)}." if ended else f"{name} had no mute of its own.")
    return complain(warning) if warning else 0


def alerts(action: Literal["test"], /, *, common: Common = COMMON) -> int:
    """Send a trial message to each target. Exits 1 if one does not take it.

    Args:
        action: There is only one.
    """
    with common.loaded() as project:
        trials = project.test_alerts()
    rows: list[list[Cell]] = []
    for sender, failure in trials:
        hears = "critical" if sender.target.only_critical else "degraded"
        result: Cell = (f"failed: {failure.problem}", "red") if failure else "sent"
        covered = sum(map(sender.target.selection.covers, project.seeds))
        rows.append([sender.name, hears, f"{covered:,}" if covered else ("none", "yellow"), result])
    print_table(("TARGET", "ON", "SEEDS", "RESULT"), rows)
    return int(any(row[-1] != "sent" for row in rows))
