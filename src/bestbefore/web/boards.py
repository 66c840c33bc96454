"""Where the overview's board comes from: the last sweep, if the fleet is large."""

import threading

from bestbefore.dates.moments import MINUTE
from bestbefore.loading import Config
from bestbefore.report import Report
from bestbefore.server_state import ServerState
from bestbefore.web.board import Board

_MOST_SEEDS_JUDGED_ANEW = 1000  # for each page, which then takes a tenth of a second
_OLDEST_BOARD_MS = 5 * MINUTE  # several sweeps of the largest fleet


def is_shown_as_swept(config: Config) -> bool:
    """Return whether the overview shows the last sweep, and not the present moment."""
    return len(config.seeds) > _MOST_SEEDS_JUDGED_ANEW


class Boards:
    """Keeps the latest board of a large fleet."""

    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._latest: tuple[Config, Board] | None = None
        self._making = threading.Lock()  # so that many readers wait for one board

    def current(self, config: Config) -> Board:
        """Return the board to show; a new one unless a recent one is kept. Raises StoreError."""
        if not is_shown_as_swept(config):
            return Board(config.report(at=self._server.clock()))
        if board := self._kept(config):
            return board
        with self._making:
            if (board := self._kept(config)) is None:
                board = Board(config.report(at=self._server.clock()))
                if not board.is_blind:
                    self._latest = config, board
            return board

    def note_sweep(self, config: Config, report: Report) -> None:
        """Make the board of a sweep's report, if the fleet is large, and show it from then on."""
        if not is_shown_as_swept(config):
            self.forget()
            return
        board = Board(report)
        board.prepare()
        with self._making:
            kept = self._kept(self._server.config)
            if kept and kept.report.at > report.at:  # a page did not wait for this sweep
                kept.prepare()
            else:
                self._latest = config, board

    def forget(self) -> None:
        """Have the next page ask the store, as after a sweep that failed."""
        self._latest = None

    def _kept(self, config: Config) -> Board | None:
        made_for, board = self._latest or (None, None)
        if board is None or made_for is not config:
            return None
        return board if 0 <= self._server.now() - board.report.at <= _OLDEST_BOARD_MS else None
