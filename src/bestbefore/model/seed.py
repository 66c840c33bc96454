"""A seed: one data set that we fetch, store, serve and judge, whole or in parts."""

import re
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from bestbefore.dates.calendars import Calendar
from bestbefore.dates.column import Dates
from bestbefore.dates.moments import zone
from bestbefore.dates.parser import DateParser
from bestbefore.errors import ConfigError
from bestbefore.model import declaration as valid
from bestbefore.model.budget import Budget
from bestbefore.model.deadline import (
    Deadline,
    Due,
    checked_due,
    checked_grace,
    checked_met_by,
    deadline_from,
)
from bestbefore.model.declaration import (
    BudgetSetting,
    Declaration,
    Declared,
    Length,
    Reject,
    Setting,
    TextSetting,
    TextsSetting,
    checked_reject,
)
from bestbefore.model.paths import checked_paths, path
from bestbefore.model.schedule import Cron, Every, checked_cron
from bestbefore.runtime.payload import digest

REST = "*"
MAX_GROUPS = 100_000  # each is held in memory, and read by every sweep
Hook = Callable[[Any], Any]

DATED_BUDGETS = ("max_content_age", "max_part_age")
_HOST = re.compile(r"\s*[\w+]+://(?:[^/]*@)?([\w.-]+)(?::\d+)?(?:[/?#]|$)")
_HOURLY = Budget.parse("1h")
_SILENCE_WHILE_LEARNING = Budget.parse("30d")  # lets a monthly source through


class DeclaredGroups(NamedTuple):
    """What a listing says of its groups. Only a complete one drops those that it lacks.

    `budgets_min` has None for a group that is not judged, and lacks one that declares nothing.
    """

    budgets_min: dict[str, int | None]
    is_complete: bool


@dataclass(frozen=True)
class Part:
    """What a part's fetch function last returned with success, as JSON gives it back."""

    data: Any
    fetched_at: datetime


def side_by_side(parts: Mapping[str, Part]) -> dict[str, Any]:
    return {name: part.data for name, part in parts.items()}


def is_empty(data: object) -> bool:
    """Return True for None, `[]`, `{}` and `{"items": []}`, but not for the number 0."""
    if isinstance(data, Mapping):
        return all(isinstance(inner, list | dict) and not inner for inner in data.values())
    return data is None or (isinstance(data, Sized) and not len(data))


def fetchers(value: object) -> dict[str, Callable[[Any], Any]]:
    if not isinstance(value, Mapping) or not value:
        raise ConfigError("it must map at least one name to a fetch function")
    return {valid.text(name): valid.function(fetch) for name, fetch in value.items()}


def part_budgets(value: object) -> dict[str, Budget]:
    """Return budgets by part name, with "*" for the rest, from one budget or a mapping."""
    by_name = value if isinstance(value, Mapping) else {REST: value}
    if not by_name:
        raise ConfigError('it is empty; write one budget, or { name = "2d", "*" = "7d" }')
    return {valid.text(name): valid.content_budget(budget) for name, budget in by_name.items()}


class Reader(Protocol):
    """What the guards ask of a source in the file. `Source` documents each member."""

    has_dates: bool
    dates_are_optional: ClassVar[bool]
    samples_dates: ClassVar[bool]
    declares_budgets: ClassVar[bool]
    max_inline_bytes: ClassVar[int]

    def public(self, data: Any) -> Any: ...
    def count(self, public: Any) -> int: ...
    def dates(self, data: Any) -> Dates: ...
    def groups(self, data: Any) -> DeclaredGroups | None: ...
    def shape(self, data: Any) -> Any: ...
    def share_filled(self, data: Any, field: str) -> float: ...


class Origin(NamedTuple):
    """What a configuration file says of a seed beyond its settings."""

    identity: str = ""  # changes with the source and with how it is read
    mirror: str | None = None
    keep_data: bool = True
    reader: Reader | None = None  # None for a seed in Python, whose hooks are the user's
    folder: Path = Path()  # where its relative paths start
    places: tuple[str, ...] = ()  # its URLs or paths, with their variables not yet filled in
    programs: tuple[str, ...] = ()  # what its commands start; their arguments may hold secrets
    built_in: str = ""  # the name that its `use` gives
    inputs: tuple["Seed", ...] = ()  # the seeds that its `depends_on` names
    plain_hosts: tuple[str, ...] = ()  # those without https that `mirror` covers all the same
    empty_is_stale: bool = False  # no records count as content older than any budget

    def is_empty(self, data: Any) -> bool:
        """Return whether one part's data has no records."""
        return not self.reader.count(self.reader.public(data)) if self.reader else is_empty(data)


def _hook(default: Any = None) -> Any:
    return Setting(valid.function, default, in_file=False)


def _listed_inputs(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def _input_names(value: Any) -> tuple[str, ...]:
    """Return each name of `depends_on` once. In Python, a seed may stand for its name."""
    names = [one.name if isinstance(one, Seed) else one for one in _listed_inputs(value)]
    return tuple(dict.fromkeys(map(valid.seed_name, names)))


def _keys(name: str, key: str | None, meta_key: str | None) -> tuple[str, str]:
    """Return the keys of a seed's data and of its meta, with the default for one not given."""
    unversioned_key = re.sub(r":v\d+$", "", key) if key else name
    return key or f"seed:{name}", meta_key or f"seed-meta:{unversioned_key}"


class Seed(Declared):
    """One data set. Without `fetch` or `parts` it is *watched*: another program writes it.

    The manual's reference describes each argument. A wrong one raises ConfigError here, not
    when the seed first runs. `replace` returns a changed copy.
    """

    name: str
    _: KW_ONLY
    # Each is Setting[what may be given, what the attribute holds]. One with `rerun` changes what
    # a publish stores, so a new value makes the seed due.
    fetch: Setting[Hook, Hook | None] = _hook()
    parts: Setting[Mapping[str, Hook], dict[str, Hook]] = Setting(fetchers, {}, in_file=False)
    combine: Setting[Hook, Hook] = _hook(side_by_side)
    adopt: Setting[Hook, Hook | None] = _hook()
    count: Setting[Hook, Callable[[Any], int]] = _hook(len)
    validate: Setting[Hook, Hook | None] = _hook()
    transform: Setting[Hook, Hook | None] = _hook()
    content_dates: Setting[Hook, Hook | None] = _hook()
    extra_keys: Setting[Hook, Hook | None] = _hook()

    max_stale: Setting[Length, Budget] = Setting(Budget.parse)
    max_content_age: BudgetSetting = Setting(valid.content_budget, rerun=True)
    max_part_age: Setting[Any, dict[str, Budget]] = Setting(part_budgets, {}, rerun=True)
    max_silence: BudgetSetting = Setting(valid.silence_budget, rerun=True)
    due: Setting[Any, Due | None] = Setting(checked_due, rerun=True)
    grace: BudgetSetting = Setting(checked_grace)
    early: BudgetSetting = Setting(valid.length)
    met_by: Setting[str, str] = Setting(checked_met_by, "advance", rerun=True)
    min_records: Setting[int, int | None] = Setting(valid.whole_number)
    allow_empty: Setting[bool, bool] = Setting(valid.flag, False, rerun=True)
    on_demand: Setting[bool, bool] = Setting(valid.flag, False)
    cascade: TextSetting = Setting(valid.text)
    depends_on: Setting[Iterable["str | Seed"], tuple[str, ...]] = Setting(_input_names, ())
    escalate: Setting[Length | bool, Budget | bool] = Setting(valid.escalation, False)

    require: TextsSetting = Setting(valid.texts, (), rerun=True)
    reject: Setting[Mapping[str, str | bool], Reject] = Setting(checked_reject, Reject())
    keep: Setting[int, int] = Setting(valid.number_of_copies, 1)

    every: BudgetSetting = Setting(valid.length)
    cron: TextSetting = Setting(checked_cron)
    timeout: Setting[Length, Budget] = Setting(valid.length, Budget.parse("150s"))
    request_interval: BudgetSetting = Setting(valid.length)
    proxy: TextSetting = Setting(valid.proxy)

    not_secret: TextsSetting = Setting(valid.texts, (), rerun=True)
    timezone: Setting[str, str] = Setting(valid.timezone, "UTC")
    calendar: TextSetting = Setting(valid.calendar, rerun=True)
    period: Setting[str, Any] = Setting(valid.period)
    date_format: TextSetting = Setting(valid.date_format)
    ignore: TextsSetting = Setting(checked_paths, ())

    key: Setting[str, str] = Setting(valid.store_key)
    meta_key: Setting[str, str] = Setting(valid.store_key, rerun=True)
    ttl: BudgetSetting = Setting(valid.length, rerun=True)
    source_version: Setting[str, str] = Setting(lambda v: v if v == "" else valid.text(v), "")
    schema_version: Setting[int, int] = Setting(valid.whole_number, 1, rerun=True)

    was: TextSetting = Setting(valid.text)
    owner: TextSetting = Setting(valid.text)
    description: TextSetting = Setting(valid.text)
    runbook: TextSetting = Setting(valid.web_address)
    publisher: TextSetting = Setting(valid.text)
    tags: TextsSetting = Setting(valid.texts, ())
    page_on_stale_content: Setting[bool, bool] = Setting(valid.flag, False)

    origin = Origin()
    if TYPE_CHECKING:  # `_derived` sets these
        watched: bool = field(init=False)
        learns_silence: bool = field(init=False)  # max_silence = "auto"
        declares_budgets: bool = field(init=False)  # its source does, for each group: a portal
        schedule: Every | Cron = field(init=False)
        deadline: Deadline | None = field(init=False)

    def _derived(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the attributes that depend on more than one setting."""
        local = zone(self.timezone)
        days = Calendar(self.calendar, local)
        schedule = Cron(self.cron, local) if self.cron else Every(self.every or _HOURLY)
        learns_silence = "max_silence" in given and self.max_silence is None
        silence = _SILENCE_WHILE_LEARNING if learns_silence else self.max_silence
        try:
            deadline = deadline_from(self.due, days, self.grace, self.early) if self.due else None
        except ConfigError as error:
            raise error.of(self.name, "due") from None
        key, meta_key = _keys(self.name, self.key, self.meta_key)
        return {
            "watched": not (self.fetch or self.parts),
            "learns_silence": learns_silence,
            "declares_budgets": bool(self.origin.reader and self.origin.reader.declares_budgets),
            "schedule": schedule,
            "deadline": deadline,
            "key": key,
            "meta_key": meta_key,
            "max_stale": valid.in_minutes(
                self.max_stale or self._default_max_stale(schedule, deadline)
            ).within(days),
            "max_content_age": self.max_content_age and self.max_content_age.within(days),
            "max_part_age": {part: b.within(days) for part, b in self.max_part_age.items()},
            "max_silence": silence and silence.within(days),
        }

    def _default_max_stale(self, schedule: Every | Cron, deadline: Deadline | None) -> Budget:
        """Return two missed runs; or, for a watched seed, twice its longest time between dues."""
        is_watched = not (self.fetch or self.parts)
        gap_ms = deadline.longest_gap_ms() if deadline and is_watched else None
        return Budget(2 * gap_ms) if gap_ms else schedule.two_runs()

    def run_budget(self, deadline: Deadline) -> Budget:
        """Return `max_stale`, given a deadline whose calendar has been read."""
        if "max_stale" in self._given:
            return self.max_stale
        return valid.in_minutes(self._default_max_stale(self.schedule, deadline))

    def _check_together(self, declared: Declaration) -> None:
        given, error = declared.given, declared.error
        if self.was == self.name:
            raise error("was", "that is its name now; give the name that it had before")
        if self.every and self.cron:
            raise error("cron", "a seed has one schedule; remove `every` or `cron`")
        for setting in ("grace", "early", "met_by"):
            if setting in given and not self.due:
                raise error(setting, 'it goes with a deadline; add due = "0 6 * * *", say')
        if self.ttl and self.ttl.ms <= self.max_stale.longest():
            raise error(
                "ttl",
                f"{self.ttl} must exceed max_stale ({self.max_stale}), or the data would vanish"
                " before anyone is warned; raise it or leave it out",
            )
        if self.watched:
            for hook in given.keys() - FILE_SETTINGS:
                raise error(hook, "a watched seed runs no code; add `fetch`, or remove this")
            return
        if self.on_demand:
            raise error("on_demand", "only a watched seed can be on demand; try allow_empty")
        if self.key == self.meta_key:
            raise error("meta_key", "it must differ from `key`; leave it out for the default")
        if self.fetch and self.parts:
            raise error("parts", "a seed is fetched whole or in parts; remove `fetch` or `parts`")
        for hook in ("combine", "adopt"):
            if hook in given and not self.parts:
                raise error(hook, "it works on parts; add `parts`, or remove this")
        if self.content_dates and not self.opted_in:
            raise error("content_dates", 'dates need a budget; add max_content_age="9d", say')
        if (self.reject.older or self.reject.undated) and not self.content_dates:
            raise error("reject", "`older` and `undated` need dates, and a budget that uses them")
        for budget in DATED_BUDGETS:
            if budget in given and not self.content_dates:
                raise error(budget, "it needs content_dates, to say where the dates are")

    def replace(self, name: str | None = None, **changes: Any) -> "Seed":
        """Return a copy with other arguments. None puts one back to its default."""
        return seed_with(self.origin, name or self.name, self.changed(changes))

    def former(self) -> "Seed":
        """Return the seed as it was before it was renamed; without `was`, a copy."""
        return self.replace(self.was, was=None)

    def changed(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Return its arguments after these changes. A new schedule replaces either kind."""
        if changes.get("every") is not None or changes.get("cron") is not None:
            return self._given | {"every": None, "cron": None} | changes
        return self._given | changes

    @property
    def opted_in(self) -> bool:
        """Whether its content is judged, and not only its runs."""
        return bool(self.max_content_age or self.judges_parts or self.max_silence or self.due)

    @property
    def judges_parts(self) -> bool:
        """Whether its parts or groups have budgets, from `max_part_age` or from its source."""
        return bool(self.max_part_age) or self.declares_budgets

    @property
    def known_inputs(self) -> dict[str, "Seed"]:
        """Its inputs by name, as far as its file declares them or it was given them as seeds."""
        offered = [*_listed_inputs(self._given.get("depends_on")), *self.origin.inputs]
        known = {one.name: one for one in offered if isinstance(one, Seed)}
        return {name: known[name] for name in self.depends_on if name in known}

    @property
    def zone(self) -> tzinfo:
        return zone(self.timezone)

    @property
    def business_calendar(self) -> Calendar:
        return Calendar(self.calendar, self.zone)

    @property
    def date_parser(self) -> DateParser:
        return DateParser(self.zone, self.date_format, self.period)

    @property
    def publisher_name(self) -> str | None:
        """`publisher`; or else the host of its first URL, unless a variable stands for that."""
        hosts = (_HOST.match(place) for place in self.origin.places)
        return self.publisher or next((found[1].lower() for found in hosts if found), None)

    def part_budget(self, part: str) -> Budget | None:
        return self.max_part_age.get(part) or self.max_part_age.get(REST)

    def fingerprint(self) -> str:
        """Return a digest that changes when what earlier runs learnt no longer holds."""
        source = self.origin.identity, self.source_version
        dates = str(self.zone), self.date_format, self.period
        judged_by = self.content_dates is not None or tuple(map(path, self.ignore))
        return digest(repr((source, dates, judged_by)))

    def settings_digest(self) -> str:
        """Return a digest of the other settings that change what a publish stores."""
        values = {name: getattr(self, name) for name in _RERUN_SETTINGS}
        values["max_part_age"] = sorted((n, str(b)) for n, b in self.max_part_age.items())
        given = {name: str(value) for name, value in values.items() if name in self._given}
        return digest(repr((given, sorted(self.parts), self.origin.keep_data)))[:8]

    def __repr__(self) -> str:
        return f"<Seed {self.name}>"


FILE_SETTINGS = tuple(name for name, setting in Seed.settings.items() if setting.in_file)
_RERUN_SETTINGS = tuple(name for name, setting in Seed.settings.items() if setting.rerun)


def seed_with(origin: Origin, name: str, arguments: dict[str, Any]) -> Seed:
    """Return a seed that a configuration file declares."""
    seed = Seed.__new__(Seed)
    seed._declare(name, arguments, {"origin": origin})
    return seed
