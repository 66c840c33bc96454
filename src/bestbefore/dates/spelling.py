"""Local ways to write a date: month names in many languages, other digits, and era years."""

import re
import unicodedata
from datetime import UTC, tzinfo
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

WORD = re.compile(r"[^\s\d,./;:()\[\]'’@|+–-]+")

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FILLER = 0
# Croatian shares names with Polish and Czech, but for other months: `listopada` is October.
_LANGUAGE_OF_ZONE = {"Europe/Zagreb": "hr", "Europe/Sarajevo": "hr"}
# Each is a month in some language, but far more often a label: `Est 2024` is no Cornish August.
# So they count only between a day and a year.
_LIKELIER_LABELS = frozenset(
    {"ab", "any", "can", "de", "doc", "du", "est", "int", "nan", "no", "now", "ok", "win"}
)
_BETWEEN_NUMBERS = re.compile(r"\d\D*[^\W\d]\D*\d")
# `mar` may be a Tuesday, but not after a number, nor before a dash as in `mar 1 - apr 2024`.
_NO_WEEKDAY_FIRST = re.compile(r"\W*\d|[^-–/]*[-–/](?!\w+\.?[-/]\d)")

# A name's meanings: a month's number, or _FILLER for a weekday and for words such as "of".
# A name of several words is held without its spaces and dots.
_Vocabulary = dict[str, set[int]]

_ENGLISH: _Vocabulary = {
    **{word: {_FILLER} for word in ("st", "nd", "rd", "th", "of", "at", "on", "t")},
    **{day[:length]: {_FILLER} for day in _WEEKDAYS for length in (3, 4, 5, 9)},
    **{name[:length]: {n} for n, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)},
}
_YEAR_BEFORE_ERA = {"r": 2018, "令和": 2018, "h": 1988, "平成": 1988}  # Japan's Reiwa and Heisei
_ERA_YEAR = re.compile(r"^(令和|平成|[rh](?=\d\d?[./]\d\d?[./]\d\d?\b|\d\d?年)) ?(\d\d?|元)")
_SHORT_YEAR_FIRST = re.compile(r"^(?=\d\d ?[年년])")
_EAST_ASIAN_RANGE = re.compile(r"(?<=[年년]) ?(\d\d?)[月월]? ?[-~〜–] ?(\d\d?) ?[月월]$")
_EAST_ASIAN_UNIT = re.compile(r"(?<=\d) ?[年月日년월일]")
_VIETNAMESE_WEEKDAY = re.compile(r"^(?:(?:th|thứ) ?[2-7]|thứ \w+|cn|chủ nhật)\b")
_VIETNAMESE_DAY = re.compile(r"(?:ngày )?(\d+)[ ,]*(?:tháng|thg) ?(\d\d?)\b(?:,? năm)?")
_VIETNAMESE_MONTH = re.compile(r"^(?:tháng|thg) ?(\d\d?)\W+(?:năm )?(?=\d{4}$)")
_THAI_ERA = re.compile(r"[พค]\. ?ศ\.")


def month_in(text: str, zone: tzinfo = UTC) -> int | None:
    """Return the month, 1 to 12, that the words of a lower-case date name.

    Return 0 if they are only weekdays and words such as "of", and None if they are not the words of
    a date. All must belong to one language, which is how "mar, 16 nov" comes to be a Tuesday in
    November. Where several languages fit, that of `zone` wins, or else the most widely used.
    """
    words = tuple(WORD.findall(text))
    if not words:
        return _FILLER
    may_start_with_weekday = len(words) > 1 and not _NO_WEEKDAY_FIRST.match(text)
    found = _meanings(words, zone, may_start_with_weekday)
    is_label = _LIKELIER_LABELS.issuperset(words) and not _BETWEEN_NUMBERS.search(text)
    has_numbered_month = len(re.findall(r"\d+", text)) == 3  # as in `sa, 2024-11-02`
    if is_label or (has_numbered_month and _FILLER in found):
        return _FILLER if _FILLER in found else None
    return next(filter(None, found), _FILLER if found else None)


@lru_cache(maxsize=2048)
def _meanings(words: tuple[str, ...], zone: tzinfo, may_start_with_weekday: bool) -> list[int]:
    """Return what the words mean in English, or else in each language that has them all."""
    if (month := _read(words, _ENGLISH, may_start_with_weekday)) is not None:
        return [month]
    languages = list(_languages().values())
    if local := _LANGUAGE_OF_ZONE.get(str(zone)):
        languages.insert(0, _languages()[local])
    readings = (_read(words, known, may_start_with_weekday) for known in languages)
    return [month for month in readings if month is not None]


def _read(
    words: tuple[str, ...], vocabulary: _Vocabulary, may_start_with_weekday: bool
) -> int | None:
    """Return what `month_in` does, for one language."""
    months = []
    while words:
        lengths = range(len(words), 0, -1)
        length = next((n for n in lengths if "".join(words[:n]) in vocabulary), 0)
        if not length:
            return None
        if (meanings := vocabulary["".join(words[:length])]) != {_FILLER}:
            months.append(meanings)
        words = words[length:]
    if len(months) > 1 and _FILLER in months[0] and may_start_with_weekday:
        del months[0]
    if len(months) > 1:
        return None
    if not months:
        return _FILLER
    named = months[0] - {_FILLER}
    return min(named) if len(named) == 1 else None  # some languages abbreviate two months alike


@cache
def _languages() -> dict[str, _Vocabulary]:
    """Return each language's vocabulary, the most widely used first; then regional ones."""
    # Only dateparser's words are used. Its parser fills gaps from today, reads "yesterday",
    # and takes seconds over a string that is no date.
    from dateparser.data import language_order

    languages, regional = {}, {}
    for language in language_order:
        info = import_module(f"dateparser.data.date_translation_data.{language}").info
        languages[language] = _vocabulary(info)
        for region, own in info.get("locale_specific", {}).items():
            if own.keys() & set(_MONTHS):
                regional[region] = _vocabulary(info, own)
    return languages | regional


def _vocabulary(*tables: dict[str, Any]) -> _Vocabulary:
    """Return the names in some of dateparser's tables."""
    vocabulary: _Vocabulary = {}
    meanings = dict.fromkeys((*_WEEKDAYS, "skip", "year"), _FILLER)
    meanings |= {name: number for number, name in enumerate(_MONTHS, 1)}
    for table in tables:
        for name, meaning in meanings.items():
            # To skip a word for the afternoon would lose twelve hours.
            for phrase in set(table.get(name, ())) - set(table.get("pm", ())):
                words = WORD.findall(plain(phrase).lower())
                if meaning == _FILLER:
                    for word in ("".join(words), *words):
                        vocabulary.setdefault(word, set()).add(meaning)
                elif not re.search(r"\d", phrase):
                    vocabulary.setdefault("".join(words), set()).add(meaning)
    return vocabulary


def plain(text: str) -> str:
    """Return text with ASCII digits and commas, single spaces and no invisible marks."""
    if not text.isascii():
        text = (
            unicodedata.normalize("NFKC", text)
            .replace("،", ",")
            .replace("\N{DEVANAGARI ABBREVIATION SIGN}", ".")
        )
        visible = (letter for letter in text if unicodedata.category(letter) != "Cf")
        text = "".join(str(unicodedata.decimal(letter, letter)) for letter in visible)
    return " ".join(text.split())


def without_local_forms(text: str) -> str:
    """Return a lower-case date with era years and numbered months rewritten.

    `r7.6.9` gives `2025.6.9`, `2024年7月5日` gives `2024-7-5-`, and `5 thg 7` gives `5 jul`.
    """
    text = _ERA_YEAR.sub(_western_year, text)
    if re.search("th[gá]", text):
        text = _VIETNAMESE_WEEKDAY.sub("", text)
        text = _VIETNAMESE_MONTH.sub(lambda found: f"{_name(found[1])} ", text)
        return _VIETNAMESE_DAY.sub(lambda found: f"{found[1]} {_name(found[2])} ", text)
    if text.isascii():
        return text
    text = _SHORT_YEAR_FIRST.sub("20", text)
    text = _EAST_ASIAN_RANGE.sub(lambda found: f" {_name(found[1])}-{_name(found[2])}", text)
    return _THAI_ERA.sub(" ", _EAST_ASIAN_UNIT.sub("-", text))


def _western_year(found: re.Match[str]) -> str:
    return str(_YEAR_BEFORE_ERA[found[1]] + (1 if found[2] == "元" else int(found[2])))


def _name(month: str) -> str:
    """Return a month's English name. Raise ValueError if there is no such month."""
    if not 1 <= int(month) <= len(_MONTHS):
        raise ValueError(f"there is no month {month}")
    return _MONTHS[int(month) - 1][:3]
