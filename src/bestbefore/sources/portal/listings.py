"""One answer of a CKAN, Socrata or DCAT catalog: its data sets, and how often each is due."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict
from urllib.parse import quote

from bestbefore.data.cells import group_name
from bestbefore.dates.moments import from_ms
from bestbefore.dates.parser import AmbiguousDate, DateParser
from bestbefore.errors import FetchError

Software = Literal["CKAN", "Socrata", "DCAT"]

# No field here moves with a metadata edit, as `metadata_modified` and `review_date` do.
_CKAN_DATES = ("last_modified", "modified", "dateLastUpdated")
_CKAN_FREQUENCIES = (
    "data_update_frequency",
    "accrual_periodicity",
    "accrualPeriodicity",
    "updateInterval",
    "update_frequency",
    "frequency-of-update",
    "frequency",
)
_FREQUENCY_KEY = re.compile(r"fre[qck][uüv]|fréq|periodici")
_PUBLICATION_KEY = re.compile(r"publi|posting|updat|refresh|actuali|aggiorn")
_ABOUT_THE_DATA_KEY = re.compile(r"data-frequency|data-change|of-data-collection")
_STARTS_AS_DURATION = re.compile(r"(R\d*/([^/]+/)?)?PT?\d", re.IGNORECASE)  # of ISO 8601
_ZONELESS = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+")
_DOTTED_DAY = re.compile(r"(\d\d)\.(\d\d)\.(\d{4})")
_LONGEST_TEXT_CHARS = 500  # keeps the stored list small, whatever a publisher types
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
_BY_WORDS = {one: days for days, words in _WORDS_BY_FREQUENCY.items() for one in words.split("|")}


class CatalogEntry(TypedDict):
    id: str
    title: str | None
    link: str | None
    publisher: str | None
    frequency: str | None
    date: str | None
    is_continual: NotRequired[bool]  # it gives a frequency in place of a date; this is not stored


class CatalogPage(NamedTuple):
    """One answer. `total` is how many data sets it says that the whole listing has."""

    software: Software
    entries: list[Any]
    total: int | None = None


def page_of(document: Any) -> CatalogPage | None:
    """Return the listing in a JSON document; None if it is none."""
    if not isinstance(document, dict):
        return None
    result = _object(document.get("result")) or document
    entries = result.get("results")
    if isinstance(entries, list) and type(result.get("resultSetSize")) is int:
        return CatalogPage("Socrata", entries, result["resultSetSize"])
    if isinstance(entries, list) and type(result.get("count")) is int:
        is_ckan = document.get("success") is True or "search_facets" in result
        return CatalogPage("CKAN", entries, result["count"]) if is_ckan else None
    entries = document.get("dataset", document.get("dcat:dataset"))
    return CatalogPage("DCAT", entries) if isinstance(entries, list) else None


def data_sets(page: CatalogPage, site: str | None, parser: DateParser) -> list[CatalogEntry]:
    """Return a page's data sets. `site` is the address from which CKAN's links start."""
    found = []
    for position, entry in enumerate(page.entries, 1):
        if page.software == "CKAN":
            one = _from_ckan(_object(entry), site, parser)
        elif page.software == "Socrata":
            one = _from_socrata(_object(entry), parser)
        else:
            one = _from_dcat(_object(entry), parser)
        if not one["id"]:
            raise FetchError(f"entry {position:,} of the {page.software} listing has no identifier")
        one["id"] = group_name(one["id"])
        found.append(one)
    return found


def _from_ckan(entry: dict[str, Any], site: str | None, parser: DateParser) -> CatalogEntry:
    fields = _by_key(entry.get("extras")) | {name: v for name, v in entry.items() if v or v == 0}
    name = _text(entry.get("name")) or _text(entry.get("id")) or ""
    date = _newest(_ckan_dates(fields), parser)
    if date is None:
        resources = _objects(entry.get("resources"))
        # A resource that is a link has only `created`, which CKAN itself then shows.
        own = [
            _ckan_dates(one) or _ckan_dates({"last_modified": one.get("created")})
            for one in resources
        ]
        date = _newest((text for texts in own for text in texts), parser)
    organization = _object(entry.get("organization"))
    return CatalogEntry(
        id=name,
        title=_text(entry.get("title")),
        link=f"{site}/dataset/{quote(name, safe='')}" if site else None,
        publisher=_text(organization.get("title")) or _text(organization.get("name")),
        frequency=_text([fields.get(key) for key in _CKAN_FREQUENCIES]),
        date=date,
    )


def _ckan_dates(fields: dict[str, Any]) -> list[str]:
    """Return the first date of the data that it gives, if any, in a form with one meaning."""
    for key in _CKAN_DATES:
        if text := _text(fields.get(key)):
            if day := _DOTTED_DAY.fullmatch(text):
                return [f"{day[3]}-{day[2]}-{day[1]}"]
            is_utc = key == "last_modified" and _ZONELESS.fullmatch(text)
            return [f"{text}Z" if is_utc else text]
    return []


def _from_socrata(entry: dict[str, Any], parser: DateParser) -> CatalogEntry:
    resource = _object(entry.get("resource"))
    metadata = _by_key(_object(entry.get("classification")).get("domain_metadata"))
    domain = _object(entry.get("metadata")).get("domain")
    return CatalogEntry(
        id=_text(resource.get("id")) or "",
        title=_text(resource.get("name")),
        link=_link(entry.get("permalink")) or _link(entry.get("link")),
        publisher=_text([resource.get("attribution"), domain]),
        frequency=_socrata_frequency(metadata),
        date=_newest([_text(resource.get("data_updated_at"))], parser),
    )


def _socrata_frequency(metadata: dict[str, Any]) -> str | None:
    """Return how often it is published. Each portal has its own keys, written SECTION_FIELD."""
    ranked = []
    for key, value in metadata.items():
        name = key.lower()
        if _FREQUENCY_KEY.search(name) and not _ABOUT_THE_DATA_KEY.search(name):
            field = name.rpartition("_")[2]
            says_frequency = bool(_FREQUENCY_KEY.search(field))
            says_publication = bool(_PUBLICATION_KEY.search(field))
            if says_frequency or field == "publishing":
                ranked.append((not says_publication, key, value))
    return _text([value for _, _, value in sorted(ranked)])


def _from_dcat(entry: dict[str, Any], parser: DateParser) -> CatalogEntry:
    fields = _without_prefixes(entry)
    # A data set's own `modified` moves with an edit of its title, and its files' do not.
    files = _objects(fields.get("distribution")) or [_object(fields.get("distribution"))]
    date = _newest((_text(_without_prefixes(file).get("modified")) for file in files), parser)
    modified = _text(fields.get("modified"))
    return CatalogEntry(
        id=_text([fields.get(key) for key in ("identifier", "@id", "title")]) or "",
        title=_text(fields.get("title")),
        link=_link(fields.get("landingPage")) or _link(fields.get("identifier")),
        publisher=_text(fields.get("publisher")),
        frequency=_text(fields.get("accrualPeriodicity")),
        date=date or _newest([modified], parser),
        is_continual=not date and bool(_STARTS_AS_DURATION.match(modified or "")),
    )


def _without_prefixes(entry: dict[str, Any]) -> dict[str, Any]:
    return {name.rpartition(":")[2]: value for name, value in entry.items()}  # dct:title


def _newest(texts: Iterable[str | None], parser: DateParser) -> str | None:
    """Return the latest date as written; None if there is none with a single meaning.

    Publishers share no order of day and month, so one's dates say nothing of another's.
    """
    dates = []
    for text in texts:
        stamp = None if parser.may_start_with_year(text) else parser.read(text)
        if isinstance(stamp, AmbiguousDate):
            if None in stamp and (only := stamp.day_first or stamp.month_first):
                dates.append((only.end, f"{from_ms(only.start).astimezone(parser.zone):%Y-%m-%d}"))
        elif stamp and text:
            dates.append((stamp.end, text))
    return max(dates)[1] if dates else None


def _text(value: Any) -> str | None:
    """Return a value as text: of a list the first, of an object its name or its English."""
    if isinstance(value, dict):
        preferred = [value.get(key) for key in ("name", "foaf:name", "@value", "en", "@id")]
        return _text(preferred + [inner for key, inner in value.items() if len(key) == 2])
    if isinstance(value, list):
        return next(filter(None, map(_text, value)), None)
    if isinstance(value, str) or type(value) is int:
        return str(value).strip()[:_LONGEST_TEXT_CHARS] or None
    return None


def _link(value: Any) -> str | None:
    text = _text(value)
    return text if text and text.lower().startswith(("http://", "https://")) else None


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [_object(one) for one in value] if isinstance(value, list) else []


def _by_key(pairs: Any) -> dict[str, Any]:
    return {str(pair.get("key")): pair.get("value") for pair in _objects(pairs)}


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
