"""The findings that count at one moment, and the words for them."""

import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from bestbefore.data.profile import Finding
from bestbefore.dates.moments import iso
from bestbefore.dates.words import clipped, counted
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import ShownFinding
from bestbefore.verdict.mutes import join_part
from bestbefore.verdict.records import Findings, RunRecord

_PARTS_IN_A_REASON = 3


class BrokenRelease(NamedTuple):
    """One part's findings, or those of the whole. `held_until` is None if it is being served."""

    part: str
    findings: Findings
    held_until: int | None

    def accept_command(self, seed: Seed) -> str:
        version = f" --version {self.findings.version}" if self.findings.version else ""
        return f"bestbefore accept {shlex.quote(join_part(seed.name, self.part or None))}{version}"

    def sentence(self, seed: Seed, now: int) -> str:
        of_part, number = f" of {clipped(self.part)}" if self.part else "", self.findings.version
        what = f"The served release{of_part} looks broken"
        if self.held_until:
            which = f"Version {number}" if number else "A release"
            until = iso(self.held_until) if self.held_until > now else "the next good run"
            what = f"{which}{of_part} looks broken, and is held until {until}"
        advice = f"If it is right, run `{self.accept_command(seed)}`."
        return f"{what}: {in_words(self.findings.found)}. {advice}"


def broken_releases(seed: Seed, record: RunRecord | None, now: int) -> list[BrokenRelease]:
    """Return those that are held, and then those that are served, less what the seed tolerates."""
    if not (record and (record.held or record.open)):
        return []
    held = [(part, one, seed.hold_ends(part, one.since)) for part, one in record.held.items()]
    served = [
        (part, replace(one, version=record.served), None)
        for part, one in record.open.items()
        if now < one.until
    ]
    return [
        BrokenRelease(part, replace(findings, found=found), until)
        for part, findings, until in (*held, *served)
        if (found := [one for one in findings.found if one.kind not in seed.tolerate])
    ]


def sentences_for(seed: Seed, releases: list[BrokenRelease], now: int) -> str:
    sentences = [one.sentence(seed, now) for one in releases[:_PARTS_IN_A_REASON]]
    if others := len(releases) - len(sentences):
        sentences.append(f"There are findings in {counted(others, 'other part')}.")
    return " ".join(sentences)


def shown_findings(releases: Iterable[BrokenRelease]) -> list[ShownFinding]:
    """Return the findings, each kind once for a part."""
    found: dict[tuple[str, str], ShownFinding] = {}
    for part, findings, _ in releases:
        for one in findings.found:
            found.setdefault((part, one.kind), ShownFinding(one.kind, one.message, part or None))
    return list(found.values())


def of_a_version(by_part: Mapping[str, Findings | None]) -> list[Finding]:
    """Return the findings of several parts as one list, in which each names its part."""
    return [
        Finding(one.kind, f"in {clipped(part)}, {one.message}") if part else one
        for part, findings in by_part.items()
        for one in (findings.found if findings else ())
    ]


def in_words(findings: Iterable[Finding]) -> str:
    return "; ".join(one.message for one in findings)
