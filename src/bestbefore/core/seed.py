"""A seed: one data set that we fetch, store, serve and judge."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, timedelta
from typing import Any, NamedTuple

from bestbefore.core import declaration as valid
from bestbefore.core.budget import Budget
from bestbefore.core.calendars import Calendar, calendar_name
from bestbefore.core.dates.column import digest
from bestbefore.core.dates.periods import period_name
from bestbefore.core.dates.spelling import Spelling, checked_format
from bestbefore.core.declaration import Declaration
from bestbefore.core.errors import nearest
from bestbefore.core.moments import zone
from bestbefore.core.parts import REST, Part, budgets, fetchers, is_empty, side_by_side
from bestbefore.core.progress import path
from bestbefore.core.schedule import Cron, Every

Length = str | timedelta | Budget
Hook = Callable[[Any], Any]

OWN_KINDS = ("run", "runs", "memory", "parts", "advances")
DATED_BUDGETS = ("max_content_age", "max_part_age")
_HOURLY = Every(Budget.parse("1h"))
_WHILE_LEARNING = Budget.parse("30d")
_TIMEOUT = Budget.parse("150s")
FUNCTIONS = (
    "fetch",
    "parts",
    "combine",
    "adopt",
    "count",
    "validate",
    "transform",
    "content_dates",
    "extra_keys",
)


class Origin(NamedTuple):
    """What a configuration file says of a seed beyond its arguments."""

    identity: str = ""  # changes with the source and with how it is read
    mirror: str | None = None
    keep_data: bool = True
    hooks_are_ours: bool = False
    is_empty: Callable[[Any], bool] = is_empty  # of one part's data


_IN_CODE = Origin()


class Seed:
    """One data set. Without `fetch` or `parts` it is *watched*: another program writes it.

    The manual's reference describes each argument. A wrong one raises ConfigError here, not
    when the seed first runs. Treat a seed as immutable: `replace` makes a changed copy.
    """

    # Slots, since a fleet may hold a hundred thousand.
    __slots__ = (
        *FUNCTIONS,
        *("_given", "origin", "name", "watched", "key", "meta_key", "run_key", "ttl", "tags"),
        *("zone", "calendar", "spelling", "ignore", "schedule", "timeout", "request_interval"),
        *("max_stale", "max_content_age", "max_part_age", "max_silence", "learns_silence"),
        *("opted_in", "allow_empty", "min_records", "on_demand", "cascade", "proxy"),
        *("source_version", "schema_version", "page_on_stale_content"),
    )

    def __init__(
        self,
        name: str,
        *,
        fetch: Hook | None = None,
        parts: Mapping[str, Hook] | None = None,
        combine: Callable[[Mapping[str, Part]], Any] | None = None,
        adopt: Callable[[Any], Mapping[str, Part]] | None = None,
        count: Callable[[Any], int] | None = None,
        validate: Hook | None = None,
        transform: Hook | None = None,
        content_dates: Hook | None = None,
        extra_keys: Callable[[Any], Mapping[str, Any]] | None = None,
        max_stale: Length | None = None,
        max_content_age: Length | None = None,
        max_part_age: Length | Mapping[str, Length] | None = None,
        max_silence: Length | None = None,
        every: Length | None = None,
        cron: str | None = None,
        timezone: str | None = None,
        calendar: str | None = None,
        timeout: Length | None = None,
        request_interval: Length | None = None,
        proxy: str | None = None,
        period: str | None = None,
        date_format: str | None = None,
        ignore: Iterable[str] | None = None,
        key: str | None = None,
        meta_key: str | None = None,
        ttl: Length | None = None,
        allow_empty: bool | None = None,
        min_records: int | None = None,
        on_demand: bool | None = None,
        cascade: str | None = None,
        source_version: str | None = None,
        schema_version: int | None = None,
        tags: Iterable[str] | None = None,
        page_on_stale_content: bool | None = None,
        **unknown: object,
    ) -> None:
        arguments = locals()
        given = {a: arguments[a] for a in ARGUMENTS if arguments[a] is not None}
        declared = Declaration(name, given)
        for argument in unknown:
            raise declared.error(
                argument, f"there is no such setting; {nearest(argument, ARGUMENTS)}"
            )
        get = declared.get
        self._given = given
        self.origin = _IN_CODE
        self.name = name

        self.fetch: Hook | None = get("fetch", valid.function)
        self.parts = get("parts", fetchers) or {}
        self.combine: Hook = get("combine", valid.function) or side_by_side
        self.adopt: Hook | None = get("adopt", valid.function)
        self.watched = self.fetch is None and not self.parts
        self.count: Callable[[Any], int] = get("count", valid.function) or len
        self.validate: Hook | None = get("validate", valid.function)
        self.transform: Hook | None = get("transform", valid.function)
        self.content_dates: Hook | None = get("content_dates", valid.function)
        self.extra_keys: Hook | None = get("extra_keys", valid.function)

        self.zone = get("timezone", lambda name: zone(valid.text(name))) or UTC
        self.calendar = Calendar(get("calendar", lambda c: calendar_name(valid.text(c))), self.zone)
        self.spelling = Spelling(
            self.zone,
            get("date_format", lambda format: checked_format(valid.text(format))),
            get("period", lambda unit: period_name(valid.text(unit))),
        )
        self.ignore = get("ignore", lambda paths: tuple(map(path, valid.texts(paths)))) or ()
        self.schedule: Every | Cron = (
            get("cron", lambda line: Cron(valid.text(line), self.zone))
            or get("every", lambda length: Every(valid.length(length)))
            or _HOURLY
        )
        max_stale = get("max_stale", Budget.parse) or self.schedule.two_runs()
        self.max_stale = valid.in_minutes(max_stale).within(self.calendar)
        self.max_content_age = get("max_content_age", self._content_budget)
        self.max_part_age = get("max_part_age", lambda v: budgets(v, self._content_budget)) or {}
        self.learns_silence = str(max_silence).strip().lower() == "auto"
        self.max_silence = (
            _WHILE_LEARNING if self.learns_silence else get("max_silence", self._content_budget)
        )
        self.opted_in = bool(self.max_content_age or self.max_part_age or self.max_silence)
        self.request_interval = get("request_interval", valid.length)
        self.proxy = get("proxy", valid.proxy)
        self.timeout = get("timeout", valid.length) or _TIMEOUT
        self.ttl = get("ttl", valid.length)

        self.key = get("key", valid.store_key) or f"seed:{name}"
        self.meta_key = get("meta_key", valid.store_key) or "seed-meta:" + (
            re.sub(r":v\d+$", "", key) if key else name
        )
        self.run_key = self.own_key("run")
        self.allow_empty = bool(get("allow_empty", valid.flag))
        self.min_records = get("min_records", valid.whole_number)
        self.on_demand = bool(get("on_demand", valid.flag))
        self.cascade = get("cascade", valid.text)
        self.source_version = get("source_version", lambda v: v if v == "" else valid.text(v)) or ""
        version = get("schema_version", valid.whole_number)
        self.schema_version = 1 if version is None else version
        self.tags = get("tags", valid.texts) or ()
        self.page_on_stale_content = bool(get("page_on_stale_content", valid.flag))
        self._check_together(declared)

    def _content_budget(self, value: object) -> Budget:
        return valid.content_budget(value).within(self.calendar)

    def _check_together(self, declared: Declaration) -> None:
        given, error = declared.given, declared.error
        if "every" in given and "cron" in given:
            raise error("cron", "a seed has one schedule; remove `every` or `cron`")
        if self.ttl and self.ttl.ms <= self.max_stale.longest():
            raise error(
                "ttl",
                f"{self.ttl} must exceed max_stale ({self.max_stale}), or the data would vanish"
                " before anyone is warned; raise it or leave it out",
            )
        if self.watched:
            for hook in FUNCTIONS:
                if hook in given:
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
        for budget in DATED_BUDGETS:
            if budget in given and not self.content_dates:
                raise error(budget, "it needs content_dates, to say where the dates are")

    def replace(self, name: str | None = None, **changes: Any) -> "Seed":
        """A copy with other arguments. None puts one back to its default."""
        given = self._given | changes
        for one, other in (("every", "cron"), ("cron", "every")):
            if changes.get(one) is not None and other not in changes:
                given.pop(other, None)
        copy = Seed(name or self.name, **given)
        copy.origin = self.origin
        return copy

    def part_budget(self, part: str) -> Budget | None:
        return self.max_part_age.get(part) or self.max_part_age.get(REST)

    def own_key(self, kind: str) -> str:
        """Watched seeds may share a key, and each has its own budgets: so they go by name."""
        return f"bestbefore:{kind}:{f'watched:{self.name}' if self.watched else self.key}"

    def fingerprint(self) -> str:
        """Changes when what earlier runs learnt of the content no longer holds."""
        dated = self.content_dates is not None
        spelling = str(self.zone), self.spelling.format, self.spelling.period
        source = self.origin.identity, self.source_version
        return digest(repr((source, spelling, dated or self.ignore)))

    def __repr__(self) -> str:
        return f"<Seed {self.name}>"


ARGUMENTS = tuple(Seed.__init__.__kwdefaults__ or ())
