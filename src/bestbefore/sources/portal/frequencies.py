"""How often a data set says that it is updated, and the age at which it is then overdue."""

import math
import re
import unicodedata
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from bestbefore.sources.portal.listings import CatalogEntry

Frequency = float | Literal["unscheduled", "undeclared", "unreadable"]
"""The days between updates, or why there is no such number."""

# The Humanitarian Data Exchange's table: days between updates, and the age in days when overdue.
_OVERDUE_DAYS = {1: 2, 2: 4, 7: 14, 14: 21, 30: 44, 60: 84, 90: 120, 120: 147, 180: 210}
_OVERDUE_DAYS |= {300: 342, 365: 425, 730: 785}
_DAYS_IN = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}
_DAYS_IN |= {"quarter": 90}
_NUMBERS = {"once": 1, "one": 1, "twice": 2, "two": 2, "other": 2, "three": 3, "four": 4}
_NUMBERS |= {"five": 5, "six": 6, "ten": 10}
_NUMBER = rf"(\d{{1,3}}|{'|'.join(_NUMBERS)})"
_UNIT = f"({'|'.join(_DAYS_IN)})"
_AMOUNT = r"\d{1,4}(?:\.\d{1,4})?"
_DURATION = re.compile(rf"(?:r\d*/)?p((?:{_AMOUNT}[ymwd])*)(?:t((?:{_AMOUNT}[hms])+))?")
_DURATION_UNITS = {"y": "year", "m": "month", "w": "week", "d": "day"}
_TIME_UNITS = {"h": "hour", "m": "minute"}
_NEW_WORD = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=A)(?=[A-Z][a-z])")  # in `threeTimesAWeek`
_LEAD_IN = re.compile(
    r"^((the|this) )?(data ?(set)? )?((is|are) )?((updated|refreshed|published) )?"
)

# Without accents. Where a word has two meanings, as "biweekly" does, it has the longer one.
_WORDS_BY_FREQUENCY: dict[Frequency, str] = {
    "undeclared": "unknown|n a|na|not specified|other|op datpro|unbekannt",
    "unscheduled": (
        "irregular|irregularly|irreg|never|none|once|one time|one off|static|static not updated"
        "|not updated|not updated historical data|no longer updated|historical|discontinued"
        "|not planned|notplanned|as needed|asneeded|as required|ad hoc|adhoc|on demand"
        "|live|real time|realtime|continuous|continuously|continual|continually|cont|update cont"
        "|sporadisch oder unregelmaessig|unregelmaessig|unregelmassig|keine|laufend|echtzeit"
        "|dades estatiques|irreguliere|irregolare|mai|nunca|jamais"
    ),
    1 / 24: "hourly|bihourly|trihourly|multiple times per hour|stuendlich|stundlich",
    1: (
        "daily|daily 2|nightly|multiple times per day|diaria|diari|diario|giornaliera|giornaliero"
        "|taeglich|taglich|quotidienne|quotidien|dagelijks"
    ),
    7 / 3: "weekly 3",
    3.5: "weekly 2|semiweekly|semi weekly|twice weekly",
    7: "weekly|setmanal|semanal|settimanale|woechentlich|wochentlich|hebdomadaire|wekelijks",
    10: "monthly 3",
    14: "biweekly|bi weekly|fortnightly",
    15: "monthly 2|semimonthly|semi monthly|twice monthly",
    30: "monthly|mensual|mensal|mensile|monatlich|mensuelle|mensuel|maandelijks",
    60: "bimonthly|bi monthly",
    90: "quarterly|trimestral|trimestrale|quartalsweise|vierteljaehrlich|trimestrielle",
    120: "annual 3",
    180: (
        "annual 2|semiannual|semiannually|semi annual|semi annually|half yearly|twice yearly"
        "|biannual|biannually|semestral|semestrale|halbjaehrlich|halbjahrlich|semestrielle"
    ),
    365: "annual|annually|yearly|anual|annuale|jaehrlich|jahrlich|annuelle|annuel|jaarlijks",
    730: "biennial|biennially",
    1095: "triennial",
    1460: "quadrennial",
    1825: "quinquennial",
    3650: "decennial",
}
_BY_WORDS = {
    words: frequency for frequency, all_ in _WORDS_BY_FREQUENCY.items() for words in all_.split("|")
}


def frequency_of(data_set: CatalogEntry) -> Frequency:
    """Return how often a data set is due. One that is updated continually has no date to judge."""
    return "unscheduled" if data_set.get("is_continual") else read_frequency(data_set["frequency"])


@lru_cache(maxsize=1024)
def read_frequency(declared: str | None) -> Frequency:
    """Return what a number of days, an ISO 8601 duration, a vocabulary's URI or a phrase means."""
    text = _NEW_WORD.sub(" ", (declared or "").strip()).lower()
    if not text:
        return "undeclared"
    if text in ("0", "-1", "-2"):  # HDX: live, never, as needed
        return "unscheduled"
    if re.fullmatch(r"[1-9]\d{0,3}", text):
        return int(text)
    if duration := _DURATION.fullmatch(text):
        return _of_duration(duration[1], duration[2] or "")
    if text.startswith(("http://", "https://")):
        text = re.split("[/#]", text.rstrip("/"))[-1]
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    words = " ".join(re.findall(r"[^\W_]+", "".join(letters)))
    for spelling in (words, words.replace(" ", "")):
        if spelling in _BY_WORDS:
            return _BY_WORDS[spelling]
    return _of_phrase(_LEAD_IN.sub("", words))


def _of_duration(days: str, time: str) -> Frequency:
    """Return what the two halves of a duration, such as `1y6m` and `12h`, come to."""
    total = sum(
        _days(float(amount), units[unit])
        for text, units in ((days, _DURATION_UNITS), (time, _TIME_UNITS))
        for amount, unit in re.findall(rf"({_AMOUNT})(\w)", text)
        if unit in units
    )
    # DCAT-US writes "continuously updated" as R/PT1S.
    return total or ("unscheduled" if time.endswith("s") else "unreadable")


def _of_phrase(words: str) -> Frequency:
    if code := re.fullmatch(r"([1-9]\d?) ?(min|hrs)", words):  # the EU's 15MIN and 12HRS
        return _days(int(code[1]), "minute" if code[2] == "min" else "hour")
    if every := re.fullmatch(rf"(?:every|each) (?:{_NUMBER} )?{_UNIT}s?", words):
        return _days(_number(every[1] or "1"), every[2]) or "unreadable"
    times = re.fullmatch(rf"{_NUMBER} (?:times )?(?:a|an|per) {_UNIT}", words)
    if times and _number(times[1]):
        if times[2] == "year" and _number(times[1]) > 1:  # in months, as HDX's rows are
            return _days(12 / _number(times[1]), "month")
        return _DAYS_IN[times[2]] / _number(times[1])
    return _BY_WORDS.get(words, "unreadable")


def _number(text: str) -> int:
    return _NUMBERS.get(text) or int(text)


def _days(amount: float, unit: str) -> float:
    if unit == "month" and amount % 12 == 0:
        return amount / 12 * _DAYS_IN["year"]
    return amount * _DAYS_IN[unit]


@lru_cache(maxsize=1024)
def overdue_days(days_between: float) -> int:
    """Return HDX's overdue age in whole days; between two of its rows, in proportion.

    Below its first row, that row holds. Past its last, the allowance stays as it is there.
    """
    for (low, low_age), (high, high_age) in pairwise(_OVERDUE_DAYS.items()):
        if days_between <= high:
            share = max(days_between - low, 0) / (high - low)
            return math.ceil(low_age + share * (high_age - low_age))
    longest = max(_OVERDUE_DAYS)
    return math.ceil(days_between + _OVERDUE_DAYS[longest] - longest)
