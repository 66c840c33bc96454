"""The plot of one figure over its dates, for one series: of a version, or of two."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Array, Mask
from bestbefore.data.series import SeriesTable
from bestbefore.dates.moments import DAY, from_ms

ALL_SERIES = "*"  # their sum
RECENT_DATES = 60
_MOST_OFFERED = 100  # figures, and series
_LONGEST_OFFERED_CHARS = 80
_STRIPS = 300  # across the plot; of each, the least and the greatest point are drawn
_FEW_POINTS = 70  # each is marked
_LAST_PLOTTED_MS = 7_258_118_400_000  # the year 2200; a later date stands for "never"
_BETWEEN_LABELS = " · "

Point = tuple[int, float]  # epoch ms, and the figure


class Offer(NamedTuple):
    """What a drop-down lists, of `total` choices."""

    chosen: str
    listed: list[str]
    total: int

    @classmethod
    def of(cls, chosen: str, first: Sequence[str], total: int) -> "Offer":
        short = [one for one in first[:_MOST_OFFERED] if len(one) <= _LONGEST_OFFERED_CHARS]
        return cls(chosen, short, total)


class Line(NamedTuple):
    """SVG paths, in a box of 100 by 100. Either may be empty."""

    stroke: str
    dots: str


class FigurePlot(NamedTuple):
    figure: Offer
    series: Offer | None  # None where the rows are one series, or none
    is_recent: bool
    lines: list[Line]  # one for each table; none if there is nothing to draw
    heights: list[tuple[float, str]]  # the axis: how far down, and the figure there
    dates: list[str]  # at even steps
    is_thinned: bool


def figure_plot(
    tables: Sequence[SeriesTable], asked: Mapping[str, str], hint: str, main: Sequence[str]
) -> FigurePlot | None:
    """Return the plot that a query asks for; None if no table has dated figures.

    By default it is of the figure and the series that the `hint` names, or else of the first;
    the `main` figures come before the others.
    """
    if not (dated := [one for one in tables if one.dates is not None and one.figures]):
        return None
    figures = list(dict.fromkeys([*main, *(name for one in dated for name in one.figures)]))
    figure = _chosen(asked.get("figure", ""), figures, hint)
    first, series = dated[0], None
    labels = first.labels if 1 < first.series_count <= first.count // 2 else []
    if labels:
        names = _series_names(first, labels).unique()
        offered = names[: 10 * _MOST_OFFERED].to_pylist()
        words = [name for name in offered if not name.isdecimal()]  # a finding has counts in it
        chosen = asked.get("series") or _chosen("", words, hint, ALL_SERIES if hint else offered[0])
        if chosen != ALL_SERIES and chosen not in offered:  # it was typed
            alike = names.filter(pc.is_in(pc.utf8_lower(names), arrays.strings([chosen.lower()])))
            chosen = chosen if chosen in (found := alike.to_pylist()) or not found else found[0]
        series = Offer.of(chosen, offered, len(names))
    points = [_points(one, figure, labels, series.chosen if series else "") for one in tables]
    if is_recent := asked.get("dates") == "recent":
        dates = pa.concat_arrays([dates for dates, _ in points]).unique().sort()[-RECENT_DATES:]
        points = [
            (own.filter(kept), figures.filter(kept))
            for own, figures in points
            for kept in [pc.is_in(own, dates)]
        ]
    plot = FigurePlot(Offer.of(figure, figures, len(figures)), series, is_recent, [], [], [], False)
    return _drawn(plot, points, is_series=bool(labels or first.step_ms))


def _chosen(asked: str, choices: Sequence[str], hint: str, default: str = "") -> str:
    """Return the choice that is asked for, or else the longest that stands in the hint."""
    if asked in choices:
        return asked
    words = f" {hint} ".translate(str.maketrans(",;:()'\"", " " * 7))
    named = (one for one in choices if one and f" {one} " in words)
    return max(named, key=len, default=default or choices[0])


def _series_names(table: SeriesTable, labels: Sequence[str]) -> Array:
    columns = (table.rows.texts(name if name in table.rows.columns else None) for name in labels)
    between = arrays.strings([_BETWEEN_LABELS])[0]
    names = pc.binary_join_element_wise(*columns, between).combine_chunks()
    return pc.replace_substring_regex(names, "^$", "(blank)")


def rows_of_series(table: SeriesTable, labels: Sequence[str], series: str) -> Mask:
    """Return the dated rows of one series, or of all."""
    if not labels or series == ALL_SERIES:
        return table.of_usual_period
    is_own = pc.is_in(_series_names(table, labels), arrays.strings([series]))
    return pc.and_(table.of_usual_period, is_own)


def _points(table: SeriesTable, figure: str, labels: list[str], series: str) -> tuple[Array, Array]:
    """Return the dates and the figures of a series, by date."""
    if table.dates is None or figure not in table.rows.columns:
        return arrays.integers([]), arrays.floats([])
    has_figure = arrays.is_true(pc.is_finite(table.numbers(figure)))
    kept = pc.and_(rows_of_series(table, labels, series), has_figure)
    kept = pc.and_(kept, table.between(table.oldest, _LAST_PLOTTED_MS))
    found = pa.table({"at": table.dates, "figure": table.numbers(figure)}).filter(kept)
    if labels and series == ALL_SERIES:
        found = found.group_by("at").aggregate([("figure", "sum")])
    dates, figures = found.sort_by("at").columns
    return dates.combine_chunks(), figures.combine_chunks()


def _drawn(plot: FigurePlot, points: list[tuple[Array, Array]], *, is_series: bool) -> FigurePlot:
    """Return the plot with its lines and its axes. What is no series gets only dots."""
    ends = [own[at].as_py() for own, _ in points if len(own) for at in (0, -1)]
    if not ends:
        return plot
    start, span_ms = min(ends), max(ends) - min(ends)
    shown = [_thinned(dates, figures, start, span_ms) for dates, figures in points]
    figures = [figure for own in shown for _, figure in own]
    if not (heights := _round_figures(min(figures), max(figures))):
        return plot

    def down(figure: float) -> float:
        return round(100 * ((heights[-1] - figure) / (heights[-1] - heights[0])), 1)

    lines = []
    for own in shown:
        places = [
            f"{100 * (at - start) / span_ms if span_ms else 50:.2f} {down(f)}" for at, f in own
        ]
        stroke = f"M{'L'.join(places)}" if is_series and places else ""
        has_dots = not is_series or len(places) <= _FEW_POINTS
        lines.append(Line(stroke, "".join(f"M{place}h0" for place in places if has_dots)))
    moments = [start + span_ms * step // 2 for step in range(3)] if span_ms else [start]
    return plot._replace(
        lines=lines,
        heights=[(down(figure), f"{figure:,.15g}") for figure in reversed(heights)],
        dates=[_date_label(moment, span_ms) for moment in moments],
        is_thinned=any(
            len(own) < len(dates) for own, (dates, _) in zip(shown, points, strict=True)
        ),
    )


def _thinned(dates: Array, figures: Array, start: int, span_ms: int) -> list[Point]:
    """Return all points; or, of many, the least and the greatest of each strip, and both ends."""
    if len(dates) > 2 * _STRIPS:
        since = pc.subtract(dates, arrays.integer(start))
        strips = pc.divide(since, arrays.integer(span_ms // _STRIPS + 1))
        order = pc.sort_indices(
            pa.table({"strip": strips, "figure": figures}),
            [("strip", "ascending"), ("figure", "ascending")],
        )
        last_places = [end - 1 for end in pc.run_end_encode(strips).run_ends.to_pylist()]
        places = [0, *last_places, *(place + 1 for place in last_places[:-1])]
        kept = {0, len(dates) - 1, *order.take(arrays.integers(places)).to_pylist()}
        dates, figures = (own.take(arrays.integers(sorted(kept))) for own in (dates, figures))
    return list(zip(dates.to_pylist(), figures.to_pylist(), strict=True))


def _round_figures(least: float, most: float) -> list[float]:
    """Return a few round figures at even steps, from below the least to above the greatest."""
    if most - least <= abs(most) * 1e-9:
        least, most = least - (abs(least) / 10 or 1), most + (abs(most) / 10 or 1)
    if not 1e-300 < (rough := (most - least) / 4) < 1e300:
        return []
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * times for times in (1, 2, 5, 10, 20) if power * times >= rough)
    return [
        float(f"{step * n:.12g}")
        for n in range(math.floor(least / step), math.ceil(most / step) + 1)
    ]


def _date_label(moment: int, span_ms: int) -> str:
    at = from_ms(moment)
    if span_ms > 1000 * DAY:
        return f"{at:%b} {at.year}" if span_ms < 4000 * DAY else str(at.year)
    return f"{at.day} {at:%b %Y}" + (f", {at:%H:%M}" if 0 < span_ms < 5 * DAY else "")
