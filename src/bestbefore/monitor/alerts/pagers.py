"""The services that keep incidents, and how each is told which one a message opens or closes."""

from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2

from bestbefore.monitor.alerts.messages import Message
from bestbefore.runtime.network import tls_context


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
    addresses = getattr(
        import_module(type(service).__module__), f"{plugin_of(service).upper()}_API_LOOKUP"
    )
    return httpx2.post(
        f"{addresses[service.region_name]}/{quote(service.alias, safe='')}/close",
        params={"identifierType": "alias"},
        json={"source": service.app_desc, "note": note},
        headers={"Authorization": f"GenieKey {service.apikey}"},
        verify=service.verify_certificate and tls_context(),
        timeout=seconds,
    )
