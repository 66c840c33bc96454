"""The `portal` source: the data sets of a CKAN or Socrata site, or of a DCAT `data.json`."""

from collections import Counter
from typing import TYPE_CHECKING, Any, ClassVar

from bestbefore.data.dataset import Dataset, DeclaredGroups, Items
from bestbefore.dates.moments import DAY, MINUTE
from bestbefore.dates.words import counted, listed
from bestbefore.errors import start_of
from bestbefore.fetch.answer import Remarks
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.seed import REST, Seed
from bestbefore.sources.source import DOWNLOAD_SETTINGS, Checks, LoadedSource

if TYPE_CHECKING:
    from bestbefore.fetch.run import Run
    from bestbefore.sources.portal.catalogs import CatalogListing

_QUOTED_FREQUENCIES, _QUOTED_CHARS = 3, 40  # in a warning


class PortalSource(LoadedSource):
    settings: ClassVar[Checks] = {
        "filter": valid.text,
        **{name: DOWNLOAD_SETTINGS[name] for name in ("headers", "encoding", "oauth")},
    }
    declares_budgets = True

    def __init__(self, kind: str, seed: Seed, declared: Declaration) -> None:
        super().__init__(kind, seed, declared)
        if self.is_in_parts:
            raise declared.error(kind, "its data sets are its parts; give each portal a seed")

    async def load(self, place: Any, run: "Run") -> Dataset:
        from bestbefore.sources.portal.catalogs import Catalog

        (request,) = self.request.requests(place, run)
        listing = await Catalog(self, run).listing(request)
        self._remark_on(listing, run.remarks)
        listed = listing.data_sets
        items = [{k: v for k, v in one.items() if k != "is_continual"} for one in listed]
        dates, ids = [one["date"] for one in listed], [one["id"] for one in listed]
        groups = DeclaredGroups(_budgets_min(listing), is_complete=listing.gap is None)
        return Dataset([Items(items, dates=dates, groups=ids)], groups=groups)

    def _remark_on(self, listing: "CatalogListing", remarks: Remarks) -> None:
        from bestbefore.sources.portal.listings import frequency_of

        if listing.gap:
            remarks.warn(f"Some data sets may be missing, since {listing.gap}.")
        unreadable: Counter[str] = Counter()
        undeclared = undated = 0
        covers_the_rest = REST in self.seed.max_part_age
        for one in listing.data_sets:
            frequency = frequency_of(one)
            if frequency == "unreadable":
                unreadable[repr(start_of(str(one["frequency"]), _QUOTED_CHARS))] += 1
            undeclared += frequency == "undeclared"
            is_judged = not isinstance(frequency, str)
            is_judged |= covers_the_rest and frequency != "unscheduled"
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
        if undeclared and undeclared == len(listing.data_sets) and not covers_the_rest:
            remarks.warn("No data set declares a frequency; set `max_part_age` to judge them.")


def _budgets_min(listing: "CatalogListing") -> dict[str, int | None]:
    """Return the budget that each data set declares, as `DeclaredGroups` has them."""
    from bestbefore.sources.portal.listings import frequency_of, overdue_days

    budgets: dict[str, int | None] = {}
    for one in listing.data_sets:
        frequency = frequency_of(one)
        if frequency == "unscheduled":
            budgets[one["id"]] = None
        elif not isinstance(frequency, str):
            budgets[one["id"]] = overdue_days(frequency) * DAY // MINUTE
    return budgets
