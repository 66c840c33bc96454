"""What is stored about a seed apart from its data: its meta, its runs, and its progress."""

from json import JSONDecodeError
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from bestbefore.data.date_column import DateSummary
from bestbefore.data.profile import Finding, Habits, Movement, OtherDates, Profile
from bestbefore.dates.moments import DAY, MINUTE, SKEW, YEAR, iso
from bestbefore.dates.periods import Stamp
from bestbefore.dates.words import roughly
from bestbefore.errors import ConfigError, FailureKind, FetchError, StoreError
from bestbefore.model.deadline import Arrival, CalendarCopy
from bestbefore.model.seed import Seed
from bestbefore.runtime.payload import digest

_NEW_NORMAL_MS = 7 * DAY  # a collapse that has lasted this long is no longer news
_FEWEST_TO_COMPARE = 5  # records; smaller counts swing by chance
_BUGS = (
    *(ArithmeticError, AssertionError, AttributeError, ImportError, LookupError),
    *(NameError, RuntimeError, SyntaxError, TypeError, ValueError),
)
HISTORY_LIMIT = 1000
NOT_OBSERVED = "NOT_OBSERVED"
OF_A_COPY = "copy:"  # starts the digest of withdrawn content that only a stored copy has shown us

Outcome = Literal["published", "held", "kept", "failed", "busy"]
LARGEST_INSTANT = 7000 * YEAR
EpochMs = Annotated[int, msgspec.Meta(gt=0, lt=LARGEST_INSTANT)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=LARGEST_INSTANT)]


class Extent(Struct, gc=False, array_like=True):
    """How much a copy holds."""

    records: int = 0
    oldest: int | None = None
    newest: int | None = None

    def span(self) -> int:
        """Return the milliseconds from its oldest date to its newest."""
        return self.newest - self.oldest if self.newest and self.oldest else 0


class Position(NamedTuple):
    """A copy, as far as progress goes: the start of its newest date, or else its digest."""

    extent: Extent
    label: int | None = None
    digest: str | None = None
    is_news: bool = False  # which decides where the last copy's digest is not known


class Progress(Struct, rename="camel", omit_defaults=True, gc=False):
    advanced_at: int
    seen: bool = False  # until an advance is, `advanced_at` is only when the clock was started
    label: int | None = None  # the highest ever
    newest: int | None = None  # what that label counted as
    digest: str | None = None  # of the last undated copy; "" if it is not known
    usual: Extent | None = None
    collapsed_at: int | None = None
    recent_digests: tuple[str, ...] = ()  # newest first

    def after(self, position: Position, now: int, remembered: int) -> "Progress":
        """Return the progress once this content is published.

        A return to one of the last `remembered` states of undated content is no advance.
        """
        advanced_at = min(self.advanced_at, now)  # the clock that set it may have been fast
        later = replace(self, advanced_at=advanced_at)
        is_new = position.digest not in (None, *self.recent_digests)
        is_changed = is_new and (self.digest != "" or position.is_news)
        if position.digest:
            later.digest = position.digest
            recent = dict.fromkeys([later.digest, *self.recent_digests])
            later.recent_digests = tuple(recent)[:remembered]
        if position.label and position.label >= (self.label or 0):
            later.label, later.newest = position.label, position.extent.newest
        if (is_changed or later.label != self.label) and (self.label or self.digest is not None):
            later.advanced_at, later.seen = now, True
        since = self.collapsed_at or now
        if self.usual and now - since < _NEW_NORMAL_MS and _collapse(self.usual, position.extent):
            later.collapsed_at = since
        else:
            later.usual, later.collapsed_at = position.extent, None
        return later

    def warnings(self, position: Position) -> list[str]:
        """Return a sentence for each way in which the content has moved back."""
        found = []
        if position.extent.newest and self.newest and position.label != self.label:
            was, now = iso(self.newest), iso(position.extent.newest)
            found.append(f"The newest date moved back from {was} to {now}.")
        if self.usual and (collapse := _collapse(self.usual, position.extent)):
            found.append(f"{collapse}; was something deleted?")
        return found


def follow(earlier: Progress | None, position: Position, now: int, remembered: int) -> Progress:
    """Return the progress after a publish. The first, or one after a wrong clock, starts it."""
    usable = earlier if earlier and earlier.advanced_at <= now + SKEW else Progress(now)
    return usable.after(position, now, remembered)


def _collapse(usual: Extent, now: Extent) -> str | None:
    """Return how the content has shrunk from its usual extent, or None if it has not."""
    if usual.records < _FEWEST_TO_COMPARE or not now.records:
        return None
    if now.records * 2 < usual.records:
        return f"The count fell from {usual.records:,} to {now.records:,}"
    # A busy day shortens the range of a feed of fixed length, but not so far.
    busy = now.records >= usual.records and (now.newest or 0) > (usual.newest or 0)
    if now.oldest and now.span() * (10 if busy else 2) < usual.span():
        was, left = (roughly(extent.span() // MINUTE) for extent in (usual, now))
        return f"The date range shrank from {was} to {left}, and now starts at {iso(now.oldest)}"
    return None


class Failure(Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """It is stored with the run."""

    kind: FailureKind
    host: str | None = None  # as `host_id` gives it
    status: int | None = None  # of the HTTP response
    retry_after: int = 0  # milliseconds from the end of the run, as the host asked
    message: str = ""  # one redacted line, for people
    waits_for_its_turn: bool = False  # as an early retry could do the work twice

    @classmethod
    def of(cls, error: BaseException, message: str) -> "Failure":
        """Return the failure that an exception stands for."""
        if isinstance(error, FetchError):
            facts = error.kind, error.host, error.status, error.retry_after
            return cls(*facts, message, error.waits_for_its_turn)
        if isinstance(error, ConfigError):
            return cls("config", message=message)
        if isinstance(error, StoreError):
            return cls("store", message=message)
        is_bug = isinstance(error, _BUGS) and not isinstance(error, JSONDecodeError | UnicodeError)
        return cls("bug" if is_bug else "answer", message=message)

    @property
    def is_ours_to_fix(self) -> bool:
        """Whether no wait will mend it: a refused credential, a dead address, a setting, a bug."""
        return self.kind in ("config", "bug") or self.status in (401, 403, 404, 410)


def host_id(url: str) -> str:
    """Return a digest of a URL's host and port. The name itself may be part of a secret."""
    address = urlsplit(url).netloc.rpartition("@")[2].lower()
    return digest(address.removesuffix(":443").removesuffix(":80"))[:8]


class StoredRecord(Struct, rename="camel", omit_defaults=True, gc=False):
    """Its fields are stored in camelCase, and only where they differ from their defaults."""


class FailedParts(StoredRecord):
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


class RowCounts(StoredRecord, omit_defaults=False):
    """How a version's rows differ from another's."""

    added: int = 0
    removed: int = 0
    revised: int = 0

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.revised)

    @property
    def text(self) -> str:
        """`3 added, 12 revised`."""
        counts = [f"{n:,} {name}" for name, n in msgspec.structs.asdict(self).items() if n]
        return ", ".join(counts) or "no row changed"


class Attempt(StoredRecord):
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
    failure: Failure | None = None
    action: str | None = None  # "run", "accept" or "rollback", where a person asked for that
    failed_parts: FailedParts | None = None
    version: int | None = None  # the one that it began to serve
    changes: RowCounts | None = None  # from the version before that
    held: str | None = None  # a clause on what it held back

    def tell_of(self, meta: "Meta") -> None:
        """Note the count and the clocks of the copy that the run has left."""
        self.records, self.fetched_at = meta.record_count, meta.fetched_at
        self.newest_item_at, self.oldest_item_at = meta.newest_item_at, meta.oldest_item_at

    def as_meta(self) -> "Meta":
        """Return the meta that a report stands for, as its job writes none."""
        return Meta(self.fetched_at, self.records, "", self.newest_item_at, self.oldest_item_at)

    @property
    def version_text(self) -> str:
        """`; version 7: 3 added, 12 revised`, or nothing if it made no other one the served."""
        changes = "" if self.changes is None else f": {self.changes.text}"
        return f"; version {self.version}{changes}" if self.version else ""

    @property
    def has_failure(self) -> bool:
        """Whether the run failed, as a whole or in any part."""
        return bool(self.error or self.failed_parts)

    @property
    def is_withdrawn(self) -> bool:
        """Whether a rollback has put a copy from before this run in the place of its own."""
        return self.outcome in ("published", "held") and (self.fetched_at or self.at) < self.at


class Advance(StoredRecord):
    """A publish that found the content further on."""

    at: int
    newest_item_at: int | None = None


class Change(StoredRecord):
    """A status, as a sweep first saw it."""

    at: int
    status: str
    cause: str | None = None
    reason: str = ""
    escalated: bool = False  # critical, though its status alone is not
    before_first_run: bool = False  # the seed is ours to run, and no run of it had ended
    is_broken: bool = False  # it has findings


class MuteChange(StoredRecord):
    """A mute that was set or, without `until`, ended early."""

    at: int
    name: str  # of a seed, a pattern or SEED/PART
    until: int | None = None
    note: str = ""


class Failing(StoredRecord):
    """A part whose tries have all failed since some moment."""

    since: int
    error: str
    failure: Failure | None = None


class WatchRecord(StoredRecord):
    """What sweeps keep for a watched seed with a deadline, since no run of ours does."""

    arrival: Arrival | None = None
    calendar: CalendarCopy | None = None
    revision: str | None = None  # with met_by = "change", a digest of the content
    published_at: int | None = None  # the `fetchedAt` of that content
    looked_at: int | None = None  # the `fetchedAt` of the latest publish that a sweep has seen


class Findings(StoredRecord):
    """What is wrong with one part, or with the whole. Times are epoch ms."""

    found: list[Finding]
    since: int  # when the first answer with any of them came
    version: int = 0  # that is held for them, if the store had room for that
    until: int = 0  # when they lapse, once they are published


class LastMove(Struct, array_like=True, gc=False):
    """What `max_unchanged` goes by."""

    at: int
    longest_ms: int  # of the standstills before
    has_later_dates: bool


class RunRecord(StoredRecord):
    """The little that health needs beside the meta. Every sweep reads it, so it stays small."""

    last: Attempt
    failures: int = 0  # in a row
    totals: dict[str, int] = {}  # of runs, by outcome
    warnings: tuple[str, ...] = ()  # about the copy that is being served
    failing: dict[str, Failing] = {}  # by part
    advance_seen: bool = False
    learnt: tuple[str, str | None] | None = None  # an automatic silence budget, and its calendar
    learnt_lag_ms: int | None = None  # which an automatic content budget adds to that
    total_ms: int = 0  # of all its runs
    source: str = ""  # the fingerprint of the declaration that ran
    settings: str = ""  # its `settings_digest`, if that is known
    host: str | None = None  # the first that the last run asked, as `host_id` gives it
    doubts: dict[str, str] = {}  # by part, why its newest date may not be the publisher's
    etag: str = ""  # the digest of the served payload, so that a 304 need not load it
    arrival: Arrival | None = None  # with a deadline
    calendar: CalendarCopy | None = None
    is_undated: bool = False  # a feed that has never had dates, and is judged by its changes
    inputs: str = ""  # a digest of how far its inputs had advanced when the last run began
    requested_after: str = ""  # the id of the last run when a person asked for another
    served: int = 0  # the number of the version, if the copy is one
    held: dict[str, Findings] = {}  # these four are by part
    open: dict[str, Findings] = {}  # of the copy that is being served
    last_moves: dict[str, LastMove] = {}
    reaches: dict[str, int] = {}  # with `min_ahead`, the end of the furthest date

    @property
    def is_requested(self) -> bool:
        """Whether a person has asked for a run, and none has been recorded since."""
        return bool(self.requested_after) and self.requested_after == self.last.id

    def is_of_other_settings(self, seed: Seed) -> bool:
        """Return whether the seed has been changed since, in a way that changes a publish."""
        is_alike = self.settings in ("", seed.settings_digest())
        return not is_alike or self.source != seed.fingerprint()

    def with_remarks_of(self, other: "RunRecord") -> "RunRecord":
        """Return the record with all that another says of its copy."""
        return replace(
            self,
            warnings=other.warnings,
            arrival=other.arrival,
            doubts=other.doubts,
            is_undated=other.is_undated,
            advance_seen=other.advance_seen,
            learnt=other.learnt,
            learnt_lag_ms=other.learnt_lag_ms,
            open=other.open,
            last_moves=other.last_moves,
            reaches=other.reaches,
        )

    def followed_by(self, attempt: Attempt) -> "RunRecord":
        return replace(
            self,
            last=attempt,
            failures=0 if attempt.outcome in ("published", "held") else self.failures + 1,
            total_ms=self.total_ms + attempt.duration_ms,
            totals=self.totals | {attempt.outcome: self.totals.get(attempt.outcome, 0) + 1},
        )


class Validator(StoredRecord):
    """What shows that an answer is unchanged: the server's word, or its very bytes."""

    request: str = ""  # a digest of what was asked
    etag: str | None = None
    last_modified: str | None = None
    resource: str | None = None  # a digest of the URL that answered, after any redirects
    plain_at: int | None = None  # epoch ms of the last answer with a body
    body: str | None = None  # a digest of that


class Sound(StoredRecord):
    """The last answer that had no findings, or was accepted."""

    profile: Profile
    version: int = 0
    digest: str = ""


class Outline(StoredRecord):
    """What is remembered of an accepted answer, to compare the next one with."""

    records: int | None = None
    valued: int | None = None  # of those, the ones with a value
    digest: str | None = None  # of the rows with a value: of a table, or if some have none
    public_digest: str | None = (
        None  # of the public form, where its version's covers extra keys too
    )
    fields: list[str] = []  # as `fields_of` gives them
    warnings: list[str] = []  # its reader's remarks
    doubt: str | None = None
    items: list[str] = []  # the identities of a part's items, whose first dates must be kept
    profile: Profile | None = None
    habits: Habits | None = None
    movement: Movement | None = None
    other_dates: OtherDates | None = None
    findings: Findings | None = None  # that are open
    sound: Sound | None = None  # against which those are measured


VersionState = Literal["served", "earlier", "held", "rejected", "withdrawn"]


class Version(StoredRecord):
    """One distinct answer, as a row of the store. What it holds is in `store/versions.py`."""

    number: int
    seen_at: int
    state: VersionState
    parts: list[str] = []  # if it holds only the held or rejected answers of these
    records: int | None = None
    newest_item_at: int | None = None
    compared_with: int = 0  # the version that was served when it came; the next three are from that
    added: int | None = None
    removed: int | None = None
    revised: int | None = None
    findings: list[Finding] = []
    files: int = 0  # how many of the publisher's it holds
    is_redacted: bool = False  # a credential was replaced in one of those
    served: list[tuple[int, int | None]] = []  # from when and until when
    turn: int = 0  # its place among those that were published or accepted; a rollback gives none
    size: int = 0  # bytes, as it is stored
    base: int = 0  # the later version from which it is stored as a difference; 0 if it is whole
    checksum: int = 0


class Waiting(StoredRecord):
    """The version that the source now sends, and that a guard or a finding keeps out."""

    version: int
    digest: str
    fetched_at: int  # when it last came
    snapshot: Raw = Raw(b"null")  # the state that it would then have left, unless it is a part


class Pointers(StoredRecord):
    """Where a seed stands among its versions, so that an unchanged answer reads none of them."""

    served: int = 0  # 0 if the served copy is no version
    last: int = 0  # the highest number so far
    last_turn: int = 0
    block_ends: tuple[int, int] = (0, 0)  # the whole ones that wait to become differences
    waiting: dict[str, Waiting] = {}  # by part
    withdrawn: dict[str, dict[str, int]] = {}  # by part and digest, the version that had it
    retention: str = ""  # `keep` and `keep_size`, when versions were last deleted by them
    accepted_kinds: list[str] = []  # of the findings that a person has accepted


class PublishState(StoredRecord):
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
    digests: dict[str, str] = {}  # by which the served version is known, whole and by part
    ignore: tuple[str, ...] = ()  # the setting under which those were made
    payload_size: int = 0  # bytes
    revision: str | None = None  # with met_by = "change", a digest of the content; "" if unknown
    versions: Pointers = msgspec.field(default_factory=Pointers)

    def label_of(self, part: str | None) -> int | None:
        """Return the start of a served part's newest date, or of any part's; None if undated."""
        parts = [name for name in self.dated_parts if part in (None, name)]
        return max((self.readings[name][0].label or 0 for name in parts), default=0) or None


class PartCopy(StoredRecord):
    """A part's last good copy: raw, and never served."""

    data: Raw
    fetched_at: int


class PartMeta(Struct, rename="camel", omit_defaults=True, gc=False):
    """One part of a stored copy. A part that has never answered has no `fetchedAt`."""

    fetched_at: EpochMs | None = None
    newest_item_at: EpochMs | None = None
    max_content_age_min: Count | None = None
    empty: bool = False  # and allowed to be


class Meta(Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """What is known of a stored copy without reading it. Our own meta decodes straight into it."""

    fetched_at: EpochMs | None = None
    record_count: Count | None = None
    source_version: str = ""
    newest_item_at: EpochMs | None = None
    oldest_item_at: EpochMs | None = None
    max_content_age_min: Count | None = None
    advanced_at: EpochMs | None = None
    parts: dict[str, PartMeta] | None = None
    error: str | None = msgspec.field(default=None, name="(never stored)")
