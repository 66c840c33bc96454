"""How seeds fit together: the graph that `depends_on` draws, and the keys that each owns.

Nothing here recurses, so a chain may be of any length.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from bestbefore.errors import ConfigError, nearest
from bestbefore.model.seed import Seed, seed_with

_MOST_NAMES_IN_A_CYCLE = 8  # that its error shows


def inputs_first(seeds: Iterable[Seed], by_name: Mapping[str, Seed]) -> list[Seed]:
    """Return these seeds and all that they derive from, each once, and after its inputs.

    An input is looked up in `by_name`, and then among those that its dependent knows. Raises
    ConfigError for a cycle or an unknown name.
    """
    ordered: dict[str, Seed] = {}
    for start in seeds:
        if start.name in ordered:
            continue
        path = [(start, iter(start.depends_on))]
        on_path = {start.name}
        while path:
            seed, names = path[-1]
            name = next((name for name in names if name not in ordered), None)
            if name is None:
                ordered[seed.name] = seed
                on_path.remove(seed.name)
                path.pop()
            elif name in on_path:
                raise _cycle_error([step.name for step, _ in path], name)
            elif found := by_name.get(name) or seed.known_inputs.get(name):
                path.append((found, iter(found.depends_on)))
                on_path.add(name)
            else:
                problem = f"there is no seed {name!r}; {nearest(name, by_name)}"
                raise ConfigError(problem, seed=seed.name, setting="depends_on")
    return list(ordered.values())


def _cycle_error(path: list[str], repeated: str) -> ConfigError:
    cycle = path[path.index(repeated) :]
    if len(cycle) > _MOST_NAMES_IN_A_CYCLE:
        cycle[_MOST_NAMES_IN_A_CYCLE - 1 : -1] = ["..."]
    problem = f"it is part of a cycle ({' -> '.join([*cycle, repeated])}); remove one of these"
    return ConfigError(problem, seed=repeated, setting="depends_on")


def linked(seeds: list[Seed]) -> list[Seed]:
    """Return a file's seeds, with each dependent replaced by a copy that knows its inputs."""
    dependents = [seed for seed in seeds if seed.depends_on]
    if not dependents:
        return seeds
    by_name = {seed.name: seed for seed in seeds}
    for seed in inputs_first(dependents, by_name):
        if unlisted := [name for name in seed.depends_on if name not in by_name]:
            problem = f"its input {unlisted[0]!r} is not in the file or project; add it"
            raise ConfigError(problem, seed=seed.name, setting="depends_on")
        if seed.depends_on:
            origin = seed.origin._replace(inputs=tuple(by_name[n] for n in seed.depends_on))
            by_name[seed.name] = seed_with(origin, seed.name, seed.changed({}))
    return list(by_name.values())


def dependents_by_input(seeds: Iterable[Seed]) -> dict[str, list[Seed]]:
    """Return, by the name of each input, those of these seeds that depend on it directly."""
    dependents = defaultdict(list)
    for seed in seeds:
        for name in seed.depends_on:
            dependents[name].append(seed)
    return dict(dependents)


def with_dependents(names: Iterable[str], seeds: Iterable[Seed]) -> set[str]:
    """Return these names, and those of the `seeds` that derive from them at any remove."""
    dependents, found = dependents_by_input(seeds), set(names)
    unvisited = list(found)
    while unvisited:
        for seed in dependents.get(unvisited.pop(), ()):
            if seed.name not in found:
                found.add(seed.name)
                unvisited.append(seed.name)
    return found


def checked_together(seeds: list[Seed]) -> list[Seed]:
    """Return the seeds, each knowing its inputs. Raises ConfigError if they do not fit together."""
    refuse_namesakes(seeds)
    _check_owners(seeds)
    if any(seed.was for seed in seeds):
        _check_former_names(seeds)
    return linked(seeds)


def refuse_namesakes(seeds: Iterable[Seed]) -> None:
    for name, count in Counter(seed.name for seed in seeds).most_common(1):
        if count > 1:
            raise ConfigError("two seeds have this name; rename one", seed=name)


def _check_former_names(seeds: list[Seed]) -> None:
    """Raise ConfigError if a seed's `was` would take another seed's past."""
    owners = {seed.name: seed.name for seed in seeds}
    writers = {key: s.name for s in seeds if not s.watched for key in (s.key, s.meta_key)}
    for seed in seeds:
        if not seed.was:
            continue
        former = seed.former()
        users = [owners.setdefault(former.name, seed.name)]
        if not seed.watched:
            users += [writers.get(key, seed.name) for key in (former.key, former.meta_key)]
        for user in users:
            if user != seed.name:
                problem = f"what is stored for {seed.was!r} belongs to {user!r}; remove `was`"
                raise ConfigError(problem, seed=seed.name, setting="was")


def _check_owners(seeds: list[Seed]) -> None:
    """Raise ConfigError if two seeds would write the same key."""
    owners: dict[str, str] = {}
    for seed in seeds:
        if seed.watched:
            continue
        for setting, key in (("key", seed.key), ("meta_key", seed.meta_key)):
            if (owner := owners.setdefault(key, seed.name)) != seed.name:
                problem = f"{owner!r} writes {key!r} too; give one of them another {setting}"
                raise ConfigError(problem, seed=seed.name, setting=setting)
