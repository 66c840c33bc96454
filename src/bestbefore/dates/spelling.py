"""Local ways to write digits, years and months, rewritten into those that the parser reads."""

import re
import unicodedata

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR_BEFORE_ERA = {"r": 2018, "令和": 2018, "h": 1988, "平成": 1988}  # Japan's Reiwa and Heisei
_ERA_YEAR = re.compile(r"^(令和|平成|[rh](?=\d\d?[./]\d\d?[./]\d\d?\b|\d\d?年)) ?(\d\d?|元)")
_SHORT_YEAR_FIRST = re.compile(r"^(?=\d\d ?[年년])")
_EAST_ASIAN_RANGE = re.compile(r"(?<=[年년]) ?(\d\d?)[月월]? ?[-~〜–] ?(\d\d?) ?[月월]$")
_EAST_ASIAN_UNIT = re.compile(r"(?<=\d) ?[年月日년월일]")
_VIETNAMESE_WEEKDAY = re.compile(r"^(?:(?:th|thứ) ?[2-7]|thứ \w+|cn|chủ nhật)\b")
_VIETNAMESE_DAY = re.compile(r"(?:ngày )?(\d+)[ ,]*(?:tháng|thg) ?(\d\d?)\b(?:,? năm)?")
_VIETNAMESE_MONTH = re.compile(r"^(?:tháng|thg) ?(\d\d?)\W+(?:năm )?(?=\d{4}$)")
_THAI_ERA = re.compile(r"[พค]\. ?ศ\.")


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
    return _MONTHS[int(month) - 1]
