"""The alert for a team's file that has a mistake, and the recovery when it is mended."""

from collections.abc import Iterator

from msgspec import Struct

from bestbefore.alerts.messages import Kind, Message, harmless
from bestbefore.core.routing import Selection, Target
from bestbefore.dates.column import digest
from bestbefore.loading import Config
from bestbefore.runtime.logs import describe


class BrokenFile(Struct, omit_defaults=True):
    """Since when, in Unix milliseconds; and by target id, the key of its incident."""

    since: int
    told: dict[str, str] = {}


def file_messages(
    broken: dict[str, BrokenFile], config: Config, link: str, now: int
) -> Iterator[Message]:
    """Bring `broken` up to date, which is by the files' names, and yield what follows from that."""
    errors = {config.name_of(path): (path, error) for path, error in config.held_back.items()}
    for name in broken.keys() - errors.keys():
        for target, key in broken.pop(name).told.items():
            title = f"{harmless(name)} is read again"
            yield Message(f"{key}-over", target, now, "success", title, f"{title}.", [key])
    for name, (path, error) in errors.items():
        file = broken.setdefault(name, BrokenFile(now))
        file.since = min(file.since, now)
        if now - file.since < config.damping.ms:
            continue
        is_unread = path in config.unread
        kind: Kind = "failure" if is_unread else "warning"
        title = f"{harmless(name)} has a mistake, so its {config.effect_of_mistake(path)}"
        body = f"{harmless(describe(error))}\nCause: config\n{link}".rstrip()
        for hearer in _hearers(config.targets):
            if hearer.id not in file.told and (is_unread or not hearer.only_critical):
                key = file.told[hearer.id] = f"{hearer.id}-{now}-{digest(name)[:6]}"
                yield Message(key, hearer.id, now, kind, title, body, link=link)


def _hearers(targets: list[Target]) -> list[Target]:
    """Return the targets that hear of every seed; or all, if each has only some."""
    return [target for target in targets if target.selection == Selection()] or targets
