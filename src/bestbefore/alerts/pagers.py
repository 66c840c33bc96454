"""The services that keep incidents, and how each is told which one a message opens or closes."""

from importlib import import_module
from typing import Any
from urllib.parse import quote

from bestbefore.alerts.messages import Message

# By Apprise's scheme. These take a key as `dedup`, and resolve it on a message of kind "success".
_WITH_DEDUP = ("pagerduty", "ilert", "incidentio", "squadcast")
# These take a key as `alias`. The value names the plugin's table of addresses by region.
_WITH_ALIAS = {"opsgenie": "OPSGENIE_API_LOOKUP", "jira": "JIRA_API_LOOKUP"}


def is_pager(service: Any) -> bool:
    """Return whether an Apprise service is one on which we open and close incidents."""
    return service.secure_protocol in (*_WITH_DEDUP, *_WITH_ALIAS)


def incident_keys(message: Message) -> list[str]:
    """Return the keys of the incidents that a message opens, repeats or closes."""
    if message.kind == "success":
        return message.threads
    return message.threads or [message.id]


def aim(service: Any, key: str, *, closes: bool) -> None:
    """Make a pager's next notification open or close the incident with this key.

    A key in the URL becomes a prefix: alone, it would let one recovery close every incident.
    """
    if service.secure_protocol in _WITH_DEDUP:
        service.action = "resolve" if closes else "trigger"
        service.dedup = f"{service.dedup}-{key}" if service.dedup else key
        return
    service.action = "new"
    service.alias = f"{service.alias}-{key}" if service.alias else key
    # Apprise sends one request for each responder, and all but the first would be duplicates.
    service.batch_size = service.default_batch_size
    if closes:
        service.send = lambda body, **_: _close_by_alias(service, body)


def _close_by_alias(service: Any, note: str) -> bool:
    """Return whether the service took the request. Apprise itself closes only alerts that it
    remembers opening, and reports success for any other without sending anything.
    """
    plugin = import_module(type(service).__module__)
    alerts = getattr(plugin, _WITH_ALIAS[service.secure_protocol])[service.region_name]
    url = f"{alerts}/{quote(service.alias, safe='')}/close"
    body = {"source": service.app_desc, "note": note}
    taken, _ = service._fetch(plugin.requests.post, url, body, {"identifierType": "alias"})
    return bool(taken)
