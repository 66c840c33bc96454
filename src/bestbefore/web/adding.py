"""Adding a source on the page, and editing or removing one that was added there."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from bestbefore.config import added as allowed
from bestbefore.config.file import parse_toml
from bestbefore.config.writing import as_toml, name_after
from bestbefore.dates.words import sentence
from bestbefore.engine.upkeep import forget
from bestbefore.errors import ConfigError, FetchError, IsRunning, Unusable
from bestbefore.fetch.public import refuse_private_address
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import describe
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
_WAIT_FOR_A_RUN_SECONDS = 10


@dataclass
class Draft:
    """A source's form. `settings` has the address that was last looked at, if any was."""

    name: str = ""
    url: str = ""
    date: str = ""  # the settings of a way to date it, as JSON; "" leaves that as it is
    settings: dict[str, Any] = field(default_factory=dict)
    more: str | None = None  # the TOML as it was typed, if it cannot be read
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
        date = text.get("date") or ("{}" if "unsure" in text else "")  # a doubt does not lapse
        return cls(text.get("name", ""), text.get("url", ""), date, settings, form.get("more", ""))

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
        texts["tags"] = (
            texts["tags"] if isinstance(texts["tags"], str) else ", ".join(texts["tags"])
        )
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
    draft = Draft(settings=stored.settings)
    draft.url = str(draft.settings.get(draft.kind, ""))
    if request.method == "POST":
        draft = Draft.posted(await form_of(request))
    draft.name, draft.is_new = name, False
    return await _posted(request, draft) if request.method == "POST" else _form(request, draft)


def _added(request: Request) -> tuple[str, AddedSeed]:
    """Return the added seed that the path names, even one that is not watched; or raise."""
    config, name = site_of(request).config, request.path_params["name"]
    if name not in config.added:
        where = config.file_of(site_of(request).seed(name).name) or "Python code"
        raise HTTPException(409, f"{name} is declared in {where}; change it there")
    return name, config.added[name]


async def _posted(request: Request, draft: Draft) -> Response:
    """Save the draft. But look first if that is asked for, or the person has not seen it yet."""
    from bestbefore.web.looking import look_at

    site, looks = site_of(request), (await form_of(request)).get("do") != "save"
    try:
        if allowed.holds_credential(url := draft.url):
            draft.url = ""  # so that it is in no response
        allowed.check_url(url)
        draft.read_toml()
        if not (looks or draft.has_changed):
            return await one_at_a_time(site, lambda: _saved(request, draft))
        if draft.is_new and draft.name == name_after(draft.settings.get(draft.kind, "")):
            draft.name = ""  # nobody chose it, so it follows the address
        look = await run_in_threadpool(look_at, site, url, draft.date, draft.settings)
    except (ConfigError, FetchError, Unusable) as error:
        return _form(request, draft, problem=sentence(describe(error)))
    draft.settings, draft.date = look.settings, ""
    draft.url, draft.name = look.settings[draft.kind], draft.name or _unused_name(site, url)
    return _form(request, draft, look)


def _form(
    request: Request, draft: Draft, look: "Look | None" = None, problem: str = ""
) -> Response:
    status = 422 if problem else 200
    return render(request, "source.html", status, draft=draft, look=look, problem=problem)


def _unused_name(site: Site, url: str) -> str:
    name, taken = name_after(url), site.config.by_name
    return next(
        one
        for n in range(1, len(taken) + 2)
        if (one := name if n == 1 else f"{name}-{n}") not in taken
    )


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
        before = added.get(name)
        if draft.is_new and before and before.settings and before != new:  # or it is a double click
            raise ConfigError(f"there is a seed {name} already; choose another name")
        if before is None and _has_a_past(site, seed):
            raise ConfigError(f"the store holds another seed's data as {name}; choose another name")
        return added | {name: new}

    _change(request, with_it)
    site.project.request_run(name)
    site.server.runs_requested += 1
    up = "../" if draft.is_new else "../../"
    return RedirectResponse(f"{up}seeds/{quote(name)}", 303, NO_STORE)


def _has_a_past(site: Site, seed: Seed) -> bool:
    _, sizes = site.config.store.read([], [seed.key, seed.meta_key, own_key(seed, "run")])
    return any(sizes)


def _change(request: Request, change: Callable[[Added], Added]) -> None:
    server = site_of(request).server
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

    def act() -> Response:
        _change(request, lambda added: added | {name: AddedSeed()})
        if seed and deletes:
            return _removed(request, name, _forgotten(site, seed))
        return _removed(request, name, "Its data is kept. A seed of that name takes it up again.")

    return await one_at_a_time(site, act)


def _forgotten(site: Site, seed: Seed) -> str:
    """Delete what is stored for a seed, once any run has ended. Return a sentence on that."""
    deadline = time.monotonic() + _WAIT_FOR_A_RUN_SECONDS
    while time.monotonic() < deadline:
        try:
            forget(seed, None, site.config.store, site.server.now())
        except IsRunning:
            time.sleep(0.2)
        else:
            return "Its data and its versions are deleted."
    return "Its data is kept, as a run was under way. To delete that, add and remove it again."


def _removed(request: Request, name: str, detail: str) -> Response:
    return render(request, "result.html", name="", heading=f"Removed {name[:200]}", lines=[detail])
