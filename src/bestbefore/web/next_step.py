"""What the person on call should do about a seed. It goes by the cause and the stored failure."""

from collections import defaultdict
from typing import NamedTuple

from bestbefore.dates.moments import iso
from bestbefore.dates.words import clipped, listed
from bestbefore.model.seed import Seed
from bestbefore.verdict.broken_releases import BrokenRelease, broken_releases
from bestbefore.verdict.check import Check, parts_worst_first
from bestbefore.verdict.judge import Facts
from bestbefore.verdict.records import Failure, RunRecord


class NextStep(NamedTuple):
    """Advice in a sentence or two, and a command that helps with it, if there is one."""

    advice: str
    command: str = ""
    parts: str = ""  # those that it is about, as a list in words


def next_steps(seed: Seed, check: Check, facts: Facts, now: int) -> list[NextStep]:
    """Return a step for each of a seed's problems, that of its cause first; none if all is well."""
    if check.is_first_run:
        return []
    record, broken = facts.record, broken_releases(seed, facts.record, now)
    steps = [_for_findings(seed, broken[0])] if broken else []
    failures = [] if seed.watched else _for_failures(seed, check, facts, now)
    if check.cause == "publisher":
        works = not (record and (record.failures or record.failing))
        opening = "The job works, and the" if works else "The"
        steps += _for_the_publisher(seed, check, opening, has_findings=bool(broken))
    elif step := _for_our_fault(seed, check, facts, bool(failures)):
        steps = [step, *steps]
    else:
        steps = [*failures, *steps]
    return list(dict.fromkeys([*steps, *failures]))


def _for_our_fault(seed: Seed, check: Check, facts: Facts, is_failing: bool) -> NextStep | None:
    """Return the step for a cause on our side; None if there is none, or a failure explains it."""
    if check.cause == "upstream":
        return NextStep("Start with the root cause. This seed stays stale until its inputs are ok.")
    if check.cause == "store":
        return _for_the_store(seed, facts)
    if check.due_at is None and check.status == "STALE_CONTENT":
        return NextStep(
            "No deadline is known, so nothing says whether the content is late. Add later moments"
            " to `due`, or correct the address or the `match` of its calendar."
        )
    if check.cause is None:
        return None
    if seed.watched:
        return _for_another_program(check)
    if check.cause == "job":
        return _for_our_job(seed, facts.record)
    if facts.record and facts.record.last.is_withdrawn:
        return NextStep(
            "It was rolled back to a copy that is past its budget. That clears when a run"
            " publishes other content; run it once the source is mended.",
            f"bestbefore run {seed.name}",
        )
    if is_failing:
        return None
    if facts.record and facts.record.doubts:
        return NextStep(
            "The newest items may be in what was not read, so the publisher may not be late."
            " Check the seed's paging and `date` against the source."
        )
    return NextStep("Run it now, and read what the run says.", f"bestbefore run {seed.name} -v")


def _for_failures(seed: Seed, check: Check, facts: Facts, now: int) -> list[NextStep]:
    """Return the step for a last run that failed; or else one for each way in which parts do."""
    if (record := facts.record) is None:
        return []
    if record.failures:
        failure = record.last.failure
        return [_for_a_failure(seed, failure, facts, now)] if failure else []
    parts: defaultdict[NextStep, list[str]] = defaultdict(list)
    for name in parts_worst_first(check, [n for n in record.failing if n in (check.parts or {})]):
        if failure := record.failing[name].failure:
            parts[_for_a_failure(seed, failure, facts, now)].append(clipped(name))
    return [step._replace(parts=listed(names)) for step, names in parts.items()]


def _for_the_store(seed: Seed, facts: Facts) -> NextStep:
    if facts.garbled and seed.watched:
        return NextStep("What its job stored cannot be read. Have that job write it again.")
    if facts.garbled:
        advice = "The stored copy is damaged. Run it now: a good run replaces the copy."
        return NextStep(advice, f"bestbefore run {seed.name}")
    return NextStep(
        "Look at the store, not the source: is it up, has it room, and may we read and write"
        " this seed's keys?"
    )


def _for_findings(seed: Seed, broken: BrokenRelease) -> NextStep:
    publisher, number = seed.publisher_name or "the publisher", broken.findings.version
    accept = f"If it is right, run `{broken.accept_command(seed)}`"
    look = f"bestbefore versions {seed.name}"
    if broken.held_until and number:
        look = f"bestbefore changes {seed.name} --to {number}"
    if broken.held_until:
        return NextStep(
            f"Readers still get the last good copy. Look at what would change. {accept}; if not,"
            f" tell {publisher}. A mended release ends this by itself.",
            look,
        )
    undo = ", or roll back" if seed.keep_data else ""
    return NextStep(
        f"The release that looks broken is in use. {accept}; if not, tell {publisher}{undo}."
        " If such releases are normal here, set `tolerate`.",
        look if seed.keep_data else "",
    )


def _for_the_publisher(seed: Seed, check: Check, the: str, *, has_findings: bool) -> list[NextStep]:
    """Return a step for each thing that is wrong with the content. `the` opens a sentence."""
    publisher, advice = seed.publisher_name or "the publisher", []
    if check.records and check.records < (seed.min_records or 0):
        advice.append(
            f"The source gives too few records. Ask {publisher} what is missing; if this is its"
            " new size, lower `min_records`."
        )
    if isinstance(check.late_min, int):
        advice.append(
            f"{the} release has not come. Ask {publisher} when it will, and mute until then. If"
            " the timetable has changed, change `due`."
        )
    if (check.unchanged_min or 0) > (check.max_unchanged_min or 0):
        advice.append(
            f"{the} figures only repeat. Ask {publisher} whether they are still measured. If they"
            " may rest this long, raise `max_unchanged`."
        )
    if isinstance(check.ahead_min, int) and check.ahead_min < (check.min_ahead_min or 0):
        advice.append(
            f"{the} data is running out. Ask {publisher} for what comes next, or see whether it"
            " has moved. If it always comes this late, lower `min_ahead`."
        )
    if check.max_content_age_min and check.content_age_min is None and check.records:
        advice.append(
            "No item has a usable date. See whether the source has renamed or respelled its"
            " dates, and correct `date` or `date_format`."
        )
    steps = list(map(NextStep, advice))
    if check.stale_parts or not (
        advice or check.held_version or (has_findings and check.status != "STALE_CONTENT")
    ):
        what = "stale parts have" if check.stale_parts else "source has"
        has_budget = seed.max_content_age or seed.max_silence or seed.max_part_age
        is_ours_to_set = has_budget and not (seed.declares_budgets and check.stale_parts)
        more = " If this pace is normal, raise the budget." if is_ours_to_set else ""
        steps.append(
            NextStep(
                f"{the} {what} nothing newer. See whether the data has moved, or ask {publisher},"
                f" and mute while you wait.{more}",
                f"bestbefore suggest {seed.name}" if is_ours_to_set else "",
            )
        )
    return steps


def _for_another_program(check: Check) -> NextStep:
    if check.status == "SEED_ERROR":
        return NextStep(
            "Another program runs this job, and it reported an error. Read that program's log,"
            " and run it again: its next good run clears this."
        )
    if check.cause == "job":
        return NextStep(
            "Another program runs this job, and it has not been heard from. Check that it is"
            " scheduled, and that it writes to this store or reports to this server."
        )
    if check.status == "STALE_CONTENT":
        return NextStep("Have its job send `newestItemAt`, or remove the budget that needs it.")
    return NextStep("Another program runs this job. Read its log to see why so little came.")


def _for_our_job(seed: Seed, record: RunRecord | None) -> NextStep:
    state = "No run has finished yet" if record is None else "A run is overdue"
    return NextStep(
        f"{state}. Run it now, and check that `serve`, a worker or a cron line with `run --due`"
        " is running against this store.",
        f"bestbefore run {seed.name}",
    )


def _for_a_failure(seed: Seed, failure: Failure, facts: Facts, now: int) -> NextStep:
    run, look = f"bestbefore run {seed.name} -v", f"bestbefore get {seed.name} --rejected"
    if failure.kind == "store":
        return _for_the_store(seed, facts)
    if failure.kind == "rejected":
        return NextStep(
            "The answer was refused. Read it below: if it is right, accept it, and loosen any"
            " guard that the error names; if not, tell the publisher, and mute until it is mended.",
            look,
        )
    if failure.kind == "config":
        return NextStep("A setting is wrong, and waiting will not help. Do as the error says.", run)
    if failure.kind == "bug":
        return NextStep("The seed's code raised an error. Run it by hand for the traceback.", run)
    if failure.status in (401, 403):
        return NextStep("The source refuses us. Renew the credential, or check `headers`.", run)
    if failure.status in (404, 410):
        return NextStep("The address is gone. Find where the data moved, and change the seed.", run)
    if failure.retry_after and facts.record:
        until = facts.record.last.at + facts.record.last.duration_ms + failure.retry_after
        if until > now:
            return NextStep(f"The source asked us to wait until {iso(until)}. Runs resume then.")
    if failure.status == 429:
        return NextStep("The source limits our requests. Raise `every` or `request_interval`.")
    if failure.kind == "unreachable":
        return NextStep(
            "The source gave no answer in time. Try it from this machine: if it answers, check"
            " `proxy` and `timeout`; if not, it is down, and runs keep trying.",
            run,
        )
    if failure.status and failure.status >= 500:
        return NextStep("The source's server fails. Runs keep trying; if it lasts, tell its owner.")
    advice = "What came cannot be used. Read the error, and see whether the source has changed."
    return NextStep(advice, run)
