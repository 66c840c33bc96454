"""What we keep about a seed apart from its data, under `bestbefore:` keys."""

from datetime import UTC, time, tzinfo
from typing import Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from bestbefore.core.failure import Failure
from bestbefore.core.progress import Progress
from bestbefore.dates.column import DateSummary
from bestbefore.dates.moments import from_ms
from bestbefore.dates.stamp import Stamp

HISTORY_LIMIT = 1000
NOT_OBSERVED = "NOT_OBSERVED"

Outcome = Literal["published", "kept", "failed", "busy"]


class _Stored(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class FailedParts(_Stored):
    """The parts that failed in one run: how many, and the first few with their errors."""

    count: int
    errors: dict[str, str]

    @property
    def text(self) -> str:
        """`a: HTTP 500; b: HTTP 404; and 3 more`."""
        clauses = [f"{name}: {error.rstrip('.')}" for name, error in self.errors.items()]
        if self.count > len(clauses):
            clauses.append(f"and {self.count - len(clauses):,} more")
        return "; ".join(clauses)


class Attempt(_Stored):
    """One run, with the clocks as it left them."""

    id: str
    at: int
    outcome: Outcome
    duration_ms: int = 0
    error: str | None = None
    records: int | None = None
    fetched_at: int | None = None
    newest_item_at: int | None = None
    oldest_item_at: int | None = None
    advanced_at: int | None = None
    failure: Failure | None = None  # absent from the failed runs of the first release
    action: str | None = None  # "run", "accept" or "rollback", where a person asked for that
    failed_parts: FailedParts | None = None

    @property
    def has_failure(self) -> bool:
        """Whether the run failed, as a whole or in any part."""
        return bool(self.error or self.failed_parts)

    @property
    def is_withdrawn(self) -> bool:
        """Whether a rollback has put a copy from before this run in the place of its own."""
        return self.outcome == "published" and (self.fetched_at or self.at) < self.at


class Advance(_Stored):
    """A publish that found the content further on."""

    at: int
    newest_item_at: int | None = None


class Change(_Stored):
    """A status, as a sweep first saw it."""

    at: int
    status: str
    cause: str | None = None
    reason: str = ""
    escalated: bool = False  # critical, though its status alone is not
    before_first_run: bool = False  # the seed is ours to run, and no run of it had ended


class MuteChange(_Stored):
    """A mute that was set or, without `until`, ended early."""

    at: int
    name: str  # of a seed, a pattern or SEED/PART
    until: int | None = None
    note: str = ""


class Failing(_Stored):
    """A part whose tries have all failed since some moment."""

    since: int
    error: str
    failure: Failure | None = None  # absent from the records of the first release


class Arrival(_Stored):
    """When content last arrived; or, until an advance is `seen`, when it was first looked at.

    `newest` is the end of its newest date, and `unit` what that date stands for.
    """

    at: int
    seen: bool = False
    newest: int | None = None
    unit: str | None = None
    is_estimate: bool = False  # it came while we did not look, and `at` goes by its date

    @classmethod
    def of_newest(cls, at: int, newest: int | None, zone: tzinfo, seen: bool = False) -> "Arrival":
        """Return the arrival of another writer's content. A day's last millisecond is that day."""
        if newest is None:
            return cls(at, seen)
        is_day = any(from_ms(newest + 1).astimezone(z).time() == time() for z in (zone, UTC))
        return cls(at, seen, newest, "day" if is_day else "instant")


class CalendarCopy(_Stored):
    """The due moments of a publisher's calendar, in order, as last read with success."""

    moments: tuple[int, ...] = ()
    source: str = ""  # a digest of the settings that it was read under
    fetched_at: int = 0
    warning: str | None = None  # a sentence on why the latest try failed
    tried_at: int = 0


class Watch(_Stored):
    """What sweeps keep for a watched seed with a deadline, since no run of ours does."""

    arrival: Arrival | None = None
    calendar: CalendarCopy | None = None
    revision: str | None = None  # with met_by = "change", a digest of the content
    published_at: int | None = None  # the `fetchedAt` of that content
    looked_at: int | None = None  # the `fetchedAt` of the latest publish that a sweep has seen


class RunRecord(_Stored):
    """The little that health needs beside the meta. Every sweep reads it, so it stays small."""

    last: Attempt
    failures: int = 0  # in a row
    totals: dict[str, int] = {}  # of runs, by outcome
    warnings: tuple[str, ...] = ()  # about the copy that is being served
    failing: dict[str, Failing] = {}  # by part
    advance_seen: bool = False
    learnt: tuple[str, str | None] | None = None  # an automatic silence budget, and its calendar
    total_ms: int = 0  # of all its runs
    source: str = ""  # the fingerprint of the declaration that ran
    settings: str = ""  # its `settings_digest`; absent from the records of the first release
    host: str | None = None  # the first that the last run asked, as `host_id` gives it
    doubts: dict[str, str] = {}  # by part, why its newest date may not be the publisher's
    etag: str = ""  # the digest of the served payload, so that a 304 need not load it
    arrival: Arrival | None = None  # with a deadline
    calendar: CalendarCopy | None = None
    is_undated: bool = False  # a feed that has never had dates, and is judged by its changes
    inputs: str = ""  # a digest of how far its inputs had advanced when the last run began
    requested_after: str = ""  # the id of the last run when a person asked for another

    @property
    def is_requested(self) -> bool:
        """Whether a person has asked for a run, and none has been recorded since."""
        return bool(self.requested_after) and self.requested_after == self.last.id

    def followed_by(self, attempt: Attempt) -> "RunRecord":
        return replace(
            self,
            last=attempt,
            failures=0 if attempt.outcome == "published" else self.failures + 1,
            total_ms=self.total_ms + attempt.duration_ms,
            totals=self.totals | {attempt.outcome: self.totals.get(attempt.outcome, 0) + 1},
        )


class Validator(_Stored):
    """What lets a server say that nothing has changed."""

    request: str  # a digest of what was asked
    etag: str | None = None
    last_modified: str | None = None
    resource: str | None = None  # a digest of the URL that answered, after any redirects
    plain_at: int | None = None  # epoch ms of the last answer with a body


class Outline(_Stored):
    """What is remembered of an accepted answer, to compare the next one with."""

    records: int | None = None
    fields: list[str] = []  # as `fields_of` gives them
    warnings: list[str] = []  # its reader's remarks
    doubt: str | None = None


class EarlierCopy(_Stored):
    """A copy that was replaced. The values of its `keys` are under `earlier_key(serial, key)`."""

    serial: int
    keys: list[str]


class PublishState(_Stored):
    """What one publish leaves for the next."""

    source: str = ""  # the fingerprint of the declaration under which the rest was learnt
    readings: dict[str, list[DateSummary]] = {}  # by part, those of its last few sets of dates
    progress: Progress | None = None
    dated_parts: list[str] = []  # those of `readings` that the served copy has
    releases: list[int] = []  # the latest dates that it has ever held
    validators: dict[str, Validator] = {}  # by part
    first_dates: dict[str, Stamp] = {}
    day_first: bool | None = None
    extra_keys: list[str] = []
    turns: list[str] = []  # the parts, least recently tried first
    outlines: dict[str, Outline] = {}  # by part
    copy_digest: str = ""  # of the served data
    payload_size: int = 0  # bytes
    revision: str | None = None  # with met_by = "change", a digest of the content
    earlier: list[EarlierCopy] = []  # newest first
    withdrawn: dict[str, list[str]] = {}  # by part, the digests of what a rollback took away

    def label_of(self, part: str | None) -> int | None:
        """Return the start of a served part's newest date, or of any part's; None if undated."""
        parts = [name for name in self.dated_parts if part in (None, name)]
        return max((self.readings[name][0].label or 0 for name in parts), default=0) or None


class Copy(_Stored):
    """A part's last good copy: raw, and never served."""

    data: Raw
    fetched_at: int
