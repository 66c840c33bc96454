"""Each new answer beside the served one: what is noted of it, and whether it is held."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bestbefore.data.date_column import WHOLE
from bestbefore.data.profile import Finding, Habits, Profile
from bestbefore.dates.moments import DAY
from bestbefore.engine import recall
from bestbefore.engine.contents import CandidateCopy
from bestbefore.engine.fetching import is_allowed_empty
from bestbefore.engine.new_copy import Payloads
from bestbefore.engine.previous import keeps_part_copies
from bestbefore.engine.state import Fetched, NewCopy
from bestbefore.engine.versioning import Versioning
from bestbefore.errors import FetchError, StoreError
from bestbefore.runtime.logs import SeedLog, describe, one_line
from bestbefore.runtime.payload import storable
from bestbefore.store.versions import Contents, KeptAnswer
from bestbefore.verdict.broken_releases import in_words
from bestbefore.verdict.records import Findings, Outline, Sound

if TYPE_CHECKING:
    from bestbefore.data.findings import Comparison, Release
    from bestbefore.data.rows import Rows
    from bestbefore.data.series import SeriesTable

_OPEN_FOR_MS = 30 * DAY  # after which a source is taken to be as it now is
_MANY_ROWS = 100_000
_MOST_COLUMNS = 200  # they are stored with every publish


class AnotherShape(Exception):
    """An answer's rows share no column with the served ones."""


class Reviewer:
    """For one run. What it finds goes into each answer's outline."""

    def __init__(self, run: Versioning) -> None:
        self._run, self._seed, self._before = run, run.seed, run.previous.comparable
        self._previous = run.previous
        self._day_first = self._before.day_first if self._before else None
        self._tables: dict[str, SeriesTable | None] = {}  # of the answers as they came

    def is_new(self, part: str, new: NewCopy) -> bool:
        """Return whether an answer may be another than the one that it would replace."""
        known = self._before.digests.get(part) if self._before else None
        return known is None or known != new.digests.get(part)

    def is_compared(self, part: str, new: NewCopy) -> bool:
        has_earlier = self._seed.source and self._before and part in self._before.outlines
        return bool(has_earlier) and self.is_new(part, new)

    def measure(self, part: str, answer: Fetched, new: NewCopy, payloads: Payloads) -> None:
        """Note an answer's profile, and how its figures have moved."""
        seed, outline, content = self._seed, answer.outline, answer.content
        if outline.profile or not (content or seed.follows_figures or seed.min_ahead):
            return
        earlier, dates = self._previous.outline_of(part), content.dates if content else new.dates
        if known := new.dates or dates:
            self._day_first = known.order_or(self._day_first)
        records = (content.records if content else new.records) or 0
        profile = dates.profile(records, self._day_first, part) if dates else Profile(records)
        outline.profile, outline.habits = profile, earlier.habits
        if content and content.table:
            profile.stray_lines = content.stray_lines
        if content:
            profile.columns = list(map(one_line, content.steady_columns()[:_MOST_COLUMNS]))
            profile.is_transformed = bool(seed.transform) and part == WHOLE
        if earlier.profile and not records:  # a quiet day
            profile.columns = earlier.profile.columns
        if not seed.follows_figures:
            return
        outline.movement, outline.other_dates = earlier.movement, earlier.other_dates
        if records and (self.is_new(part, new) or earlier.movement is None):
            from bestbefore.data.movement import movement_of, other_dates_of

            outline.movement = None
            with self._despite_errors(outline, "Its figures could not be followed"):
                table = self._table_of(part, answer, payloads)
                if table and (table.figures or seed.max_unchanged != "auto"):
                    outline.movement = movement_of(table, profile, earlier.movement, self._run.now)
                if table and (moved := outline.movement) and profile.newest:
                    outline.other_dates = other_dates_of(
                        table,
                        earlier.other_dates,
                        self._run.now,
                        is_still=bool(earlier.profile and earlier.profile.newest == profile.newest),
                        has_moved=bool(
                            earlier.movement and earlier.movement.of_all != moved.of_all
                        ),
                    )

    def review(self, part: str, answer: Fetched, candidate: CandidateCopy) -> Findings | None:
        """Return the findings for which an answer is held; or None, with any that stay open in its
        outline. Raises AnotherShape.
        """
        outline, earlier, now = answer.outline, self._previous.outline_of(part), self._run.now
        if earlier.findings and now < earlier.findings.until:
            outline.findings, outline.sound = earlier.findings, earlier.sound
        if not self.is_compared(part, candidate.new) or is_allowed_empty(self._seed, answer):
            return None
        if outline.sound and outline.sound.digest == candidate.new.digests.get(part):
            outline.findings = outline.sound = None  # the publisher has undone its mistake
            return None
        with self._despite_errors(outline, "It could not be checked against the served release"):
            return self._compared(part, answer, candidate)
        return None

    def release_rows(self) -> None:
        """Let go of what was worked out of the rows, before their versions are packed."""
        is_large = any(table and table.count > _MANY_ROWS for table in self._tables.values())
        self._tables.clear()
        if is_large:
            from bestbefore.data.arrays import release_memory

            release_memory()

    def _compared(self, part: str, answer: Fetched, candidate: CandidateCopy) -> Findings | None:
        from bestbefore.data.findings import shares_no_column

        run, seed, outline = self._run, self._seed, answer.outline
        kept = self._served_answer(part)
        new = self._new_release(part, answer, candidate.payloads, kept)
        served = self._release(part, self._served_profile(part), kept, new)
        if served.table and run.served_contents:
            run.served_rows[part] = served.table.rows
        if seed.reject.shape and shares_no_column(served, new):
            raise AnotherShape
        comparison = self._comparison(part, served, new)
        found, still_open = self._beside_the_sound_one(part, answer, new, comparison.findings)
        since = self._held_since(part, found)
        if found and self._may_hold(part) and run.now < seed.hold_ends(part, since):
            outline.findings, outline.sound, outline.habits = None, None, comparison.habits
            return Findings(found, since)
        if found:
            SeedLog(seed.name).warning("it is published, though %s", in_words(found))
            outline.sound = outline.sound or self._served_as_sound(part)
            since = outline.findings.since if outline.findings and still_open else since
            by_kind = {one.kind: one for one in (*found, *still_open)}
            outline.findings = Findings(list(by_kind.values()), since, until=run.now + _OPEN_FOR_MS)
        elif outline.findings and still_open:
            outline.findings = replace(outline.findings, found=still_open)
        else:
            outline.findings, outline.sound, outline.habits = None, None, comparison.habits
        outline.warnings = [*outline.warnings, *map(one_line, comparison.warnings)]
        return None

    def _held_since(self, part: str, found: list[Finding]) -> int:
        """Return when the hold began. Another kind of break after failed runs begins a new one."""
        held, record, now = self._previous.held.get(part), self._previous.record, self._run.now
        if not (held and record):
            return now
        is_other = not {one.kind for one in found} <= {one.kind for one in held.found}
        has_failed = record.failures or part in record.failing
        is_over = now >= self._seed.hold_ends(part, held.since)
        return now if is_other and has_failed and is_over else min(held.since, now)

    def _beside_the_sound_one(
        self, part: str, answer: Fetched, new: "Release", found: list[Finding]
    ) -> tuple[list[Finding], list[Finding]]:
        """Return the new findings that are not the mending of an open one, and those still open."""
        findings, sound = answer.outline.findings, answer.outline.sound
        if not (findings and sound):
            return found, []
        were = {one.kind for one in findings.found}
        version = self._run.stored.readable(sound.version) if sound.version else None
        if self._seed.keep_data and version is None:  # nothing shows whether it is whole again
            return [one for one in found if one.kind not in were], findings.found
        kept = version.contents().answers.get(part) if version else None
        against = self._comparison(
            part, self._release(part, sound.profile, kept, new), new
        ).findings
        if were - (are := {one.kind for one in against}):
            found = [one for one in found if one.kind in are or one.kind == "older"]
        return found, [one for one in against if one.kind in were]

    def _served_answer(self, part: str) -> KeptAnswer | None:
        """Return it from the served version; or from the stored copy, if that is no version."""
        seed, previous = self._seed, self._previous
        contents = self._run.served_contents if seed.keep_data else None
        if contents is None and seed.keep_data and previous.is_kept and previous.envelope:
            copies = previous.copies() if keeps_part_copies(seed) else None
            contents = Contents.of_copy(previous.envelope.payload, seed.parts, copies)
        return contents.answers.get(part) if contents else None

    def _may_hold(self, part: str) -> bool:
        """Return whether there is a copy of ours to go on serving."""
        previous = self._run.previous
        if not (self._seed.keep_data and previous.is_renewable):
            return False
        return part == WHOLE or part in (previous.copies() or {})

    def _served_profile(self, part: str) -> Profile:
        """An answer that was published without a profile has left its count and its newest date."""
        assert self._before
        earlier = self._previous.outline_of(part)
        newest = self._before.label_of(part or None)
        return earlier.profile or Profile(earlier.records or 0, newest=newest)

    def _served_as_sound(self, part: str) -> Sound:
        assert self._before
        digest = self._before.digests.get(part, "")
        return Sound(self._served_profile(part), self._run.pointers.served, digest)

    def _comparison(self, part: str, old: "Release", new: "Release") -> "Comparison":
        from bestbefore.data.findings import Comparison

        habits = self._previous.outline_of(part).habits or Habits()
        comparison = Comparison(old, new, habits, self._seed.tolerate, self._run.now)
        comparison.findings = [Finding(f.kind, one_line(f.message)) for f in comparison.findings]
        return comparison

    def _new_release(
        self, part: str, answer: Fetched, payloads: Payloads, served: KeptAnswer | None
    ) -> "Release":
        from bestbefore.data.findings import Release

        seed, profile, content = self._seed, answer.outline.profile, answer.content
        assert profile
        assert content
        release = Release(profile, columns=list(map(one_line, content.column_names())))
        if not seed.keep_data:
            return release
        is_redacted = served and served.files and served.json and not seed.is_wide
        if profile.is_transformed or is_redacted:  # then only their stored forms are alike
            copy = self._run.merge.copies.get(part)
            stored = KeptAnswer(bytes(copy.data) if copy else payloads.data)
            return release._replace(table=self._table(recall.rows_of(seed, stored, part)))
        text = answer.files[0].content if content.table and len(answer.files) == 1 else b""
        return release._replace(table=self._table_of(part, answer, payloads), text=text)

    def _release(
        self, part: str, profile: Profile, kept: KeptAnswer | None, new: "Release"
    ) -> "Release":
        """Return an earlier answer; without rows, if it has none that are like the new one's."""
        from bestbefore.data.findings import Release

        is_transformed = new.profile.is_transformed
        if kept is None or profile.is_transformed != is_transformed:
            return Release(profile)
        if self._seed.is_wide and not (kept.files or is_transformed):  # its lines are no rows
            return Release(profile)
        try:
            table = self._table(recall.rows_of(self._seed, kept, part))
        except FetchError:  # of which the count of the changes warns
            return Release(profile)
        return Release(profile, table, kept.files[0].content if len(kept.files) == 1 else b"")

    def _table_of(self, part: str, answer: Fetched, payloads: Payloads) -> "SeriesTable | None":
        if part not in self._tables:
            if answer.content:
                rows = answer.content.rows(part)
            else:
                copy = self._run.merge.copies.get(part)
                encoded = (
                    bytes(copy.data)
                    if copy
                    else self._run.secrets.encode(storable(payloads.public))
                )
                rows = recall.rows_of(self._seed, KeptAnswer(encoded), part)
            self._tables[part] = self._table(rows)
        return self._tables[part]

    def _table(self, rows: "Rows | None") -> "SeriesTable | None":
        from bestbefore.data.series import RowSettings, SeriesTable
        from bestbefore.data.spellings import as_figure

        seed = self._seed
        missing = set(map(as_figure, seed.missing))
        settings = RowSettings(seed.date_parser, recall.row_key_of(seed), missing, self._day_first)
        return SeriesTable(rows, settings) if rows and rows.count and rows.columns else None

    @contextmanager
    def _despite_errors(self, outline: Outline, problem: str) -> Iterator[None]:
        """A failure to judge an answer does not keep it out, and becomes a warning."""
        try:
            yield
        except (AnotherShape, StoreError):
            raise
        except Exception as error:
            log, warning = SeedLog(self._seed.name), one_line(f"{problem}: {describe(error)}")
            log.warning("%s", warning)
            log.debug_traceback(error)
            outline.warnings = [*outline.warnings, warning]
