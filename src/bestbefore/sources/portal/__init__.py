"""The `portal` source: the data sets of a CKAN or Socrata site, or of a DCAT `data.json`."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bestbefore.dates.column import Dated
from bestbefore.dates.moments import DAY, MINUTE
from bestbefore.dates.words import counted, listed
from bestbefore.errors import start_of
from bestbefore.fetch.answer import Remarks
from bestbefore.fetch.request import RequestSettings
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.seed import REST, DeclaredGroups
from bestbefore.sources.source import Source, date_parser

if TYPE_CHECKING:
    from bestbefore.fetch.run import Run
    from bestbefore.sources.portal.catalogs import CatalogListing

_QUOTED_FREQUENCIES, _QUOTED_CHARS = 3, 40  # in a warning


class PortalSource(Source):
    """Its data is `{"data_sets": […], "is_complete": bool}`. The list is stored."""

    kind = "portal"
    settings = ("filter", "headers", "encoding", "oauth")
    declares_budgets = True

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        if isinstance(declared.given.get(self.kind), dict):
            raise declared.error(self.kind, "its data sets are its parts; give each portal a seed")
        self.filter = declared.get("filter", valid.text)
        self.parser = date_parser(declared)
        self._request = RequestSettings(declared, self.kind)
        budgets = declared.given.get("max_part_age")
        self._covers_the_rest = REST in budgets if isinstance(budgets, dict) else bool(budgets)

    async def fetch(self, place: Any, run: "Run") -> Any:
        from bestbefore.sources.portal.catalogs import Catalog

        (request,) = self._request.requests(place, self.headers, run)
        listing = await Catalog(self, run).listing(request)
        self._remark_on(listing, run.remarks)
        return {"data_sets": listing.data_sets, "is_complete": listing.gap is None}

    def _remark_on(self, listing: "CatalogListing", remarks: Remarks) -> None:
        from bestbefore.sources.portal.frequencies import frequency_of

        if listing.gap:
            remarks.warn(f"Some data sets may be missing, since {listing.gap}.")
        unreadable: Counter[str] = Counter()
        undeclared = undated = 0
        for one in listing.data_sets:
            frequency = frequency_of(one)
            if frequency == "unreadable":
                unreadable[repr(start_of(str(one["frequency"]), _QUOTED_CHARS))] += 1
            undeclared += frequency == "undeclared"
            is_judged = not isinstance(frequency, str)
            is_judged |= self._covers_the_rest and frequency != "unscheduled"
            undated += is_judged and one["date"] is None
        if unreadable:
            examples = listed([text for text, _ in unreadable.most_common()], _QUOTED_FREQUENCIES)
            remarks.warn(
                f"The frequency of {counted(unreadable.total(), 'data set')} cannot be read"
                f" ({examples}), and counts as not declared."
            )
        if undated:
            remarks.warn(
                f"For {counted(undated, 'data set')} with a budget, the listing has no usable date"
                " of the data, which counts as overdue."
            )
        if undeclared and undeclared == len(listing.data_sets) and not self._covers_the_rest:
            remarks.warn("No data set declares a frequency; set `max_part_age` to judge them.")

    def public(self, data: Any) -> Any:
        return [{k: v for k, v in one.items() if k != "is_continual"} for one in data["data_sets"]]

    def count(self, public: Any) -> int:
        return len(public)

    def dates(self, data: Any) -> Iterable[Dated]:
        return (Dated(one["date"], one["id"]) for one in data["data_sets"])

    def groups(self, data: Any) -> DeclaredGroups:
        from bestbefore.sources.portal.frequencies import frequency_of, overdue_days

        budgets_min: dict[str, int | None] = {}
        for one in data["data_sets"]:
            frequency = frequency_of(one)
            if frequency == "unscheduled":
                budgets_min[one["id"]] = None
            elif not isinstance(frequency, str):
                budgets_min[one["id"]] = overdue_days(frequency) * DAY // MINUTE
        return DeclaredGroups(budgets_min, data["is_complete"])
