"""What lets `Seed` declare each setting in one line: its name, types, check and default."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, dataclass_transform

from bestbefore.core.budget import Budget
from bestbefore.core.declaration import Declaration
from bestbefore.errors import nearest

Given = TypeVar("Given")
Held = TypeVar("Held")


@dataclass(frozen=True)
class Setting(Generic[Given, Held]):
    """`convert` returns what the attribute holds for a given value, or raises ConfigError."""

    convert: Callable[[Any], Any]
    default: Any = None
    in_file: bool = True  # false for code, which TOML cannot hold
    rerun: bool = False

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> Held: ...

        def __set__(self, instance: object, value: Given | None) -> None: ...


Length = str | timedelta | Budget
BudgetSetting = Setting[Length, Budget | None]
TextSetting = Setting[str, str | None]
TextsSetting = Setting[Iterable[str], tuple[str, ...]]


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Declared:
    """Takes a name, and its subclass's settings as keyword arguments.

    The defaults become class attributes, so each of 100,000 seeds holds only what it was given.
    """

    settings: ClassVar[dict[str, Setting[Any, Any]]] = {}
    __signature__: ClassVar[Signature]

    def __init_subclass__(cls) -> None:
        if own := {name: one for name, one in vars(cls).items() if isinstance(one, Setting)}:
            cls.settings = own
            for name, setting in own.items():
                default = setting.default  # a bare function would be bound as a method
                setattr(cls, name, staticmethod(default) if callable(default) else default)
            first = Parameter("name", Parameter.POSITIONAL_OR_KEYWORD)
            rest = (Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in own)
            cls.__signature__ = Signature([first, *rest])

    def __init__(self, name: str, **arguments: Any) -> None:
        self._declare(name, arguments, {})

    def _declare(self, name: str, arguments: dict[str, Any], others: dict[str, Any]) -> None:
        self._given = {setting: v for setting, v in arguments.items() if v is not None}
        declared, attributes = Declaration(name, self._given), vars(self)
        for unknown in arguments.keys() - self.settings.keys():
            hint = nearest(unknown, self.settings)
            raise declared.error(unknown, f"there is no such setting; {hint}")
        attributes.update(others, name=name)
        for setting in self._given:
            attributes[setting] = declared.get(setting, self.settings[setting].convert)
        attributes.update(self._derived(self._given))
        self._check_together(declared)

    def _derived(self, given: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _check_together(self, declared: Declaration) -> None:
        raise NotImplementedError
