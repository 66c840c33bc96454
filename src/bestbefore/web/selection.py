"""Which seeds the overview lists: its filters, its search and its order."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from urllib.parse import urlencode

from bestbefore.core.check import RANK, Check
from bestbefore.core.seed import Seed
from bestbefore.report import Report
from bestbefore.web import views


@dataclass(frozen=True)
class Selection:
    """The overview's query, a field for each parameter. An empty one selects everything."""

    q: str = ""
    show: str = ""
    owner: str = ""
    tag: str = ""
    cause: str = ""
    input: str = ""
    due: str = ""
    order: str = ""

    @classmethod
    def asked(cls, query: Mapping[str, str]) -> "Selection":
        """Return what a query asks for. Names keep their case; our own words lose it."""
        given = {field.name: query.get(field.name, "").strip() for field in fields(cls)}
        for name in ("show", "cause", "due", "order"):
            given[name] = given[name].lower()
        return cls(**given)

    def given(self) -> dict[str, str]:
        """Return the parameters that are not empty."""
        return {name: value for name, value in asdict(self).items() if value}

    def link(self, **changes: object) -> str:
        """Return the address of this selection, with some parameters changed."""
        query = self.given() | changes
        return f"?{urlencode({name: value for name, value in query.items() if value})}"

    def includes(self, seed: Seed, report: Report) -> bool:
        """Return whether a seed passes the search and each filter, but for `show` and `due`."""
        check = report.checks[seed.name]
        if self.owner and self.owner.casefold() != (seed.owner or "").casefold():
            return False
        if self.tag and self.tag.casefold() not in map(str.casefold, seed.tags):
            return False
        if self.cause and self.cause != check.cause:
            return False
        if self.input and self.input not in (check.stale_inputs or ()):
            return False
        return not self.q or _is_found(self.q, seed, report)

    def rank(self, name: str, check: Check) -> tuple[int, bool, str, str]:
        """Return a seed's sort key: those in trouble first, then by best-before date.

        A critical seed with no such date has nothing good to serve, and comes before the rest.
        """
        is_troubled = check.severity != "ok"
        group = RANK[check.severity] if self.order == "severity" else int(is_troubled)
        comes_last = check.best_before is None and check.severity != "critical"
        return -group, comes_last, check.best_before or "", name.lower()


def _is_found(search: str, seed: Seed, report: Report) -> bool:
    """Return whether each word is in a seed's labels, or the whole phrase in its other text.

    Word by word, `stale job` would find each stale seed whose reason mentions its job.
    """
    check, readings = report.checks[seed.name], report.readings(seed.name)
    terms = search.casefold().split()
    labels = [seed.name, *seed.tags, *(check.parts or seed.parts), check.status, check.severity]
    labels.append(views.status_words(check, readings))
    if seed.owner:
        labels.append(f"owner: {seed.owner}")
    if check.cause:
        labels.append(f"cause: {check.cause} {views.cause_words(check.status, check.cause)}")
    if check.muted:
        labels.append("muted")
    label_text = " ".join(labels).casefold()
    if all(term in label_text for term in terms):
        return True

    texts = [check.reason, seed.description or "", check.muted.note if check.muted else ""]
    texts += [f"Warning: {warning}" for warning in check.warnings or ()]
    gauges = views.content_gauges(check, readings)
    for reading in [*readings[:1], *gauges]:
        texts.append(f"{reading.kind.gauge_label}: {reading.kind.gauge_words(reading)[0]}")
    if not gauges:
        has_budget = any(reading.kind.of_content and reading.budget_min for reading in readings)
        texts.append("no records" if has_budget else "no content budget")
    return any(" ".join(terms) in " ".join(text.casefold().split()) for text in texts)
