"""A seed: one data set that we fetch, store, serve and judge, whole or in parts."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from bestbefore.dates.calendars import Calendar
from bestbefore.dates.moments import DAY, zone
from bestbefore.dates.parser import DateParser
from bestbefore.errors import ConfigError, nearest
from bestbefore.model import declaration as valid
from bestbefore.model.budget import Budget, plain_length
from bestbefore.model.deadline import (
    Deadline,
    DueSetting,
    checked_due,
    checked_grace,
    checked_met_by,
    deadline_from,
)
from bestbefore.model.declaration import (
    BudgetSetting,
    Declaration,
    Length,
    Reject,
    Setting,
    TextSetting,
    TextsSetting,
    checked_reject,
)
from bestbefore.model.kinds import (
    KINDS,
    DeclaredSource,
    SourceSettings,
    one_kind,
    refuse_unknown,
    source_class,
)
from bestbefore.model.paths import checked_paths, json_path
from bestbefore.model.schedule import Cron, Every, checked_cron
from bestbefore.runtime.payload import digest

REST = "*"
MAX_GROUPS = 100_000  # each is held in memory, and read by every sweep
Hook = Callable[[Any], Any]

DATED_BUDGETS = ("max_content_age", "max_part_age", "min_ahead")
_HOST = re.compile(r"\s*[\w+]+://(?:[^/]*@)?([\w.-]+)(?::\d+)?(?:[/?#]|$)")
_NONE: Mapping[str, Any] = MappingProxyType({})
_HOURLY = Budget.parse("1h")
_LONGEST_DEFAULT_HOLD_MS = DAY  # most bad releases are mended within hours
_SILENCE_WHILE_LEARNING = Budget.parse("30d")  # lets a monthly source through


@dataclass(frozen=True)
class Part:
    """What a part's fetch function last returned with success, as JSON gives it back."""

    data: Any
    fetched_at: datetime


def side_by_side(parts: Mapping[str, Part]) -> dict[str, Any]:
    return {name: part.data for name, part in parts.items()}


def fetchers(value: object) -> Mapping[str, Callable[[Any], Any]]:
    if not isinstance(value, Mapping) or not value:
        raise ConfigError("it must map at least one name to a fetch function")
    return MappingProxyType({valid.text(n): valid.function(one) for n, one in value.items()})


def part_budgets(value: object) -> dict[str, Budget]:
    """Return budgets by part name, with "*" for the rest, from one budget or a mapping."""
    by_name = value if isinstance(value, Mapping) else {REST: value}
    if not by_name:
        raise ConfigError('it is empty; write one budget, or { name = "2d", "*" = "7d" }')
    return {valid.text(name): valid.whole_minutes(budget) for name, budget in by_name.items()}


class Origin(NamedTuple):
    """What a configuration file says of a seed beyond its settings."""

    folder: Path = Path()  # where its relative paths start
    mirror: str | None = None
    used: str = ""  # what its `use` says
    inputs: tuple["Seed", ...] = ()  # the seeds that its `depends_on` names
    plain_hosts: tuple[str, ...] = ()  # those without https that `mirror` covers all the same
    is_added: bool = False  # on the page, so it lives in the store
    public_only: bool = False  # it may reach no private, loopback or link-local address


def _hook(default: Any = None) -> Any:
    return Setting(valid.function, default, in_file=False)


def _listed_inputs(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def _input_names(value: Any) -> tuple[str, ...]:
    """Return each name of `depends_on` once. In Python, a seed may stand for its name."""
    names = [one.name if isinstance(one, Seed) else one for one in _listed_inputs(value)]
    return tuple(dict.fromkeys(map(valid.seed_name, names)))


def _copied(value: Any) -> Any:
    """Return a value whose lists and dicts its giver cannot change."""
    if type(value) is dict:
        return {name: _copied(member) for name, member in value.items()}
    return list(map(_copied, value)) if type(value) is list else value


def _keys(name: str, key: str | None, meta_key: str | None) -> tuple[str, str]:
    """Return the keys of a seed's data and of its meta, with the default for one not given."""
    unversioned_key = re.sub(r":v\d+$", "", key) if key else name
    return key or f"seed:{name}", meta_key or f"seed-meta:{unversioned_key}"


class Seed(SourceSettings):
    """One data set. Without a source, `fetch` or `parts` it is *watched*: others write it.

    The manual's table of settings is made from the texts below. A wrong argument raises
    ConfigError here, not when the seed first runs.
    A seed is frozen; `replace` returns a changed copy.
    """

    name: str
    _: KW_ONLY
    # Each is Setting[what may be given, what the attribute holds]. One with `rerun` changes what
    # a publish stores, so a new value makes the seed due.
    fetch: Setting[Hook, Hook | None] = _hook()
    parts: Setting[Mapping[str, Hook], Mapping[str, Hook]] = Setting(fetchers, _NONE, in_file=False)
    combine: Setting[Hook, Hook] = _hook(side_by_side)
    adopt: Setting[Hook, Hook | None] = _hook()
    count: Setting[Hook, Callable[[Any], int]] = _hook(len)
    validate: Setting[Hook, Hook | None] = _hook()
    transform: Setting[Hook, Hook | None] = _hook()
    content_dates: Setting[Hook, Hook | None] = _hook()
    extra_keys: Setting[Hook, Hook | None] = _hook()

    max_stale: Setting[Length, Budget] = Setting(Budget.parse)
    """How long after the last good run the job counts as stale. Default: two missed runs."""
    max_content_age: BudgetSetting = Setting(valid.first_content_budget, rerun=True)
    """How old the newest item may be: `"9d"`; or `"36h then auto"`, which is learned. A watched
    seed takes its writer's, unless it has its own.
    """
    max_part_age: Setting[Any, Mapping[str, Budget]] = Setting(part_budgets, _NONE, rerun=True)
    """The same for each part or group: one budget, or `{ name = "2d", "*" = "7d" }`."""
    max_silence: BudgetSetting = Setting(valid.checked_silence, rerun=True)
    """How long the content may go without advancing; or `"auto"`, which is learned."""
    max_unchanged: Setting[Length, Budget | str] = Setting(
        valid.checked_unchanged, "auto", rerun=True
    )
    """How long the figures may stand still under new dates; or `"never"`."""
    min_ahead: BudgetSetting = Setting(valid.length_or_zero, rerun=True)
    """How far the dates must reach into the future, as a forecast's do."""
    due: Setting[Any, DueSetting | None] = Setting(checked_due, rerun=True)
    """When new content must have come: a cron line, a list of times, or `{ ics = "URL", match = "…"
    }`.
    """
    grace: BudgetSetting = Setting(checked_grace)
    """How long after a due moment it counts as missed."""
    early: BudgetSetting = Setting(plain_length)
    """How long before a due moment an arrival counts for it. Default: halfway from the one
    before.
    """
    met_by: Setting[str, str] = Setting(checked_met_by, "advance", rerun=True)
    """With `"change"`, a revision meets a deadline too."""
    min_records: Setting[int, int | None] = Setting(valid.whole_number)
    """Fewer are published, but reported as `COVERAGE_PARTIAL`."""
    allow_empty: Setting[bool, bool] = Setting(valid.flag, False, rerun=True)
    """Zero records are a valid result."""
    on_demand: Setting[bool, bool] = Setting(valid.flag, False)
    """For a watched seed that is filled on request: to have no data is no fault."""
    cascade: TextSetting = Setting(valid.text)
    """The name of a group of seeds that stand in for each other."""
    depends_on: Setting[Iterable["str | Seed"], tuple[str, ...]] = Setting(_input_names, ())
    """The names of its inputs. It is stale while one of them is not ok."""
    escalate: Setting[Length | bool, Budget | bool] = Setting(valid.escalation, False)
    """Stale content becomes critical after this long; `true` is at once."""

    hold: Setting[Length | bool, Budget | None] = Setting(valid.checked_hold, rerun=True)
    """How long a release that looks broken is held back; `false` serves it at once. Default: 24
    hours, or the content budget if that is shorter.
    """
    tolerate: TextsSetting = Setting(valid.finding_kinds, (), rerun=True)
    """The kinds of finding to turn off, such as `["older"]`; or `"all"`."""
    require: TextsSetting = Setting(valid.texts, (), rerun=True)
    """Fields or columns that an answer must have, or it is rejected."""
    reject: Setting[Mapping[str, str | bool], Reject] = Setting(checked_reject, Reject())
    """Hard stops, such as `{ shrink = "50%" }`. Default: only an answer of another shape."""
    keep_data: Setting[bool, bool] = Setting(valid.flag, True, in_file=False)
    """`false` judges the source, and stores no data and no version. Default: `true`; for `sql`,
    `false`.
    """
    keep: Setting[int | Length, int | Budget | str] = Setting(valid.how_many_versions, 100)
    """How many earlier versions to keep: a number, a length of time, or `"all"`."""
    keep_size: Setting[str, int | None] = Setting(valid.size_in_bytes)
    """The most room that earlier versions may take. Default: `"100 MB"`; on Redis `"2 MB"`; no
    limit if `keep` is set.
    """
    row_key: Setting[Any, tuple[str | int, ...]] = Setting(valid.columns, ())
    """The columns that say which row is which. Default: the date and the columns of text."""
    missing: Setting[Any, tuple[str, ...]] = Setting(valid.cell_values, ())
    """More values that mean "no figure", such as `["-99.99"]`."""

    every: BudgetSetting = Setting(plain_length)
    """How often it runs. Default: `"1h"`."""
    cron: TextSetting = Setting(checked_cron)
    """When it runs, as a cron line of five fields; in place of `every`."""
    timeout: Setting[Length, Budget] = Setting(plain_length, Budget.parse("150s"))
    """The time for the whole fetch."""
    request_interval: BudgetSetting = Setting(plain_length)
    """The least time between two requests to a host."""
    proxy: TextSetting = Setting(valid.proxy)
    """A second route, for when the direct one fails."""

    not_secret: TextsSetting = Setting(valid.texts, (), rerun=True)
    """Values, or names of variables, that look secret and may stay in the data."""
    timezone: Setting[str, str] = Setting(valid.timezone, "UTC")
    """The zone of cron lines, of business days, and of dates that name none."""
    calendar: TextSetting = Setting(valid.calendar, rerun=True)
    """Whose holidays are no business days: `"US"`, `"DE-BY"`, `"ECB"`, `"NYSE"`. Default: Monday to
    Friday.
    """
    period: Setting[str, Any] = Setting(valid.period)
    """What each date stands for: `"day"`, `"week"` (from that day), `"month"`, `"quarter"`,
    `"half"` or `"year"`. Default: as it is written.
    """
    date_format: TextSetting = Setting(valid.date_format)
    """How its dates are spelled, for `strptime`: `"%d/%m/%Y"`. Default: in any way."""
    ignore: TextsSetting = Setting(checked_paths, ())
    """Paths whose changes make no new copy and no advance: `["generatedAt", "items[*].seen"]`."""

    key: Setting[str, str] = Setting(valid.store_key)
    """Where its data is stored. Default: `seed:NAME`."""
    meta_key: Setting[str, str] = Setting(valid.store_key, rerun=True)
    """Where its dates and counts are stored. Default: `seed-meta:NAME`; given `key = "a:b:v1"`,
    `seed-meta:a:b`.
    """
    ttl: BudgetSetting = Setting(plain_length, rerun=True)
    """When data that no run has renewed expires. It must exceed `max_stale`."""
    source_version: Setting[str, str] = Setting(lambda v: v if v == "" else valid.text(v), "")
    """Stored as it is. After a change, the next answer is not compared with the last."""
    schema_version: Setting[int, int] = Setting(valid.whole_number, 1, rerun=True)
    """Stored as it is."""

    was: TextSetting = Setting(valid.text)
    """Its name before a rename, whose data and history it takes over."""
    owner: TextSetting = Setting(valid.text)
    """Who looks after it. Alerts and pages show this."""
    description: TextSetting = Setting(valid.text)
    """What it is."""
    runbook: TextSetting = Setting(valid.web_address)
    """The URL of what to do when it fails."""
    publisher: TextSetting = Setting(valid.text)
    """Whose data it is, for the scorecard. Default: its source's host."""
    tags: TextsSetting = Setting(valid.texts, ())
    """For search, alerts, maintenance windows and the status page."""
    page_on_stale_content: Setting[bool, bool] = Setting(valid.flag, False)
    """Its stale content reaches the critical targets too."""

    origin = Origin()
    if TYPE_CHECKING:  # `_declare` sets these
        source: DeclaredSource | None = field(init=False)  # None for a fetch of the user's own
        watched: bool = field(init=False)
        reads_dates: bool = field(init=False)  # its content's dates are read, and stored
        learns_silence: bool = field(init=False)  # max_silence = "auto"
        learns_content_age: bool = field(init=False)  # `max_content_age` holds only until then
        declares_budgets: bool = field(init=False)  # its source does, for each group: a portal
        follows_figures: bool = field(init=False)  # `max_unchanged` applies to it
        schedule: Every | Cron = field(init=False)
        deadline: Deadline | None = field(init=False)
        _given: dict[str, Any] = field(init=False)  # its arguments, but for those that were None
        _implied: dict[str, Any] = field(init=False)  # what its source's settings add to those
    else:
        source, declares_budgets, follows_figures, _implied = None, False, False, _NONE

    def _declare(self, name: str, arguments: dict[str, Any]) -> None:
        """Check the arguments, and set every attribute. Nothing else builds a seed."""
        given = {name: _copied(value) for name, value in arguments.items() if value is not None}
        declared, attributes = Declaration(name, given), vars(self)
        attributes.update(name=name, _given=given)
        kind = one_kind(declared)
        if others := arguments.keys() - _OF_ANY_SEED:  # None may stand for any source's setting
            own = source_class(kind).settings if kind else ()
            others = {one for one in others if one in given or one not in self.settings}
            refuse_unknown(sorted(others), [*_OF_ANY_SEED, *KINDS, *own], name)
        if kind and (implied := _implied_by_source(declared)):
            declared, attributes["_implied"] = Declaration(name, implied | given), implied
        for setting in filter(self.settings.__contains__, declared.given):
            attributes[setting] = declared.get(setting, self.settings[setting].convert)
        if kind:
            attributes.update(self._of_source(source_class(kind)(kind, self, declared), declared))
        else:
            attributes["reads_dates"] = self.content_dates is not None
        attributes.update(self._derived(given))
        self._check_together(declared)

    def _of_source(self, source: DeclaredSource, declared: Declaration) -> dict[str, Any]:
        """Return the attributes that follow from having a source."""
        given, error = declared.given, declared.error
        for hook in given.keys() & {"fetch", "parts", "combine", "adopt", "content_dates"}:
            raise error(hook, f"`{source.kind}` does that; remove one of the two")
        if "group_by" in given and "max_part_age" not in given:
            raise error("group_by", 'groups need a budget; add max_part_age = "2d", say')
        budgets = [budget for budget in DATED_BUDGETS if budget in given]
        if budgets and not source.has_dates:
            raise error(budgets[0], "it needs `date`, to say where the dates are")
        fetchers = {name: partial(source.fetch, place) for name, place in source.places.items()}
        if source.is_in_parts:
            if "group_by" in given:
                raise error("group_by", "a table of URLs makes parts already; use one of the two")
            check_part_names(declared, fetchers)
        elif "max_part_age" in given and not ("group_by" in given or source.declares_budgets):
            raise error("max_part_age", "it needs parts: a table of URLs, or `group_by`")
        follows_dates = source.has_dates and ("max_silence" in given or "due" in given)
        return {
            "source": source,
            "fetch": None if source.is_in_parts else fetchers[""],
            "parts": MappingProxyType(fetchers) if source.is_in_parts else _NONE,
            "keep_data": given.get("keep_data", source.keeps_data_by_default),
            "declares_budgets": source.declares_budgets,
            "reads_dates": bool(budgets or source.declares_budgets or follows_dates),
        }

    def _derived(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the attributes that depend on more than one setting."""
        days = Calendar(self.calendar, local := zone(self.timezone))
        schedule = Cron(self.cron, local) if self.cron else Every(self.every or _HOURLY)
        learns_silence = "max_silence" in given and self.max_silence is None
        silence = _SILENCE_WHILE_LEARNING if learns_silence else self.max_silence
        try:
            deadline = deadline_from(self.due, days, self.grace, self.early) if self.due else None
        except ConfigError as error:
            raise error.of(self.name, "due") from None
        key, meta_key = _keys(self.name, self.key, self.meta_key)
        by_part = {part: budget.within(days) for part, budget in self.max_part_age.items()}
        return {
            "watched": not (self.fetch or self.parts),
            "learns_silence": learns_silence,
            "learns_content_age": bool(
                valid.THEN_AUTO.fullmatch(str(given.get("max_content_age")))
            ),
            "schedule": schedule,
            "deadline": deadline,
            "key": key,
            "meta_key": meta_key,
            "max_stale": valid.in_minutes(
                self.max_stale or self._default_max_stale(schedule, deadline)
            ).within(days),
            "max_content_age": self.max_content_age and self.max_content_age.within(days),
            "max_part_age": MappingProxyType(by_part) if by_part else _NONE,
            "max_silence": silence and silence.within(days),
            **self._unchanged_within(days),
        }

    def _unchanged_within(self, days: Calendar) -> dict[str, Any]:
        if isinstance(self.max_unchanged, Budget):
            return {"max_unchanged": self.max_unchanged.within(days), "follows_figures": True}
        has_budget = self.max_content_age or self.max_part_age
        is_auto = self.max_unchanged == "auto" and self.source and self.keep_data and has_budget
        return {"follows_figures": True} if is_auto and not self.declares_budgets else {}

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
        for setting in given.keys() & {"hold", "tolerate"} if self.source is None else ():
            raise error(setting, "only a source with a kind, such as `table`, has findings")
        if self.watched:
            if self.min_ahead or self.follows_figures:
                setting = "min_ahead" if self.min_ahead else "max_unchanged"
                raise error(setting, "it needs the data, and a watched seed fetches none")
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
        if (self.reject.older or self.reject.undated) and not self.reads_dates:
            raise error("reject", "`older` and `undated` need dates, and a budget that uses them")
        for budget in DATED_BUDGETS:
            if budget in given and not self.reads_dates:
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
        budgets = self.max_content_age, self.max_silence, self.due, self.min_ahead
        return any(budgets) or self.judges_parts or self.follows_figures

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
    def ttl_ms(self) -> int | None:
        return self.ttl.ms if self.ttl else None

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
    def places(self) -> list[str]:
        """Its source's URLs or paths, with their variables not yet filled in."""
        places = self.source.places.values() if self.source else ()
        return [place for place in places if isinstance(place, str)]

    @property
    def has_hooks(self) -> bool:
        """Whether any code of the user's works on its data."""
        return any(map(callable, self._given.values()))

    @property
    def counts_rows(self) -> bool:
        """Whether its records are its source's rows, and no hook has a say in their number."""
        return bool(self.source) and not (self.transform or "count" in self._given)

    @property
    def publisher_name(self) -> str | None:
        """`publisher`; or else the host of its first URL, unless a variable stands for that."""
        hosts = (_HOST.match(place) for place in self.places)
        return self.publisher or next((found[1].lower() for found in hosts if found), None)

    @property
    def keeps_files(self) -> bool:
        """Whether its versions hold what the publisher sent, and not just its public form."""
        return bool(self.source and self.source.has_files and self.keep_data and not self.transform)

    @property
    def reshapes_parts(self) -> bool:
        """Whether its code makes its public form, which is then not its parts side by side."""
        return bool(self.transform) or self.combine is not side_by_side

    @property
    def is_wide(self) -> bool:
        """Whether its source is a wide table or a grid, whose lines are not its rows."""
        return bool(self.source and self.source.given.get("layout", "long") != "long")

    def most_kept_bytes(self, default: int) -> int | None:
        """Return `keep_size`; or else the store's default, unless `keep` is set."""
        return default if self._given.keys().isdisjoint(("keep", "keep_size")) else self.keep_size

    def part_budget(self, part: str) -> Budget | None:
        return self.max_part_age.get(part) or self.max_part_age.get(REST)

    def content_budget_ms(self, part: str, since: int) -> int | None:
        """Return how long the content budget of a part, or of the whole, lasts from an epoch ms."""
        budget = self.part_budget(part) if self.parts else None
        budget = budget or self.max_content_age or self.max_part_age.get(REST)
        return budget.span(since) if budget else None

    def hold_ends(self, part: str, since: int) -> int:
        """Return when an answer with findings is published all the same. Both are epoch ms."""
        if self.hold:
            return since + self.hold.ms
        return since + min(_LONGEST_DEFAULT_HOLD_MS, self.content_budget_ms(part, since) or DAY)

    def fingerprint(self) -> str:
        """Return a digest that changes when what earlier runs learnt no longer holds."""
        identity = self.origin.used + (self.source.identity if self.source else "")
        dates = str(self.zone), self.date_format, self.period
        ignored = tuple(path.steps or path.text for path in map(json_path, self.ignore))
        judged_by = self.reads_dates or ignored
        described = (identity, self.source_version), dates, judged_by
        return digest(repr((*described, *self.missing)))

    def settings_digest(self) -> str:
        """Return a digest of the other settings that change what a publish stores."""
        arguments = self._given.keys() | self._implied.keys()
        values = {name: getattr(self, name) for name in _RERUN_SETTINGS}
        values["max_part_age"] = sorted((n, str(b)) for n, b in self.max_part_age.items())
        given = {name: str(value) for name, value in values.items() if name in arguments}
        return digest(repr((given, sorted(self.parts), self.keep_data)))[:8]

    def __reduce__(self) -> tuple[Any, ...]:
        return seed_with, (self.origin, self.name, self._given)

    def __repr__(self) -> str:
        return f"<Seed {self.name}>"


FILE_SETTINGS = tuple(name for name, setting in Seed.settings.items() if setting.in_file)
_OF_ANY_SEED = Seed.settings.keys() - SourceSettings.settings.keys()
_RERUN_SETTINGS = tuple(name for name, setting in Seed.settings.items() if setting.rerun)


def seed_with(origin: Origin, name: str, arguments: dict[str, Any]) -> Seed:
    """Return a seed that a configuration file declares."""
    seed = Seed.__new__(Seed)
    vars(seed)["origin"] = origin
    seed._declare(name, arguments)
    return seed


def _implied_by_source(declared: Declaration) -> dict[str, Any]:
    """Return the defaults that a source's `group_by` and `empty_is_stale` bring."""
    given, implied = declared.given, dict[str, Any]()
    if "group_by" in given and "max_content_age" in given:
        implied["max_part_age"] = declared.get("max_content_age", valid.first_content_budget)
    if given.get("empty_is_stale") is True:
        implied["allow_empty"] = True
        if "max_content_age" not in given:
            raise declared.error("empty_is_stale", 'it needs max_content_age = "1d", say')
        if given.get("allow_empty") is False:
            raise declared.error("empty_is_stale", "remove it, or `allow_empty = false`")
    return implied


def check_part_names(declared: Declaration, parts: Mapping[str, object]) -> None:
    """Raise ConfigError if `max_part_age` names a part that does not exist."""
    if isinstance(by_name := declared.given.get("max_part_age"), dict):
        for name in by_name.keys() - parts.keys() - {REST}:
            problem = f"there is no part {name!r}; {nearest(name, parts)}"
            raise declared.error("max_part_age", problem)
