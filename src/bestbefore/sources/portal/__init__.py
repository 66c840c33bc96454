"""The `portal` source: the data sets of a CKAN or Socrata site, or of a DCAT `data.json`."""

from typing import TYPE_CHECKING, Any, ClassVar

from bestbefore.data.dataset import Dataset, DeclaredGroups, Items
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.seed import REST, Seed
from bestbefore.sources.source import DOWNLOAD_SETTINGS, Checks, LoadedSource

if TYPE_CHECKING:
    from bestbefore.fetch.run import Run


class PortalSource(LoadedSource):
    settings: ClassVar[Checks] = {
        "filter": valid.text,
        **{name: DOWNLOAD_SETTINGS[name] for name in ("headers", "encoding", "oauth")},
    }
    declares_budgets = True
    row_key = ("id",)

    def __init__(self, kind: str, seed: Seed, declared: Declaration) -> None:
        super().__init__(kind, seed, declared)
        if self.is_in_parts:
            raise declared.error(kind, "its data sets are its parts; give each portal a seed")

    async def load(self, place: Any, run: "Run") -> Dataset:
        from bestbefore.sources.portal.catalogs import Catalog, budgets_min, remark_on

        (request,) = self.request.requests(place, run)
        listing = await Catalog(self, run).listing(request)
        remark_on(listing, run.remarks, REST in self.seed.max_part_age)
        listed = listing.data_sets
        items = [{k: v for k, v in one.items() if k != "is_continual"} for one in listed]
        dates, ids = [one["date"] for one in listed], [one["id"] for one in listed]
        groups = DeclaredGroups(budgets_min(listing), is_complete=listing.gap is None)
        return Dataset([Items(items, dates=dates, groups=ids)], groups=groups)
