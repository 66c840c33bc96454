"""`probe`: look at a source before trusting it."""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

import msgspec
import tomlkit
from cyclopts import Parameter

from bestbefore.cli.common import COMMON, Common, print_json, print_table, say
from bestbefore.config import read_config
from bestbefore.config.credentials import Credentials
from bestbefore.dates.moments import age, from_ms, iso, wall_ms
from bestbefore.dates.words import counted, roughly
from bestbefore.errors import ConfigError, FetchError, Unusable
from bestbefore.probe import Probe
from bestbefore.probe.budgets import DEADLINE_CAVEAT, budgets_for, deadline_for, suggestion
from bestbefore.probe.candidates import Choice
from bestbefore.probe.databases import is_database, tables_of
from bestbefore.probe.survey import Survey
from bestbefore.runtime.logs import one_line, redact
from bestbefore.runtime.secrets import Secrets

_BARS, _CHART_COLUMNS = "▁▂▃▄▅▆▇█", 60
_SHOWN = (
    *("encoding", "sheet", "layout", "items", "date", "date_format", "timezone", "value", "period"),
    *("missing", "row_key", "group_by", "ignore", "pages"),
)
_SHOWN_ROWS, _SHOWN_COLUMNS, _CELL_CHARS, _LABEL_CHARS = 3, 5, 28, 13
_GROUP = "The source's settings"


def _flag(help: str, *names: str) -> Parameter:
    return Parameter(name=names or None, help=help, group=_GROUP)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """Those that are given are not guessed."""

    kind: Annotated[
        Literal["feed", "json", "xml", "html", "table", "files", "portal", "sql", "command"] | None,
        _flag("What kind of source it is."),
    ] = None
    items: Annotated[str | None, _flag("JMESPath, XPath or CSS for the items.")] = None
    date: Annotated[list[str] | None, _flag("A field or column; repeat to join columns.")] = None
    no_date: Annotated[
        bool, Parameter(help="It has no date: judge it by changes.", negative=(), group=_GROUP)
    ] = False
    value: Annotated[list[str] | None, _flag("A row counts only with one; may be repeated.")] = None
    layout: Annotated[Literal["long", "wide", "grid"] | None, _flag("Where the dates are.")] = None
    sheet: Annotated[str | None, _flag("A name or a position.")] = None
    where: Annotated[list[str] | None, _flag("COLUMN=VALUE; may be repeated.")] = None
    group_by: Annotated[str | None, _flag("What to judge apart.")] = None
    filter: Annotated[str | None, _flag("What narrows a portal.")] = None
    query: Annotated[str | None, _flag("For a database URL.")] = None
    headers: Annotated[list[str] | None, _flag("NAME: VALUE", "--header", "--headers")] = None
    body: Annotated[str | None, _flag("What to POST: a JSON object, or any text.")] = None
    method: Annotated[str | None, _flag("Default: GET, or POST with a body.")] = None
    oauth: Annotated[list[str] | None, _flag("NAME=VALUE, for each of its fields.")] = None
    pages: Annotated[list[str] | None, _flag("link, or NAME=VALUE such as next=links.next.")] = None
    max_pages: Annotated[int | None, _flag("Default: 100.")] = None
    look_back: Annotated[int | None, _flag("Earlier days to try after a 404.")] = None
    encoding: Annotated[str | None, _flag("Overrides what the source declares.")] = None
    period: Annotated[str | None, _flag("What each date stands for, such as month.")] = None
    date_format: Annotated[str | None, _flag("Such as %d/%m/%Y.")] = None
    timezone: Annotated[str | None, _flag("Of dates that name none.")] = None
    calendar: Annotated[str | None, _flag("Whose holidays count.")] = None
    timeout: Annotated[str | None, _flag("Default: 150s.")] = None

    def lack_a_query_for(self, source: str) -> bool:
        """Return whether the source is a database, and nothing says what to ask it."""
        return not self.query and self.kind in (None, "sql") and is_database(source)

    def given(self) -> dict[str, Any]:
        """Return the options that were given, as the settings of a seed's table."""
        given = {f.name: getattr(self, f.name) for f in fields(self)}
        del given["kind"], given["no_date"]
        if self.no_date and (self.date or self.layout or self.value):
            raise ConfigError("--no-date cannot go with --date, --layout or --value")
        for name, listed in (("date", self.date), ("value", self.value)):
            given[name] = listed[0] if listed and len(listed) == 1 else listed
        where = _pairs("--where", self.where, "=")
        given["where"] = {name: v if len(v) > 1 else v[0] for name, v in where.items()}
        headers = _pairs("--header", self.headers, ":=")
        given["headers"] = {name: ", ".join(values) for name, values in headers.items()}
        given["oauth"] = {name: v[-1] for name, v in _pairs("--oauth", self.oauth, "=").items()}
        if self.pages == ["link"]:
            given["pages"] = "link"
        else:
            given["pages"] = {name: v[-1] for name, v in _pairs("--pages", self.pages, "=").items()}
        if self.body and self.body.lstrip().startswith("{"):
            given["body"] = _json_body(self.body)
        return {name: value for name, value in given.items() if value}


def _json_body(text: str) -> Any:
    """Return a JSON object as the table that the file will hold."""
    try:
        body = msgspec.json.decode(text)
        tomlkit.item(body)
    except (msgspec.DecodeError, ValueError) as error:
        raise ConfigError(f"--body must be JSON without any null: {error}") from None
    return body


GUESSED = Settings()


def _pairs(flag: str, texts: list[str] | None, marks: str) -> dict[str, list[str]]:
    """Return the values by name, splitting each text at the first of the `marks`."""
    pairs: dict[str, list[str]] = {}
    for text in texts or ():
        if not (cuts := [text.index(mark) for mark in marks if mark in text]):
            raise ConfigError(f"write {flag} as NAME{marks[0]}VALUE")
        pairs.setdefault(text[: min(cuts)].strip(), []).append(text[min(cuts) + 1 :].strip())
    return pairs


def look(
    source: str,
    settings: Settings,
    common: Common,
    ask: Callable[[Survey], Choice | None] | None = None,
) -> Survey:
    """Probe a source. Raise Unusable if it answers with nothing that can be read."""
    common.start_logging()
    mirror = read_config(common.config).url("mirror") if common.config.exists() else None
    try:
        place = shlex.split(source) if settings.kind == "command" else source
    except ValueError as error:
        raise ConfigError(f"the command cannot be split into arguments: {error}") from None
    given, folder = settings.given(), common.config.absolute().parent
    Credentials("source", os.environ).out_of("place", given | {"place": place})  # to hide them
    try:
        prober = Probe(Secrets(os.environ), mirror, folder, _now(), settings.no_date, ask)
        return prober.look(place, settings.kind, given)
    except ConfigError as error:
        raise ConfigError(error.problem, setting=error.setting) from None
    except FetchError as error:
        if error.kind == "unreachable":
            raise
        raise Unusable(one_line(str(error))) from None


def probe(
    source: str, /, *, json: bool = False, settings: Settings = GUESSED, common: Common = COMMON
) -> None:
    """Say what a source is, where its items and dates are, and what its rhythm is. Writes nothing.

    Args:
        source: A URL, a path or a database URL; with --kind command, a command line.
        json: Print what was found as JSON.
    """
    if settings.lack_a_query_for(source):
        common.start_logging()
        print_tables(source, json=json)
        return
    survey = look(source, settings, common)
    if not json:
        print_survey(survey)
        return
    budget, proposal = suggestion(survey), deadline_for(survey)
    document = {
        "kind": survey.kind,
        "records": survey.records,
        "dated": survey.dated,
        "newestItemAt": survey.newest,
        "oldestItemAt": survey.oldest,
        "items": survey.settings.get("items"),
        "date": survey.settings.get("date"),
        "pages": survey.settings.get("pages"),
        "suggestion": budget and str(budget),
        "deadline": proposal and proposal.settings(),
        "doubts": [redact(doubt) for doubt in survey.doubts],
        "choices": [
            {"flags": redact(one.flags()), "newestItemAt": one.newest} for one in survey.choices
        ],
        "warnings": [redact(warning) for warning in survey.warnings],
    }
    print_json(msgspec.json.encode(document))


def print_survey(survey: Survey) -> None:
    def line(label: str, text: object, style: str = "") -> None:
        say(f"{label:{_LABEL_CHARS}}{one_line(str(text))}", style)

    line("Source", f"{survey.kind}, {survey.settings[survey.kind]}", "bold")
    line("Records", f"{survey.records:,}, of which {survey.dated:,} dated")
    for name in _SHOWN:
        if name in survey.settings:
            line(name.capitalize().replace("_", " "), survey.settings[name])
    line(
        "Newest",
        "all its dates lie ahead"
        if survey.ahead_ms and not survey.newest
        else _aged(survey.newest),
        "bold",
    )
    for other in survey.choices[1:] if not survey.reasons else ():
        line("", f"or, with {other.flags()}: {_aged(other.newest)}")
    for at, row in enumerate(_newest_rows(survey)):
        say(f"{'' if at else 'Rows':{_LABEL_CHARS}}{row}", "" if at else "dim")
    if len(survey.releases) > 2:
        start = survey.releases[0]
        line("Rhythm", _bar_chart(survey.releases))
        span = f"{from_ms(start):%Y-%m-%d}, the last {counted(len(survey.releases), 'date')}"
        say(f"{'':{_LABEL_CHARS}}{span:{_CHART_COLUMNS - 3}}now", "dim")
    budgets, why = budgets_for(survey)
    line("Budget", ", ".join(f'{name} = "{value}"' for name, value in budgets.items()))
    line("", why, "dim")
    if (
        survey.newest
        and (budget := suggestion(survey))
        and budget.is_exceeded(survey.newest, _now())
    ):
        line(
            "",
            "It is older than that already. If it always comes so late, raise the budget.",
            "dim",
        )
    if proposal := deadline_for(survey):
        line("Deadline", ", ".join(f'{n} = "{value}"' for n, value in proposal.settings().items()))
        line("", proposal.evidence(), "dim")
        line("", DEADLINE_CAVEAT, "dim")
    for warning in survey.warnings:
        line("Warning", warning, "yellow")
    for reason in survey.reasons:
        line("Unsure", reason, "yellow")
    for number, choice in enumerate(survey.choices if survey.reasons else (), 1):
        gives = _aged(choice.newest) if choice.is_dated else "judge it by how often it changes"
        say(f"{number:>{_LABEL_CHARS - 2}}  {' '.join(redact(choice.flags()).split())}: {gives}")


def _newest_rows(survey: Survey) -> list[str]:
    """Return a heading and the newest rows, in line. The date comes first, and is marked."""
    if not (found := survey.newest_rows(_SHOWN_ROWS, _SHOWN_COLUMNS)):
        return []
    headings = ["▶ " * (at < found.date_columns) + name for at, name in enumerate(found.headings)]
    cells = [
        [one_line(text, _CELL_CHARS) for text in own]
        for own in zip(headings, *found.rows, strict=True)
    ]
    padded = ([text.ljust(max(map(len, own))) for text in own] for own in cells)
    return ["  ".join(row) for row in zip(*padded, strict=True)]


def ask_which(survey: Survey) -> Choice | None:
    """Show a doubt, and return the choice whose number is typed; None for an empty answer."""
    print_survey(survey)
    numbered = {str(number): choice for number, choice in enumerate(survey.choices, 1)}
    while True:
        try:
            answer = input(f"\nWhich is right? ({', '.join(numbered)}, or Enter for none) ").strip()
        except EOFError:
            answer = ""
        if not answer or answer in numbered:
            say()
            return numbered.get(answer)


def _aged(moment: int | None) -> str:
    if moment is None:
        return "no usable date"
    return f"{iso(moment)}, {roughly(age(moment, _now()) or 0)} old"


def _bar_chart(releases: list[int]) -> str:
    """Return a line of bars: how many releases fall in each stretch of time up to now."""
    counts, span = [0] * _CHART_COLUMNS, max(_now(), releases[-1]) - releases[0] + 1
    for release in releases:
        counts[(release - releases[0]) * _CHART_COLUMNS // span] += 1
    return "".join(_BARS[(len(_BARS) - 1) * n // max(*counts, 2)] if n else "·" for n in counts)


def _now() -> int:
    return wall_ms()


def print_tables(source: str, *, json: bool) -> None:
    """Print a database's tables with their date columns, and how to go on from there."""
    try:
        tables = tables_of(Secrets(os.environ).expand(source))
    except FetchError as error:
        raise Unusable(one_line(str(error))) from None
    if json:
        listed = [table._asdict() for table in tables]
        print_json(msgspec.json.encode({"kind": "sql", "tables": listed}))
        return
    if not tables:
        raise Unusable("the database has no tables that this account may see")
    print_table(("TABLE", "DATE COLUMNS"), [[t.name, ", ".join(t.dates) or "-"] for t in tables])
    if query := tables[0].query:
        say(f"\nNext, choose one: add --query {one_line(shlex.quote(query))} to this command.")
