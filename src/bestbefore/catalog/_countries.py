"""ISO 3166 codes for the names that publishers give to countries."""

import re
import unicodedata
from functools import cache

_OTHER_NAMES = {
    "BN": "Brunei Darussalam",
    "CD": "Democratic Republic of the Congo|Democratic Republic of Congo|DR Congo|DRC",
    "CI": "Côte d'Ivoire",
    "CV": "Cape Verde",
    "CZ": "Czech Republic",
    "GB": "UK|Britain|England|Scotland|Wales|Northern Ireland",
    "KP": "Democratic People's Republic of Korea",
    "KR": "Korea|Republic of Korea",
    "LA": "Lao People's Democratic Republic",
    "PS": "Palestinian Authority|Occupied Palestinian Territory|Gaza",
    "RU": "Russian Federation",
    "SK": "Slovak Republic",
    "SY": "Syria",
    "TR": "Türkiye",
    "US": "USA|U.S.|New Mexico|New Jersey",
    "VN": "Viet Nam",
}
_OTHER_CODES = {
    # Where the holidays library departs from ISO 3166,
    "BGR": "BG",
    "BHR": "BH",
    "GTM": "GT",
    "MAR": "MA",
    "SWZ": "SZ",
    "VUT": "VU",
    # and where the World Bank and the IMF do.
    "KOS": "XK",
    "UVK": "XK",
    "XKX": "XK",
    "WBG": "PS",
}


def country_in(text: str) -> str:
    """The two-letter code of the first country that the text names, or ""."""
    pattern, codes = _names()
    found = pattern.search(_plain(text))
    return codes[found[0]] if found else ""


@cache
def two_letter_codes() -> dict[str, str]:
    """By three-letter code. Regions and other aggregates have none."""
    from holidays.registry import COUNTRIES

    return {entry[2]: entry[1] for entry in COUNTRIES.values()} | _OTHER_CODES


@cache
def _names() -> tuple[re.Pattern[str], dict[str, str]]:
    from holidays.registry import COUNTRIES

    codes = {_plain(name): entry[1] for name, entry in COUNTRIES.items()}
    codes |= {_plain(n): code for code, names in _OTHER_NAMES.items() for n in names.split("|")}
    return re.compile(rf"\b(?:{'|'.join(sorted(codes, key=len, reverse=True))})\b"), codes


def _plain(text: str) -> str:
    letters = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.lower()))
    return " ".join(re.findall("[a-z]+", letters))
