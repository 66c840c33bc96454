"""Paths into JSON."""

import re
from typing import Any

from bestbefore.errors import ConfigError
from bestbefore.model import declaration as valid

Path = tuple[str, ...]
_STEP = re.compile(r'"([^"]+)"|\[(\d+|\*?)\]|([^."\[\]]+)')
_PATH = re.compile(rf"(?:\.?(?>{_STEP.pattern}))+")


def path(text: str) -> Path:
    """Return the steps of `meta.generatedAt`, `items[*].seenAt`, `*.ts` or `"odd.name"`."""
    if not _PATH.fullmatch(bare := text.strip().removeprefix("$.")):
        raise ConfigError(f'{text!r} is not a path; write it like "meta.at" or "items[*].seen"')
    return tuple("".join(groups) or "*" for groups in _STEP.findall(bare))


def checked_paths(value: object) -> tuple[str, ...]:
    """Return the paths of the setting `ignore` as they were written, or raise ConfigError."""
    return tuple(text for text in valid.texts(value) if path(text))


def _remove(data: Any, steps: Path) -> int:
    """Delete the values at a path, and return how many there were."""
    step, rest = steps[0], steps[1:]
    if isinstance(data, list):
        if step != "*" and not step.isdecimal():  # `items.seenAt` means that of each item
            rest = steps
        places: list[Any] = [i for i in range(len(data)) if not step.isdecimal() or i == int(step)]
    elif isinstance(data, dict):
        places = [name for name in data if step in ("*", name)]
    else:
        return 0
    if rest:
        return sum(_remove(data[place], rest) for place in places)
    for place in reversed(places):
        del data[place]
    return len(places)
