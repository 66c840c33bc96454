"""Where a seed's data comes from, in a form that anyone who sees the page may read."""

from typing import NamedTuple

from bestbefore.core.seed import Seed
from bestbefore.runtime.credentials import shown_address
from bestbefore.runtime.logs import redact


class ShownSource(NamedTuple):
    text: str
    part: str = ""
    is_link: bool = False  # a web address, with nothing hidden or left to fill in


def sources_of(seed: Seed) -> list[ShownSource]:
    """Return each of a seed's addresses without its credentials; or what stands in their place."""
    origin = seed.origin
    if seed.watched:
        return [ShownSource(f"another program, which writes {seed.key} or sends reports")]
    if origin.programs:
        return [ShownSource(f"the command {redact(program)}") for program in origin.programs]
    if not origin.places:
        return [
            ShownSource(f"the built-in {origin.built_in}" if origin.built_in else "Python code")
        ]
    names = list(seed.parts) if len(seed.parts) == len(origin.places) else [""] * len(origin.places)
    sources = []
    for name, place in zip(names, origin.places, strict=True):
        text = redact(shown_address(place))
        is_link = text == place and place.startswith(("http://", "https://")) and "{" not in place
        sources.append(ShownSource(text, name, is_link))
    return sources
