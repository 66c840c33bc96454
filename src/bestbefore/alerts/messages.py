"""What each target has yet to hear, and the words for it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

from bestbefore.alerts.incidents import Incident, Level, Notified
from bestbefore.core.routing import Target
from bestbefore.core.seed import Seed
from bestbefore.core.words import counted, listed, roughly
from bestbefore.dates.moments import MINUTE
from bestbefore.report import Report
from bestbefore.runtime.logs import one_line

Kind = Literal["failure", "warning", "success", "info"]

_GONE_MS = 5 * MINUTE  # from the file: longer than instances need to take up a change
_SEEDS_IN_FULL, _SEEDS_BY_NAME = 5, 200  # in one message, so that chat services take it
# Each service has its own markup and mentions, so the signs of all give way to look-alikes.
_HARMLESS = str.maketrans("<>[]@`*~|\\", "\u2039\u203a()\uff20'\u2217\u223c\u00a6\u2216")
_ENTITY_OR_EMPHASIS = re.compile(r"&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_OFFLINE = "No source answers, so our own network is the likely cause."


class SeedState(Struct):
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
    kind: Kind
    title: str
    body: str
    threads: list[str] = []  # the earlier messages that it repeats, or that it brings to an end
    tries: int = 0
    not_before: int = 0  # the moment of its next try
    error: str | None = None  # of its last try, for people
    unconfirmed_tries: int = 0  # those after which it may have arrived
    refused_tries: int = 0  # those in which the target found it unacceptable
    held_until: int = 0  # the target asked, by Retry-After, to be sent nothing before this
    reached: list[str] = []  # digests of the recipients and incidents that have it already
    seeds: list[SeedState] = []  # empty if it is about the store, or a trial


def harmless(text: str) -> str:
    """Return a source's words on one line, without the power to mention, link or format."""
    return _ENTITY_OR_EMPHASIS.sub(" ", one_line(text, 700).translate(_HARMLESS))


@dataclass
class MessageComposer:
    """Writes one sweep's messages. `address` is the dashboard's, for links."""

    incidents: dict[str, Incident]
    seeds: Mapping[str, Seed]
    report: Report
    address: str | None
    offline: bool

    def messages(self, target: Target) -> Iterator[Message]:
        """Yield at most one recovery, one alert and one reminder, and note them as notified."""
        news, again, over = self._names_to_announce(target)
        now = self.report.at
        if over:
            ended = {t for n in over for t in self.incidents[n].notified.pop(target.id).threads}
            for incident in self.incidents.values():
                if (
                    target.id in incident.notified
                ):  # a thread stays open until its last seed is well
                    ended -= set(incident.notified[target.id].threads)
            title, body = self._recovery_text(over)
            message_id = f"{target.id}-{now}-over"
            yield Message(message_id, target.id, now, "success", title, body, sorted(ended))
        if news:
            message = self._trouble_message(target, news, reminder=False)
            for name in news:
                incident = self.incidents[name]
                before = incident.notified.get(target.id)
                threads = [*before.threads[-9:], message.id] if before else [message.id]
                incident.notified[target.id] = Notified(incident.level, now, threads)
            yield message
        if again:
            message = self._trouble_message(target, again, reminder=True)
            message.threads = self.incidents[again[0]].notified[target.id].threads[-1:]
            for name in again:
                self.incidents[name].notified[target.id].at = now
            yield message

    def _names_to_announce(self, target: Target) -> tuple[list[str], list[str], list[str]]:
        """Return the seeds that are news to the target, those to remind it of, and those over."""
        least = Level.PAGED_CONTENT if target.only_critical else Level.DEGRADED
        news, going_on, over, remind = [], [], [], False
        for name, incident in self.incidents.items():
            told = incident.notified.get(target.id)
            if name not in self.seeds:
                if told and self.report.at - incident.seen > _GONE_MS:
                    over.append(name)
            elif self.report.checks[name].muted:
                continue
            elif incident.level < least or not (told or target.selection.covers(self.seeds[name])):
                if told:
                    over.append(name)
            elif incident.better_since:  # it may be over, so it is neither news nor going on
                continue
            elif told is None or incident.level > told.level:
                news.append(name)
            else:
                told.level = incident.level
                going_on.append(name)
                remind |= bool(target.remind and self.report.at - told.at >= target.remind.ms)
        return news, going_on if remind else [], over

    def _trouble_message(self, target: Target, names: list[str], reminder: bool) -> Message:
        """Return one message about all these seeds, the worst first."""
        checks, now = self.report.checks, self.report.at
        incidents = self.incidents
        names = sorted(names, key=lambda n: (incidents[n].opened_early, -incidents[n].level, n))
        worst = max(incidents[name].level for name in names)
        title = f"{counted(len(names), 'seed')} {'still ' * reminder}in trouble: {listed(names, 3)}"
        if len(names) == 1:
            (name,) = names
            worse = not reminder and target.id in self.incidents[name].notified
            title = f"{name} is {'still ' * reminder}{'now ' * worse}{checks[name].status}"
        ours = self.offline and not all(self.seeds[name].watched for name in names)
        paragraphs = [_OFFLINE] if ours else []
        paragraphs += [self._paragraph(name, reminder) for name in names[:_SEEDS_IN_FULL]]
        if rest := names[_SEEDS_IN_FULL:]:
            paragraphs.append(f"Also {listed(rest, _SEEDS_BY_NAME)}.{self._link()}")
        if early := sum(self.incidents[name].opened_early for name in names):
            failing = counted(early, "failing seed")
            paragraphs.append(f"That counts {failing} with a little budget left.")
        kind: Kind = "warning" if worst == Level.DEGRADED else "failure"
        message_id = f"{target.id}-{now}{'-again' * reminder}"
        return Message(message_id, target.id, now, kind, title, "\n\n".join(paragraphs))

    def _paragraph(self, name: str, reminder: bool) -> str:
        """Return one seed's status, cause, stale parts, last error and link."""
        check, record = self.report.checks[name], self.report.facts[name].record
        lines = [f"{name}: {check.status}. {harmless(check.reason)}"]
        if check.cause:
            lines.append(f"Cause: {check.cause}")
        if check.stale_parts:
            lines.append(f"Stale parts: {harmless(listed(check.stale_parts, 20))}")
        errors = [record.last.error, *(f.error for f in record.failing.values())] if record else []
        if (error := next(filter(None, errors), "")).rstrip(".") not in check.reason:
            lines.append(f"Last error: {harmless(error)}")
        if reminder:
            lines.append(f"For {duration_text(self.report.at - self.incidents[name].began)} now.")
        return "\n".join(lines) + self._link(name)

    def _recovery_text(self, names: Sequence[str]) -> tuple[str, str]:
        """Return the title and the body that end these seeds' incidents."""
        lines = []
        for name in names[:_SEEDS_BY_NAME]:
            incident = self.incidents[name]
            state = "is no longer critical" if incident.level else "has recovered"
            ended = incident.ended
            if name not in self.seeds:
                state, ended = "is no longer watched", incident.seen
            lines.append(f"{name} {state}, after {duration_text(ended - incident.began)}")
        if len(names) == 1:
            return lines[0], f"{lines[0]}.{self._link(names[0])}"
        state = "have recovered"
        if any(name not in self.seeds for name in names):
            state = "need no more attention"
        elif any(self.incidents[name].level for name in names):
            state = "are no longer critical"
        title = f"{counted(len(names), 'seed')} {state}: {listed(names, 3)}"
        return title, ".\n".join(lines) + f".{self._link()}"

    def _link(self, name: str = "") -> str:
        """Return a line that links to a seed or to the dashboard; nothing without an address."""
        page = f"seeds/{quote(name)}" if name else ""
        return f"\n{self.address.rstrip('/')}/{page}" if self.address else ""


def duration_text(ms: int) -> str:
    """Return a length of time in words, such as "6 hours"."""
    return roughly(max(ms, 0) // MINUTE)
