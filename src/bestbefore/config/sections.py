"""What each file declares, and the checks that span files."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from bestbefore.config.alerting import read_targets, read_windows
from bestbefore.config.file import FilesRead, in_file
from bestbefore.config.imports import Imported, read_imports
from bestbefore.config.seeds import SeedReader, laid_over, seed_tables
from bestbefore.errors import ConfigError
from bestbefore.model.alerting import Maintenance, Target
from bestbefore.model.graph import checked_together
from bestbefore.model.kinds import KINDS
from bestbefore.model.seed import Seed

SECTION_SETTINGS = ("seeds", "defaults", "import", "alerts", "maintenance")
_LIKELY_A_TYPO = 0.9  # how alike two names are, from 0 to 1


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
        for close in get_close_matches(name, imported.tables, n=1, cutoff=_LIKELY_A_TYPO):
            warnings.append(f"no import has {name!r}, so it is only watched; is {close!r} meant?")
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
