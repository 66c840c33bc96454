"""The mistakes that show only between seeds."""

from bestbefore.core.graph import linked
from bestbefore.core.seed import Seed
from bestbefore.errors import ConfigError


def checked_together(seeds: list[Seed]) -> list[Seed]:
    """Return the seeds, each knowing its inputs. Raises ConfigError if they do not fit together."""
    _check_owners(seeds)
    if any(seed.was for seed in seeds):
        _check_former_names(seeds)
    return linked(seeds)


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
