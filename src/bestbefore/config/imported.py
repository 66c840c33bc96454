"""What an `[[import]]` gives."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Imported:
    """`tables` are seeds' tables by name, as they would be typed, before the import's other
    settings are laid over them. Each of the `warnings` is one short line on what was left out.
    """

    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
