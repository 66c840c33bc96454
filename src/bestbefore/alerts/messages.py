"""What each target has yet to hear, and the words for it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

from bestbefore.alerts.incidents import Incident, Level, Told
from bestbefore.core.routing import Target
from bestbefore.core.seed import Seed
from bestbefore.core.words import counted, listed, roughly
from bestbefore.dates.moments import MINUTE
from bestbefore.report import Report
from bestbefore.runtime.logs import one_line

Kind = Literal["failure", "warning", "success", "info"]

_GONE = 5 * MINUTE  # from the file: not just while instances take up a change
_IN_FULL, _BY_NAME = 5, 200
# Each service has its own markup and mentions, so the signs of all give way to look-alikes.
_HARMLESS = str.maketrans("<>[]@`*~|\\", "\u2039\u203a()\uff20'\u2217\u223c\u00a6\u2216")
_ENTITY_OR_EMPHASIS = re.compile(r"&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_OFFLINE = "No source answers, so our own network is the likely cause."


class Message(Struct, rename="camel", omit_defaults=True):
    id: str
    target: str
    at: int
    kind: Kind
    title: str
    body: str
    threads: list[str] = []  # the earlier messages that it repeats, or that it brings to an end
    tries: int = 0
    not_before: int = 0
    error: str | None = None


def harmless(text: str) -> str:
    """A source's words, on one line and without the power to mention, link or format."""
    return _ENTITY_OR_EMPHASIS.sub(" ", one_line(text, 700).translate(_HARMLESS))


@dataclass
class Composer:
    incidents: dict[str, Incident]
    seeds: Mapping[str, Seed]
    report: Report
    address: str | None
    offline: bool

    def messages(self, target: Target) -> Iterator[Message]:
        """At most one of each kind. They count as told from here on."""
        news, again, over = self._sorted_out(target)
        now = self.report.at
        if over:
            ended = {t for name in over for t in self.incidents[name].told.pop(target.id).threads}
            others = (i.told[target.id] for i in self.incidents.values() if target.id in i.told)
            ended -= {thread for told in others for thread in told.threads}
            title, body = self._recovery(over)
            yield Message(
                f"{target.id}-{now}-over", target.id, now, "success", title, body, [*ended]
            )
        if news:
            message = self._trouble(target, news, reminder=False)
            for name in news:
                incident = self.incidents[name]
                earlier = incident.told[target.id].threads if target.id in incident.told else []
                incident.told[target.id] = Told(incident.level, now, [*earlier[-9:], message.id])
            yield message
        if again:
            message = self._trouble(target, again, reminder=True)
            message.threads = self.incidents[again[0]].told[target.id].threads[-1:]
            for name in again:
                self.incidents[name].told[target.id].at = now
            yield message

    def _sorted_out(self, target: Target) -> tuple[list[str], list[str], list[str]]:
        least = Level.PAGED_CONTENT if target.only_critical else Level.DEGRADED
        news, going_on, over, remind = [], [], [], False
        for name, incident in self.incidents.items():
            told = incident.told.get(target.id)
            if name not in self.seeds:
                over += [name] if told and self.report.at - incident.seen > _GONE else []
            elif self.report.checks[name].muted:
                continue
            elif incident.level < least or not (told or target.selection.covers(self.seeds[name])):
                over += [name] if told else []
            elif incident.better_since:  # it may be over, so it is neither news nor going on
                continue
            elif told is None or incident.level > told.level:
                news.append(name)
            else:
                told.level = incident.level
                going_on.append(name)
                remind |= bool(target.remind and self.report.at - told.at >= target.remind.ms)
        return news, going_on if remind else [], over

    def _trouble(self, target: Target, names: list[str], reminder: bool) -> Message:
        checks, now = self.report.checks, self.report.at
        names = sorted(names, key=lambda n: (self.incidents[n].early, -self.incidents[n].level, n))
        worst = max(self.incidents[name].level for name in names)
        title = f"{counted(len(names), 'seed')} {'still ' * reminder}in trouble: {listed(names, 3)}"
        if len(names) == 1:
            (name,) = names
            worse = not reminder and target.id in self.incidents[name].told
            title = f"{name} is {'still ' * reminder}{'now ' * worse}{checks[name].status}"
        ours = self.offline and not all(self.seeds[name].watched for name in names)
        paragraphs = [_OFFLINE] if ours else []
        paragraphs += [self._about(name, reminder) for name in names[:_IN_FULL]]
        if rest := names[_IN_FULL:]:
            paragraphs.append(f"Also {listed(rest, _BY_NAME)}.{self._link()}")
        if early := sum(self.incidents[name].early for name in names):
            paragraphs.append(
                f"That counts {counted(early, 'failing seed')} with a little budget left."
            )
        kind: Kind = "warning" if worst == Level.DEGRADED else "failure"
        message_id = f"{target.id}-{now}{'-again' * reminder}"
        return Message(message_id, target.id, now, kind, title, "\n\n".join(paragraphs))

    def _about(self, name: str, reminder: bool) -> str:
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
            lines.append(f"For {_length(self.report.at - self.incidents[name].began)} now.")
        return "\n".join(lines) + self._link(name)

    def _recovery(self, names: Sequence[str]) -> tuple[str, str]:
        lines = []
        for name in names[:_BY_NAME]:
            incident = self.incidents[name]
            state = "is no longer critical" if incident.level else "has recovered"
            ended = incident.ended
            if name not in self.seeds:
                state, ended = "is no longer watched", incident.seen
            lines.append(f"{name} {state}, after {_length(ended - incident.began)}")
        if len(names) == 1:
            return lines[0], f"{lines[0]}.{self._link(names[0])}"
        state = (
            "are no longer critical"
            if any(self.incidents[n].level for n in names)
            else "have recovered"
        )
        state = state if all(name in self.seeds for name in names) else "need no more attention"
        title = f"{counted(len(names), 'seed')} {state}: {listed(names, 3)}"
        return title, ".\n".join(lines) + f".{self._link()}"

    def _link(self, name: str = "") -> str:
        page = f"seeds/{quote(name)}" if name else ""
        return f"\n{self.address.rstrip('/')}/{page}" if self.address else ""


def _length(ms: int) -> str:
    return roughly(max(ms, 0) // MINUTE)
