"""What each target has yet to hear, and the words for it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal
from urllib.parse import quote

from msgspec import Struct

from bestbefore.config import Config
from bestbefore.dates.moments import MINUTE
from bestbefore.dates.words import clipped, counted, listed, roughly
from bestbefore.errors import StoreError
from bestbefore.model.alerting import Selection, Target
from bestbefore.model.seed import Seed
from bestbefore.monitor.alerts.incidents import (
    IncidentTracker,
    Level,
    Notified,
    affected_by_root,
    is_told_by_root,
)
from bestbefore.runtime.logs import describe, log, one_line
from bestbefore.runtime.payload import digest
from bestbefore.verdict.broken_releases import broken_releases
from bestbefore.verdict.check import parts_worst_first
from bestbefore.verdict.mutes import unmuted_stale_parts

_STORM_SEEDS = 5
_STORM_MS = 30 * MINUTE  # so hourly seeds that fail in turn are three messages or so

Sent = dict[str, list[tuple[int, int]]]
"""By target and kind: when each recent message was written, and how many seeds it named."""
MessageKind = Literal["failure", "warning", "success", "info"]
_Event = Literal["opened", "worse", "again", "over"]

_SEEDS_IN_FULL, _SEEDS_BY_NAME = 5, 200  # in one message, so that chat services take it
_PARTS_BY_NAME, _PARTS_LINE_CHARS = 20, 400  # in one line about one seed
_LONGEST_TEXT_CHARS = 700
_AFFECTED_BY_NAME = 50  # for each of the seeds in full
# Each service has its own markup and mentions, so the signs of all give way to look-alikes.
_HARMLESS = str.maketrans("<>[]@`*~|\\", "\u2039\u203a()\uff20'\u2217\u223c\u00a6\u2216")
_ENTITY_OR_EMPHASIS = re.compile(r"&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_SAFE_IN_A_LINK = ":/?#&=%+,;!$"  # any other sign is escaped, so that it cannot mention or format
_OFFLINE = "No source answers, so our own network is the likely cause."


@dataclass
class Storms:
    """One sweep's changes to `sent`, which it makes in place."""

    sent: Sent
    now: int

    def __post_init__(self) -> None:
        for key, messages in list(self.sent.items()):
            self.sent[key] = [m for m in messages if abs(self.now - m[0]) < _STORM_MS]
            if not self.sent[key]:
                del self.sent[key]

    def holds(self, target_id: str, kind: str) -> bool:
        """Return whether a message of this kind must wait."""
        return sum(seeds for _, seeds in self.sent.get(f"{target_id}:{kind}", [])) >= _STORM_SEEDS

    def note(self, target_id: str, kind: str, seeds: int) -> None:
        """Count a message about so many seeds."""
        self.sent.setdefault(f"{target_id}:{kind}", []).append((self.now, seeds))


_WHAT_IT_HAS = {
    "REDIS_PARTIAL": "keys that cannot be read",
    "SEED_ERROR": "an error",
    "EMPTY": "no data",
    "EMPTY_DATA": "no records",
    "STALE_SEED": "a stale job",
    "COVERAGE_PARTIAL": "incomplete or suspect data",
    "STALE_CONTENT": "stale content",
}


class SeedNews(Struct):
    """One seed that a message is about, for programs. A removed seed has only its name."""

    seed: str
    status: str | None = None
    cause: str | None = None
    severity: str | None = None


class Message(Struct, rename="camel", omit_defaults=True):
    """One alert for one target, as it waits in the outbox. Moments are in Unix milliseconds."""

    id: str
    target: str
    at: int
    kind: MessageKind
    title: str
    body: str
    threads: list[str] = []  # the incident keys that it repeats or closes; with none, it opens `id`
    tries: int = 0
    not_before: int = 0  # the moment of its next try
    error: str | None = None  # of its last try, for people
    unconfirmed_tries: int = 0  # those after which it may have arrived
    refused_tries: int = 0  # those in which the target found it unacceptable
    held_until: int = 0  # the target has answered 429, and is sent nothing before this
    reached: list[str] = []  # digests of the recipients and incidents that have it already
    seeds: list[SeedNews] = []  # empty if it is about the store, or a trial
    link: str = ""  # to its seed or the dashboard; it stays when the text must be cut
    leaves_others_open: bool = False  # it is a recovery, and other trouble goes on on its target


def title_for_people(title: str) -> str:
    """Return `news still has stale content` for `news is still STALE_CONTENT`."""

    def in_words(found: re.Match[str]) -> str:
        when, status, critical = found.groups()
        return f" {when or ''}has {_WHAT_IT_HAS[status]}{' and is critical' if critical else ''}"

    return re.sub(
        rf" is (now |still )?({'|'.join(_WHAT_IT_HAS)})\b( and critical)?", in_words, title
    )


def harmless(text: str) -> str:
    """Return a source's words on one line, without the power to mention, link or format."""
    return _ENTITY_OR_EMPHASIS.sub(" ", one_line(text, _LONGEST_TEXT_CHARS).translate(_HARMLESS))


def _part_label(part: str, title: str | None) -> str:
    """Return `Title (id)`. An id that would be cut is left out, as `mute` could not take it."""
    if title is None:
        return clipped(part)
    return f"{clipped(title)} ({part})" if clipped(part) == part else clipped(title)


@dataclass
class _Untold:
    """The seeds that one target is to hear of, by what it is to hear."""

    opened: list[str] = field(default_factory=list)
    worse: list[str] = field(default_factory=list)
    going_on: list[str] = field(default_factory=list)
    over: list[str] = field(default_factory=list)


@dataclass
class MessageComposer:
    """Writes one sweep's messages. `address` is the dashboard's, for links.

    `read_data_sets` gives a portal's stored list by id, and nothing for another seed.
    """

    tracker: IncidentTracker
    storms: Storms
    address: str | None
    read_data_sets: Callable[[Seed], Mapping[str, Mapping[str, Any]]]

    def __post_init__(self) -> None:
        self._titles: dict[str, dict[str, str]] = {}  # by seed, then by part
        self.incidents, self.seeds = self.tracker.incidents, self.tracker.seeds
        self.report = self.tracker.report

    @cached_property
    def _affected(self) -> dict[str, list[str]]:
        return affected_by_root(self.report)

    def messages(self, target: Target) -> Iterator[Message]:
        """Yield at most a recovery, an alert, an update and a reminder, and note them as heard."""
        untold, now = self._untold(target), self.report.at
        still_open = self._heard(target).keys() - untold.over
        if untold.over and not (still_open and self.storms.holds(target.id, "success")):
            self.storms.note(target.id, "success", len(untold.over))
            yield self._recovery(target, untold.over)
        news = untold.opened + untold.worse
        if news and not (still_open and self.storms.holds(target.id, self._kind(news))):
            for name in news:
                self.storms.note(target.id, self._kind([name]), 1)
            if untold.opened:
                yield self._news(target, untold.opened, "opened")
            if untold.worse:
                yield self._news(target, untold.worse, "worse")
        heard = [self.incidents[name].notified[target.id] for name in untold.going_on]
        if target.remind and any(now - told.at >= target.remind.ms for told in heard):
            yield self._trouble_message(target, untold.going_on, "again")
            for told in heard:
                told.at = now

    def _heard(self, target: Target) -> dict[str, Notified]:
        """Return what the target has heard of each incident that is open on it."""
        incidents = self.incidents.items()
        return {n: one.notified[target.id] for n, one in incidents if target.id in one.notified}

    def _untold(self, target: Target) -> _Untold:
        least = Level.PAGED_CONTENT if target.only_critical else Level.DEGRADED
        untold = _Untold()
        for name, incident in self.incidents.items():
            told = incident.notified.get(target.id)
            if name not in self.seeds:
                if told and self.tracker.has_left(name):
                    untold.over.append(name)
            elif self.report.checks[name].muted:
                continue
            elif incident.level < least or not (told or target.selection.covers(self.seeds[name])):
                if told:
                    untold.over.append(name)
            elif name in self.tracker.improving:  # it may be over: neither news nor going on
                continue
            elif told is None:
                if not is_told_by_root(name, target, self.tracker):
                    untold.opened.append(name)
            else:
                told.level = min(told.level, incident.level)
                is_worse = incident.level > told.level or self._new_parts(name, told)
                (untold.worse if is_worse else untold.going_on).append(name)
        return untold

    def _new_parts(self, name: str, told: Notified) -> list[str]:
        """Return the parts that have gone stale since, unless our own trouble explains that."""
        incident = self.incidents[name]
        if incident.level == Level.CRITICAL or incident.worse_since or self.tracker.offline:
            return []
        if self.tracker.is_catching_up(name):  # or an input's, which is going on or just over
            return []
        return self.tracker.lasting_parts(name, told.last_batch)

    def _recovery(self, target: Target, names: list[str]) -> Message:
        """Return the message that ends these incidents. A key closes with the last of its seeds."""
        keys = {key for n in names for key in self.incidents[n].notified.pop(target.id).threads}
        keys -= {key for told in self._heard(target).values() for key in told.threads}
        message = self._message(target, names, "over", "success", *self._recovery_text(names))
        message.threads = sorted(keys)
        return message

    def _news(self, target: Target, names: list[str], event: _Event) -> Message:
        """Return the message that opens a key for these seeds, or updates those that they have."""
        message = self._trouble_message(target, names, event)
        for name in names:
            incident = self.incidents[name]
            before = incident.notified.get(target.id)
            keys = before.threads if before else [message.id]
            told = Notified(incident.level, self.report.at, keys, incident.last_batch)
            incident.notified[target.id] = told
        return message

    def _kind(self, names: list[str]) -> MessageKind:
        worst = max(self.incidents[name].level for name in names)
        return "warning" if worst == Level.DEGRADED else "failure"

    def _trouble_message(self, target: Target, names: list[str], event: _Event) -> Message:
        """Return one message about all these seeds, root causes and the worst first."""
        checks = self.report.checks
        names = sorted(
            names, key=lambda n: (checks[n].cause == "upstream", -self.incidents[n].level, n)
        )
        roots = []  # those to lead with, if the message is only about what they affect
        if checks[names[0]].cause == "upstream":
            roots = sorted({root for name in names for root in checks[name].stale_inputs or ()})
        ours = self.tracker.offline and not all(self.seeds[name].watched for name in names)
        told = [*roots, *names]
        paragraphs = [_OFFLINE] if ours else []
        paragraphs += [self._paragraph(name, target, event) for name in told[:_SEEDS_IN_FULL]]
        if rest := told[_SEEDS_IN_FULL:]:
            paragraphs.append(f"Also {listed(rest, _SEEDS_BY_NAME)}.{self._link()}")
        title, body = self._trouble_title(target, names, event), "\n\n".join(paragraphs)
        if roots:
            title = f"{listed(roots, 3)} {'is' if len(roots) == 1 else 'are'} not ok, so {title}"
        message = self._message(target, names, event, self._kind(names), title, body)
        if event != "opened":
            heard = self._heard(target)
            message.threads = sorted({key for name in names for key in heard[name].threads[-1:]})
        return message

    def _trouble_title(self, target: Target, names: list[str], event: _Event) -> str:
        if len(names) > 1:
            states = {"worse": "have got worse", "again": "still in trouble"}
            state = states.get(event, "in trouble")
            return f"{counted(len(names), 'seed')} {state}: {listed(names, 3)}"
        (name,) = names
        told = self.incidents[name].notified.get(target.id)
        if event == "worse" and told and told.level == self.incidents[name].level:
            parts = self._new_parts(name, told)
            named = self._named_parts(name, parts, 3)
            return f"{name} has {counted(len(parts), 'newly stale part')}: {named}"
        verb = {"worse": "is now", "again": "is still"}.get(event, "is")
        check = self.report.checks[name]
        title = f"{name} {verb} {check.status}{' and critical' if check.is_escalated else ''}"
        if check.held_version:
            title += f", with version {check.held_version} held"
        if affected := self._affected.get(name):
            title += f", which affects {counted(len(affected), 'seed')}"
        return title

    def _message(
        self,
        target: Target,
        names: list[str],
        event: _Event,
        kind: MessageKind,
        title: str,
        body: str,
    ) -> Message:
        """Return a message whose id is its own, even if a clock shows the same moment twice."""
        now = self.report.at
        message_id = f"{target.id}-{now}-{digest(repr((event, names, body)))[:6]}"
        states = [self._state(name) for name in names]
        link = self._link(names[0] if len(names) == 1 else "").strip()
        return Message(message_id, target.id, now, kind, title, body, seeds=states, link=link)

    def _state(self, name: str) -> SeedNews:
        if (check := self.report.checks.get(name)) is None:
            return SeedNews(name)
        return SeedNews(name, check.status, check.cause, check.severity)

    def _paragraph(self, name: str, target: Target, event: _Event) -> str:
        """Return one seed's status, cause, stale parts, last error and link."""
        check, record = self.report.checks[name], self.report.facts[name].record
        lines = [f"{name}: {check.status}. {harmless(check.reason)}"]
        if check.cause:
            lines.append(f"Cause: {check.cause}")
        if check.findings and len(check.reason) > _LONGEST_TEXT_CHARS:  # which has lost its end
            first, *_ = broken_releases(self.seeds[name], record, self.report.at)
            lines.append(f"To accept it: {harmless(first.accept_command(self.seeds[name]))}")
        if affected := self._affected.get(name):
            lines.append(f"Affects: {listed(affected, _AFFECTED_BY_NAME)}")
        told = self.incidents[name].notified.get(target.id)
        if told and (parts := self._new_parts(name, told)):
            lines.append(f"Newly stale: {self._named_parts(name, parts, _PARTS_BY_NAME)}")
        if stale := unmuted_stale_parts(check):
            lines.append(f"Stale parts: {self._named_parts(name, stale, _PARTS_BY_NAME)}")
        if muted := len(check.stale_parts or ()) - len(stale):
            lines.append(f"Muted: {counted(muted, 'stale part')}")
        errors = [record.last.error, *(f.error for f in record.failing.values())] if record else []
        if (error := next(filter(None, errors), "")).rstrip(".") not in check.reason:
            lines.append(f"Last error: {harmless(error)}")
        if seed := self.seeds.get(name):
            if seed.owner:
                lines.append(f"Owner: {harmless(seed.owner)}")
            if seed.runbook:
                lines.append(f"Runbook: {quote(seed.runbook, safe=_SAFE_IN_A_LINK)}")
        if event == "again":
            lines.append(f"For {duration_text(self.report.at - self.incidents[name].began)} now.")
        return "\n".join(lines) + self._link(name)

    def _named_parts(self, name: str, parts: list[str], most: int) -> str:
        """Return the worst of a seed's parts, as many as fit a line, and a count of the rest."""
        titles = self._titles_of(name)
        worst_first = parts_worst_first(self.report.checks[name], parts)
        labels = [_part_label(part, titles.get(part)) for part in worst_first]
        while len(text := listed(labels, most)) > _PARTS_LINE_CHARS:
            most -= 1
        return harmless(text)

    def _titles_of(self, name: str) -> dict[str, str]:
        """Return the titles of a portal's data sets by id; nothing if they cannot be read."""
        if name not in self._titles:
            try:
                data_sets = self.read_data_sets(self.seeds[name])
            except StoreError as error:
                log.warning("the alert for %s names its data sets by id: %s", name, error)
                data_sets = {}
            self._titles[name] = {
                part: str(about["title"]) for part, about in data_sets.items() if about.get("title")
            }
        return self._titles[name]

    def _recovery_text(self, names: Sequence[str]) -> tuple[str, str]:
        """Return the title and the body that end these seeds' incidents."""
        lines = []
        for name in names[:_SEEDS_BY_NAME]:
            incident = self.incidents[name]
            state = "is no longer critical" if incident.level else "has recovered"
            ended = incident.ended
            if name not in self.seeds:
                state, ended = "is no longer watched", incident.seen
            elif self._has_only_muted_trouble(name):
                state = "is stale only in muted parts"
            lines.append(f"{name} {state}, after {duration_text(ended - incident.began)}")
        if len(names) == 1:
            return lines[0], f"{lines[0]}.{self._link(names[0])}"
        state = "have recovered"
        if any(name not in self.seeds or self._has_only_muted_trouble(name) for name in names):
            state = "need no more attention"
        elif any(self.incidents[name].level for name in names):
            state = "are no longer critical"
        title = f"{counted(len(names), 'seed')} {state}: {listed(names, 3)}"
        return title, ".\n".join(lines) + f".{self._link()}"

    def _has_only_muted_trouble(self, name: str) -> bool:
        check = self.report.checks[name]
        is_muted = len(unmuted_stale_parts(check)) < len(check.stale_parts or ())
        return is_muted and not self.incidents[name].level

    def _link(self, name: str = "") -> str:
        """Return a line that links to a seed or to the dashboard; nothing without an address."""
        page = f"seeds/{quote(name)}" if name else ""
        return f"\n{self.address.rstrip('/')}/{page}" if self.address else ""


def duration_text(ms: int) -> str:
    """Return a length of time in words, such as "6 hours"."""
    return roughly(max(ms, 0) // MINUTE)


class BrokenFile(Struct, omit_defaults=True):
    """Since when, in Unix milliseconds; and by target id, the key of its incident."""

    since: int
    told: dict[str, str] = {}


def file_messages(
    broken: dict[str, BrokenFile], config: Config, link: str, now: int
) -> Iterator[Message]:
    """Bring `broken` up to date, which is by the files' names, and yield what follows from that."""
    errors = {config.name_of(path): (path, error) for path, error in config.held_back.items()}
    for name in broken.keys() - errors.keys():
        for target, key in broken.pop(name).told.items():
            title = f"{harmless(name)} is read again"
            yield Message(f"{key}-over", target, now, "success", title, f"{title}.", [key])
    for name, (path, error) in errors.items():
        file = broken.setdefault(name, BrokenFile(now))
        file.since = min(file.since, now)
        if now - file.since < config.damping.ms:
            continue
        is_unread = path in config.unread
        kind: MessageKind = "failure" if is_unread else "warning"
        title = f"{harmless(name)} has a mistake, so its {config.effect_of_mistake(path)}"
        body = f"{harmless(describe(error))}\nCause: config\n{link}".rstrip()
        for hearer in _hearers(config.targets):
            if hearer.id not in file.told and (is_unread or not hearer.only_critical):
                key = file.told[hearer.id] = f"{hearer.id}-{now}-{digest(name)[:6]}"
                yield Message(key, hearer.id, now, kind, title, body, link=link)


def _hearers(targets: list[Target]) -> list[Target]:
    """Return the targets that hear of every seed; or all, if each has only some."""
    return [target for target in targets if target.selection == Selection()] or targets
