"""What the name of a column says of it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from bestbefore.data.cells import match_key
from bestbefore.data.digests import NAMES_THE_ANSWERS_TIME

OF_THE_ANSWER, UNLIKELY, SILENT, OF_A_CHANGE, OF_A_DATE, OF_CONTENT = 0.25, 0.5, 1, 2, 3, 4

_SCORES = {  # the first that matches counts
    NAMES_THE_ANSWERS_TIME.pattern: OF_THE_ANSWER,
    r"expir|deadline|birth|valid.|next|due\b|until|till|^eol$|sun(rise|set)|previous"
    r"|founded|built|fiscal|financial.?year|^at[hl]_"
    r"|^(min|max|first|base|highest|lowest)": UNLIKELY,
    r"updat|modif|lastmod|edit|chang|revis|(^|_| )end|_to$": OF_A_CHANGE,
    r"^(time_period|obs_?dimension|ref_?(per|date))$": OF_CONTENT + 1,  # a figure's period
    r"publi|pubdate|posted|issued|releas|occur|observ|obs_?(time|date)|measur"
    r"|sampled|^la(te)?st_?reading": OF_CONTENT,
    r"^local": OF_A_CHANGE - 0.1,  # which restates another, or is a clock
    r"dat[eu]|^dat[ao]($|[ _])|fecha|time|period|creat|seen|reported|day|week|month"
    r"|quarter|year|a[ñn]+[oé]|jahr|zeit|yyyy|ymd|epoch|日|年|дата"
    r"|(^|_)(at|ts|on|dt|yr|d[ií]a|jour|utc|gmt|valid|tid)$": OF_A_DATE,
}
PLAIN_DATE = re.compile(r"(?<!up)dat[eauo]|fecha|period|month|week|year|^yr?$|^day$", re.I)
STAMP = re.compile(r"updat|modif|lastmod|chang|refresh|sync|buil[dt]|creat|start|^(ts|at)$", re.I)
ABOUT_THE_ANSWER = re.compile(r"^(meta|head|info$|status$|param)|query|request", re.I)
PLANNED = re.compile(r"forecast|predict|project|plan|schedul|capacity|target|normal", re.I)
ZONE = re.compile(r".*time.?zone(.?name)?|tz(_?(cd|id|name))?|utc.?offset", re.I)
OF_A_RELEASE = re.compile("publi|releas|issued", re.I)
UNIVERSAL = re.compile(r"(?<![a-z])(?i:utc|gmt)|[a-z](Utc|UTC|GMT)")

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_OF_A_TIME = re.compile(
    r"time|hour|h+|h*mm(ss)?|ss|(uhr)?zeit|heure|hora|ora|tijd|tid|時刻|時間"
    r"|utc|gmt|[ecmp][sdp]?t|ces?t"
)
_COUNTER = re.compile(r".*(id|code)|no\.?|day|week|month|quarter|year|hour|.*time")
_MAIN_VALUES = ("value", "values", "obsvalue", "wert", "valor")  # other figures are no readings
_ZONES = {
    "America/New_York": "ET EPT",
    "America/Chicago": "CT CPT",
    "America/Los_Angeles": "PT PPT",
    "Europe/Berlin": "CET CEST MEZ",
    "Asia/Tokyo": "JST",
    "Etc/GMT+5": "EST",  # those who log in standard time do so all year
    "Etc/GMT+7": "MST",
    "Etc/GMT+8": "PST",
}


@lru_cache(maxsize=4096)
def name_score(name: str) -> float:
    """Return how much a name suggests the date of a row."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]{1,4}$)", "_", name).replace("_Date", "Date")
    scores = (score for words, score in _SCORES.items() if re.search(words, spaced, re.I))
    return next(scores, SILENT)


def telling_word(words: Sequence[str]) -> str:
    """Return the last name along a path that says more than `date` does; or else says anything."""
    last = list(reversed(words[-2:]))
    is_plain = bool(last) and match_key(last[0]) in ("timestamp", "date", "time", "datetime")
    passed = (SILENT, OF_A_DATE) if is_plain else (SILENT,)
    return next((word for word in last if name_score(word) not in passed), "".join(last[:1]))


def is_main_value(name: str) -> bool:
    return match_key(name) in _MAIN_VALUES


def is_counter(name: str) -> bool:
    """Return whether numbers under a name would be no readings."""
    return _COUNTER.fullmatch(match_key(name)) is not None


def is_time_of(heading: str, date_heading: str) -> bool:
    """Return whether a heading names the time of a date, as `acq_time` does beside `acq_date`."""
    own, shared = (
        set(re.findall(r"[^\W\d_]+", _WORD_START.sub(" ", one).lower()))
        for one in (heading, date_heading)
    )
    own -= shared | {"local", "obs", "start", "of", "day"}
    return bool(own) and all(map(_OF_A_TIME.fullmatch, own))


def zone_in(heading: str) -> str | None:
    """Return the zone that a heading such as `Time (CET)` names."""
    words = {word.upper() for word in re.findall(r"[A-Z]+(?![a-z])|(?<=[_(])[a-z]+", heading)}
    return next((zone for zone, names in _ZONES.items() if words & set(names.split())), None)
