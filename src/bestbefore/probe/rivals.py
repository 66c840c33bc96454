"""How another date stands to the likeliest: it is the same, says it better, or disagrees."""

from itertools import pairwise

from bestbefore.dates.moments import DAY, HOUR, MINUTE
from bestbefore.dates.parser import UNITS_BY_SIZE
from bestbefore.dates.periods import WIDEST_ZONE_MS, Stamp
from bestbefore.probe.candidates import Choice
from bestbefore.probe.names import OF_A_CHANGE, OF_CONTENT, SILENT
from bestbefore.probe.readings import has_figures
from bestbefore.probe.survey import Survey

_AS_LIKELY = 0.85  # of the best score; `updated` beside `created` falls below it
_ONE_MOMENT_MS = 5 * MINUTE  # within which a server stamps all the rows of one answer


def says_it_better(other: Choice, best: Choice) -> bool:
    """Return whether it has the same dates row by row, in a finer unit or with their zone."""
    return _may_date_a_reading(other) and not other.weakness and _refines(other, best)


def is_the_same(other: Choice, best: Choice) -> bool:
    """Return whether it is a part of it, a coarser form, or the other end of its intervals."""
    if other.candidate is not best.candidate or other.respells(best):
        return False
    steps = {abs(later - one) // MINUTE for one, later in pairwise(best.starts)} - {0}
    times = ((a, b) for a, b in _pairs(other, best) if a.unit == "instant")
    lengths = {round(abs(a.start - b.start) / MINUTE) for a, b in times}
    is_its_end = lengths == {min(steps, default=None)}
    return is_its_end or other.columns[0] in best.columns or _refines(best, other)


def is_rival(other: Choice, best: Choice, now: int) -> bool:
    """Return whether it is so likely that it must be tried. `now` is in epoch ms."""
    starts, heading = best.starts or [0], other.columns[0].heading.lower()
    if other.candidate.form == "statement":  # a title says when its table was made
        return not (best.candidate.is_table or other.candidate.is_table)
    if other.candidate.rows < 2 <= best.candidate.rows:  # a present reading beside a forecast
        return max(starts) > now + DAY and other.has_times and _may_date_a_reading(other)
    if other.respells(best):
        return True
    if other.candidate is best.candidate and other.name_score >= SILENT:
        if best.candidate.form != "list":  # of one object, either may be the answer's own
            is_dated = (other.has_times and "local" not in heading) or heading == "date"
            if is_dated and best.score < OF_CONTENT:
                return True
        elif len(other.columns[0].words) > len(best.columns[0].words):  # of what a row refers to
            return False
        elif starts[2:] and max(starts) - min(starts) <= _ONE_MOMENT_MS and not best.columns[1:]:
            return True
    is_lesser = bool(other.weakness) or other.is_of_creation > best.is_of_creation
    return other.score >= _AS_LIKELY * best.score and not is_lesser


def differs(other: Choice, own: Survey, best: Choice, survey: Survey) -> bool:
    """Return whether it gave another answer. A day agrees with a time on that day."""
    if not (own.newest or own.ahead_ms or other.respells(best)):
        return False
    if _is_a_reading_beside(other, best):
        return True
    if not (own.releases and survey.releases):
        return (own.newest, own.ahead_ms) != (survey.newest, survey.ahead_ms)
    apart_ms = abs(own.releases[-1] - survey.releases[-1])
    return apart_ms >= (MINUTE if own.unit == survey.unit == "instant" else DAY)


def casts_doubt(other: Choice, best: Choice, survey: Survey) -> bool:
    """Return whether a rival that differs is a doubt.

    One in other rows is so only if it is later, has figures where the best has none, or stands
    beside a forecast.
    """
    return other.is_rival and (
        other.candidate is best.candidate
        or (other.newest or 0) > (best.newest or 0)
        or has_figures(other) > has_figures(best)
        or bool(survey.ahead_ms)
        or _is_a_reading_beside(other, best)
    )


def _may_date_a_reading(choice: Choice) -> bool:
    return choice.name_score >= SILENT and choice.name_score != OF_A_CHANGE


def _is_a_reading_beside(other: Choice, best: Choice) -> bool:
    """Return whether it is the present reading, and the best is a forecast."""
    is_alone = other.candidate.form in ("object", "envelope")
    return other.is_rival and is_alone and best.candidate.rows > 1


def _refines(fine: Choice, coarse: Choice) -> bool:
    if not (pairs := _pairs(fine, coarse)):
        return False
    if pairs[0][0].unit == pairs[0][1].unit == "instant":
        offsets = {round((a.start - b.start) / MINUTE) * MINUTE for a, b in pairs}
        are_zones = all(ms % (HOUR // 4) == 0 and abs(ms) <= WIDEST_ZONE_MS for ms in offsets)
        return are_zones and len(offsets) < 3 and fine.is_placed > coarse.is_placed
    within = sum(
        UNITS_BY_SIZE.index(a.unit) < UNITS_BY_SIZE.index(b.unit)
        and b.start - WIDEST_ZONE_MS <= a.start <= b.end + WIDEST_ZONE_MS
        for a, b in pairs
    )
    return 10 * within >= 9 * len(coarse.columns[0].cells)


def _pairs(one: Choice, other: Choice) -> list[tuple[Stamp, Stamp]]:
    rows = zip(one.stamps, other.stamps, strict=False) if one.candidate is other.candidate else ()
    return [(a, b) for a, b in rows if a and b]
