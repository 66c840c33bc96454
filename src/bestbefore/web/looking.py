"""Probing an address for the form that adds it, and what that form shows of the result."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from bestbefore.config import added as allowed
from bestbefore.data.excerpt import NewestRows
from bestbefore.data.series import SeriesTable
from bestbefore.errors import ConfigError, Unusable
from bestbefore.model.seed import Origin
from bestbefore.probe import Probe
from bestbefore.probe.budgets import proposed
from bestbefore.probe.candidates import Choice
from bestbefore.probe.survey import Survey
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.added import AddedSeed
from bestbefore.web import views
from bestbefore.web.preview import SHOWN_COLUMNS, SHOWN_ROWS, as_shown
from bestbefore.web.site import Site

_NO_DATE = "none"  # among the ways to date a source
_MOST_COLUMNS_OFFERED = 50
_BUDGETS = "max_content_age", "max_part_age", "max_silence", "min_ahead", "due", "grace", "calendar"
_ALWAYS_DATED = "feed", "portal"


@dataclass
class Look:
    """`ways` to date it are pairs of a form's value and its label. `marks` are the places of its
    latest dates, in percent of the time from the first of them until now.
    """

    survey: Survey
    settings: dict[str, Any]
    notes: dict[str, list[str]]  # by setting
    rows: NewestRows | None
    ways: list[tuple[str, str]]
    marks: list[float]
    is_late: bool  # its newest item is over its budget already


def look_at(site: Site, url: str, way: str, settings: Mapping[str, Any], *, is_new: bool) -> Look:
    """Return what is at an address. With a new one, or another `way` to date it, the settings that
    read it are found anew; else they are tried as they are. A seed that is not new keeps its
    budgets while it has dates.
    """
    config, now = site.config, site.server.now()
    kind = next((kind for kind in allowed.KINDS_ON_THE_PAGE if settings.get(kind) == url), None)
    is_as_before = kind is not None and not way
    if is_as_before:
        given = {name: v for name, v in settings.items() if name in allowed.HOW_IT_IS_READ}
        is_undated = kind not in (*_ALWAYS_DATED, "files") and not Choice(given).is_dated
    else:
        given = _settings_in(way) if kind else {}
        kind, is_undated = given.pop("kind", None), bool(kind) and way == _NO_DATE
        given |= {name: settings[name] for name in ("timezone", "timeout") if name in settings}

    def settled(survey: Survey) -> Choice | None:
        chosen = Choice(given | {"kind": kind}).flags(), Choice(given).flags()
        own = (one for one in survey.choices if one.flags() in chosen)
        return next(own, None) if Choice(given).is_dated else None

    origin = config.origin_of(AddedSeed(on_loopback=config.is_on_loopback))
    probe = Probe(
        Secrets({}), origin.mirror, config.folder, now, is_undated, settled, origin.public_only
    )
    survey = probe.look(url, kind, given)
    if not survey.records:
        raise Unusable("it has no records, so there is nothing to go by")
    if "date" in given and not (survey.dated or survey.ahead_ms or survey.reasons):
        raise Unusable(f"{given['date']} holds no date that can be read; choose another")
    has_budget = not is_new and survey.newest and settings.keys() & {"max_content_age", "due"}
    keeps_budgets = is_as_before or has_budget
    budgets, notes = ({}, {}) if keeps_budgets else proposed(survey)
    outdated = [] if is_as_before else [*allowed.KINDS_ON_THE_PAGE, *allowed.HOW_IT_IS_READ]
    outdated += ["max_part_age"] * (not is_as_before) if keeps_budgets else _BUDGETS
    kept = {name: value for name, value in settings.items() if name not in outdated}
    found = {} if is_as_before else {n: v for n, v in survey.settings.items() if n != "keep_data"}
    allowed.check_settings(table := found | budgets | kept)
    is_late = _is_late(survey, table, now)
    rows, dates = survey.newest_rows(SHOWN_ROWS, SHOWN_COLUMNS), survey.releases
    marks = [round(100 * (at - dates[0]) / (max(now, dates[-1]) - dates[0] + 1), 1) for at in dates]
    return Look(survey, table, notes, rows and as_shown(rows), _ways(survey, now), marks, is_late)


def _is_late(survey: Survey, table: Mapping[str, Any], now: int) -> bool:
    budget = allowed.added_seed("it", table, Origin(), ()).max_content_age
    return bool(budget and survey.newest and budget.is_exceeded(survey.newest, now))


def _settings_in(way: str) -> dict[str, Any]:
    try:
        given = {} if way in ("", _NO_DATE) else msgspec.json.decode(way, type=dict[str, Any])
    except msgspec.DecodeError:
        raise ConfigError("that is no way to date it; choose one from the list") from None
    if given.get("kind", "table") not in allowed.KINDS_ON_THE_PAGE:
        raise ConfigError("that kind of source cannot be added here")
    allowed.check_settings({name: value for name, value in given.items() if name != "kind"})
    return given


def _ways(survey: Survey, now: int) -> list[tuple[str, str]]:
    """Return what the probe has tried; then, for a table or JSON, each other column; then none."""
    if survey.kind in _ALWAYS_DATED:
        return []
    ways = {}
    for choice in survey.choices if survey.reasons else survey.choices[1:]:
        if choice.is_dated:
            gives = (
                f"newest {views.when(choice.newest, now)} UTC"
                if choice.newest
                else "no usable date"
            )
            ways[_encoded(choice.settings)] = f"{_in_words(choice)}: {gives}"
    tried = [choice.settings.get("date") for choice in survey.choices]
    place = {name: survey.settings[name] for name in ("sheet", "items") if name in survey.settings}
    has_columns = survey.table and survey.kind in ("table", "json")
    columns = _may_hold_dates(survey.table) if survey.table and has_columns else []
    for name in columns[:_MOST_COLUMNS_OFFERED]:
        date = name if survey.kind == "table" else ".".join(map(_as_a_step, name.split(".")))
        if date not in tried and not name.startswith("@") and len(name) <= views.CELL_CHARS:
            ways[_encoded(place | {"kind": survey.kind, "date": date})] = name
    ways[_NO_DATE] = "It has no date: judge it by how often it changes"
    return list(ways.items())


def _may_hold_dates(table: SeriesTable) -> list[str]:
    """Return the columns, but for those of figures with decimals."""

    def has_decimals(name: str) -> bool:
        return any(one and one % 1 for one in table.numbers(name)[:1000].to_pylist())

    return [
        name for name in table.rows.columns if not (name in table.figures and has_decimals(name))
    ]


def _encoded(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _in_words(choice: Choice) -> str:
    """Return `Date, as %d/%m/%Y, in Sheet1`."""
    own = choice.settings
    date = own.get("date") or f"the headings ({own.get('layout')})"
    words = [" + ".join(map(str, date)) if isinstance(date, list) else str(date)]
    labels = {"date_format": "as", "period": "each a", "sheet": "in", "items": "in"}
    words += [f"{label} {own[name]}" for name, label in labels.items() if name in own]
    return ", ".join(map(views.cell, words))


def _as_a_step(name: str) -> str:
    """Return a field's name as JMESPath takes it."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else _encoded(name)
