"""How a setting is declared and checked. Each failure names the seed, the setting and the fix."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import FrozenInstanceError, dataclass, field, replace
from datetime import timedelta
from inspect import Parameter, Signature
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    TypeVar,
    dataclass_transform,
    get_args,
)

from bestbefore.dates.calendars import calendar_name
from bestbefore.dates.moments import MINUTE, zone
from bestbefore.dates.parser import checked_format
from bestbefore.dates.periods import Unit, period_name
from bestbefore.errors import ConfigError, nearest
from bestbefore.model.budget import Budget, plain_length

T = TypeVar("T")

_NAME = re.compile(r"\w[\w.:-]{0,199}")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt]?)(i?)b", re.IGNORECASE)
_OUR_PREFIXES = ("bestbefore:", "seed-lock:")
FindingKind = Literal[
    "shrunk",
    "lost",
    "older",
    "columns",
    "duplicates",
    "blank",
    "zeros",
    "scale",
    "fallen",
    "garbled",
]
FINDING_KINDS: tuple[FindingKind, ...] = get_args(FindingKind)
Given = TypeVar("Given")
Kept = TypeVar("Kept")
THEN_AUTO = re.compile(r"\s*(?:(\S.{0,40}?),? +then +)?auto\s*", re.IGNORECASE)


class Declaration:
    """The arguments given for one seed."""

    def __init__(self, name: object, given: dict[str, Any]) -> None:
        self.name = seed_name(name)
        self.given = given

    def get(self, setting: str, convert: Callable[[Any], T]) -> T | None:
        value = self.given.get(setting)
        try:
            return None if value is None else convert(value)
        except ConfigError as error:
            raise error.of(self.name, setting) from None

    def error(self, setting: str, problem: str) -> ConfigError:
        return ConfigError(problem, seed=self.name, setting=setting)


def function(value: Any) -> Any:
    if not callable(value):
        raise ConfigError(f"{value!r} is not a function; pass the function itself")
    return value


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ConfigError(f"{value!r} must be true or false, without quotes")
    return value


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ConfigError(f"{value!r} must be some text, in quotes")
    return value


def texts(value: object) -> tuple[str, ...]:
    if isinstance(value, Iterable) and not isinstance(value, str | dict):
        return tuple(map(text, value))
    return (text(value),)


def whole_number(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ConfigError(f"{value!r} must be a whole number, such as 10, without quotes")
    return value


def positive_number(value: object) -> int:
    if not (number := whole_number(value)):
        raise ConfigError("it must be at least 1")
    return number


def how_many_versions(value: object) -> int | Budget | Literal["all"]:
    """Return `keep`: a number of earlier versions, a time, or "all"."""
    if isinstance(value, str) and value.strip().lower() == "all":
        return "all"
    try:
        return plain_length(value) if isinstance(value, Length) else whole_number(value)
    except ConfigError:
        problem = 'write a number without quotes, a time such as "2y", or "all"'
        raise ConfigError(f"{value!r} is no number of versions; {problem}") from None


def size_in_bytes(value: object) -> int:
    """Return the bytes of a size such as "100 MB" or "1.5 GiB"."""
    if not (found := _SIZE.fullmatch(value.strip()) if isinstance(value, str) else None):
        raise ConfigError(f'{value!r} is not a size; write it like "100 MB"')
    power = "kmgt".index(found[2].lower()) + 1 if found[2] else 0
    return round(float(found[1]) * float(1024 if found[3] else 1000) ** power)


def column(value: object) -> str | int:
    """Return a column as a setting names it: by a heading, or by its position from 1."""
    if type(value) is int and value < 1:
        raise ConfigError("positions count from 1")
    return value if type(value) is int else text(value)


def columns(value: object) -> tuple[str | int, ...]:
    return tuple(map(column, value if isinstance(value, list | tuple) else [value]))


def cell_values(value: object) -> tuple[str, ...]:
    """Return one value or several, of which a number may be written without quotes."""
    listed = value if isinstance(value, list | tuple | set) else [value]
    return tuple(sorted(str(one) if type(one) in (int, float) else text(one) for one in listed))


def store_key(value: object) -> str:
    key = text(value)
    if key.startswith(_OUR_PREFIXES) or not key.isprintable():
        raise ConfigError(f"{key!r} is reserved or unprintable; choose a key such as 'app:name:v1'")
    return key


def escalation(value: Any) -> Budget | bool:
    """Return how long stale content stays degraded: True for no time, and False for good."""
    if isinstance(value, bool):
        return value
    try:
        return plain_length(value)
    except ConfigError as error:
        raise ConfigError(f"{error.problem}; or write true, without quotes, for at once") from None


def seed_name(value: object) -> str:
    if not isinstance(value, str) or not _NAME.fullmatch(value):
        hint = "use up to 200 letters, digits and _ . : -"
        raise ConfigError(f"{value!r} cannot name a seed; {hint}")
    return value


def in_minutes(budget: Budget) -> Budget:
    """Return the budget rounded up to whole minutes, in which ages are counted."""
    return replace(budget, ms=budget.ms + -budget.ms % MINUTE) if budget.ms % MINUTE else budget


def whole_minutes(value: Any) -> Budget:
    budget = Budget.parse(value)
    if budget.ms % MINUTE:
        raise ConfigError(f'{value!r} is not whole minutes; write "{in_minutes(budget)}"')
    return budget


def first_content_budget(value: Any) -> Budget:
    """Return the budget in `"36h"`, or in `"36h then auto"`. For `"auto"` alone it is that too."""
    found = THEN_AUTO.fullmatch(str(value))
    return whole_minutes((found[1] or "36h") if found else value)


def checked_silence(value: Any) -> Budget | None:
    """Return None for "auto"."""
    return None if str(value).strip().lower() == "auto" else whole_minutes(value)


def checked_unchanged(value: Any) -> Budget | str:
    """Return a budget, "auto" or "never"."""
    if (word := str(value).strip().lower()) in ("auto", "never"):
        return word
    try:
        return whole_minutes(value)
    except ConfigError as error:
        raise ConfigError(f'{error.problem}; or write "auto" or "never"') from None


def length_or_zero(value: Any) -> Budget:
    is_zero = value == timedelta(0) or re.fullmatch(r"\s*0+ ?[a-z]*\s*", str(value))
    return Budget(0) if is_zero else plain_length(value)


def checked_hold(value: Any) -> Budget | None:
    """Return no time for false; and None, which stands for the default, for true."""
    try:
        return None if value is True else length_or_zero(0 if value is False else value)
    except ConfigError as error:
        raise ConfigError(f"{error.problem}; or write false, without quotes") from None


def finding_kinds(value: object) -> tuple[str, ...]:
    """Return the kinds that `tolerate` names."""
    kinds = {kind.strip().lower() for kind in texts(value)}
    for kind in kinds - {*FINDING_KINDS, "all"}:
        raise ConfigError(f"{kind!r} is no kind of finding; {nearest(kind, FINDING_KINDS)}")
    return tuple(kind for kind in FINDING_KINDS if kinds & {kind, "all"})


def timezone(value: object) -> str:
    return str(zone(text(value)))


def calendar(value: object) -> str:
    return calendar_name(text(value))


def period(value: object) -> Unit:
    return period_name(text(value))


def date_format(value: object) -> str:
    return checked_format(text(value))


def web_address(value: object) -> str:
    if not re.fullmatch(r"https?://\S+", text(value), re.IGNORECASE):
        raise ConfigError(f"{value!r} must be a URL that starts with http:// or https://")
    return str(value)


def proxy(value: object) -> str:
    if not re.match(r"https?://|socks5h?://|\$\{", text(value)):
        raise ConfigError('it must be a URL, such as "http://HOST:3128" or "${PROXY_URL}"')
    return str(value)


class Reject(NamedTuple):
    shrink: float | None = None  # the percentage of the records that may not be gone
    older: bool = False
    undated: bool = False
    shape: bool = True


def checked_reject(value: object) -> Reject:
    """Return the guards that the setting turns on, or raise ConfigError."""
    if not isinstance(value, Mapping):
        raise ConfigError('it must be a table, such as { shrink = "50%", older = true }')
    for name in value.keys() - Reject._fields:
        raise ConfigError(f"there is no guard {name!r}; {nearest(str(name), Reject._fields)}")
    flags = {name: flag(is_on) for name, is_on in value.items() if name != "shrink"}
    return Reject(_percentage(value.get("shrink")), **flags)


def _percentage(value: object) -> float | None:
    if value is None or value is False:
        return None
    found = re.fullmatch(r"\s*(\d{1,3}(?:\.\d+)?)\s*%\s*", str(value))
    if not found or not 0 < float(found[1]) <= 100:
        raise ConfigError(f'shrink = {value!r} must be a percentage up to 100, such as "50%"')
    return float(found[1])


@dataclass(frozen=True)
class Setting(Generic[Given, Kept]):
    """`convert` returns what the attribute holds for a given value, or raises ConfigError."""

    convert: Callable[[Any], Any]
    default: Any = None
    in_file: bool = True  # false for code, which TOML cannot hold
    rerun: bool = False

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> Kept: ...

        def __set__(self, instance: object, value: Given | None) -> None: ...


Length = str | timedelta | Budget
BudgetSetting = Setting[Length, Budget | None]
TextSetting = Setting[str, str | None]
TextsSetting = Setting[Iterable[str], tuple[str, ...]]


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
class Declared:
    """Frozen, and made from its subclass's settings as keyword arguments.

    The defaults become class attributes, so each of 100,000 seeds holds only what it was given.
    """

    settings: ClassVar[dict[str, Setting[Any, Any]]] = {}
    __signature__: ClassVar[Signature]

    def __init_subclass__(cls) -> None:
        if own := {name: one for name, one in vars(cls).items() if isinstance(one, Setting)}:
            cls.settings = cls.settings | own
            for name, setting in own.items():
                default = setting.default  # a bare function would be bound as a method
                setattr(cls, name, staticmethod(default) if callable(default) else default)
            first = Parameter("name", Parameter.POSITIONAL_OR_KEYWORD)
            rest = (Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in cls.settings)
            cls.__signature__ = Signature([first, *rest])

    def __init__(self, name: str, **arguments: Any) -> None:
        self._declare(name, arguments)

    def _declare(self, name: str, arguments: dict[str, Any]) -> None:
        raise NotImplementedError

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: object = None) -> None:
            raise FrozenInstanceError(f"a seed is frozen; make a copy with .replace({name}=…)")

        __delattr__ = __setattr__
