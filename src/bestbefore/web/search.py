"""The overview's search: the text by which each seed is found."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from bestbefore.core.check import Check
from bestbefore.core.clocks import Readings
from bestbefore.core.seed import Seed
from bestbefore.report import Report
from bestbefore.web import views

T = TypeVar("T")


class SearchIndex:
    """The text of these seeds, in their order and in lower case."""

    def __init__(self, seeds: Iterable[Seed], report: Report) -> None:
        self._labels: list[str] = []
        self._prose: list[str] = []
        for seed in seeds:
            check, readings = report.checks[seed.name], report.readings(seed.name)
            self._labels.append(_labels(seed, check, readings).casefold())
            self._prose.append(_prose(seed, check, readings).casefold())

    def find(self, search: str, rows: Sequence[T]) -> list[T]:
        """Return the rows, given one for each seed, with each word in their labels or the whole
        phrase in their prose. Word by word, `stale job` would find any stale seed's reason.
        """
        words = search.casefold().split()
        phrase, (longest, *others) = " ".join(words), sorted(set(words), key=len, reverse=True)
        return [
            row
            for row, labels, prose in zip(rows, self._labels, self._prose, strict=True)
            if (longest in labels and (not others or all(word in labels for word in others)))
            or phrase in prose
        ]


def _labels(seed: Seed, check: Check, readings: Readings) -> str:
    labels = [seed.name, *seed.tags, *(check.parts or seed.parts), check.status, check.severity]
    labels.append(views.status_words(check, readings))
    if seed.owner:
        labels.append(f"owner: {seed.owner}")
    if check.cause:
        labels.append(f"cause: {check.cause} {views.cause_words(check.status, check.cause)}")
    if check.muted:
        labels.append("muted")
    return " ".join(labels)


def _prose(seed: Seed, check: Check, readings: Readings) -> str:
    """Return a line for each text of a seed, so that no phrase runs from one into the next."""
    texts = [check.reason, seed.description, check.muted.note if check.muted else None]
    texts += [f"Warning: {warning}" for warning in check.warnings or ()]
    lines = [" ".join(text.split()) for text in texts if text]
    gauges = views.content_gauges(check, readings)
    for reading in [*readings[:1], *gauges]:
        lines.append(f"{reading.kind.gauge_label}: {reading.kind.gauge_words(reading)[0]}")
    if not gauges:
        lines.append(views.why_no_content_gauge(readings))
    return "\n".join(lines)
