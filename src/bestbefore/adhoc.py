"""`bestbefore.get`: a project of one seed, which needs no file and keeps its store in the cache."""

import os
import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urljoin

import msgspec

from bestbefore import catalog
from bestbefore.copies import Copy, Shelf
from bestbefore.dates.moments import SECOND, wall_ms
from bestbefore.errors import ConfigError, FetchError, NoData
from bestbefore.model.kinds import KINDS, refuse_unknown
from bestbefore.model.seed import Seed
from bestbefore.monitor.report import Report
from bestbefore.project import Project, Time
from bestbefore.runtime.credentials import VARIABLE, is_credential
from bestbefore.runtime.logs import describe, redact_message
from bestbefore.runtime.payload import digest
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.user_cache import cache_folder
from bestbefore.store import open_store
from bestbefore.store.keys import PROBED_PREFIX, own_key
from bestbefore.store.protocol import Put
from bestbefore.store.store import Store
from bestbefore.verdict.records import RunRecord

if TYPE_CHECKING:
    from bestbefore.probe.survey import Survey

_CONTENT_BUDGETS = {"max_content_age", "max_part_age", "max_silence", "min_ahead", "due"}
# These change how a copy is judged or kept, and not what it is. All others make another source.
_NOT_IDENTIFYING = _CONTENT_BUDGETS | {
    *("max_stale", "max_unchanged", "grace", "early", "met_by", "min_records", "allow_empty"),
    *("escalate", "hold", "tolerate", "require", "reject", "keep", "keep_size", "ttl"),
    *("every", "cron", "timeout", "request_interval", "proxy"),
}
_shelf = Shelf()


class _Probed(msgspec.Struct):
    """What was found out about a source. It has nothing that was given, and so no secret."""

    kind: str
    settings: dict[str, Any]
    budgets: dict[str, Any]
    link: str = ""  # from the source, a page, to its feed
    left_out: list[str] = []  # the given settings that are not for that feed, such as `headers`


class _CachedProject(Project):
    """No command can reach its seed, so its reasons name a keyword instead."""

    def status(self, *names: str, at: datetime | None = None) -> Report:
        report = super().status(*names, at=at)
        for check in report.checks.values():
            check.reason = re.sub("run `bestbefore accept [^`]*`", "give accept=True", check.reason)
        return report


def get(
    source: str | os.PathLike[str],
    refresh: Literal["due", "never", "always"] = "due",
    on_stale: Literal["warn", "raise", "ignore"] = "warn",
    at: Time | None = None,
    version: int | None = None,
    *,
    kind: str | None = None,
    no_date: bool = False,
    accept: bool = False,
    **settings: Any,
) -> Copy:
    """Return the data at a URL or a path, or of a built-in seed, as `Project.get` does.

    `settings` are those of a seed. The rest are found out at the first call, as `add` would; where
    that would ask, this raises ConfigError with the keywords to choose from. With `accept` they are
    found out anew, and what the source now sends is taken, whatever is wrong with it.
    """
    place, given = _place(source, kind), {n: v for n, v in settings.items() if v is not None}
    refuse_unknown(given, [*Seed.settings], None)
    if hooks := [name for name, value in given.items() if callable(value) or name == "parts"]:
        raise ConfigError("for code of your own, declare a Seed in a Project", setting=hooks[0])
    identity = (
        place,
        kind,
        no_date,
        sorted((n, v) for n, v in given.items() if n not in _NOT_IDENTIFYING),
    )
    meant = VARIABLE.sub(_value_unless_secret, repr(identity)) + os.getcwd() * (kind == "command")
    name = f"{_stem(place)}-{digest(meant)[:12]}"
    with open_store(f"sqlite:///{cache_folder() / 'cache.db'}") as store:
        if place in catalog.NAMES:
            seed = catalog.built_in(place).replace(**given)
        else:
            probed = None if accept else store.record(PROBED_PREFIX + name, _Probed)
            if probed is None and refresh == "never":
                raise FetchError(f"there is no copy of {redact_message(str(place))} yet")
            probed = probed or _probe(name, place, kind, no_date, given, store)
            seed = _seed(name, place, probed, given)
        project = _CachedProject([seed], store)
        project.shelf = _shelf
        if accept:
            if (
                project.run(seed.name).outcome != "published"
                or project.status().checks[seed.name].findings
            ):
                project.accept(seed.name)
        elif refresh == "due" and _is_a_changed_file(seed, store):
            refresh = "always"
        try:
            return project.get(seed.name, refresh, on_stale, at, version)
        except NoData as error:
            raise NoData(re.sub(r", as `bestbefore .*", "", str(error))) from None


def _place(source: object, kind: str | None) -> Any:
    """Return a source as a setting has it. A path is made absolute, as the cache has no folder."""
    if kind not in (None, *KINDS):
        raise ConfigError(f"it must be one of {', '.join(KINDS)}", setting="kind")
    if kind == "command":
        return source
    if not isinstance(source, str | os.PathLike):
        raise ConfigError(f"the source must be a URL or a path, and is a {type(source).__name__}")
    place = os.fspath(source).strip()
    if "://" in place or place.startswith("${") or place in catalog.NAMES:
        return place
    return os.path.abspath(os.path.expanduser(place))


def _value_unless_secret(variable: re.Match[str]) -> str:
    """Another address is another source, and a new token is not."""
    return variable[0] if is_credential(variable[1]) else os.environ.get(variable[1], "")


def _stem(place: object) -> str:
    """Return the start of a seed's name: letters from that of a file, as a URL may hold secrets."""
    found = re.search(r"([A-Za-z]{1,20})[^/]*\.\w{2,7}$", str(place).partition("?")[0][-40:])
    return found[1].lower() if found else "source"


def _probe(
    name: str, place: Any, kind: str | None, no_date: bool, given: dict[str, Any], store: Store
) -> _Probed:
    from bestbefore.probe import PASSED_OVER_A_TABLE, Probe
    from bestbefore.probe.budgets import budgets_for

    now = wall_ms()
    own = {n: v for n, v in given.items() if n not in _NOT_IDENTIFYING or n in ("timeout", "proxy")}
    try:
        survey = Probe(Secrets(os.environ), None, Path.cwd(), now, no_date).look(place, kind, own)
    except ConfigError as error:
        raise ConfigError(_in_python(error.problem), setting=error.setting) from None
    except FetchError as error:
        problem = f"{redact_message(str(place))} cannot be read: {_in_python(describe(error))}"
        raise FetchError(problem, status=error.status) from None
    if survey.doubts:
        raise ConfigError(_question(survey))
    if PASSED_OVER_A_TABLE in survey.warnings:
        feed = redact_message(survey.settings["feed"])
        ways = f"""Give kind="table" for the page's table, or the address of its feed: {feed}"""
        raise ConfigError(f"it would be a guess. {ways}")
    found = {n: v for n, v in survey.settings.items() if n not in given}
    if not (survey.records or given.get("allow_empty")):
        raise FetchError("it has no records, so there is nothing to go by")
    read, link = found.pop(survey.kind), ""
    if "{today" in read and "{today" not in place:  # `add` moves a date on; this one was asked for
        found.pop("look_back", None)
    elif read != place:
        site = urljoin(place, "/")  # which may hold a password
        link = f"/{read.removeprefix(site)}" if read.startswith(site) else read
    left_out = [name for name in own if name not in survey.settings]
    probed = _Probed(survey.kind, found, budgets_for(survey)[0], link, left_out)
    _seed(name, place, probed, given)  # what is remembered must work
    key = PROBED_PREFIX + name
    store.rewrite(key, now, lambda _: [Put(key, msgspec.json.encode(probed))])
    return probed


def _question(survey: "Survey") -> str:
    question = " ".join(survey.doubts)
    for choice in sorted(survey.choices, key=lambda one: len(one.flags()), reverse=True):
        question = question.replace(choice.flags(), choice.keywords())
    return redact_message(f"it would be a guess. {_in_python(question)}")


def _in_python(message: str) -> str:
    """Return a message with `date_format=` for `--date-format`."""
    return re.sub(
        r"(?<![\w-])--([a-z][a-z-]+)", lambda flag: f"{flag[1].replace('-', '_')}=", message
    )


def _seed(name: str, place: Any, probed: _Probed, given: dict[str, Any]) -> Seed:
    """A budget or a schedule that is given takes the place of those that were found."""
    budgets = dict(probed.budgets)
    for replaced in (_CONTENT_BUDGETS, {"every", "cron"}):
        if replaced & given.keys():
            budgets = {n: v for n, v in budgets.items() if n not in replaced}
    settings: dict[str, Any] = probed.settings | budgets | {"keep_data": True} | given
    if settings.keys().isdisjoint({"max_content_age", "max_part_age"}) and "group_by" not in given:
        settings.pop("group_by", None)
    settings = {name: value for name, value in settings.items() if name not in probed.left_out}
    settings[probed.kind] = urljoin(place, probed.link) if probed.link else place
    return Seed(name, **settings)


def _is_a_changed_file(seed: Seed, store: Store) -> bool:
    """Return whether the source is a file here that was written or replaced since the last run."""
    paths = [place for place in seed.places if os.path.isfile(place)]
    record = store.record(own_key(seed, "run"), RunRecord) if paths else None
    if record is None:
        return False
    links = [one for one in (Path(paths[0]), *Path(paths[0]).parents) if one.is_symlink()]
    changed = max([os.stat(paths[0]).st_ctime, *(link.lstat().st_ctime for link in links)])
    return changed * SECOND >= record.last.at
