"""A project of one seed, whose answers a test writes to a file."""

import json

from bestbefore import Project, Seed
from bestbefore.project import Wanted
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Lease, PutVersion


class Source:
    """A project with one seed, `it`, whose source is a file."""

    def __init__(self, path, store, clock, kind, settings):
        self.path, self.store, self.clock = path, store, clock
        self.use(Seed("it", **{kind: path}, **settings))

    def use(self, seed):
        self.seed, self.project = seed, Project([seed], self.store, clock=self.clock)

    def __getattr__(self, name):
        return lambda *arguments, **options: getattr(self.project, name)(
            "it", *arguments, **options
        )

    def send(self, *answers):
        """Run on each answer, ten minutes apart, and return the last result."""
        for answer in answers:
            text = json.dumps(answer) if isinstance(answer, list | dict) else answer
            self.path.write_bytes(text.encode() if isinstance(text, str) else text)
            self.clock.advance(minutes=10)
            result = self.project.run("it")
        return result

    def states(self):
        return {one.version: one.state for one in self.project.versions("it")}

    def data(self, **which):
        return self.project.get("it", "never", "ignore", **which).data

    def file(self, number=None):
        (file,) = self.project.files("it", Wanted(number))
        return file.content

    def damage(self, number, change):
        """Put what `change` makes of a version's stored content in its place."""
        key, lease = own_key(self.seed, "versions"), Lease("test-lock", "test", 60_000)
        rows, contents = self.store.versions(key, [number], lists_all=False)
        self.store.acquire(lease)
        assert self.store.commit(lease, [PutVersion(key, rows[number], change(contents[number]))])

    def counts(self, *ends):
        found = self.project.changes("it", *ends)
        return found.added, found.removed, found.revised
