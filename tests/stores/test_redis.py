import json
import random
from datetime import UTC, datetime
from select import select

import pytest
from redis import SSLConnection

from bestbefore import ConfigError, Seed, StoreError, health, open_store, run_seed
from bestbefore.errors import ReadOnlyStore, StoreFull
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.store import store as store_module
from bestbefore.store.protocol import Append, Lease, Put
from tests.support import NOW, Reply, Upstream, ms, shared
from tests.support.servers import TOKEN, RedisServer, Relay, certificate, free_port

SEED = Seed("it", fetch=Upstream([1]))
META = json.dumps({"fetchedAt": ms(NOW), "recordCount": 1})


def statuses(store, *names):
    checks = health(map(Seed, names), store=store, at=NOW).to_dict()["checks"]
    return [check["status"] for check in checks.values()]


def test_a_run_costs_two_round_trips_or_three_if_it_changes_and_a_sweep_one(redis):
    seed = Seed("it", parts={"a": (upstream := Upstream())})
    with Relay(redis.port).serving() as relay, open_store(relay.url) as store:
        trips = []
        for upstream.answer in ([1], [1], [2], [2]):
            assert run_seed(seed, store=store).outcome == "published"
            trips.append(relay.trips - sum(trips))
        assert trips == [3, 2, 3, 2]
        assert statuses(store, "it", "other")[1] == "EMPTY"
        assert relay.trips == sum(trips) + 1


@pytest.mark.parametrize("lost", ["request", "reply"])
@pytest.mark.parametrize("trip", [1, 2])
def test_a_real_timeout_changes_no_exit_code(redis, configure, cli, monkeypatch, trip, lost):
    monkeypatch.setattr(store_module, "_FIRST_TIMEOUT_SECONDS", 0.3)
    configure('[seeds.it]\njson = "it.json"').with_name("it.json").write_text("[1]")
    with Relay(redis.port).serving() as relay:
        relay.lose[trip] = lost
        code, out, err = cli("run", "--strict", "--store", relay.url)
    assert (code, "published" in out, "Timeout" in err) == (0, True, True)
    assert redis.client.llen("bestbefore:runs:seed:it") == 1


def test_a_store_that_is_down_exits_3_without_its_password(configure, cli):
    configure('[seeds.it]\njson = "it.json"')
    for command in ("run", "status", "check"):
        code, _, err = cli(command, "--store", f"redis://:hunter22@127.0.0.1:{free_port()}")
        assert (code, "gave up on try 4" in err, "hunter22" in err) == (3, True, False)


@pytest.mark.parametrize("url", ["redis", "upstash"])
def test_one_seeds_unreadable_keys_are_its_own_problem(redis, upstash, url):
    for name in ("fine", "odd", "hash", "list"):
        redis.client.set(f"seed-meta:{name}", META)
    redis.client.mset({"seed:fine": "[1]", "seed:odd": "[1]"})
    redis.client.delete("seed-meta:odd")
    redis.client.rpush("seed-meta:odd", "x")
    redis.client.hset("seed:hash", "a", "b")
    redis.client.rpush("seed:list", "x")
    found = statuses(
        open_store(redis.url if url == "redis" else url), "fine", "odd", "hash", "list"
    )
    assert found == ["OK", "REDIS_PARTIAL", "REDIS_PARTIAL", "OK"]


def test_a_user_who_may_read_some_keys_sees_those(redis):
    redis.client.mset({"seed:a": "[1]", "seed-meta:a": META})
    redis.client.execute_command("ACL SETUSER watcher on >secret +@read ~*:a")
    store = open_store(redis.url.replace("//", "//watcher:secret@"))
    assert statuses(store, "a", "b") == ["OK", "REDIS_PARTIAL"]
    with pytest.raises(StoreError, match="refuses scripts"):
        run_seed(SEED, store=store)


@pytest.mark.parametrize("url", ["redis", "upstash"])
def test_a_writer_finds_the_lengths_of_many_keys_as_a_watcher_does(redis, upstash, url):
    url, luck = redis.url if url == "redis" else url, random.Random(1)
    keys = [f"key:{n}" for n in range(3500)]
    redis.client.mset({key: "x" * luck.randrange(30) for key in luck.sample(keys, 3000)})
    redis.client.delete("key:1200", "key:1201")
    redis.client.rpush("key:1200", "a list")
    redis.client.hset("key:1201", "a", "hash")
    with open_store(url) as writer, open_store(url) as watcher:
        writer.acquire(Lease("lock", "me", 1000))
        redis.client.config_resetstat()
        expected = watcher.read(keys[:2], keys)
        assert b"cmdstat_eval" not in redis.client.info("commandstats")
        assert writer.read(keys[:2], keys) == expected
        assert b"cmdstat_eval:calls=4," in redis.client.info("commandstats")


def test_a_writer_that_loses_its_scripts_still_reads_many_keys(own_redis):
    own_redis.client.set("key:7", "seven")
    with open_store(own_redis.url) as store:
        store.acquire(Lease("lock", "me", 1000))
        own_redis.client.execute_command("ACL", "SETUSER", "default", "-eval")
        _, sizes = store.read([], [f"key:{n}" for n in range(1001)])
    assert sizes == [0] * 7 + [5] + [0] * 993


def test_a_newer_format_is_refused_untouched(redis):
    redis.client.set("bestbefore:format", "3")
    for use in (lambda store: run_seed(SEED, store=store), lambda store: statuses(store, "it")):
        with pytest.raises(StoreError, match="newer format 3"):
            use(open_store(redis.url))
    assert redis.client.dbsize() == 1


@pytest.mark.parametrize("slow_client", [False, True])
def test_tls(tmp_path, monkeypatch, slow_client):
    connect = SSLConnection._connect

    def connect_and_await_the_session_tickets(connection):
        socket = connect(connection)
        assert select([socket], [], [], 10)[0]
        return socket

    if slow_client:
        monkeypatch.setattr(SSLConnection, "_connect", connect_and_await_the_session_tickets)
    (cert, key), port = certificate(tmp_path), free_port()
    tls = f"--tls-port {port} --tls-cert-file {cert} --tls-key-file {key} --tls-auth-clients no"
    with RedisServer(tmp_path, *tls.split()):
        url = f"rediss://127.0.0.1:{port}"
        assert run_seed(SEED, store=open_store(f"{url}?ssl_ca_certs={cert}")).outcome == "published"
        with pytest.raises(StoreError, match="certificate"):
            run_seed(SEED, store=open_store(url))


def test_a_401_is_tried_once(upstash, monkeypatch, caplog):
    monkeypatch.setenv("UPSTASH_REDIS_REST_TOKEN", "a-wrong-token")
    with pytest.raises(StoreError, match="HTTP 401"):
        run_seed(SEED, store=open_store("upstash"))
    assert (len(upstash.requests), "gave up on try 1" in caplog.text) == (1, True)


def test_a_429_waits_for_its_retry_after(upstash, caplog):
    upstash.faults = [Reply(TOKEN, 429, {"Retry-After": "7"}), Reply("", 503), Reply("<html>")]
    waits = []
    store = store_module.Store(open_store("upstash").backend, waits.append)
    assert run_seed(SEED, store=store).outcome == "published"
    assert (waits, TOKEN in caplog.text) == ([7, 0, 0], False)


def test_a_proxy_without_scripts_can_be_watched_but_not_published_to(redis, upstash):
    upstash.refused = ("EVAL",)
    redis.client.mset({"seed:it": "[1]", "seed-meta:it": META})
    assert (
        statuses(open_store("upstash"), *(f"{'x' * 150}{n}" for n in range(1500)), "it")[-1] == "OK"
    )
    assert max(len(request.body) for request in upstash.requests) < 2**20
    with pytest.raises(StoreError, match="publishing needs EVAL"):
        run_seed(SEED, store=open_store("upstash"))


def test_upstash_has_a_lower_limit_and_needs_its_variables(upstash, monkeypatch):
    large = Seed("it", fetch=Upstream(["x" * 5 * 2**20]))
    assert "5 MiB" in run_seed(large, store=open_store("upstash")).error
    monkeypatch.delenv("UPSTASH_REDIS_REST_TOKEN")
    with pytest.raises(ConfigError, match="UPSTASH_REDIS_REST_TOKEN"):
        open_store("upstash")


def test_a_publish_over_upstashs_request_limit_is_a_failed_run_and_is_not_sent(upstash):
    store, rows = open_store("upstash"), ["a"]
    seed = Seed("it", parts={"a": lambda run: rows})
    assert run_seed(seed, store=store).outcome == "published"
    rows = ["a"] * 1_000_000  # 4 MB, stored twice, and 6 MB once its quotes are escaped
    result = run_seed(seed, store=store)
    assert (result.outcome, result.data) == ("kept", {"a": ["a"]})
    assert "over Upstash's limit of 10 MB" in result.error
    assert max(len(request.body) for request in upstash.requests) < 10_000_000
    assert upstash.client.llen("bestbefore:runs:seed:it") == 2


def test_a_store_works_again_after_close(each_store):
    for _ in range(2):
        assert run_seed(SEED, store=each_store).outcome == "published"
        each_store.close()


@pytest.mark.parametrize("seeds", [1, 20])
def test_an_idle_sweep_sends_as_many_commands_as_the_manual_says(upstash, live, seeds):
    tables = "".join(f"[seeds.s{n}]\n" for n in range(seeds))
    sweeper = Sweeper(live(f'store = "upstash"\n{tables}'), max_gap_ms=60_000)
    sweeper.sweep()
    upstash.requests.clear()
    sweeper.sweep()
    assert sum(len(json.loads(request.body)) for request in upstash.requests) == 5 + seeds


@pytest.fixture
def own_redis(tmp_path):
    """A server that a test may reconfigure."""
    with RedisServer(tmp_path) as server:
        yield server


LEASE = Lease("seed-lock:it", "me", 60_000)


def test_a_full_redis_refuses_a_write_whole_and_keeps_the_history(own_redis):
    store, client = open_store(own_redis.url), own_redis.client
    store.acquire(LEASE)
    store.renew(LEASE, [Append("runs", b"1", 9), Put("data", b"old")])
    client.config_set("maxmemory", 1)
    with pytest.raises(StoreFull):
        store.commit(LEASE, [Append("runs", b"2", 9), Put("data", b"new")])
    assert (client.lrange("runs", 0, -1), client.get("data")) == ([b"1"], b"old")


def test_a_key_of_another_type_gives_way_to_the_history(redis):
    redis.client.set("bestbefore:runs:seed:it", "x")
    assert run_seed(SEED, store=open_store(redis.url)).outcome == "published"
    assert redis.client.llen("bestbefore:runs:seed:it") == 1


@pytest.mark.parametrize("command", ["rpush", "ltrim"])
def test_a_command_that_the_acl_lacks_leaves_no_half_publish(own_redis, command):
    store, client = open_store(own_redis.url), own_redis.client
    if b"redis_version:6." in client.info("server"):
        pytest.skip("a script can ask about the ACL only from Redis 7 on")
    run_seed(SEED, store=store)
    before = client.get("seed:it"), client.lrange("bestbefore:runs:seed:it", 0, -1)
    client.execute_command(f"ACL SETUSER default -{command}")
    with pytest.raises(StoreError, match=command.upper()):
        run_seed(Seed("it", fetch=Upstream([2])), store=store)
    assert (client.get("seed:it"), client.lrange("bestbefore:runs:seed:it", 0, -1)) == before


def demote(server):
    """Make it a replica, with the data that it has, of a primary that is down."""
    server.client.execute_command("REPLICAOF", "127.0.0.1", free_port())


@pytest.mark.parametrize("over", ["redis", "upstash"])
@pytest.mark.parametrize("kind", ["replica", "acl"])
def test_a_server_that_takes_no_writes_is_watched(own_redis, upstash, live, kind, over):
    upstash.client = own_redis.client
    own_redis.client.mset({"seed:it": "[1]", "seed-meta:it": META})
    if kind == "replica":
        demote(own_redis)
    else:
        own_redis.client.execute_command("ACL SETUSER default +@all -@write")
    url = own_redis.url if over == "redis" else over
    state = live(f'store = "{url}"\n[seeds.it]')
    sweeper = Sweeper(state, max_gap_ms=60_000, is_lasting=True)
    sweeper.sweep()
    sweeper.sweep()
    assert "can only be read" in state.troubles["The store"]
    assert statuses(state.config.store, "it") == ["OK"]


def test_a_failover_is_waited_for_and_not_taken_for_a_store_to_watch(own_redis):
    store = open_store(own_redis.url)
    run_seed(SEED, store=store)
    demote(own_redis)
    with pytest.raises(StoreError, match="replica") as refusal:
        run_seed(SEED, store=store)
    assert not isinstance(refusal.value, ReadOnlyStore)

    def promote(seconds):
        own_redis.client.execute_command("REPLICAOF", "NO", "ONE")

    new = store_module.Store(open_store(own_redis.url).backend, sleep=promote)
    assert run_seed(SEED, store=new).outcome == "published"


def test_a_replica_that_has_lost_its_primary_is_tried_again(own_redis, caplog):
    own_redis.client.config_set("replica-serve-stale-data", "no")
    demote(own_redis)
    with pytest.raises(StoreError, match="Link with MASTER is down"):
        statuses(open_store(own_redis.url), "it")
    assert "gave up on try 4" in caplog.text


def as_recorded(run):
    """The seed that a recorded run describes."""
    words, settings = run["options"], run["seed"]
    budget = settings["maxContentAgeMin"]

    def dates(data):
        assert "hook raises" not in words
        return [item["publishedAt"] for item in data["items"] if not item.get("_synthetic")]

    def public(data):
        return {"items": [{k: v for k, v in i.items() if k[0] != "_"} for i in data["items"]]}

    def extras(data):
        return {"demo:reports-top:v1": {"items": data["items"][:1]}, "demo:reports-copy:v1": data}

    return Seed(
        "reports",
        fetch=Upstream(run["fetched"] or OSError("down")),
        key=settings["key"],
        ttl=f"{settings['ttlSeconds']}s",
        source_version=settings["sourceVersion"],
        schema_version=settings["schemaVersion"],
        count=lambda data: len(data["items"]),
        max_content_age=budget and f"{budget}m",
        content_dates=budget and dates,
        allow_empty="are permitted" in words,
        transform=public if "transform" in words else None,
        validate=lambda data: "at least 2" not in words or len(data["items"]) >= 2,
        extra_keys=extras if "Extra key" in words else None,
    )


def test_we_store_what_was_recorded_apart_from_the_listed_differences(redis):
    for run in json.loads(shared("wire/writes.json").read_text()):
        redis.client.flushall()
        for key, value in run["before"].items():
            redis.client.set(key, value, ex=run["ttlBefore"][key])
        now = datetime.fromtimestamp(run["now"] / 1000, UTC)
        run_seed(as_recorded(run), store=open_store(redis.url), clock=lambda now=now: now)
        keys = [key.decode() for key in redis.client.keys("[^b]*")]
        ours = {key: redis.client.get(key).decode() for key in keys}
        theirs, ttls = run["after"], run["ttl"] | {"demo:reports-top:v1": 86400}
        theirs.pop("seed-meta:demo:reports-top", None)  # an extra key has no meta or TTL of its own
        if run["name"].startswith("legacy"):  # we always write an envelope
            payload = json.loads(ours["demo:reports:v1"])["data"]
            assert payload == json.loads(theirs["demo:reports:v1"])
            theirs["demo:reports:v1"] = ours["demo:reports:v1"]
        if run["name"] in ("validate-fail-no-copy", "validate-fail-legacy-copy"):
            theirs = run["before"]  # a rejection never stamps the meta
        if run["name"] != "lock-held":  # and never shortens its life
            ttls["seed-meta:demo:reports"] = max(ttls.get("seed-meta:demo:reports", 0), 604800)
        assert ours == theirs, run["name"]
        for key in keys:
            assert ttls[key] - 60 < redis.client.ttl(key) <= ttls[key], (run["name"], key)
