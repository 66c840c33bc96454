"""Made-up columns of dates, in the spellings that have a fast path and in some that are near."""

from datetime import timedelta, timezone

from tests.support import NOW

ODD = [
    *("", "n/a", "soon", "2025-06-31T10:00:00Z", "2025-12-31T24:00:00Z", "2016-12-31T23:59:60Z"),
    *("1970-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00+05:00", "0000000000"),
    *("2567-07-05T14:30:00+07:00", "2025-06-11 10:00-12:00", "2025-06-11T10:00:00+15:00"),
    *("2025-03-30 02:30:00", "2025-10-26 02:30:00", "0200001011200", "5 Jul 2024 09:00 XYZT"),
]


def with_offset(moment):
    return moment.astimezone(timezone(timedelta(minutes=30 * (moment.second % 40 - 20))))


INSTANTS = {
    "utc": lambda at: f"{at:%Y-%m-%dT%H:%M:%S}Z",
    "nanoseconds": lambda at: f"{at:%Y-%m-%dT%H:%M:%S.%f}123Z",
    "trimmed fraction": lambda at: f"{at:%Y-%m-%dT%H:%M:%S.%f}".rstrip("0").rstrip(".") + "Z",
    "offset": lambda at: with_offset(at).isoformat(),
    "spaced offset": lambda at: f"{with_offset(at):%Y-%m-%d %H:%M:%S %z}",
    "hours of offset": lambda at: f"{at:%Y-%m-%d %H:%M:%S}-0{at.second % 10}",
    "named utc": lambda at: f"{at:%Y-%m-%d %H:%M:%S} UTC",
    "local": lambda at: f"{at:%Y-%m-%d %H:%M:%S}",
    "minutes": lambda at: f"{at:%Y-%m-%dT%H:%M}",
    "epoch seconds": lambda at: int(at.timestamp()),
    "epoch fraction": lambda at: at.timestamp(),
    "epoch ms": lambda at: int(at.timestamp() * 1000),
    "epoch ns": lambda at: int(at.timestamp() * 10**6) * 1000,
}
SPELLINGS = INSTANTS | {
    "day": lambda at: f"{at:%Y-%m-%d}",
    "compact day": lambda at: int(f"{at:%Y%m%d}"),
    "day first": lambda at: f"{at:%d/%m/%Y}",
    "month": lambda at: f"{at:%Y-%m}",
    "named month": lambda at: f"{at:%b %Y}",
    "quarter": lambda at: f"{at.year}-Q{(at.month + 2) // 3}",
    "year": lambda at: at.year,
}


def made_up_dates(chance, spelling, number):
    """Dates around NOW, mostly of one spelling. Some columns are in order, and some run ahead."""
    other = chance.choice(list(SPELLINGS))
    span = timedelta(days=chance.choice([1, 90, 20_000]))
    last = NOW + span * chance.choice([-0.1, 0.02, 0.5])
    moments = [last - span * chance.random() for _ in range(number)]
    if chance.random() < 0.4:
        moments.sort(reverse=chance.random() < 0.5)
    share_of_other = chance.choice([0, 0.01, 0.5])
    dates = [
        SPELLINGS[other if chance.random() < share_of_other else spelling](moment)
        for moment in moments
    ]
    for _ in range(chance.choice([0, 3, 30])):
        dates[chance.randrange(1, number)] = chance.choice(ODD)
    return dates
