"""The main file and the teams' files that it includes: what each declares, and how they fit."""

import glob
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from bestbefore.config.alerting import read_targets, read_windows
from bestbefore.config.file import FilesRead, in_file, parse_toml, read_file
from bestbefore.config.imports import Imported, read_imports
from bestbefore.config.seeds import (
    SECTION_SETTINGS,
    SEED_HINTS,
    TOP_SETTINGS,
    SeedReader,
    laid_over,
    seed_tables,
)
from bestbefore.errors import ConfigError
from bestbefore.model import declaration as valid
from bestbefore.model.alerting import Maintenance, Target
from bestbefore.model.graph import checked_together
from bestbefore.model.kinds import KINDS, refuse_unknown
from bestbefore.model.seed import Seed
from bestbefore.runtime.secrets import Secrets

_LIKELY_A_TYPO = 0.9  # how alike two names are, from 0 to 1
_LABELS = {"owner", "description", "runbook", "publisher", "tags"}  # which alone make no seed


@dataclass(frozen=True)
class Section:
    """One file's share of a configuration. `file` is None where errors need not name it."""

    file: Path | None
    seeds: list[Seed]  # which do not know their inputs yet
    targets: list[Target]
    windows: list[Maintenance]
    warnings: list[str]


def read_section(
    document: dict[str, Any], reader: SeedReader, watch: FilesRead, file: Path | None, scope: str
) -> Section:
    """Return what a file declares. `scope` keeps its targets' ids apart from other files'."""
    imported = read_imports(document.get("import", []), reader.folder, reader.secrets, watch)
    own = seed_tables(document.get("seeds", {}))
    tables = imported.tables | own
    for name in own.keys() & imported.tables.keys():
        tables[name] = laid_over(imported.tables[name], own[name])
    seeds = reader.each(tables, document.get("defaults", {}))
    targets = [replace(t, file=file) for t in read_targets(document.get("alerts", []), scope)]
    windows = read_windows(document.get("maintenance", []))
    return Section(file, seeds, targets, windows, imported.warnings + _near_misses(own, imported))


def _near_misses(own: dict[str, dict[str, Any]], imported: Imported) -> list[str]:
    """Return a warning for each table that seems meant for an imported seed, but names none."""
    warnings = []
    for name, table in own.items():
        if not imported.tables or name in imported.tables:
            continue
        if table.keys() & {"use", "key", *KINDS}:
            continue
        close = get_close_matches(name, imported.tables, n=1, cutoff=_LIKELY_A_TYPO)
        if close or table.keys() <= _LABELS:
            hint = f"; is {close[0]!r} meant?" if close else ""
            warnings.append(f"no import has {name!r}, so it is only watched{hint}")
    return warnings


def seeds_of(sections: Iterable[Section]) -> list[Seed]:
    """Return all the files' seeds, knowing their inputs. Raises ConfigError if they clash."""
    seeds: list[Seed] = []
    files: dict[str | None, Path | None] = {}
    for section in sections:
        for seed in section.seeds:
            if seed.name in files:
                problem = f"{files[seed.name]} has it too; rename one, or give an import a `prefix`"
                raise in_file(ConfigError(problem, seed=seed.name), section.file)
            files[seed.name] = section.file
        seeds += section.seeds
    try:
        return checked_together(seeds)
    except ConfigError as error:
        raise in_file(error, files.get(error.seed)) from None


def sections_that_fit(
    wanted: dict[Path, Section], in_force: dict[Path, Section]
) -> tuple[dict[Path, Section], dict[Path, ConfigError]]:
    """Return `in_force` with each file's change that fits, and why the others' do not."""
    taken, waiting = in_force, list(wanted | in_force)

    def clash(paths: list[Path]) -> ConfigError | None:
        """Take these files' changes and return None, or return why they do not fit."""
        nonlocal taken
        trial = {path: section for path, section in taken.items() if path not in paths}
        # They come last, so that a clash is told as theirs.
        trial |= {path: wanted[path] for path in paths if path in wanted}
        try:
            seeds_of(trial.values())
        except ConfigError as error:
            return error
        taken = trial
        return None

    while True:  # one change may make room for another, as when a seed moves between files
        refused = {path: error for path in waiting if (error := clash([path]))}
        if len(refused) == len(waiting):
            break
        waiting = list(refused)
    for culprit in waiting:  # the others may fit only together, as when an input is renamed
        if clash([path for path in waiting if path != culprit]) is None:
            refused = {culprit: refused[culprit]}
            break
    return {path: taken[path] for path in wanted | in_force if path in taken}, refused


class InForce(NamedTuple):
    """What a server has, which at its start is nothing.

    `check_target`, if alerts are to be sent, raises ConfigError for one that cannot be sent to.
    """

    sections: dict[Path, Section]
    check_target: Callable[[Target, Secrets], object] | None = None


@dataclass
class Fleet:
    sections: dict[Path, Section] = field(default_factory=dict)  # the main file's first
    seeds: list[Seed] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    held_back: dict[Path, ConfigError] = field(default_factory=dict)


def read_fleet(
    main: Path,
    document: dict[str, Any],
    reader: SeedReader,
    watch: FilesRead,
    in_force: InForce | None,
) -> Fleet:
    """Return what the main file and its includes declare; `Config` says how it fails."""
    fleet = Fleet()
    named = main if "include" in document else None
    try:
        fleet.sections[main] = read_section(document, reader, watch, named, scope="")
        paths, fleet.warnings = _included_paths(document.get("include", []), main, reader, watch)
    except ConfigError as error:
        raise in_file(error, named) from error.__cause__
    for path in paths:
        try:
            section = _read_included(path, reader, watch)
            if in_force and in_force.check_target:
                for target in section.targets:
                    in_force.check_target(target, reader.secrets)
            fleet.sections[path] = section
        except ConfigError as error:
            if in_force is None:
                raise
            fleet.held_back[path] = error
            if path in in_force.sections:
                fleet.sections[path] = in_force.sections[path]
    if fleet.held_back.keys() - fleet.sections.keys():
        fleet.sections = _without_unknown_inputs(fleet.sections)
    try:
        fleet.seeds = seeds_of(fleet.sections.values())
    except ConfigError:
        if in_force is None:
            raise
        fleet.sections, refused = sections_that_fit(fleet.sections, in_force.sections)
        if main in refused:
            raise refused[main] from None
        fleet.held_back |= refused
        fleet.seeds = seeds_of(fleet.sections.values())
    fleet.warnings += [w for section in fleet.sections.values() for w in section.warnings]
    return fleet


def _included_paths(
    value: object, main: Path, reader: SeedReader, watch: FilesRead
) -> tuple[list[Path], list[str]]:
    """Return each included file once, and a warning for each glob that matches none."""
    try:
        patterns = {text: reader.secrets.expand(text) for text in valid.texts(value)}
    except ConfigError as error:
        raise error.of(None, "include") from None
    paths, warnings = {os.path.realpath(main): main}, []
    for written, expanded in patterns.items():
        pattern = os.path.expanduser(expanded)
        is_glob = glob.escape(pattern) != pattern
        found = watch.matches(main.parent, pattern) if is_glob else [main.parent / pattern]
        if not found:
            warnings.append(f"include: no file matches {written!r}")
        for path in found:
            paths.setdefault(os.path.realpath(path), path)
    return list(paths.values())[1:], warnings


def _read_included(path: Path, main_reader: SeedReader, watch: FilesRead) -> Section:
    if not os.path.exists(watch.file(path)):
        raise ConfigError(f"there is no {path}; correct it, or remove it", setting="include")
    if not (text := read_file(path)).strip():  # as a failed save or a full disk leaves it
        raise ConfigError(f"{path} is empty; restore it, delete it, or put a comment in it")
    document = parse_toml(text, path)
    reader = replace(main_reader, folder=path.absolute().parent)
    scope = scope_of(path, main_reader.folder)
    try:
        hints = SEED_HINTS | dict.fromkeys(TOP_SETTINGS, "it belongs in the main file")
        refuse_unknown(document, SECTION_SETTINGS, None, hints)
        return read_section(document, reader, watch, path, scope)
    except ConfigError as error:
        raise in_file(error, path) from error.__cause__


def scope_of(included: Path, main_folder: Path) -> str:
    return Path(os.path.relpath(included, main_folder)).as_posix()


def _without_unknown_inputs(sections: dict[Path, Section]) -> dict[Path, Section]:
    """Return the sections, less the inputs that may be in a file that could not be read."""
    names = {seed.name for section in sections.values() for seed in section.seeds}

    def trimmed(seed: Seed) -> Seed:
        known = [name for name in seed.depends_on if name in names]
        return seed if len(known) == len(seed.depends_on) else seed.replace(depends_on=known)

    return {path: replace(one, seeds=[*map(trimmed, one.seeds)]) for path, one in sections.items()}
