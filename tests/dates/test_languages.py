"""Every language that the manual claims, spelled by the Unicode CLDR."""

from datetime import date

import pytest
from babel import Locale
from babel.dates import format_date

from bestbefore import read_date
from tests.support import end_of

LANGUAGES = """
en ru es fr de ja tr pt fa it zh zh-Hans nl vi pl ar ko cs id uk el he th sv ro hu da fi sk bg
sr sr-Cyrl nb lt sl ca et lv bn ur sw pa-Arab te mr ta yue fil gu kn ps zh-Hant ml or my am uz
uz-Latn yo ms mg ne as km zu sn kk ckb qu be az az-Latn af sr-Latn bm gsw ug zgh sq hy lo bem
uz-Cyrl ka mzn bs-Cyrl bs bs-Latn kln gl tzm dje shi-Latn shi shi-Tfng ln ky nyn guz cgg lrc
mer brx nd mk uz-Arab mas nn seh az-Cyrl ga eu yi ce ksb bez fy asa ses os cy kea lag sah mt
vun jmc lb dyo dz is khq naq ksh se rwk sbp jgo fo gd kl rm chr hsb wae lkt twq dsb kw gv smn
eo tl
"""
PATTERNS = ("d MMMM y", "d MMM y", "EEE, dd MMM y", "EEEE, d MMMM y")
DAYS = [date(2024, month, 13 + month) for month in range(1, 13)]


@pytest.mark.parametrize("language", [*LANGUAGES.split(), "ar-SY", "ar-MA", "de-AT", "pt-PT"])
def test_every_month(language):
    locale = Locale.parse(language, sep="-")
    for day in DAYS:
        for pattern in PATTERNS:
            text = format_date(day, pattern, locale)
            assert read_date(text) == end_of(day.isoformat()), text


def test_croatian_is_told_from_polish_by_the_zone():
    for day in DAYS:
        for pattern in PATTERNS:
            text, zone = format_date(day, pattern, "hr"), "Europe/Zagreb"
            assert read_date(text, timezone=zone) == read_date(day, timezone=zone), text
