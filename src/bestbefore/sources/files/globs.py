"""Globs, which mean the same on disk and in an object store."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

ANY_FOLDERS = "**"


def is_glob(text: str) -> bool:
    return re.search(r"[*?]|\[.+\]", text) is not None


class Glob:
    """Matches a path one name at a time, so that a walk can leave out folders that cannot match.

    A state is the set of positions in the glob that the names so far may have reached.
    Without any segments, it matches every file at any depth.
    """

    def __init__(self, segments: Sequence[str]) -> None:
        self._segments = list(segments) or [ANY_FOLDERS]
        if self._segments[-1] == ANY_FOLDERS:
            self._segments.append("*")
        self.start = self._with_no_folders({0})

    def after(self, state: set[int], name: str) -> set[int]:
        """Return the state after one more name. As in a shell, only a dot matches a first dot."""
        reached = set()
        for position in state - {len(self._segments)}:
            segment = self._segments[position]
            if name.startswith(".") and not segment.startswith("."):
                continue
            if fnmatchcase(name, segment):
                reached.add(position if segment == ANY_FOLDERS else position + 1)
        return self._with_no_folders(reached)

    def is_complete(self, state: set[int]) -> bool:
        return len(self._segments) in state

    def goes_deeper(self, state: set[int]) -> bool:
        return bool(state - {len(self._segments)})

    def matches(self, path: str) -> bool:
        state = self.start
        for name in path.split("/"):
            state = self.after(state, name)
        return self.is_complete(state)

    def _with_no_folders(self, state: set[int]) -> set[int]:
        """Return the state with the position after each `**`, which may stand for nothing."""
        for position, segment in enumerate(self._segments):
            if position in state and segment == ANY_FOLDERS:
                state.add(position + 1)
        return state
