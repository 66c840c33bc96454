"""Sending a message through Apprise. A target's URL is its secret, and is never shown."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bestbefore.config import Config
from bestbefore.config.file import in_file
from bestbefore.errors import ConfigError, start_of
from bestbefore.model.alerting import Target
from bestbefore.monitor.alerts.messages import Message, title_for_people
from bestbefore.runtime.logs import conceal, describe, log, one_line
from bestbefore.runtime.network import certificate_bundle, explaining_setup, tls_context
from bestbefore.runtime.payload import digest
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import Overdue, in_stoppable_thread, run_blocking, within

SEND_DEADLINE_SECONDS: float = 20  # for all that one message takes, by the wall clock

# Apprise tells why a send failed only in its log.
_HTTP_STATUS = re.compile(r"error=(\d{3})\b")
_NO_CONNECTION = re.compile(
    r"Failed to (establish|resolve)|connect timeout|Connection refused|unreachable|No route"
    r"|Name or service|name resolution|SSLError|CERTIFICATE_VERIFY"
    r"|ProxyError|while submitting email"
)
_NO_ANSWER = re.compile(r"Read timed out|RemoteDisconnected|Connection (aborted|broken|reset)")
_AROUND_A_TITLE_CHARS = 16  # where a service has no title, Apprise puts it above the text


class Undelivered(NamedTuple):
    """Why a message was not taken. One that `is_in_doubt` may have arrived all the same."""

    problem: str
    status: int | None = None  # of the HTTP response
    is_in_doubt: bool = False
    is_unanswered: bool = False  # it was sent, and no full answer came


class _SendLog(logging.Logger):
    """The log of one send. It is kept from the program's, as it holds the target's URL."""

    def __init__(self) -> None:
        super().__init__("apprise", logging.DEBUG)
        self.warnings: list[str] = []
        self.exceptions: list[str] = []

    def isEnabledFor(self, level: int) -> bool:
        return True  # even where the program has turned logging off

    def handle(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.warnings.append(record.getMessage())
        elif "Exception: " in str(record.msg):
            self.exceptions.append(record.getMessage())


_our_log: ContextVar[_SendLog | None] = ContextVar("apprise", default=None)


@contextmanager
def _in_our_log() -> Iterator[_SendLog]:
    """Take what Apprise logs for us, such as a URL that it refuses, out of the program's log."""
    logging.getLogger("apprise").addFilter(_unless_ours)
    token = _our_log.set(said := _SendLog())
    try:
        yield said
    finally:
        _our_log.reset(token)


def _unless_ours(record: logging.LogRecord) -> bool:
    if said := _our_log.get():
        said.handle(record)
    return said is None


class Sender:
    """Sends to one target. Raises ConfigError if its URL is wrong or unset."""

    def __init__(self, target: Target, secrets: Secrets) -> None:
        try:
            self._url = secrets.expand(target.url)
        except ConfigError as error:
            raise in_file(error.of(None, target.setting), target.file) from None
        conceal(self._url, f"ALERT_{target.number}_URL")
        if (service := self._service()) is None:
            examples = "slack://A/B/C, mailto://… or, for a webhook, json://HOST/PATH"
            problem = f"Apprise does not accept it; write a URL such as {examples}"
            raise in_file(ConfigError(problem, setting=target.setting), target.file)
        self.target = target
        self.name = f"alert {target.number} ({service.service_name})"
        self.plugin, self.address_digest = plugin_of(service), digest(self._url)[:8]
        self.is_pager = is_pager(service)
        self._is_webhook = self.plugin == "custom_json"

    def _service(self) -> Any:
        """Return a new Apprise service for the URL, or None if Apprise refuses it."""
        from apprise import Apprise, AppriseAsset

        # With a timeout of its own, Apprise sends in a thread that would hold up our exit.
        asset = AppriseAsset(async_mode=False, service_timeout=0)
        try:
            with _in_our_log():
                return Apprise.instantiate(self._url, asset=asset)
        except ValueError:  # the caller says that the URL is wrong; the error would quote it
            return None

    def send_trial(self, key: str) -> Undelivered | None:
        """Send a trial, and close the incident that it opens on a pager. Return what failed."""
        target, body = self.target.id, "Alerts from bestbefore reach you here. Nothing is wrong."
        failure = self.send(Message(key, target, 0, "info", "A test alert", body))
        if not self.is_pager or (failure and not failure.is_in_doubt):
            return failure
        closing = Message(f"{key}-over", target, 0, "success", "The test is over", body, [key])
        if left_open := self.send(closing):
            return Undelivered(f"close the test's incident by hand: {left_open.problem}")
        return failure

    def send(self, message: Message) -> Undelivered | None:
        """Return None if the target took the message, or else why not.

        It never raises, and returns by the deadline. It adds to `message.reached`, which a repeat
        leaves out.
        """
        if self.is_pager and not incident_keys(message):
            log.info("nothing to close yet on %s: %s", self.name, message.title)
            return None
        reached = list(message.reached)
        try:
            sending = in_stoppable_thread(self._notify_all, message, reached)
            failure = run_blocking(within(SEND_DEADLINE_SECONDS, sending))
        except Overdue:
            failure = Undelivered(f"no full answer in {SEND_DEADLINE_SECONDS} s", None, True, True)
        except Exception as error:
            failure = Undelivered(describe(error))
        if failure is None:
            log.info("sent to %s: %s", self.name, message.title)
            return None
        message.reached = list(reached)
        return failure._replace(problem=self._without_url(failure.problem))

    def _notify_all(self, message: Message, reached: list[str]) -> Undelivered | None:
        """Send each copy that is not in `reached`, and add it. Return the gravest failure."""
        failures = []
        for name, service in self._copies(message):
            if digest(name) in reached:
                continue
            if failure := self._notify(service, message):
                failures.append(failure)
            else:
                reached.append(digest(name))
        return max(failures, key=lambda failure: failure.is_in_doubt, default=None)

    def _copies(self, message: Message) -> Iterator[tuple[str, Any]]:
        """Yield a name and a service for each incident on a pager, or else for each recipient."""
        if self.is_pager:
            for key in incident_keys(message):
                aim(service := self._service(), key, closes=message.kind == "success")
                yield key, service
            return
        recipients = getattr(service := self._service(), "targets", None)
        if not (isinstance(recipients, list) and 1 < len(recipients) == len(service)):
            yield "all", service
            return
        for recipient in recipients:
            (service := self._service()).targets = [recipient]
            yield repr(recipient), service

    def _notify(self, service: Any, message: Message) -> Undelivered | None:
        if self.is_pager and is_closed_by_us(service):
            return _closed_by_alias(service, message.body)
        kind = message.kind
        if self._is_webhook:
            service.payload_extras = _fields_for_programs(message) | service.payload_extras
        elif message.leaves_others_open and not self.is_pager:
            kind = "info"  # for all we know, a recovery closes all that is open on this service
        if not self._is_webhook:
            message = replace(message, title=title_for_people(message.title))
        return _notified(service, message, kind)

    def _without_url(self, text: str) -> str:
        """Return the text on one line, without any piece of the URL."""
        for piece in re.findall(r"[^:/?&=@,]{4,}", self._url.partition("://")[2]):
            text = text.replace(piece, "…")
        return one_line(text, 200)


def _notified(service: Any, message: Message, kind: str) -> Undelivered | None:
    """Send through Apprise, and return None if the service took the message."""
    from apprise import Apprise, NotifyFormat, OverflowMode

    if service.overflow_mode == OverflowMode.UPSTREAM:  # some refuse what is too long for them
        service.overflow_mode = OverflowMode.TRUNCATE
    # Apprise gives up after 4 s, on a slow receiver that has the message by then.
    service.socket_read_timeout = max(service.socket_read_timeout, SEND_DEADLINE_SECONDS)
    # Our text has no markup, and so is Markdown as it stands. Escaping it would break its links.
    shown_as = service.resolve_format(NotifyFormat.TEXT)
    given_as = shown_as if shown_as == NotifyFormat.MARKDOWN else NotifyFormat.TEXT
    body = message.body
    if service.overflow_mode == OverflowMode.TRUNCATE:
        body = _fitted(message, service, given_as, shown_as)
    options: dict[str, Any] = {"body_format": given_as, "interpret_escapes": False}
    with _in_our_log() as said, certificate_bundle() as bundle:
        service.logger = said
        service.verify_certificate = service.verify_certificate and (bundle or True)
        with Apprise(service).notify(body, message.title, kind, **options) as sent:
            if sent:
                return None
            warnings = " ".join([*said.warnings, *(entry.message for entry in sent.logs())])
    causes = " ".join([warnings, *said.exceptions])
    status = int(found[1]) if (found := _HTTP_STATUS.search(warnings)) else None
    is_for_one = len(service) == 1 or is_pager(service)  # or else some may have it
    is_refused = status is not None and status >= 300 and is_for_one
    is_in_doubt = not (is_refused or _NO_CONNECTION.search(causes))
    is_unanswered = _NO_ANSWER.search(causes) is not None
    if "CERTIFICATE_VERIFY" in causes:
        warnings += " Its certificate is not trusted; name its issuer's in SSL_CERT_FILE."
    return Undelivered(warnings or sent.status.name.lower(), status, is_in_doubt, is_unanswered)


def _fitted(message: Message, service: Any, given_as: str, shown_as: str) -> str:
    """Return the message's text, cut to the service's length so that it still ends in its link."""
    from apprise import conversion

    convert: Callable[[str, str, str], str] = conversion.convert_between
    room = service.body_maxlen
    if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
        room -= len(message.title) + _AROUND_A_TITLE_CHARS
    text, chars = message.body, len(message.body)
    while (length := len(convert(given_as, shown_as, text))) > room:
        if (chars := min(chars * room // length, chars - 1)) <= 0:
            return message.body  # not even the link fits, so Apprise cuts it
        text = f"{start_of(message.body, chars)}\n{message.link}".rstrip()
    return text


def _closed_by_alias(service: Any, note: str) -> Undelivered | None:
    try:
        with explaining_setup():
            reply = close_by_alias(service, note, SEND_DEADLINE_SECONDS)
    except httpx2.HTTPError as error:
        return Undelivered(describe(error))  # closing twice does no harm
    return None if reply.is_success else Undelivered(f"HTTP {reply.status_code}", reply.status_code)


def _fields_for_programs(message: Message) -> dict[str, Any]:
    """Return what a webhook gets beside the prose. The single fields are of the first entry."""
    seeds, keys = msgspec.to_builtins(message.seeds), incident_keys(message)
    first = seeds[0] if seeds else {}
    fields = {name: first.get(name) for name in ("seed", "status", "cause", "severity")}
    return fields | {"incident": keys[0] if keys else None, "seeds": seeds, "incidents": keys}


def senders_of(config: Config) -> dict[str, Sender]:
    """Return the senders by target id. Raises ConfigError for a URL that is wrong or unset."""
    return {target.id: Sender(target, config.secrets) for target in config.targets}


class Traits(Struct, array_like=True, gc=False):
    """What is stored of a target. All but `plugin` are digests, which give no secret away."""

    plugin: str
    address: str
    selection: str
    file: str


def traits_of(senders: Mapping[str, Sender]) -> dict[str, Traits]:
    """Return the traits of each target, by its id."""
    return {
        name: Traits(
            sender.plugin,
            sender.address_digest,
            digest(repr((sender.target.only_critical, *sender.target.selection)))[:8],
            digest(sender.target.scope)[:8],
        )
        for name, sender in senders.items()
    }


def successors(known: Mapping[str, Traits], present: Mapping[str, Traits]) -> dict[str, str]:
    """Return, for each known target that is gone, the id of the one that has taken its place.

    That is one with the same URL; or else the likest new one of the same service; or else one of
    that service that hears of the same seeds, as when a new key was added first.
    """
    found: dict[str, str] = {}
    gone = {name: traits for name, traits in known.items() if name not in present}
    new = {name: traits for name, traits in present.items() if name not in known}
    for name, old in gone.items():
        for candidate, traits in (new | dict(present)).items():
            if traits.address == old.address:
                found.setdefault(name, candidate)
    for fields in (("selection", "file"), ("selection",), ("file",), ()):
        for name, old in gone.items():
            for candidate, traits in new.items():
                is_free = name not in found and candidate not in found.values()
                is_like = all(getattr(old, f) == getattr(traits, f) for f in ("plugin", *fields))
                if is_free and is_like:
                    found[name] = candidate
    for name, old in gone.items():
        for candidate, traits in present.items():
            if (traits.plugin, traits.selection) == (old.plugin, old.selection):
                found.setdefault(name, candidate)
    return found


class _Pager(NamedTuple):
    """In the words of Apprise's plugin: its attribute for the incident's key, and its actions."""

    key: str
    opens: str = "trigger"
    closes: str = "resolve"


_PAGERS = {  # by the name of the plugin's module
    **dict.fromkeys(("pagerduty", "ilert", "incidentio", "squadcast"), _Pager("dedup")),
    **dict.fromkeys(("firehydrant", "opsimate"), _Pager("dedup")),
    **dict.fromkeys(("opsgenie", "jira"), _Pager("alias", "new", "close")),
    "goalert": _Pager("dedup", closes="close"),
    "pagertree": _Pager("thirdparty", opens="create"),
    "signl4": _Pager("external_id"),
    "splunk": _Pager("entity_id", opens="map"),  # which tells a warning from a failure
}


def plugin_of(service: Any) -> str:
    """Return the name of a service's plugin, which all the schemes of its URLs share."""
    return type(service).__module__.removeprefix("apprise.plugins.").partition(".")[0]


def is_pager(service: Any) -> bool:
    """Return whether an Apprise service is one on which we open and close incidents."""
    return plugin_of(service) in _PAGERS


def incident_keys(message: Message) -> list[str]:
    """Return the keys of the incidents that a message opens, repeats or closes."""
    if message.kind == "success":
        return message.threads
    return message.threads or [message.id]


def aim(service: Any, key: str, *, closes: bool) -> None:
    """Make a pager's next notification open or close the incident with this key.

    A key in the URL becomes a prefix: alone, it would let one recovery close every incident.
    """
    pager = _PAGERS[plugin_of(service)]
    prefix = getattr(service, pager.key)
    setattr(service, pager.key, f"{prefix}-{key}" if prefix else key)
    service.action = pager.closes if closes else pager.opens
    if plugin_of(service) == "signl4":
        service.status = None  # one in the URL would outrank the action
    if pager.key == "alias":
        # Apprise sends one request for each responder, and all but the first would be duplicates.
        service.batch_size = service.default_batch_size


def is_closed_by_us(service: Any) -> bool:
    """Return whether a pager, as `aim` has left it, needs `close_by_alias` in place of Apprise.

    Apprise closes only the alerts that it remembers opening, and reports success for any other.
    """
    return _PAGERS[plugin_of(service)].key == "alias" and service.action == "close"


def close_by_alias(service: Any, note: str, seconds: float) -> httpx2.Response:
    """Ask Opsgenie or Jira Service Management to close the alert that `aim` has named."""
    plugin = import_module(type(service).__module__)
    addresses = getattr(plugin, f"{plugin_of(service).upper()}_API_LOOKUP")
    return httpx2.post(
        f"{addresses[service.region_name]}/{quote(service.alias, safe='')}/close",
        params={"identifierType": "alias"},
        json={"source": service.app_desc, "note": note},
        headers={"Authorization": f"GenieKey {service.apikey}"},
        verify=service.verify_certificate and tls_context(),
        timeout=seconds,
    )
