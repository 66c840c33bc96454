"""`mute`, `unmute` and `alerts test`."""

import sys
from datetime import UTC, datetime
from typing import Literal

from bestbefore.cli.options import ALL, COMMON, Common, Selected
from bestbefore.cli.output import Cell, print_table, say
from bestbefore.dates.moments import iso, to_ms
from bestbefore.dates.words import counted, listed
from bestbefore.errors import ConfigError
from bestbefore.loading import Config
from bestbefore.monitor.alerts import mutes
from bestbefore.monitor.alerts.messages import Message
from bestbefore.monitor.alerts.senders import Sender, Undelivered, senders_of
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
    with common.loaded_without_broken_files() as config:
        for one in _mute_names(config, asked, selected):
            new, covered = mutes.mute(config, one, length, note, to_ms(datetime.now(UTC)))
            what = counted(covered, "seed" if split_part(one)[1] is None else "part")
            say(f"Muted {one} ({what}) until {iso(new.until)}.")


def _mute_names(config: Config, name: str | None, selected: Selected) -> list[str]:
    """Return a name or pattern as it is; but with a tag or an owner, the seeds that it means."""
    return [name] if name and not selected else [s.name for s in selected.required(config, name)]


def unmute(name: str | None = None, /, *, selected: Selected = ALL, common: Common = COMMON) -> int:
    """End a mute early. Exits 1 if another mute, or a maintenance window, still covers the seed.

    Args:
        name: A seed, SEED/PART or a pattern.
    """
    with common.loaded_without_broken_files() as config:
        return max([_unmute(config, one) for one in _mute_names(config, name, selected)])


def _unmute(config: Config, name: str) -> int:
    ended = mutes.unmute(config, name, to_ms(datetime.now(UTC)))
    seed_name, part = split_part(name)
    seed = config.by_name.get(seed_name)
    still = config.report([seed]).checks[seed_name].muted if seed else None
    say(f"Unmuted {listed(ended)}." if ended else f"{name} had no mute of its own.")
    if still:
        other = "a pattern or a window mutes it" if part is None else "its whole seed is muted"
        print(f"bestbefore: {other} until {still.until}", file=sys.stderr)
    return int(bool(still))


def alerts(action: Literal["test"], /, *, common: Common = COMMON) -> int:
    """Send a trial message to each target. Exits 1 if one does not take it.

    Args:
        action: There is only one.
    """
    with common.loaded() as config:
        senders = senders_of(config).values()
    if not senders:
        raise ConfigError('there are no targets; add [[alerts]] with url = "…"')
    trial = f"trial-{to_ms(datetime.now(UTC))}"
    rows: list[list[Cell]] = []
    for sender in senders:
        failure = _send_trial(sender, trial)
        hears = "critical" if sender.target.only_critical else "degraded"
        result: Cell = (f"failed: {failure.problem}", "red") if failure else "sent"
        covered = sum(map(sender.target.selection.covers, config.seeds))
        rows.append([sender.name, hears, f"{covered:,}" if covered else ("none", "yellow"), result])
    print_table(("TARGET", "ON", "SEEDS", "RESULT"), rows)
    return int(any(row[-1] != "sent" for row in rows))


def _send_trial(sender: Sender, key: str) -> Undelivered | None:
    """Send the trial, and close the incident that it opens on a pager. Return what failed."""
    target, body = sender.target.id, "Alerts from bestbefore reach you here. Nothing is wrong."
    failure = sender.send(Message(key, target, 0, "info", "A test alert", body))
    if not sender.is_pager or (failure and not failure.is_in_doubt):
        return failure
    closing = Message(f"{key}-over", target, 0, "success", "The test is over", body, [key])
    if left_open := sender.send(closing):
        return Undelivered(f"close the test's incident by hand: {left_open.problem}")
    return failure
