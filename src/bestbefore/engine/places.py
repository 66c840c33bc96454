"""Where a seed's source is, as far as its file says."""

import os

from bestbefore.model.seed import Seed
from bestbefore.runtime.credentials import VARIABLE


def places_of(seed: Seed) -> list[str]:
    """Return its URLs or paths, with those variables filled in that are set. They may be secret."""
    return [
        VARIABLE.sub(lambda found: os.environ.get(found[1], found[0]).strip(), place)
        for place in seed.places
    ]


def only_downloads(seed: Seed) -> bool:
    """Return whether its fetch is our own code asking URLs: it never blocks, and stops if told."""
    if not seed.places:
        return False
    return all(place.lower().startswith(("http://", "https://")) for place in places_of(seed))
