"""A Redis keyspace as a store, whether it is reached over Redis's own protocol or over REST.

Reading takes plain commands, which every proxy allows. Writing takes a script, which is the only
way to check the lease and write in one atomic step.

A seed's versions are two hashes by number: their rows as JSON, and their contents in base64, since
REST carries only text.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from bestbefore.errors import ReadOnlyStore, StoreError, StoreFull
from bestbefore.runtime.retry import Transient
from bestbefore.store.keys import FORMAT_KEY, MIGRATION_LOCK, OWN_PREFIX, VERSIONS_PREFIX
from bestbefore.store.protocol import (
    EDGE_BYTES,
    FORMAT,
    LARGE_BYTES,
    LIST_SIZE,
    MIGRATING,
    OLDER_FORMATS,
    Append,
    Drop,
    DropVersion,
    ExpireWith,
    Keep,
    Large,
    Lease,
    Listed,
    Move,
    OlderFormat,
    Peeked,
    Put,
    PutVersion,
    SetFormat,
    Size,
    Splice,
    Unreadable,
    Value,
    VersionRows,
    Write,
    newer_format,
)
from bestbefore.verdict.records import Version

Command = Sequence[str | bytes | int]
T = TypeVar("T")

_decode_version = msgspec.json.Decoder(Version).decode
_CONTENTS_PREFIX = "bestbefore:contents:"
_KEYS_AT_ONCE = 1000  # so that no one command holds the server up
_TRANSIENT_ERRORS = ("LOADING", "BUSY", "TRYAGAIN", "MASTERDOWN", "CLUSTERDOWN")
_FULL = re.compile(r"maxmemory|capacity quota exceeded")  # as Redis and Upstash say it

# The length of each key; -1 where there is none to be had, as for a list.
_LENGTHS = """
local lengths = {}
for i, key in ipairs(KEYS) do
    local length = redis.pcall('STRLEN', key)
    lengths[i] = type(length) == 'number' and length or -1
end
return lengths
"""
# The other scripts are given the format key, the lease's key, and then the keys that they work on.
_GUARD = f"""
local format = redis.call('GET', KEYS[1])
local is_migration = KEYS[2] == '{MIGRATION_LOCK}' and (format == '1' or format == '{MIGRATING}')
if format and format ~= '{FORMAT}' and not is_migration then return {{'format', format}} end
local holder = redis.call('GET', KEYS[2])
"""
_ACQUIRE = f"""{_GUARD}
if holder and holder ~= ARGV[1] then return {{'busy'}} end
-- A full Redis lets a script go on once it has written, and room is made only under a lease.
redis.call('DEL', KEYS[2])
redis.call('SET', KEYS[2], ARGV[1], 'PX', ARGV[2])
local found = {{'ours'}}
for i = 3, #KEYS do
  local size = i > 2 + tonumber(ARGV[3]) and redis.pcall('STRLEN', KEYS[i])
  if type(size) == 'number' and size > {LARGE_BYTES} then
    found[i - 1] = {{size, redis.call('GETRANGE', KEYS[i], 0, {EDGE_BYTES - 1})}}
    found[i - 1][3] = redis.call('GETRANGE', KEYS[i], -{EDGE_BYTES}, -1)
  else
    local value = redis.pcall('GET', KEYS[i])
    if type(value) == 'table' then found[i - 1] = {{value.err}} else found[i - 1] = value or 0 end
  end
end
return found
"""
_WRITE = f"""{_GUARD}
if holder ~= ARGV[1] then return {{'busy'}} end
-- A script that fails half way is not undone, so ask first whether the ACL allows all of it.
-- Redis 7 can say. It wants each command with as many arguments as it takes.
local needs = {{
  put = {{{{'SET', 0}}}}, drop = {{{{'DEL'}}}}, move = {{{{'EXISTS'}}, {{'RENAME', KEYS[2]}}}},
  keep = {{{{'PERSIST'}}, {{'PTTL'}}, {{'PEXPIRE', 0}}}},
  expire = {{{{'PERSIST'}}, {{'PTTL'}}, {{'PEXPIRE', 0}}}},
  append = {{{{'RPUSH', 0}}, {{'LTRIM', 0, 0}}}},
  hset = {{{{'HSET', 0, 0}}}}, hdel = {{{{'HDEL', 0}}}},
  splice = {{{{'STRLEN'}}, {{'SETRANGE', 0, 0}}, {{'GETRANGE', 0, 0}}, {{'SET', 0}}}},
}}
for i = 2, redis.acl_check_cmd and #ARGV or 0, 3 do
  for _, command in ipairs(needs[ARGV[i]] or {{}}) do
    if not redis.acl_check_cmd(command[1], KEYS[2], unpack(command, 2)) then
      return {{err = 'NOPERM this user may not run ' .. command[1]}}
    end
  end
  needs[ARGV[i]] = nil
end
if not format then redis.call('SET', KEYS[1], '{FORMAT}') end
for i = 3, (#ARGV - 1) / 3 + 2 do
  local key, verb, value, number = KEYS[i], ARGV[3 * i - 7], ARGV[3 * i - 6], ARGV[3 * i - 5]
  if verb == 'put' and number == '0' then redis.call('SET', key, value)
  elseif verb == 'put' then redis.call('SET', key, value, 'PX', number)
  elseif verb == 'drop' then redis.call('DEL', key)
  elseif verb == 'splice' then
    local size = redis.call('STRLEN', key)
    if size == #value + tonumber(number) then redis.call('SETRANGE', key, 0, value)
    elseif size > 0 then
      redis.call('SET', key, value .. redis.call('GETRANGE', key, '-' .. number, -1), 'KEEPTTL')
    end
  elseif verb == 'move' then
    if redis.call('EXISTS', key) == 1 then redis.call('RENAME', key, value) end
  elseif verb == 'keep' and number == '0' then redis.call('PERSIST', key)
  elseif verb == 'keep' then
    local left = redis.call('PTTL', key)
    if left >= 0 and left < tonumber(number) then redis.call('PEXPIRE', key, number) end
  elseif verb == 'expire' then
    local left = redis.call('PTTL', value)
    if left == -1 then redis.call('PERSIST', key)
    elseif left > 0 then redis.call('PEXPIRE', key, string.format('%d', left)) end
  elseif verb == 'hdel' then redis.pcall('HDEL', key, number)
  else
    local command = verb == 'hset' and {{'HSET', key, number, value}} or {{'RPUSH', key, value}}
    local added = redis.pcall(unpack(command))
    if type(added) == 'table' then
      -- A key of another type must not stop the script half way. A full Redis refuses only a
      -- script's first write, and then what is there must stay.
      if not string.find(added.err, 'WRONGTYPE') then return added end
      redis.call('DEL', key)
      redis.call(unpack(command))
    end
    if verb == 'append' then redis.call('LTRIM', key, '-' .. number, -1) end
  end
end
return {{'ours'}}
"""


class Replica(Transient, ReadOnlyStore):
    """The server takes no writes. After a failover, the next try may reach the new primary."""

    def __init__(self, problem: str = "the server is a read-only replica") -> None:
        super().__init__(problem)


class RedisTransport(Protocol):
    name: str
    largest_value: int

    def execute(self, commands: Sequence[Command], seconds: float) -> list[Any]:
        """Return each command's reply, in one round trip: text as bytes, an error as Unreadable."""

    def close(self) -> None: ...


class Keyspace:
    default_keep_size = 2_000_000  # as it is all in memory
    is_shared = True
    is_local = is_unmade = False

    def __init__(self, transport: RedisTransport) -> None:
        self._transport = transport
        self._has_written = False
        self.format = FORMAT
        self.largest_content = transport.largest_value * 3 // 4
        self.name, self.largest_value, self.close = (
            transport.name,
            transport.largest_value,
            transport.close,
        )

    def read(
        self, keys: Sequence[str], sized: Sequence[str], seconds: float
    ) -> tuple[list[Value], list[Size]]:
        # MGET gives nil for a key of another type, as for an absent one; EXISTS tells them apart.
        batches = list(_batches(keys))
        commands: list[Command] = [("GET", FORMAT_KEY)]
        commands += [(verb, *batch) for batch in batches for verb in ("MGET", "EXISTS")]
        # Ten thousand replies take long to read. But only a writer is sure to be allowed scripts.
        by_script = self._has_written and len(sized) > _KEYS_AT_ONCE
        if by_script:
            commands += [("EVAL", _LENGTHS, len(batch), *batch) for batch in _batches(sized)]
        else:
            commands += [("STRLEN", key) for key in sized]
        format, *replies = self._execute(commands, seconds)
        self._note_format(format)
        values: list[Value] = []
        for batch, found, present in zip(batches, replies[::2], replies[1::2], strict=False):
            if isinstance(found, Unreadable) or len(batch) - found.count(None) != present:
                found = self._execute([("GET", key) for key in batch], seconds)
            values += found
        sizes = replies[2 * len(batches) :]
        if by_script:
            sizes = self._sizes_from_scripts(sized, sizes, seconds)
        return values, self._with_lists(sized, sizes, seconds)

    def _note_format(self, found: Value) -> None:
        known = {b"%d" % format: format for format in (FORMAT, *OLDER_FORMATS)}
        if isinstance(found, bytes) and found not in known:
            raise newer_format(found[:20].decode(errors="replace"))
        self.format = known[found] if isinstance(found, bytes) else FORMAT

    def _sizes_from_scripts(
        self, keys: Sequence[str], replies: list[Any], seconds: float
    ) -> list[Size]:
        """Return each key's length. A batch with any trouble is asked for again, key by key."""
        sizes: list[Size] = []
        for batch, lengths in zip(_batches(keys), replies, strict=True):
            if isinstance(lengths, Unreadable) or -1 in lengths:
                lengths = self._execute([("STRLEN", key) for key in batch], seconds)
            sizes += lengths
        return sizes

    def _with_lists(self, keys: Sequence[str], sizes: list[Size], seconds: float) -> list[Size]:
        """Another program may keep its data in a list, which has a length of another kind."""
        odd = [i for i, size in enumerate(sizes) if type(size) is Unreadable]
        lengths = self._execute([("LLEN", keys[i]) for i in odd], seconds) if odd else []
        for i, length in zip(odd, lengths, strict=True):
            if isinstance(length, int) and length:
                sizes[i] = LIST_SIZE
        return sizes

    def entries(self, key: str, last: int, seconds: float) -> list[bytes]:
        (found,) = self._execute([("LRANGE", key, -last, -1)], seconds)
        if isinstance(found, Unreadable):
            raise StoreError(f"{key} is unreadable: {found.reason}")
        return list(found)

    def peek(self, key: str, seconds: float) -> Peeked:
        ends = [("GETRANGE", key, 0, EDGE_BYTES - 1), ("GETRANGE", key, -EDGE_BYTES, -1)]
        size, head, tail = self._execute([("STRLEN", key), *ends], seconds)
        if isinstance(head, bytes) and isinstance(size, int) and size > LARGE_BYTES:
            return Large(size, head, tail)
        return self.read([key], [], seconds)[0][0]  # it has shrunk, or a proxy refuses GETRANGE

    def versions(
        self, key: str, loaded: Sequence[int], lists_all: bool, seconds: float
    ) -> VersionRows:
        commands: list[Command] = [("GET", FORMAT_KEY)]
        commands += [("HGETALL", key)] if lists_all else [("HGET", key, one) for one in loaded]
        commands += [("HGET", _contents_key(key), number) for number in loaded]
        format, *replies = self._execute(commands, seconds)
        self._note_format(format)
        rows, contents = (
            replies[: len(replies) - len(loaded)],
            replies[len(replies) - len(loaded) :],
        )
        numbers = loaded
        if lists_all:
            if isinstance(flat := rows[0], Unreadable) and "WRONGTYPE" not in flat.reason:
                raise StoreError(f"{key} is unreadable: {flat.reason}")
            flat = [] if isinstance(flat, Unreadable) else flat
            numbers, rows = list(map(int, flat[::2])), flat[1::2]
        return VersionRows(
            _by_number(numbers, rows, _decode_version), _by_number(loaded, contents, b64decode)
        )

    def listing(self, prefix: str, seconds: float) -> list[Listed]:
        found: set[bytes] = set()
        cursor = None
        while cursor != b"0":
            scan: Command = ("SCAN", cursor or 0, "MATCH", f"{prefix}*", "COUNT", _KEYS_AT_ONCE)
            (reply,) = self._execute([scan], seconds)
            if isinstance(reply, Unreadable):
                raise StoreError(f"its keys cannot be listed: {reply.reason}")
            cursor = reply[0]
            found.update(reply[1])
        keys = sorted(key.decode(errors="replace") for key in found)
        keys = [key for key in keys if key != FORMAT_KEY and not key.startswith(_CONTENTS_PREFIX)]
        listed: list[Listed] = []
        for batch in _batches(keys):
            replies = self._execute([(v, key) for key in batch for v in ("TYPE", "PTTL")], seconds)
            listed += map(_listed, batch, replies[::2], replies[1::2])
        return listed

    def acquire(
        self, lease: Lease, keys: Sequence[str], peeked: Sequence[str], seconds: float
    ) -> list[Peeked] | None:
        found = self._script(_ACQUIRE, lease, [*keys, *peeked], [lease.ms, len(keys)], seconds)
        return None if found is None else list(map(_acquired, found))

    def write(self, lease: Lease, writes: Sequence[Write], seconds: float) -> bool:
        steps = [step for write in writes for step in _steps(write)]
        keys = [step.key for step in steps]
        # A script must name every key that it touches.
        keys += [str(step.value) for step in steps if step.verb in ("move", "expire")]
        arguments = [argument for step in steps for argument in step[1:]]
        return self._script(_WRITE, lease, keys, arguments, seconds) is not None

    def _script(
        self, script: str, lease: Lease, keys: Sequence[str], arguments: Command, seconds: float
    ) -> list[Any] | None:
        # EVAL, not EVALSHA: a restarted server would cost a round trip to say that it forgot.
        keys = [FORMAT_KEY, lease.key, *keys]
        command = ("EVAL", script, len(keys), *keys, lease.holder, *arguments)
        (reply,) = self._execute([command], seconds)
        if isinstance(reply, Unreadable) and "eval" in reply.reason.lower():
            raise ReadOnlyStore(
                f"it refuses scripts ({reply.reason}), and publishing needs EVAL; seeds can be"
                " watched here, but to publish, connect to Redis itself with redis://"
            )
        if isinstance(reply, Unreadable):
            if _FULL.search(reply.reason):
                raise StoreFull(reply.reason)
            self._check_writable(seconds)
            raise StoreError(reply.reason)
        if reply[0] == b"format":
            self._note_format(reply[1])
            raise OlderFormat
        if reply[0] != b"ours":
            return None
        self._has_written = True
        return list(reply[1:])

    def _check_writable(self, seconds: float) -> None:
        """Raise if the server refuses a write that changes nothing.

        A refusal within a script loses its error code, in ways that differ between versions.
        """
        (reply,) = self._execute([("PERSIST", FORMAT_KEY)], seconds)
        if isinstance(reply, Unreadable) and reply.reason.startswith("NOPERM"):
            raise ReadOnlyStore(f"this user may not write ({reply.reason})")

    def _execute(self, commands: Sequence[Command], seconds: float) -> list[Any]:
        try:
            replies = self._transport.execute(commands, seconds)
            for reply in replies:
                if type(reply) is Unreadable:
                    _raise_if_transient(reply.reason)
        except Replica as error:
            if self._has_written:  # a failover, which must not end our writing for good
                raise Transient(str(error)) from error
            raise
        return replies


def _raise_if_transient(reason: str) -> None:
    if reason.startswith("READONLY"):
        raise Replica
    if reason.startswith(_TRANSIENT_ERRORS):
        raise Transient(reason)


def _listed(key: str, kind: Value, ttl: Size) -> Listed:
    left = max(ttl, 1) if isinstance(ttl, int) and ttl >= 0 else None
    if kind == b"hash" and key.startswith(VERSIONS_PREFIX):
        return Listed(key, "versions", left)
    if kind == b"list" and key.startswith(OWN_PREFIX):
        return Listed(key, "list")
    # If it does not say, reading the key will tell of that.
    return Listed(key, "value" if kind == b"string" or type(kind) is Unreadable else "other", left)


def _acquired(reply: Any) -> Peeked:
    """Return a value as the script gives it: bytes, 0 for none, [error] or [size, head, tail]."""
    if not isinstance(reply, list):
        return reply or None
    return Large(*reply) if len(reply) > 1 else Unreadable(reply[0].decode())


class _Step(NamedTuple):
    """One turn of the loop in `_WRITE`."""

    key: str
    verb: str
    value: str | bytes = ""
    number: int = 0


def _steps(write: Write) -> Iterator[_Step]:
    match write:
        case Put(key, value, ttl):
            yield _Step(key, "put", value, ttl or 0)
        case Keep(key, ttl):
            yield _Step(key, "keep", "", ttl or 0)
        case Drop(key):
            yield from (_Step(one, "drop") for one in _with_contents(key))
        case Move(key, to):
            pairs = zip(_with_contents(key), _with_contents(to), strict=True)
            yield from (_Step(old, "move", new) for old, new in pairs)
        case Splice(key, head, tail_size):
            yield _Step(key, "splice", head, tail_size)
        case Append(key, value, limit):
            yield _Step(key, "append", value, limit)
        case PutVersion(key, version, content):
            if content is not None:
                yield _Step(_contents_key(key), "hset", b64encode(content), version.number)
            yield _Step(key, "hset", msgspec.json.encode(version), version.number)
        case DropVersion(key, number):
            yield from (_Step(one, "hdel", "", number) for one in _with_contents(key))
        case ExpireWith(key, other):
            yield from (_Step(one, "expire", other) for one in _with_contents(key))
        case SetFormat(format):
            yield _Step(FORMAT_KEY, "put", str(format))


def _contents_key(key: str) -> str:
    return key.replace(VERSIONS_PREFIX, _CONTENTS_PREFIX, 1)


def _with_contents(key: str) -> list[str]:
    return [key, _contents_key(key)] if key.startswith(VERSIONS_PREFIX) else [key]


def _by_number(
    numbers: Sequence[int], values: Sequence[Value], decode: Callable[[bytes], T]
) -> dict[int, T | Unreadable]:
    """Return the values of a hash that are there, decoded."""
    found: dict[int, T | Unreadable] = {}
    for number, value in zip(numbers, values, strict=True):
        try:
            if value is not None:
                found[number] = value if isinstance(value, Unreadable) else decode(value)
        except ValueError as error:
            found[number] = Unreadable(str(error))
    return found


def _batches(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    return (keys[start : start + _KEYS_AT_ONCE] for start in range(0, len(keys), _KEYS_AT_ONCE))
