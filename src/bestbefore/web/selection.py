"""The overview's query: its filters, its search and its order."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from urllib.parse import urlencode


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
