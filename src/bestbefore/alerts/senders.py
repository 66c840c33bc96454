"""Sending a message through Apprise. A target's URL is its secret, and is never shown."""

import logging
import re
from typing import Any

from bestbefore.alerts.messages import Message
from bestbefore.core.failure import Failure
from bestbefore.core.routing import Target
from bestbefore.errors import ConfigError
from bestbefore.loading import Config
from bestbefore.runtime.logs import conceal, describe, one_line

SEND_TIMEOUT_SECONDS = 20  # a backstop: each service has shorter timeouts of its own
# Apprise gives an HTTP status only in its log, where nearly all services write "error=413".
_LOGGED_STATUS = re.compile(r"\b(?:error|code|status|HTTP)[=: ]+([1-5]\d\d)\b", re.IGNORECASE)

# Apprise logs URLs and tokens; what it has to say of a failure is taken from its result instead.
logging.getLogger("apprise").propagate = False


class Sender:
    """Sends to one target. Raises ConfigError if its URL is wrong or unset."""

    def __init__(self, target: Target, config: Config) -> None:
        setting = f"alerts[{target.number}].url"
        try:
            self._url = config.secrets.expand(target.url)
        except ConfigError as error:
            raise error.of(None, setting) from None
        conceal(self._url, f"ALERT_{target.number}_URL")
        if (service := self._service()) is None:
            examples = "slack://A/B/C, mailto://… or, for a webhook, json://HOST/PATH"
            problem = f"Apprise does not accept it; write a URL such as {examples}"
            raise ConfigError(problem, setting=setting)
        self.target = target
        self.name = f"alert {target.number} ({service.service_name})"

    def _service(self) -> Any:
        """Return a new Apprise service for the URL, or None if Apprise refuses it."""
        from apprise import Apprise

        try:
            return Apprise.instantiate(self._url)
        except ValueError:  # the caller says that the URL is wrong; the error would quote it
            return None

    def send(self, message: Message) -> Failure | None:
        """Return None if the target took the message, or else the failure. Never raises."""
        try:
            for service in self._services(message):
                if failure := self._notify(service, message):
                    return failure
        except Exception as error:
            return Failure.of(error, self._without_url(describe(error)))
        return None

    def _services(self, message: Message) -> list[Any]:
        """Return the services to notify: one, or for PagerDuty one for each thread. It would
        page for a recovery too, unless told which incident that resolves.
        """
        service = self._service()
        if not self._url.lower().startswith("pagerduty:") or service.dedup:
            return [service]
        threads = message.threads if message.kind == "success" else message.threads or [message.id]
        services = [self._service() for _ in threads]
        for service, thread in zip(services, threads, strict=True):
            service.action, service.dedup = "map", thread
        return services

    def _notify(self, service: Any, message: Message) -> Failure | None:
        from apprise import Apprise, OverflowMode

        if service.overflow_mode == OverflowMode.UPSTREAM:  # some refuse what is too long for them
            service.overflow_mode = OverflowMode.TRUNCATE
        options: dict[str, Any] = {"body_format": "text", "interpret_escapes": False}
        options |= {"timeout": SEND_TIMEOUT_SECONDS, "log_level": logging.WARNING}
        with Apprise(service).notify(message.body, message.title, message.kind, **options) as sent:
            if sent:
                return None
            said = " ".join(entry.message for entry in sent.logs()) or sent.status.name.lower()
        status = int(found[1]) if (found := _LOGGED_STATUS.search(said)) else None
        return Failure("answer", status=status, message=self._without_url(said))

    def _without_url(self, text: str) -> str:
        """Return the text on one line, without any piece of the URL."""
        for piece in re.findall(r"[^:/?&=@,]{4,}", self._url.partition("://")[2]):
            text = text.replace(piece, "…")
        return one_line(text, 200)


def senders_of(config: Config) -> dict[str, Sender]:
    """Return the senders by target id. Raises ConfigError for a URL that is wrong or unset."""
    return {target.id: Sender(target, config) for target in config.targets}
