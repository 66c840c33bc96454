"""Adding a source on the page, and editing or removing one that was added there."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import msgspec
from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from bestbefore.config import added as allowed
from bestbefore.config.file import parse_toml
from bestbefore.config.writing import as_toml, name_after
from bestbefore.dates.words import sentence
from bestbefore.errors import ConfigError, FetchError, IsRunning, Unusable
from bestbefore.fetch.public import refuse_private_address
from bestbefore.model.seed import Origin, Seed
from bestbefore.runtime.logs import describe
from bestbefore.runtime.payload import digest
from bestbefore.store.added import Added, AddedSeed, change_added
from bestbefore.store.keys import own_key
from bestbefore.web.forms import one_at_a_time
from bestbefore.web.site import NO_STORE, Site, form_of, render, site_of

if TYPE_CHECKING:
    from bestbefore.web.looking import Look

# The settings that have a field of their own, with its label. The others are written as TOML.
_BUDGETS = {
    "max_content_age": "Stale when its newest item is older than",
    "max_part_age": "Stale when a part's newest item is older than",
    "max_silence": "Stale when it has not changed for",
    "min_ahead": "Stale when its dates reach ahead less than",
}
_ALWAYS = {"every": "Fetch it every", "owner": "Owner", "tags": "Tags, with commas between"}
_ALWAYS |= {"description": "Description"}
_FIND_ANEW = "{}"  # as a way to date a source
_WAIT_FOR_A_RUN_SECONDS = 10


@dataclass
class Draft:
    """A source's form. `settings` has the address that was last looked at, if any was."""

    name: str = ""
    url: str = ""
    date: str = ""  # the settings of a way to date it, as JSON; "" leaves that as it is
    settings: dict[str, Any] = field(default_factory=dict)
    more: str | None = None  # the TOML as it was typed, if it cannot be read
    replaces: str = ""  # the digest of the settings that were stored when the editing began
    is_new: bool = True

    @classmethod
    def posted(cls, form: Mapping[str, str]) -> "Draft":
        """Return the draft in a form, without its TOML."""
        text = {name: value.strip() for name, value in form.items()}
        settings: dict[str, Any] = {n: text[n] for n in (*_BUDGETS, *_ALWAYS) if text.get(n)}
        if tags := settings.get("tags"):
            settings["tags"] = list(filter(None, map(str.strip, tags.split(","))))
        if text.get("kind") in allowed.KINDS_ON_THE_PAGE:
            settings = {text["kind"]: text.get("looked-at", "")} | settings
        # A doubt does not lapse.
        date = text.get("date") or (_FIND_ANEW if "unsure" in text else "")
        name, url, replaces = (text.get(one, "") for one in ("name", "url", "replaces"))
        return cls(name, url, date, settings, form.get("more", ""), replaces)

    def read_toml(self) -> None:
        """Take the typed TOML into the settings, as the store will give it back."""
        typed = parse_toml(self.more or "", Path("“More settings”"))
        for setting in typed.keys() & {*self.settings, *allowed.KINDS_ON_THE_PAGE}:
            raise ConfigError("it has a field of its own above", setting=setting)
        allowed.check_settings(typed := msgspec.json.decode(msgspec.json.encode(typed)))
        self.settings, self.more = self.settings | typed, None

    @property
    def kind(self) -> str:
        return next((kind for kind in allowed.KINDS_ON_THE_PAGE if kind in self.settings), "")

    @property
    def has_changed(self) -> bool:
        """Whether its address or its date is not the one that was last looked at."""
        return bool(self.date) or self.settings.get(self.kind) != self.url

    def fields(self) -> list[tuple[str, str, str]]:
        """Return each field's setting, label and text."""
        budgets = {name: label for name, label in _BUDGETS.items() if name in self.settings}
        texts = {name: self.settings.get(name, "") for name in (*budgets, *_ALWAYS)}
        texts = {n: ", ".join(map(str, v)) if isinstance(v, list) else v for n, v in texts.items()}
        return [(name, (_BUDGETS | _ALWAYS)[name], text) for name, text in texts.items()]

    def toml(self) -> str:
        own = {*_BUDGETS, *_ALWAYS, self.kind}
        others = {name: value for name, value in self.settings.items() if name not in own}
        return as_toml(others) if self.more is None else self.more


async def add(request: Request) -> Response:
    """`/act/add`: ask for an address, show what is there, and save it."""
    if request.method != "POST":
        return _form(request, Draft())
    return await _posted(request, Draft.posted(await form_of(request)))


async def edit(request: Request) -> Response:
    """`/act/NAME/edit`: the same form, for a seed that was added."""
    name, stored = _added(request)
    if request.method == "POST":
        draft = Draft.posted(await form_of(request))
        draft.name, draft.is_new = name, False
        return await _posted(request, draft)
    usable = {n: v for n, v in stored.settings.items() if not allowed.holds_nothing(v)}
    draft = Draft(name, settings=usable, replaces=_digest(stored), is_new=False)
    draft.url = str(usable.get(draft.kind, ""))
    return _form(request, draft)


def _digest(added: AddedSeed) -> str:
    return digest(msgspec.json.encode(added.settings, order="sorted"))


def _added(request: Request) -> tuple[str, AddedSeed]:
    """Return the added seed that the path names, even one that is not watched; or raise."""
    config, name = site_of(request).config, request.path_params["name"]
    if name not in config.added:
        where = config.file_of(site_of(request).seed(name).name) or "Python code"
        raise HTTPException(409, f"{name} is declared in {where}; change it there")
    return name, config.added[name]


async def _posted(request: Request, draft: Draft) -> Response:
    """Save the draft. But look first if that is asked for, or the person has not seen it yet."""
    site, looks = site_of(request), (await form_of(request)).get("do") != "save"
    try:
        if allowed.holds_credential(url := draft.url):
            draft.url = ""  # so that it is in no response
        allowed.check_url(url)
        draft.read_toml()
        if not (looks or draft.has_changed):
            return await one_at_a_time(site, lambda: _saved(request, draft))
        return _form(request, draft, *await run_in_threadpool(_looked_at, site, draft))
    except (ConfigError, FetchError, Unusable) as error:
        return _form(request, draft, problem=sentence(describe(error)))


def _looked_at(site: Site, draft: Draft) -> tuple["Look", str]:
    """Probe, and bring the draft up to date. If its chosen date is none, say so too."""
    from bestbefore.web.looking import look_at

    before, problem = draft.settings.get(draft.kind, ""), ""
    if not draft.has_changed:
        allowed.added_seed("it", draft.settings, Origin(), ())  # a typed setting may be wrong
    look = partial(look_at, site, draft.url, settings=draft.settings, is_new=draft.is_new)
    try:
        found = look(draft.date)
    except (FetchError, Unusable) as error:
        if draft.date in ("", _FIND_ANEW) or before != draft.url:
            raise
        found, problem = look(_FIND_ANEW), sentence(describe(error))
    if draft.is_new and draft.name in ("", name_after(before)):  # nobody has chosen it
        draft.name = _free_name(site, name_after(draft.url))
    draft.settings, draft.date = found.settings, ""
    draft.url = found.settings[draft.kind]
    return found, problem


def _form(
    request: Request, draft: Draft, look: "Look | None" = None, problem: str = ""
) -> Response:
    status = 422 if problem else 200
    return render(request, "source.html", status, draft=draft, look=look, problem=problem)


def _free_name(site: Site, name: str) -> str:
    """Return the name, or the first of `name-2`, `name-3` and so on that no seed has."""
    taken = site.config.by_name.keys() | site.config.added.keys()
    return next(one for one in chain([name], (f"{name}-{n}" for n in count(2))) if one not in taken)


def _saved(request: Request, draft: Draft) -> Response:
    """Store the draft, have it run, and lead to its page. Raises ConfigError or FetchError."""
    site, name = site_of(request), draft.name
    config, new = site.config, AddedSeed(draft.settings, site.config.is_on_loopback)
    if config.declares([name]):
        raise ConfigError(f"{config.file_of(name) or 'the program'} has a seed {name} already")
    origin, taken = config.origin_of(new), allowed.in_use_by(config.declared)
    seed = allowed.added_seed(name, new.settings, origin, taken)
    if origin.public_only:
        refuse_private_address(urlsplit(draft.url).hostname or "")

    def with_it(added: Added) -> Added:
        if problem := _clash(site, draft, seed, added.get(name)):
            raise ConfigError(problem)
        return added | {name: new}

    _change(request, with_it)
    site.project.request_run(name)
    site.server.runs_requested += 1
    up = "../" if draft.is_new else "../../"
    return RedirectResponse(f"{up}seeds/{quote(name)}", 303, NO_STORE)


def _clash(site: Site, draft: Draft, seed: Seed, before: AddedSeed | None) -> str:
    """Return why saving would overwrite another's work, or take over another's data; else ""."""
    name, another = seed.name, "choose another name"
    if before and not before.is_removed:
        if before.settings == draft.settings or _digest(before) == draft.replaces:
            return ""  # the first, for a double click
        changed = f"{name} was changed since you opened it; open it again"
        return f"there is a seed {name} already; {another}" if draft.is_new else changed
    if not draft.is_new:
        return f"{name} was removed since you opened it"
    _, sizes = site.config.store.read([], [seed.key, seed.meta_key, own_key(seed, "run")])
    if not any(sizes) or (before and draft.url in before.settings.values()):
        return ""
    remedy = f", or run `bestbefore forget {name}`" if before else ""
    return f"the store holds another source's data as {name}; {another}{remedy}"


def _change(request: Request, change: Callable[[Added], Added]) -> None:
    server = site_of(request).server
    server.read_added()  # which mends a wiped store first
    change_added(server.config.store, server.now(), change)
    server.read_added()
    request.app.state.recent.forget()


async def remove(request: Request) -> Response:
    """`/act/NAME/remove`: ask, and then stop watching it. Its data stays, by default."""
    site, name = site_of(request), request.path_params["name"]
    if name not in site.config.by_name.keys() | site.config.added.keys():
        return _removed(request, name, "It is not watched here.")
    _added(request)
    seed = None if site.config.declares([name]) else site.config.by_name.get(name)
    if request.method != "POST":
        declared_in = site.config.file_of(name)
        return render(request, "remove.html", name=name, seed=seed, declared_in=declared_in)
    deletes = bool((await form_of(request)).get("delete"))

    def without_it(added: Added) -> Added:
        """One that is refused, or whose name a file has taken, leaves no trace."""
        others = {other: one for other, one in added.items() if other != name}
        return (
            others | {name: replace(added[name], is_removed=True)}
            if seed and name in added
            else others
        )

    def act() -> Response:
        _change(request, without_it)
        if seed and deletes and _is_forgotten(site, name):
            return _removed(request, name, "Its data and its versions are deleted.")
        kept = "Its data is kept" + (", as a run was under way" if seed and deletes else "")
        more = "Add its address under that name to take it up. `bestbefore forget` deletes it."
        return _removed(request, name, f"{kept}. {more}" if seed else "")

    return await one_at_a_time(site, act)


def _is_forgotten(site: Site, name: str) -> bool:
    """Delete what is stored for a removed seed, if any run of it ends soon."""
    deadline = time.monotonic() + _WAIT_FOR_A_RUN_SECONDS
    while site.project.is_removed(name):
        try:
            site.project.forget(name)
        except IsRunning:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.2)
    return True


def _removed(request: Request, name: str, detail: str) -> Response:
    return render(request, "result.html", name="", heading=f"Removed {name[:200]}", lines=[detail])
