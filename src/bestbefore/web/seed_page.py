"""A seed's page and its badge."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.config.writing import seed_as_toml
from bestbefore.data.date_column import WHOLE
from bestbefore.dates.moments import parse_iso
from bestbefore.engine.changes import listed_versions
from bestbefore.engine.due import next_run_at
from bestbefore.engine.recall import versions_of
from bestbefore.engine.rejected import RejectedAnswer, rejected_answers
from bestbefore.errors import StoreError
from bestbefore.model.seed import Seed
from bestbefore.monitor.history.timeline import History, read_history
from bestbefore.monitor.report import Report
from bestbefore.runtime.credentials import shown_address
from bestbefore.runtime.logs import describe, log, redact
from bestbefore.store.protocol import Large
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store, envelope_of
from bestbefore.verdict.broken_releases import broken_releases
from bestbefore.verdict.check import Check, PartCheck, part_state, parts_worst_first
from bestbefore.verdict.clocks.reading import ClockReading, Readings
from bestbefore.verdict.escalation import critical_from
from bestbefore.verdict.judge import Facts
from bestbefore.web import views
from bestbefore.web.access import is_known, may_see_versions
from bestbefore.web.next_step import next_steps
from bestbefore.web.past import Chart, Past
from bestbefore.web.preview import preview_of
from bestbefore.web.schema import replies
from bestbefore.web.site import render, seed_of, site_of
from bestbefore.web.views import Page

_MOST_LISTED = 8  # sources, inputs or dependents, until `lists=whole` asks for all
_LATEST_VERSIONS = 3
_MOST_LINES = 60  # about a screenful
_LONGEST_LINE_CHARS = 300
_MOST_BYTES = 20_000  # enough for that many lines of that length
_ROWS_PER_PAGE = 25  # so that the sections below it stay within reach on a phone
_STATE_LABELS = {"stale": "Stale", "failing": "Failing", "ok": "Fresh", "not judged": "Not judged"}


def seed_page(request: Request) -> Response:
    """`/seeds/NAME`: what is wrong with one seed, what to do about it, and the evidence."""
    site, seed = site_of(request), seed_of(request)
    store, query = site.config.store, request.query_params
    dependents = {s.name for s in site.config.seeds if seed.name in s.depends_on}
    report = site.project.status(seed.name, *seed.depends_on, *dependents)
    readings = report.readings(seed.name)
    most_listed = None if query.get("lists") == "whole" else _MOST_LISTED
    check, facts = report.checks[seed.name], report.facts[seed.name]
    history = read_history(seed, store, report.at, check)
    shows_versions, versions = may_see_versions(site, request), versions_of(seed, store)
    refused = refused_answers(seed, facts, store, shows_versions)
    broken = broken_releases(seed, facts.record, report.at) if check.findings else []
    held = [one for one in broken if one.held_until and one.findings.version and shows_versions]
    has_rows = facts.has_data and seed.keep_data
    has_rows &= not (facts.garbled or facts.unreadable or facts.reported)
    return render(
        request,
        "seed.html",
        seed=seed,
        check=check,
        readings=readings,
        history=history,
        past=Past(history, query, report.at),
        chart=Chart(history, readings, facts.meta, report.at),
        due=next_run_at(seed, facts.record, report.at),
        reason=site.reason_of(report, seed.name),
        steps=next_steps(seed, check, facts, report.at),
        wrong_since=_wrong_since(check, history, report.at),
        newest=_newest_item_at(check, facts),
        records=_counted_records(check, facts),
        sources=sources_of(seed),
        most_listed=most_listed,
        inputs=_worst_of(report, set(seed.depends_on), most_listed),
        dependents=_worst_of(report, dependents, most_listed),
        dependent_count=len(dependents),
        parts=part_table(seed, check, readings, site.data_sets(seed), query, report.at),
        failing_parts=len(facts.record.failing) if facts.record else 0,
        acceptable=_acceptable(seed, facts, [answer for answer, _ in refused if answer]),
        broken=broken,
        preview=preview_of(site, seed, facts, held, query) if has_rows else None,
        query=query,
        shows_versions=shows_versions,
        versions=listed_versions(seed, versions)[: -_LATEST_VERSIONS - 1 : -1]
        if shows_versions
        else [],
        version_count=len(versions.by_number),
        kept=versions.by_number,
        may_download=is_known(site, request),
        declared_in=site.config.file_of(seed.name),
        added=(one := site.config.added.get(seed.name)) and seed_as_toml(seed.name, one.settings),
        copies=good_copies(seed, store, [answer.part for answer, _ in refused if answer]),
        has_own_mute=seed.name in report.mutes and report.mutes[seed.name].until > report.at,
        earlier=next(iter(versions.earlier()), None),
        refused=refused,
    )


def _wrong_since(check: Check, history: History, now: int) -> int | None:
    """Return when a budget ran out or the open incident began, whichever came first.

    An incident that no sweep has recorded starts `now`, which says nothing of when it began.
    """
    if check.severity == "ok":
        return None
    moments = [it.start for it in history.incidents if it.end is None and it.start < now]
    if check.best_before and parse_iso(check.best_before) <= now:
        moments.append(parse_iso(check.best_before))
    return min(moments, default=None)


def _newest_item_at(check: Check, facts: Facts) -> int | None:
    """Return the date of the newest item, even where no budget judges it."""
    return check.newest_item_at or (facts.meta.newest_item_at if facts.meta else None)


def _counted_records(check: Check, facts: Facts) -> int | None:
    """Return the number of records; None where nobody counted, which a check calls one."""
    is_counted = facts.meta is not None and facts.meta.record_count is not None
    return check.records if is_counted or not facts.has_data else None


def _acceptable(seed: Seed, facts: Facts, answers: list[RejectedAnswer]) -> list[RejectedAnswer]:
    """Return those that are versions. A seed that keeps none can only be run without its guards."""
    if seed.keep_data or facts.record is None:
        return [answer for answer in answers if answer.version]
    failures = [facts.record.last.failure, *(f.failure for f in facts.record.failing.values())]
    return answers[:1] if any(one and one.kind == "rejected" for one in failures) else []


def _worst_of(
    report: Report, names: set[str], most: int | None
) -> list[tuple[str, Check, Readings]]:
    worst = [(name, check) for name, check in report.worst_first() if name in names][:most]
    return [(name, check, report.readings(name)) for name, check in worst]


@replies(str, media_type="image/svg+xml", errors=(404,))
def badge(request: Request) -> Response:
    """`/badge/NAME.svg`: the status in words, and the age that explains it."""
    site, name = site_of(request), request.path_params["name"]
    try:
        if name not in site.config.by_name:
            site.server.read_added()
        report = site.project.status((seed := seed_of(request)).name)
    except StoreError as error:
        log.error("%s", error)
        unknown = {"text": "unknown", "severity": "", "cause": views.CAUSE_WORDS["store"]}
        return render(request, "badge.svg", 503, name=name[:200], **unknown)
    check, readings = report.checks[seed.name], report.readings(seed.name)
    words = [views.status_words(check, readings).lower(), _badge_detail(check, readings)]
    text, cause = " · ".join(filter(None, words)), views.cause_words(check.status, check.cause)
    return render(
        request, "badge.svg", name=seed.name, text=text, severity=views.look(check), cause=cause
    )


def _badge_detail(check: Check, readings: Readings) -> str:
    """Return the content's age or, in trouble, that of the clock that ran out; "" for none."""
    if check.cause == "upstream":
        return views.cause_words(check.status, check.cause)
    if check.status == "OK":
        return next((r.kind.brief(r) for r in readings if r.kind.on_badge), "")
    spent = [r for r in readings if r.spent and r.kind.status == check.status]
    if whole := [r for r in spent if r.kind.on_badge]:
        return whole[0].kind.brief(whole[0])
    if parts := [r for r in spent if r.part is not None]:
        worst = min(parts, key=lambda reading: reading.deadline or 0)
        return f"part {worst.kind.brief(worst) or 'undated'}"
    return next((f"silent {r.kind.brief(r)}" for r in spent if r.kind.of_content and r.age_min), "")


class ShownSource(NamedTuple):
    text: str
    part: str = ""
    is_link: bool = False  # a web address, with nothing hidden or left to fill in


def sources_of(seed: Seed) -> list[ShownSource]:
    """Return each of a seed's addresses without its credentials; or what stands in their place."""
    if seed.watched:
        return [ShownSource(f"another program, which writes {seed.key} or sends reports")]
    if seed.source is None:
        used = seed.origin.used
        return [ShownSource(f"the built-in {used}" if used else "Python code")]
    if not seed.places:  # a command's arguments may hold secrets
        programs = dict.fromkeys(place[0] for place in seed.source.places.values())
        return [ShownSource(f"the command {redact(program)}") for program in programs]
    sources = []
    for name, place in seed.source.places.items():
        text = redact(shown_address(place))
        is_link = text == place and place.startswith(("http://", "https://")) and "{" not in place
        sources.append(ShownSource(text, name, is_link))
    return sources


class Glimpse(NamedTuple):
    """Redacted text, or why it could not be read."""

    text: str
    is_cut: bool = False


def good_copies(seed: Seed, store: Store, parts: Sequence[str]) -> dict[str, Glimpse]:
    """Return the first lines of these parts' data, or of the whole; nothing if none is kept."""
    try:
        (seed,) = as_stored([seed], store)
        (value,) = store.peek([seed.key])
        is_by_part = any(parts) and not seed.reshapes_parts
        if isinstance(value, Large) and not is_by_part:
            start = value.head.partition(b',"data":')[2] or value.head
            return {WHOLE: _first_lines(start)._replace(is_cut=True)}
        whole = store.value(seed.key) if isinstance(value, Large) else value
        envelope = envelope_of(seed, whole, store)
    except StoreError as error:
        return {WHOLE: Glimpse(describe(error))}
    if not (envelope and envelope.is_kept):
        return {}
    if not (is_by_part and envelope.payload.startswith(b"{")):
        return {WHOLE: _first_lines(msgspec.json.format(envelope.payload))}
    stored = msgspec.json.decode(envelope.payload, type=dict[str, msgspec.Raw])
    return {p: _first_lines(msgspec.json.format(bytes(stored[p]))) for p in parts if p in stored}


def refused_answers(
    seed: Seed, facts: Facts, store: Store, shows_versions: bool
) -> list[tuple[RejectedAnswer | None, Glimpse]]:
    """Return the rejected answers that no good one has followed, each with its first lines.

    If they cannot be read, the one entry is None and the reason.
    """
    record = facts.record
    if seed.watched or record is None or not (record.failures or record.failing):
        return []
    try:
        answers = rejected_answers(seed, store)
    except StoreError as error:
        return [(None, Glimpse(describe(error)))]
    current: list[tuple[RejectedAnswer | None, Glimpse]] = []
    for answer in answers:
        if failing := record.failing.get(answer.part):
            is_current = answer.at >= failing.since
        else:
            is_current = record.failures > 0 and answer.at >= (record.last.fetched_at or 0)
        if is_current and answer.version and not shows_versions:
            current.append((answer, Glimpse("Sign in to see it.")))
        elif is_current:
            current.append((answer, _first_lines(_indented(answer.body.encode()))))
    return current


def _indented(body: bytes) -> bytes:
    """Return JSON laid out as the good copy is, and anything else as it came."""
    try:
        return msgspec.json.format(body)
    except (msgspec.DecodeError, RecursionError):
        return body


def _first_lines(body: bytes) -> Glimpse:
    lines = redact(body[:_MOST_BYTES].decode(errors="replace")).split("\n")
    shown = [
        line if len(line) <= _LONGEST_LINE_CHARS else f"{line[:_LONGEST_LINE_CHARS]}…"
        for line in lines[:_MOST_LINES]
    ]
    return Glimpse("\n".join(shown), shown != lines or len(body) > _MOST_BYTES)


class PartRow(NamedTuple):
    name: str
    title: str  # a portal's for it
    publisher: str
    state: str
    part: PartCheck
    reading: ClockReading
    critical_from: int | None  # epoch milliseconds; None unless it is stale and `escalate` counts


@dataclass(frozen=True)
class PartTable:
    """`rows` are those of `page`, among the parts that match `search`."""

    rows: Sequence[PartRow]
    counts: dict[str, int]  # of all the parts, by state
    search: str
    page: Page

    def link(self, page: int) -> str:
        return f"?{urlencode({'part': self.search, 'part_page': page})}#parts"


def part_table(
    seed: Seed,
    check: Check,
    readings: Readings,
    data_sets: Mapping[str, Mapping[str, Any]],
    query: Mapping[str, str],
    now: int,
) -> PartTable:
    """Return the page `part_page` of the parts whose rows hold every word of `part`."""
    parts, search = check.parts or {}, query.get("part", "").strip()
    by_part = {reading.part: reading for reading in readings if reading.kind.per_part}
    rows, stale = [], {reading.part for reading in readings if reading.spent}
    for name in parts_worst_first(check):
        part, reading, listed = parts[name], by_part[name], data_sets.get(name, {})
        title, publisher = (str(listed.get(key) or "") for key in ("title", "publisher"))
        critical = critical_from(seed, check, reading, now)
        state = _STATE_LABELS[part_state(part, name in stale)]
        rows.append(PartRow(name, title, publisher, state, part, reading, critical))
    counts = Counter(row.state for row in rows)
    if terms := views.searchable(search).split():
        rows = [row for row in rows if _matches(row, terms, now)]
    page = Page.asked(query.get("part_page", ""), len(rows), _ROWS_PER_PAGE)
    in_order = {state: counts[state] for state in _STATE_LABELS.values() if counts[state]}
    return PartTable(page.of(rows), in_order, search, page)


def _matches(row: PartRow, terms: list[str], now: int) -> bool:
    words = [row.name, row.title, row.publisher, row.state]
    if row.part.error:
        words += ["failing", row.part.error]
    if row.part.muted:
        words += ["muted", row.part.muted.note]
    if row.critical_from and row.critical_from <= now:
        words.append("critical")
    text = views.searchable(" ".join(words))
    return all(term in text for term in terms)
