"""Dates that stand within a sentence, such as "Last updated on 3 May 2026 by the editors"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bestbefore.dates.parser import DateParser

SAYS_UPDATED = re.compile(
    r"updated?|modified|revised|edited|changed|\bas (?:of|at)\b|\bstand\b|aktualis\w+|geändert"
    r"|\bjour\b|modifi\w+|actualiza\w+|atualiza\w+|aggiorna\w+|bijgewerkt|uppdaterad|обновл\w+|更新",
    re.IGNORECASE,
)
SAYS_RENDERED = re.compile(
    r"generat|render|printed|retrieved|accessed|cached|\bserved|today"
    r"|(?:current|server) (?:time|date)",
    re.IGNORECASE,
)
_SAYS_TO_COME = re.compile(r"\b(?:next|until|expires?|due|nächste|prochaine?|próxima)", re.I)
_LABEL_CHARS = 40  # before a date, in which to look for what it is the date of
_SEARCHED_CHARS = 20_000
_WORD = r"[^\W\d_]{3,12}\.?"
_ORDINAL = r"\d\d?(?:st|nd|rd|th|er|º|\.)?"
_DATE = re.compile(
    rf"""(?<![\da-z])(?<!\d[./-])
    (?P<day>\d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?(?:[-/]|\.\ ?)\d\d?(?:[-/]|\.\ ?)\d{{4}}
      | \d\d?/\d\d?/\d\d | \d{{4}}\ ?[年년]\ ?\d\d?\ ?[月월](?:\ ?\d\d?\ ?[日일])?
      | {_ORDINAL}[ -](?:de\ |of\ )?{_WORD},?[ -](?:de\ )?\d{{4}} | {_WORD}\ {_ORDINAL},?\ \d{{4}}
      | Q[1-4]\ \d{{4}} | \d{{4}}[ -]?Q[1-4] | {_WORD}\ \d{{4}}(?![-/.]\d)
    )(?!\d)
    (?P<time>(?:T|,?\ (?:at\ |um\ |à\ |[-–|]\ )?)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\ ?[ap]\.?m\b\.?)?
      (?P<zone>Z|\ ?(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?(?![\d:])|\ (?-i:[A-Z]{{1,4}}T|UTC)\b)?
    )?""",
    re.VERBOSE | re.IGNORECASE,
)


class Mention(NamedTuple):
    """A date as it was written, and the words just before it."""

    date: str
    label: str


def date_in(text: str, parser: DateParser) -> Mention | None:
    """Return the date of a text: the first that is called an update, or else the first of all.

    One that is still to come ("next update") never counts. A time of rendering counts last.
    """
    if parser.unit_of(text):
        return Mention(text, "")
    found = [one for one in _mentions(text, parser) if not _SAYS_TO_COME.search(one.label)]
    return min(found, key=rank, default=None)


def rank(mention: Mention) -> tuple[bool, bool]:
    return bool(SAYS_RENDERED.search(mention.label)), not SAYS_UPDATED.search(mention.label)


def _mentions(text: str, parser: DateParser) -> Iterator[Mention]:
    position = previous_end = 0
    while match := _DATE.search(text, position, _SEARCHED_CHARS):
        position = match.start() + 1
        spellings = [match[0], match["day"]]
        if date := next(filter(parser.unit_of, spellings), None):
            before = text[max(previous_end, match.start() - _LABEL_CHARS) : match.start()]
            yield Mention(date, re.split(r"[.!?] (?=[A-Z])", before)[-1])
            position = previous_end = match.end()
