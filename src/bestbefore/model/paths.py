"""The one syntax for a place in JSON, as `items`, `date`, `require`, `ignore` and `pages` take it.

A plain path is made of names, as in `meta.generatedAt`, `items[*].seenAt`, `*.ts` or `"odd.name"`.
A name that meets a list means that of each item. Anything else is a JMESPath expression.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import Any

from bestbefore.errors import ConfigError
from bestbefore.model import declaration as valid

_STEP = re.compile(r'"([^"]+)"|\[(\d+|\*?)\]|([^."\[\]]+)')
_STEPS = re.compile(rf"(?:\.?(?>{_STEP.pattern}))+")
_OPERATOR = re.compile(r"""[|&=<>!{}`'?,()]|^@$""")
_EACH = "*"


class JsonPath:
    """A checked path. `steps` are its names, indexes and stars; none if it has no such form."""

    def __init__(self, text: str) -> None:
        self.text = text
        bare = text.strip().removeprefix("$.")
        found = _STEP.findall(bare) if _STEPS.fullmatch(bare) else []
        self.steps = tuple(_unescaped(quoted) or at or name or _EACH for quoted, at, name in found)
        self._expression: Any = None
        if not found or any(_OPERATOR.search(name) for _, _, name in found):
            self._expression = _compiled(text, is_needed=not found)
        elif _EACH in self.steps:  # JMESPath says which lists are flattened
            self._expression = _compiled(_STEP.sub(_quoted_name, bare), is_needed=True)

    def find(self, value: Any, *, keeps_gaps: bool = False) -> Any:
        """Return what is at the path, or None. A key spelled as the whole path goes first.

        With `keeps_gaps`, what is found through a list has a None for each item that lacks it.
        """
        if isinstance(value, Mapping) and self.text in value:
            return value[self.text]
        if self._expression is None:
            return _follow(value, self.steps, keeps_gaps)
        from jmespath import exceptions

        try:
            return self._expression.search(value)
        except (exceptions.UnknownFunctionError, exceptions.ArityError) as error:
            raise ConfigError(f"{self.text!r} is not JMESPath: {error}") from None
        except exceptions.JMESPathTypeError:  # as `keys(days)` without any days
            return None

    def find_in_each(self, items: Sequence[Any]) -> list[Any]:
        """Return a column of the items; quickly, if all are objects that have the path."""
        if self.steps == (self.text,) and self._expression is None:
            with suppress(TypeError):
                return list(map(dict.get, items, repeat(self.text)))
        return [self.find(item, keeps_gaps=True) for item in items]

    def is_in(self, value: Any) -> bool:
        """Return whether a value has the path, though there may be null at it or on the way."""
        if self.find(value) is not None:
            return True
        for step in self.steps if self._expression is None else ():
            if not isinstance(value, Mapping) or step not in value:
                break
            if (value := value[step]) is None:
                return True
        return False

    def remove(self, value: Any) -> int:
        """Delete what is at the path, and return how many values that was."""
        if self.steps:
            places = list(_places(value, self.steps))
        elif names := re.fullmatch(r"(.+\])\.([^\]]+)", self.text):  # `items[?ad].seenAt`
            places = list(_places(json_path(names[1]).find(value), json_path(names[2]).steps))
        else:
            found = self.find(value)
            listed = found if isinstance(found, list) else [found]
            places = list(_holders(value, {id(one) for one in listed if isinstance(one, dict)}))
        for holder, key in reversed(places):
            del holder[key]
        return len(places)


@lru_cache(maxsize=1024)
def json_path(text: str) -> JsonPath:
    """Return the path that a text spells, or raise ConfigError."""
    return JsonPath(text)


def checked_path(value: object) -> str:
    """Return a setting's path as it was written, or raise ConfigError."""
    return json_path(valid.text(value)).text


def checked_paths(value: object) -> tuple[str, ...]:
    return tuple(map(checked_path, valid.texts(value)))


def _unescaped(name: str) -> str:
    with suppress(ValueError):  # then the backslash is the name's own
        return str(json.loads(f'"{name}"'))
    return name


def _quoted_name(step: re.Match[str]) -> str:
    return json.dumps(step[3]) if step[3] not in (None, _EACH) else step[0]


def _compiled(text: str, *, is_needed: bool) -> Any:
    """Return a JMESPath expression. If the text is none, raise ConfigError or return None."""
    import jmespath

    try:
        return jmespath.compile(text)
    except ValueError as error:  # as its own errors are
        if not is_needed:
            return None
        why = str(error).splitlines()[0].rstrip(":")
        hint = 'write it like "meta.at" or "items[*].seen", and put an odd name in double quotes'
        raise ConfigError(f"{text!r} is not a path, and not JMESPath ({why}); {hint}") from None


def _follow(value: Any, steps: tuple[str, ...], keeps_gaps: bool) -> Any:
    for at, step in enumerate(steps):
        if isinstance(value, dict | Mapping):
            value = value.get(step)
        elif not isinstance(value, list | tuple):
            return None
        elif step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            found = [_follow(item, steps[at:], keeps_gaps) for item in value]
            return [one for one in found if keeps_gaps or one is not None] or None
    return value


def _places(value: Any, steps: tuple[str, ...]) -> Iterator[tuple[Any, Any]]:
    """Yield the list or object that holds each value at these steps, with its key."""
    if not (steps and isinstance(value, list | dict)):
        return
    step, rest = steps[0], steps[1:]
    keys: Sequence[Any]
    if isinstance(value, dict):
        keys = [name for name in value if step in (_EACH, name)]
    elif step.isdecimal():
        keys = range(len(value))[int(step) : int(step) + 1]
    else:
        keys, rest = range(len(value)), rest if step == _EACH else steps
    for key in keys:
        yield from _places(value[key], rest) if rest else [(value, key)]


def _holders(value: Any, ids: set[int]) -> Iterator[tuple[Any, Any]]:
    """Yield the holder and the key of each object with one of these ids."""
    if isinstance(value, list | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from [(value, key)] if id(value[key]) in ids else _holders(value[key], ids)
