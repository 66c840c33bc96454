"""The `[seeds.NAME]` tables."""

import sys
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bestbefore import catalog
from bestbefore.errors import ConfigError
from bestbefore.fetch.request import text_table
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.kinds import KINDS, one_kind, refuse_unknown, source_class
from bestbefore.model.seed import FILE_SETTINGS, Hook, Origin, Seed, check_part_names, seed_with
from bestbefore.runtime.logs import describe
from bestbefore.runtime.secrets import Secrets

if TYPE_CHECKING:
    from bestbefore.fetch.run import Run

_EXPANDED = frozenset(FILE_SETTINGS) - {"proxy"}  # which is a credential, and waits for a run
_NEVER_SHARED = ("key", "meta_key", "was")
# Defaults that need something of a seed: a deadline, dates, parts, pages, or no source.
_CONDITIONAL = (
    *("grace", "early", "met_by", "max_content_age", "max_part_age", "reject", "on_demand"),
    *("look_back", "max_pages", "check_total", "hold", "tolerate", "max_unchanged", "min_ahead"),
)
# Each with its text for the manual.
SECTION_SETTINGS = {  # of any file
    "seeds": "A table for each seed: `[seeds.NAME]`.",
    "defaults": "Settings that the seeds of this file share.",
    "import": "Seeds from a dbt manifest or an OPML file: `[[import]]`.",
    "alerts": "Where alerts go: `[[alerts]]`.",
    "maintenance": "Times at which alerts are held back: `[[maintenance]]`.",
}
TOP_SETTINGS = SECTION_SETTINGS | {
    "include": 'More files, such as one for each team: `["teams/*.toml"]`.',
    "store": 'The URL of the store. Default: `"sqlite:///bestbefore.db"`.',
    "mirror": "Sends every `https://HOST/PATH` to `MIRROR/HOST/PATH`, for trials and tests.",
    "broker": "A Redis URL, through which `serve` hands its runs to workers.",
    "concurrency": "How many seeds a process runs at once. Default: 32.",
    "heartbeat": "A URL that is pinged for as long as sweeps succeed.",
    "public": '`true` lets anyone read; `{ tags = ["public"] }` opens only the status page.',
    "private_sources": "`true` lets seeds that are added on the page reach private addresses.",
    "public_url": "The server's address, for the links in alerts.",
    "hosts": "The names that the server answers to, besides loopback's. Default: any.",
    "cors": "The origins whose pages may read the routes.",
    "damping": 'How long trouble must last before it is alerted. Default: `"1m"`.',
    "sweep_every": 'How often `serve` works out history and alerts. Default: `"10s"`.',
}
_IN_A_SEED = "it belongs in a seed's table, under [seeds.NAME]"
SEED_HINTS = dict.fromkeys(("use", *KINDS, *FILE_SETTINGS), _IN_A_SEED)
_TOP_HINTS = dict.fromkeys(TOP_SETTINGS, "it belongs at the top of the file, above the first table")
_SCHEDULES = ("every", "cron")


@dataclass
class SeedReader:
    """Makes seeds from their tables. Paths and imports start from `folder`."""

    folder: Path
    secrets: Secrets
    mirror: str | None

    def each(self, tables: dict[str, dict[str, Any]], defaults: object) -> list[Seed]:
        """Return a seed for each table, with those of the `[defaults]` that apply to it."""
        checked = self._checked_defaults(defaults)
        return [self._with_defaults(name, table, checked) for name, table in tables.items()]

    def _checked_defaults(self, defaults: object) -> dict[str, Any]:
        """Return `[defaults]`. A wrong value is an error even if no seed takes it."""
        if not isinstance(defaults, dict):
            raise ConfigError("it must be one table, in single brackets", setting="defaults")
        if not defaults:
            return defaults
        of_sources = [setting for kind in KINDS for setting in source_class(kind).settings]
        known = [s for s in (*FILE_SETTINGS, "keep_data", *of_sources) if s not in _NEVER_SHARED]
        for setting, value in defaults.items():
            try:
                refuse_unknown([setting], known, None, SEED_HINTS)
                if setting in _EXPANDED:
                    is_text = isinstance(value, str)
                    Seed.settings[setting].convert(self.secrets.expand(value) if is_text else value)
            except ConfigError as error:
                raise ConfigError(error.problem, setting=f"defaults.{setting}") from None
        return defaults

    def _with_defaults(self, name: str, table: dict[str, Any], defaults: dict[str, Any]) -> Seed:
        while True:
            try:
                return self._seed(name, table, defaults)
            except ConfigError as error:
                setting = error.setting
                if setting in table or setting not in defaults or setting not in _CONDITIONAL:
                    raise
                if (fewer := _without(defaults, setting)) == defaults:
                    raise
                defaults = fewer

    def _seed(self, name: str, table: dict[str, Any], defaults: dict[str, Any]) -> Seed:
        """Return a seed with a source, one that `use` names, or one that is only watched."""
        declared = Declaration(name, dict(table))
        named = one_kind(declared, ("use", *KINDS))
        used, is_built_in = declared.get("use", self._import), table.get("use") in catalog.NAMES
        kind = used.source.kind if used and used.source else named
        source = source_class(kind) if kind in KINDS else None
        own = [*(source.settings if source else ()), *(["headers"] if is_built_in else ())]
        own += [named, "keep_data", "validate"] if named else []
        if table.keys() - _EXPANDED - set(own):
            refuse_unknown(table, (*FILE_SETTINGS, "use", *KINDS, *own), name, _TOP_HINTS)
        if defaults:
            applying = {s: v for s, v in defaults.items() if s in FILE_SETTINGS or s in own}
            declared.given = laid_over(_beneath(used, applying) if used else applying, table)
        for setting, value in declared.given.items():
            if isinstance(value, Verbatim):
                declared.given[setting] = value.text
            elif setting in _EXPANDED and isinstance(value, str) and "${" in value:
                declared.given[setting] = declared.get(setting, self.secrets.expand)
        if "validate" in table:
            declared.given["validate"] = declared.get("validate", self._function)
        if not used:
            return seed_with(Origin(self.folder, self.mirror), name, declared.given)
        changes = {s: v for s, v in declared.given.items() if s != "use"}
        if is_built_in and used.parts:
            check_part_names(declared, used.parts)
        if is_built_in and self.mirror:
            changes.setdefault("request_interval", None)  # that limit is the real publisher's
        if not source and changes.pop("headers", None):
            changes |= _sending(declared.get("headers", text_table) or {}, used)
        origin = used.origin._replace(
            used=table["use"],
            folder=self.folder,
            mirror=self.mirror or used.origin.mirror,
            plain_hosts=catalog.PLAIN_HOSTS.get(table["use"], ()),
        )
        return seed_with(origin, name, used.changed(changes))

    def _import(self, value: object) -> Seed:
        """Return the seed that `use` names: a built-in, or `package.module:variable`."""
        if ":" not in (name := valid.text(value)):
            return catalog.built_in(name)
        if not isinstance(seed := self._named(name, "variable"), Seed):
            raise ConfigError(f"{value!r} is a {type(seed).__name__}; name a Seed instead")
        return seed

    def _function(self, value: object) -> Any:
        if not callable(function := self._named(valid.text(value), "function")):
            raise ConfigError(f"{value!r} is a {type(function).__name__}; name a function instead")
        return function

    def _named(self, name: str, what: str) -> Any:
        module, _, attribute = name.partition(":")
        if str(self.folder) not in sys.path:
            sys.path.insert(0, str(self.folder))
        try:
            return getattr(import_module(module), attribute)
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            problem = f"{name!r} cannot be imported ({describe(error)})"
            raise ConfigError(f'{problem}; write "package.module:{what}"') from error


def seed_tables(value: object) -> dict[str, dict[str, Any]]:
    if not isinstance(value, dict) or not all(isinstance(t, dict) for t in value.values()):
        raise ConfigError("give each seed a table of its own: [seeds.NAME]", setting="seeds")
    return value


def _without(defaults: dict[str, Any], setting: str) -> dict[str, Any]:
    """Return the defaults less one that a seed cannot take; of `reject`, less what needs dates."""
    if setting == "reject":
        guards = {g: v for g, v in defaults[setting].items() if g not in ("older", "undated")}
        return defaults | {setting: guards}
    return {other: value for other, value in defaults.items() if other != setting}


def _beneath(used: Seed, defaults: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults for what a seed from `use` does not say itself."""
    own = used.changed({})
    table = laid_over(defaults, own)
    return {s: v for s, v in table.items() if s in defaults and (s not in own or s == "tags")}


def _sending(headers: dict[str, str], seed: Seed) -> dict[str, Any]:
    """Return a built-in's `fetch` or `parts`, changed so that its requests carry these headers."""

    async def with_headers(fetch: Hook, run: "Run") -> Any:
        run.http.https_headers = {n: run.secrets.expand_header(n, v) for n, v in headers.items()}
        return await fetch(run)

    if seed.fetch:
        return {"fetch": partial(with_headers, seed.fetch)}
    return {"parts": {name: partial(with_headers, fetch) for name, fetch in seed.parts.items()}}


class Verbatim(NamedTuple):
    """A setting's text from an imported file, in which `${…}` names no variable."""

    text: str


def laid_over(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Return both tables' settings. `upper` wins, its schedule replaces either kind, and tags
    add up.
    """
    table = lower | upper
    if upper.keys() & _SCHEDULES:
        table = {s: value for s, value in table.items() if s in upper or s not in _SCHEDULES}
    if "tags" in lower and "tags" in upper:
        tags = _listed(lower["tags"])
        table["tags"] = tags + [tag for tag in _listed(upper["tags"]) if tag not in tags]
    return table


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
