"""Sending a message through Apprise. A target's URL is its secret, and is never shown."""

import logging
import re
from typing import Any

import msgspec

from bestbefore.alerts import pagers
from bestbefore.alerts.messages import Message
from bestbefore.alerts.wire import Wire
from bestbefore.config.file import in_file
from bestbefore.core.failure import Failure
from bestbefore.core.routing import Target
from bestbefore.dates.column import digest
from bestbefore.errors import ConfigError
from bestbefore.loading import Config
from bestbefore.runtime.logs import conceal, describe, log, one_line
from bestbefore.runtime.threads import Overdue

SEND_DEADLINE_SECONDS: float = 20  # for all that one message takes, by the wall clock

# Apprise logs URLs and tokens; what it has to say of a failure is taken from its result instead.
logging.getLogger("apprise").propagate = False


class Unconfirmed(Failure, frozen=True):
    """The message may have arrived, or has reached only some of its recipients."""


class Sender:
    """Sends to one target. Raises ConfigError if its URL is wrong or unset."""

    def __init__(self, target: Target, config: Config) -> None:
        try:
            self._url = config.secrets.expand(target.url)
        except ConfigError as error:
            raise in_file(error.of(None, target.setting), target.file) from None
        conceal(self._url, f"ALERT_{target.number}_URL")
        if (service := self._service()) is None:
            examples = "slack://A/B/C, mailto://… or, for a webhook, json://HOST/PATH"
            problem = f"Apprise does not accept it; write a URL such as {examples}"
            raise in_file(ConfigError(problem, setting=target.setting), target.file)
        self.target = target
        self.name = f"alert {target.number} ({service.service_name})"
        self.is_pager = pagers.is_pager(service)

    def _service(self) -> Any:
        """Return a new Apprise service for the URL, or None if Apprise refuses it."""
        from apprise import Apprise, AppriseAsset

        # With a timeout of its own, Apprise sends in a thread that would hold up our exit.
        asset = AppriseAsset(async_mode=False, service_timeout=0)
        try:
            return Apprise.instantiate(self._url, asset=asset)
        except ValueError:  # the caller says that the URL is wrong; the error would quote it
            return None

    def send(self, message: Message) -> Failure | None:
        """Return None if the target took the message, or else the failure. Never raises, and
        returns by the deadline. Adds to `message.reached`, which a repeat leaves out.
        """
        if self.is_pager and not pagers.incident_keys(message):
            log.info("nothing to close yet on %s: %s", self.name, message.title)
            return None
        wire, reached = Wire(), list(message.reached)
        try:
            problem = wire.run(lambda: self._notify_all(message, reached), SEND_DEADLINE_SECONDS)
        except Overdue:
            problem = f"no full answer in {SEND_DEADLINE_SECONDS} s"
        except Exception as error:
            problem = describe(error)
        if problem is None and self.is_pager and not wire.requests:
            problem = "Apprise sent no request"
        if problem is None:
            log.info("sent to %s: %s", self.name, message.title)
            return None
        message.reached = list(reached)
        is_refused = wire.status is not None and wire.status >= 400
        is_cut_short = wire.is_cut_off and wire.requests and not is_refused
        is_in_part = reached and not self.is_pager
        kind = Unconfirmed if wire.awaits_answer or is_cut_short or is_in_part else Failure
        return kind("answer", None, wire.status, wire.retry_after_ms, self._without_url(problem))

    def _notify_all(self, message: Message, reached: list[str]) -> str | None:
        """Notify once, or a pager once for each incident. Return what went wrong, or None."""
        if not self.is_pager:
            service = self._service()
            _leave_out_reached(service, reached)
            if service.secure_protocol == "jsons":
                service.payload_extras = _fields_for_programs(message) | service.payload_extras
            return _notify(service, message)
        for key in pagers.incident_keys(message):
            if digest(key) not in reached:
                service = self._service()
                pagers.aim(service, key, closes=message.kind == "success")
                if problem := _notify(service, message):
                    return problem
                reached.append(digest(key))
        return None

    def _without_url(self, text: str) -> str:
        """Return the text on one line, without any piece of the URL."""
        for piece in re.findall(r"[^:/?&=@,]{4,}", self._url.partition("://")[2]):
            text = text.replace(piece, "…")
        return one_line(text, 200)


def _notify(service: Any, message: Message) -> str | None:
    """Return None if the service took the message, or else what Apprise said."""
    from apprise import Apprise, OverflowMode

    if service.overflow_mode == OverflowMode.UPSTREAM:  # some refuse what is too long for them
        service.overflow_mode = OverflowMode.TRUNCATE
    # Apprise gives up after 4 s, on a slow receiver that has the message by then.
    service.socket_read_timeout = max(service.socket_read_timeout, SEND_DEADLINE_SECONDS)
    options: dict[str, Any] = {"body_format": "text", "interpret_escapes": False}
    options["log_level"] = logging.WARNING
    with Apprise(service).notify(message.body, message.title, message.kind, **options) as sent:
        if sent:
            return None
        return " ".join(entry.message for entry in sent.logs()) or sent.status.name.lower()


def _leave_out_reached(service: Any, reached: list[str]) -> None:
    """Make a service skip the recipients in `reached`, and add those that take the message."""
    from apprise import OverflowMode

    service.mark_delivered = lambda recipient, *_, **__: reached.append(digest(repr(recipient)))
    if service.overflow_mode != OverflowMode.SPLIT:  # where one piece is not the whole message
        before = set(reached)
        service.is_delivered = lambda recipient, *_, **__: digest(repr(recipient)) in before


def _fields_for_programs(message: Message) -> dict[str, Any]:
    """Return what a webhook gets beside the prose. The single fields are of the first entry."""
    seeds, keys = msgspec.to_builtins(message.seeds), pagers.incident_keys(message)
    first = seeds[0] if seeds else {}
    fields = {name: first.get(name) for name in ("seed", "status", "cause", "severity")}
    return fields | {"incident": keys[0] if keys else None, "seeds": seeds, "incidents": keys}


def senders_of(config: Config) -> dict[str, Sender]:
    """Return the senders by target id. Raises ConfigError for a URL that is wrong or unset."""
    return {target.id: Sender(target, config) for target in config.targets}
