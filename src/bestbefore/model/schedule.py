"""When a seed runs: at an interval, or by a cron line in a time zone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import islice, takewhile

from bestbefore.dates.moments import from_ms, to_ms
from bestbefore.errors import ConfigError
from bestbefore.model import declaration as valid
from bestbefore.model.budget import Budget


@dataclass(frozen=True, slots=True)
class Every:
    interval: Budget

    def after(self, moment: int) -> int:
        """Return the moment one interval later, both in epoch milliseconds."""
        return moment + self.interval.span(moment)

    def two_runs(self) -> Budget:
        """Return the longest time that two missed runs can take."""
        return Budget(2 * self.interval.ms)

    def __str__(self) -> str:
        return f"every {self.interval}"


@dataclass(frozen=True, slots=True)
class Cron:
    line: str
    zone: tzinfo

    def __post_init__(self) -> None:
        self.two_runs()

    def after(self, moment: int) -> int:
        """Return the first firing later than a moment, both in epoch milliseconds."""
        from cronsim import CronSim

        # In the hour that autumn repeats, CronSim may begin with a time of the hour's first pass.
        firings = map(to_ms, CronSim(self.line, from_ms(moment).astimezone(self.zone)))
        return next(firing for firing in firings if firing > moment)

    def two_runs(self) -> Budget:
        """Return the longest time that two missed runs can take: over a weekend, say."""
        return _longest_two_gaps(self.line)

    def __str__(self) -> str:
        return f"cron {self.line} ({self.zone})"


def checked_cron(value: object) -> str:
    """Return a cron line as it was written, or raise ConfigError."""
    return Cron(valid.text(value), UTC).line


@lru_cache(maxsize=1024)
def _longest_two_gaps(line: str) -> Budget:
    from cronsim import CronSim, CronSimError

    start = datetime(2023, 12, 31, 23, 59, 59, tzinfo=UTC)
    fields = line.split()
    try:
        if len(fields) != 5:
            raise CronSimError("it needs five fields")
        next(CronSim(line, start))
    except (CronSimError, StopIteration) as error:
        why = str(error).lower() or "it never fires"
        raise ConfigError(f'{line!r} is not a cron line ({why}); try "0 6 * * 1-5"') from None

    # Every day on which the line fires has the same times, so one day's times and a good year
    # of its days show every gap, without stepping through a year of minutes.
    first_day = takewhile(
        lambda tick: tick <= start + timedelta(days=1),
        CronSim(" ".join([*fields[:2], "* * *"]), start),
    )
    times = [tick - start for tick in first_day]
    edges = sorted({*times[:2], *times[-2:]})
    days = islice(CronSim(" ".join(["0 0", *fields[2:]]), start), 370)
    gaps = [later - earlier for earlier, later in zip(times, times[2:], strict=False)]
    ticks = [(day, day + time) for day in days for time in edges]
    gaps += [b - a for (day, a), (other, b) in zip(ticks, ticks[2:], strict=False) if day != other]
    return Budget.parse(max(gaps))
