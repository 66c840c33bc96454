"""What the outbox keeps, and when it tries again."""

from types import SimpleNamespace

import pytest

from bestbefore.dates.moments import DAY, MINUTE, SECOND
from bestbefore.monitor.alerts import outbox
from bestbefore.monitor.alerts.messages import Message
from bestbefore.monitor.alerts.outbox import Deliverer
from bestbefore.monitor.alerts.senders import Undelivered
from bestbefore.store.keys import OUTBOX_KEY, new_lease
from tests.support import NOW, ms

T = ms(NOW)


def message(number, target="chat", at=T, **fields):
    return Message(f"{target}-{number}", target, at, "failure", "title", "a long body", **fields)


def test_only_the_oldest_of_a_target_with_over_500_are_dropped(caplog):
    messages = [message(0, "pager"), *(message(n) for n in range(502))]
    assert outbox.tidied(messages, {"chat": ..., "pager": ...}, T) == [messages[0], *messages[3:]]
    assert caplog.text.count("gave up") == 2


def test_only_a_day_old_message_without_a_target_expires(caplog):
    kept = [message(0, at=T - 30 * DAY), message(1, "gone", T - DAY)]
    assert outbox.tidied([message(0, "gone", T - DAY - 1), *kept], {"chat": ...}, T) == kept
    assert caplog.text.count("gave up") == 1


def test_a_retry_set_by_a_wrong_clock_is_due_and_a_true_one_waits():
    messages = [message(0, at=T + DAY, not_before=T + DAY), message(1, not_before=T + 5 * MINUTE)]
    tidy = outbox.tidied(messages, {"chat": ...}, T)
    assert [(m.at, m.not_before) for m in tidy] == [(T, T), (T, T + 5 * MINUTE)]


@pytest.mark.parametrize(
    ("failure", "body", "tries"),
    [
        (Undelivered("too large", 413), "title", 4),
        (Undelivered("try again in 400 seconds", 503), "a long body", 7),
    ],
)
def test_retries_slow_down_and_only_a_refusals_status_cuts_a_message(store, failure, body, tries):
    class Failing:
        name, target = "chat", SimpleNamespace(id="chat")

        def send(self, message):
            return failure

    store.acquire(lease := new_lease("lock", T))
    store.commit(lease, [outbox.put([message(0)])])
    now, pauses = T, []
    for _ in range(tries):
        Deliverer(lambda now=now: now, print).deliver(store, Failing())
        (waiting,) = outbox.messages_in(store.read([OUTBOX_KEY])[0][0])
        pauses.append((waiting.not_before - now) / SECOND)
        now = waiting.not_before
    assert (pauses, waiting.body) == ([10, 20, 40, 80, 160, 300, 300][:tries], body)
