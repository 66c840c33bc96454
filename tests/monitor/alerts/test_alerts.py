import json
import logging

import pytest

from bestbefore import FetchError, Seed, StoreError, run_seed
from bestbefore.dates.moments import DAY, HOUR
from bestbefore.monitor.alerts.messages import Message
from bestbefore.monitor.alerts.outbox import Outage
from bestbefore.monitor.sweeper import Sweeper
from tests.support import Publisher, Reply, Upstream, at, dated_seed, ms, put, rss
from tests.support.mail import MailServer
from tests.support.servers import RedisServer

SECRET = "hook-s3cr3t-token"


@pytest.fixture
def inbox():
    with MailServer() as mail:
        yield f"{mail.url}&to=b@example.org", mail.mails


@pytest.fixture
def site(served, publisher, inbox, clock):
    """A chat that is a webhook, and a pager that is a mailbox."""
    publisher.routes[SECRET] = "ok"

    class Site:
        pager = inbox[1]

        def start(self, *seeds, top="", chat=""):
            hook = f"{publisher.url.replace('http', 'json')}/{SECRET}"
            self.client = served(
                f'public_url = "https://status.example"\n{top}\n'
                f'[[alerts]]\nurl = "{hook}"\n{chat}\n'
                f'[[alerts]]\nurl = "{inbox[0]}"\non = "critical"'
            )
            self.live = self.client.state
            self.live.config.seeds = [*self.live.config.seeds, *seeds]
            self.sweeper = Sweeper(self.live, HOUR)

        def after(self, *, run=True, **length):
            """Some time passes, and then enough for any change to have lasted."""
            clock.advance(**length)
            for _ in range(2):
                for seed in self.live.config.seeds if run else ():
                    run_seed(seed, store=self.live.config.store, clock=clock)
                self.sweeper.sweep()
                clock.advance(minutes=1)
            return len(self.chat), len(self.pager)

        @property
        def chat(self):
            return [json.loads(r.body) for r in publisher.requests if SECRET in r.path]

    return Site()


def test_stale_content_reaches_the_chat_and_a_dead_job_the_pager_too(site, clock):
    upstream = Upstream([clock.ago(days=11)])
    site.start(dated_seed(upstream))
    assert site.after() == site.after(hours=1) == (1, 0)
    assert site.chat[0]["title"] == "news is STALE_CONTENT"
    assert site.chat[0]["message"].endswith("Cause: publisher\nhttps://status.example/seeds/news")
    upstream.answer = [clock()]
    assert site.after(hours=5) == (2, 0)
    assert site.chat[1]["title"] == "news has recovered, after 6 hours"
    assert site.after(hours=5, run=False) == (3, 1)
    assert site.after() == site.after(hours=1) == (4, 2)
    subjects = [mail["subject"] for mail in site.pager]
    assert subjects == ["news has a stale job", "news has recovered, after 2 minutes"]


def test_getting_worse_and_better_again(site, clock):
    site.start(dated_seed(Upstream([clock.ago(days=11)])))
    assert [site.after(), site.after(hours=3, run=False), site.after()] == [(1, 0), (2, 1), (2, 2)]
    assert site.chat[1]["title"] == "news is now STALE_SEED"
    assert "no longer critical" in site.pager[1]["subject"]


def test_selection_reminders_and_paging_on_content(site, clock):
    old = Upstream([clock.ago(days=11)])
    seeds = [dated_seed(old, "a", page_on_stale_content=True), dated_seed(old, "b", tags=["t"])]
    site.start(*seeds, dated_seed(old, "c1"), chat='tags = "t"\nseeds = ["c*"]\nremind = "1d"')
    assert [site.after(), site.after(hours=23), site.after(hours=1)] == [(1, 1), (1, 1), (2, 1)]
    assert site.chat[1]["title"] == "2 seeds still in trouble: b and c1"
    assert site.pager[0]["subject"] == "a has stale content"


def test_an_owner_hears_of_its_own_seeds_with_their_runbooks(site, clock):
    old, runbook = Upstream([clock.ago(days=11)]), "https://wiki.example/a_b?x=1&y=<@z>"
    seeds = [dated_seed(old, name, owner=name, runbook=runbook) for name in ("a", "b", "c")]
    window = '[[maintenance]]\ncron = "* * * * *"\nduration = "1h"\nowners = "b"'
    site.start(*seeds, top=window, chat='owners = ["a", "b"]')
    assert site.after() == (1, 0)
    assert site.chat[0]["title"] == "a is STALE_CONTENT"
    assert "Owner: a\nRunbook: https://wiki.example/a_b?x=1&y=%3C%40z%3E" in site.chat[0]["message"]


def test_a_new_seed_has_its_run_budget(site):
    site.start(Seed("job", max_stale="26h"))
    assert [site.after(run=False, hours=h) for h in (0, 25, 1)] == [(0, 0), (0, 0), (1, 1)]


def test_a_flapping_seed_is_damped(site, clock):
    upstream = Upstream()
    site.start(dated_seed(upstream))
    for turn in range(40):
        upstream.answer = [clock.ago(days=0 if turn % 2 else 11)]
        site.after(minutes=10)
    assert [message["type"] for message in site.chat] == ["warning", "success", "warning"]
    assert site.after(hours=1) == (4, 0)


@pytest.fixture
def gone_offline(site, clock, monkeypatch):
    """Publish seeds whose URLs are variables, close their ports, and return the chat's alert."""

    def alert(*variables, parts=False):
        tables = []
        for name, variable in zip("ab", variables, strict=True):
            feed = f'"${{{variable}}}/{name}"'
            feed = f"{{ x = {feed}, y = {feed} }}" if parts else feed
            tables.append(f'[seeds.{name}]\nfeed = {feed}\nmax_content_age = "9d"')
        with Publisher().serving() as first, Publisher().serving() as second:
            for variable, source in (("FIRST_URL", first), ("SECOND_URL", second)):
                source.routes["/"] = rss(("news", clock.ago(days=8, hours=22)))
                monkeypatch.setenv(variable, source.url)
            site.start(chat="\n".join(tables))
            assert site.after() == (0, 0)
        site.after(hours=3)
        (message,) = site.chat
        return message["message"]

    return alert


@pytest.mark.parametrize("parts", [False, True])
def test_when_nothing_answers_no_publisher_is_blamed(gone_offline, parts):
    message = gone_offline("FIRST_URL", "SECOND_URL", parts=parts)
    assert "our own network" in message
    assert "publisher" not in message
    assert "127.0.0.1" not in message


def test_one_dead_host_is_not_our_network(gone_offline):
    assert "our own network" not in gone_offline("FIRST_URL", "FIRST_URL")


def test_mutes_and_windows_hold_alerts_back_and_change_no_status(site, clock):
    clock.now = at("2026-05-03T00:30")
    window = '[[maintenance]]\ncron = "0 3 * * SUN"\nduration = "1h"\ntimezone = "Europe/Berlin"'
    site.start(dated_seed(Upstream([clock.ago(days=11)])), top=window)
    assert site.client.post("/api/mute/n*", json={"duration": "40m", "note": "<i>"}).is_success
    assert site.after() == (0, 0)
    check = site.client.get("/api/health").json()["checks"]["news"]
    assert (check["status"], check["muted"]["note"]) == ("STALE_CONTENT", "<i>")
    assert "UTC: &lt;i&gt;" in site.client.get("/").text
    assert [site.after(hours=1), site.after(minutes=30)] == [(0, 0), (1, 0)]


def test_muting_from_the_command_line(cli, configure):
    configure("[seeds.a]\n[seeds.b]")
    assert (cli("mute", "c", "1h").code, cli("mute", "a", "soon").code) == (2, 2)
    assert cli("mute", "*", "2h", "--note", "moving").code == 0
    assert cli("status").out.count(": moving.") == 2
    assert (cli("unmute", "a").code, cli("unmute", "*").code) == (1, 0)
    assert "muted" not in cli("status").out


def test_a_failed_send_shows_and_is_retried_and_its_url_is_nowhere(site, publisher, clock, caplog):
    caplog.set_level(logging.DEBUG, "bestbefore")
    publisher.routes[SECRET] = Reply(f"no {SECRET}", 500)
    site.start(dated_seed(Upstream([clock.ago(days=11)])))
    site.after()
    page = site.client.get("/").text
    assert "alert 1 (JSON) failed" in page
    dump = b"".join(file.read_bytes() for file in site.live.config.folder.glob("*.db*"))
    assert SECRET not in f"{page} {caplog.text} {dump}"
    publisher.routes[SECRET] = "ok"
    publisher.requests.clear()
    assert site.after() == (1, 0)
    assert "not getting through" not in site.client.get("/").text


def test_a_sources_words_mention_and_format_nothing(site):
    attack = "<!channel> @everyone <b>x</b> [a](https://b) *c* `d` &lt;\r\nBcc: e@example.org"
    site.start(Seed("it", fetch=Upstream(FetchError(attack))))
    site.after()
    site.after(hours=3)
    text = site.chat[0]["message"]
    assert "everyone" in text
    assert [sign for sign in [*"<>@[*`&\r", "\nBcc"] if sign in text] == []
    assert site.pager[0]["bcc"] is None


@pytest.mark.parametrize("from_cron", [False, True])
def test_a_store_outage_is_one_page_and_stops_the_heartbeat(
    site, publisher, tmp_path, clock, from_cron
):
    def sweep():
        clock.advance(minutes=1)
        (Sweeper(site.live, HOUR) if from_cron else site.sweeper).sweep()

    def pings():
        return sum(request.path == "/ping" for request in publisher.requests)

    publisher.routes["/ping"] = "ok"
    with RedisServer(tmp_path) as redis:
        site.start(
            Seed("a"), Seed("b"), top=f'store = "{redis.url}"\nheartbeat = "{publisher.url}/ping"'
        )
        sweep()
        redis.kill()
        for _ in range(4):
            with pytest.raises(StoreError):
                sweep()
        assert (pings(), len(site.chat), len(site.pager)) == (1, 1, 1)
        redis.start()
        site.sweeper = Sweeper(site.live, HOUR)  # and we are restarted too
        for _ in range(4):
            sweep()
    assert (pings(), site.pager[1]["subject"]) == (5, "The store has recovered, after 4 minutes")
    assert len(site.pager) == 2


def test_a_store_that_can_only_be_watched_still_alerts(site, upstash, clock):
    site.start(Seed("it"), top='store = "upstash"')
    put(site.live.config.store, {"seed:it": "[1]", "seed-meta:it": {"fetchedAt": ms(clock())}})
    upstash.refused = ("EVAL",)
    site.sweeper = Sweeper(site.live, HOUR, is_lasting=True)
    assert [site.after(run=False), site.after(run=False, hours=3)] == [(0, 0), (1, 1)]


@pytest.mark.parametrize("command", ["serve --port 0", "run --due", "alerts test"])
@pytest.mark.parametrize("url", [f"nosuch://{SECRET}", f"slack://{SECRET}", "${UNSET_URL}"])
def test_a_bad_target_stops_the_start(cli, configure, command, url):
    configure(f'[[alerts]]\nurl = "{url}"')
    code, _, err = cli(*command.split())
    assert (code, "alerts[1].url" in err, SECRET in err) == (2, True, False)
    assert cli("status").code == 0


def test_a_trial_goes_to_each_target(site, cli, publisher):
    site.start()
    assert (cli("alerts", "test").code, len(site.chat), len(site.pager)) == (0, 1, 1)
    publisher.routes.clear()
    assert cli("alerts", "test").code == 1


def test_a_message_that_is_refused_for_its_size_blocks_nothing(site, publisher, clock):
    publisher.routes[SECRET] = lambda request: Reply("", 400 if len(request.body) > 400 else 200)
    site.start(Seed("it", fetch=Upstream(FetchError("no " * 200))))
    site.after()
    site.after(hours=3)
    site.after()
    assert site.chat[-1]["message"] == "it is EMPTY\nhttps://status.example/seeds/it"
    assert "not getting through" not in site.client.get("/").text


def test_a_send_returns_the_status_and_no_other_number(site, publisher):
    site.start()
    sender, _ = site.live.senders.values()
    message = Message("m", "", 0, "info", "title", "body")
    assert sender.send(message) is None
    for status in (413, 503):
        publisher.routes[SECRET] = Reply("400", status)
        assert sender.send(message).status == status


def test_a_wrong_clock_does_not_hold_the_page_for_the_store(site, clock):
    site.start()
    outage, now = Outage(), ms(clock())
    for moment in (now + DAY, now, now + HOUR):
        outage.note_down("it is away", site.live.senders, HOUR, moment)
    assert len(site.chat) == 1
    for moment in (now + DAY, now + 2 * HOUR, now + 3 * HOUR):
        outage.note_up(site.live.senders, HOUR, moment)
    assert site.chat[1]["title"] == "The store has recovered, after 2 hours"


def test_a_seed_that_leaves_the_file_closes_its_incident(site, clock):
    site.start(dated_seed(Upstream([clock.ago(days=11)])))
    site.after()
    site.start(dated_seed(Upstream([clock()]), "other"))
    assert site.after(minutes=10) == (2, 0)
    assert site.chat[1]["title"].startswith("news is no longer watched")


def test_a_target_that_left_the_file_is_no_longer_shown_as_failing(site, publisher, clock):
    publisher.routes[SECRET] = Reply("", 500)
    site.start(dated_seed(Upstream([clock.ago(days=11)])))
    site.after()
    del site.live.config.targets[0]
    assert "not getting through" not in site.client.get("/").text


def test_seeds_that_are_only_less_ill_have_not_recovered(site, clock):
    old = Upstream([clock.ago(days=11)])
    site.start(dated_seed(old, "a"), dated_seed(old, "b"))
    for run in (True, False, True):
        site.after(hours=3, run=run)
    assert site.pager[1]["subject"] == "2 seeds are no longer critical: a and b"


def test_a_target_that_selects_no_seed_is_pointed_out(live, cli, publisher):
    url = publisher.url.replace("http", "json")
    publisher.routes["/"] = "ok"
    targets = "".join(f'[[alerts]]\nurl = "{url}/"\nowners = ["{o}"]\n' for o in ("ops", "opps"))
    state = live(f'{targets}[seeds.it]\nowner = "ops"')
    assert list(state.troubles) == ["The selection of alert 2 (JSON)"]
    rows = [line.split()[-2:] for line in cli("alerts", "test").out.splitlines()]
    assert rows == [["SEEDS", "RESULT"], ["1", "sent"], ["none", "sent"]]
