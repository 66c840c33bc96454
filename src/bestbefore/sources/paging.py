"""The settings `pages`, `max_pages` and `check_total`."""

from dataclasses import dataclass

from bestbefore.core import declaration as valid
from bestbefore.core.declaration import Declaration
from bestbefore.errors import ConfigError

_DEFAULT_MAX_PAGES = 100
_FORMS = ({"next"}, {"cursor", "param"}, {"offset"}, {"page"})


@dataclass(frozen=True)
class Paging:
    """`form` is link, next, cursor, offset or page. `path` is a JMESPath into each page."""

    form: str
    path: str
    parameter: str
    max_pages: int
    checks_total: bool = True


def paging_of(declared: Declaration) -> Paging | None:
    """Return how a seed's source is paged; None if it is not."""
    pages = declared.get("pages", _pages)
    max_pages = declared.get("max_pages", valid.positive_number)
    if pages is None:
        for setting in declared.given.keys() & {"max_pages", "check_total"}:
            raise declared.error(setting, "it needs `pages`")
        return None
    (form,) = pages.keys() - {"param"}
    checks_total = declared.get("check_total", valid.flag) is not False
    given = declared.given
    # Rows that are left out would shift an offset, and make a page look like the empty last one.
    if "where" in given or (form == "offset" and "value" in given):
        raise declared.error("pages", "it cannot go with `where` or `value`; filter in the URL")
    if form in ("offset", "page") and "[?" in str(given.get("items")):
        raise declared.error("pages", f"paging by {form} needs `items` without a filter")
    path = pages.get("next") or pages.get("cursor", "")
    parameter = pages.get("param") or pages.get("offset") or pages.get("page", "")
    return Paging(form, path, parameter, max_pages or _DEFAULT_MAX_PAGES, checks_total)


def _pages(value: object) -> dict[str, str]:
    from bestbefore.sources.json import search

    if value == "link":
        return {"link": ""}
    if not isinstance(value, dict) or set(value) not in _FORMS:
        raise ConfigError(
            'write "link", { next = "PATH" }, { cursor = "PATH", param = "NAME" },'
            ' { offset = "NAME" } or { page = "NAME" }'
        )
    for name in value.keys() & {"next", "cursor"}:
        search(value[name])
    return {name: valid.text(text) for name, text in value.items()}
