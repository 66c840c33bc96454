"""`html`: a web page, with CSS selectors to say where its items and their dates are."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar

from bestbefore.data.dataset import Dataset, Items, Values
from bestbefore.errors import ConfigError, FetchError, start_of
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import glimpse, is_html, not_a, parse_json
from bestbefore.model import declaration as valid
from bestbefore.runtime.logs import log
from bestbefore.runtime.payload import MIB
from bestbefore.sources.markup import (
    Element,
    Select,
    check_are_elements,
    first_of_each,
    markup_settings,
    selected,
)
from bestbefore.sources.source import Checks, FileSource

JSON_LD = "json-ld"
UNSEEN_TAGS = ("script", "style", "template", "noscript", "head", "svg")

_LARGEST_BYTES = 16 * MIB
_LONGEST_QUOTE_CHARS = 100  # of a text that holds no date, for the warning
_ATTRIBUTE = re.compile(r"(.*?)@([A-Za-z_][\w:.-]*)", re.DOTALL)
_INLINE_TAGS = {"a", "abbr", "b", "em", "font", "i", "mark", "small", "strong", "sub", "sup", "u"}
# The whole of a title, or of one of its pieces between bars and dashes.
_TITLE_OF_A_FAILURE = re.compile(
    r"((http |error )*[45]\d\d\W*)?(error|forbidden|unauthorized|(page |file )?not found"
    r"|bad (gateway|request)|(internal )?server error|service (temporarily )?unavailable"
    r"|gateway time-?out|too many requests|access denied|request (rejected|blocked)"
    r"|just a moment|one moment, please|attention required|checking your browser|captcha"
    r"|are you a (ro)?bot|(ro)?bot check|(human|bot) verification|verify(ing)? you are (a )?human"
    r"|making sure you.re not a bot|pardon our interruption|security check(point)?|ddos-guard"
    r"|(site |down for |under )+maintenance|something went wrong)\W*"
    r"|(error )?(40[134]|429|50[0234])",
    re.IGNORECASE,
)


def _selector(expression: object) -> Select:
    return json_ld_dates if expression == JSON_LD else css(expression)


class HtmlSource(FileSource):
    settings: ClassVar[Checks] = markup_settings(_selector)

    def read(self, found: Download) -> Dataset:
        root, path, names = parse_html(found), self.given.get("items"), self.rules.date
        title, elements = glimpse(title_of(root)), _selector(path)(root) if path else [root]
        if not elements and not _has_holder(root, str(path)):
            raise FetchError(f"the page has nothing at items = {path!r}{title}")
        check_are_elements(elements)

        @cache
        def select(name: str) -> Values:
            if [name] == names:
                return selected(elements, _selector(name), self._dates_in)
            return first_of_each(selected(elements, _selector(name), _texts))

        dates = (select(str(names[0])) if len(names) == 1 else None) or [[]] * len(elements)
        # With no items to look for, only its date tells the page from a notice in its place.
        if len(names) == 1 and not path and not any(map(self.seed.date_parser.unit_of, dates[0])):
            raise FetchError(f"the page has no date at date = {names[0]!r}{title}")
        records = list(map(_record, elements, first_of_each(dates)))
        is_blank = not (path or records[0]["text"])
        return Dataset([Items(records, select, stands_alone=True)], is_blank=is_blank)

    def _dates_in(self, matches: list[Any]) -> list[str]:
        """Return the dates that some matches mention; or, for the warning, the first one's text."""
        from bestbefore.dates.sentences import date_in

        texts, parser = _texts(matches), self.seed.date_parser
        dates = [found.date for text in texts if (found := date_in(text, parser))]
        return dates or [start_of(text, _LONGEST_QUOTE_CHARS) for text in texts[:1]]


def _has_holder(root: Element, items: str) -> bool:
    """Return whether the element that holds the items is there: `#news` for `#news > li`."""
    holder = re.fullmatch(r"([\w#. >-]*[\w-])[ >]+[\w.-]+", items)
    return bool(holder and re.search("[#.]", holder[1]) and css(holder[1])(root))


def _texts(matches: list[Any]) -> list[str]:
    texts = (_tidy(one) if isinstance(one, str) else visible_text(one) for one in matches)
    return list(filter(None, texts))


def _tidy(text: str) -> str:
    return " ".join(text.split())


def _record(element: Element, date: str | None) -> dict[str, Any]:
    """Return an item as it is stored."""
    record: dict[str, Any] = {"title": "", "link": "", "text": visible_text(element), "date": date}
    if element.getparent() is None:
        return record | {"title": title_of(element)}
    headings = element.xpath(".//h1 | .//h2 | .//h3 | .//h4")
    links = element.xpath("descendant-or-self::a[@href]")
    record["title"] = next(map(visible_text, [*headings, *links]), "")
    link = links[0].get("href").strip() if links else ""
    if re.match(r"https?://|[^:]*(?:[/?#]|$)", link, re.IGNORECASE):
        record["link"] = link
    return record


def parse_html(found: Download) -> Element:
    """Return a page's root. Raise FetchError for a cut page, an error page or a bot check."""
    from lxml import etree

    text = found.markup(_LARGEST_BYTES).lstrip()
    has_tags = re.search(r"<(html|body|div|p|ul|ol|table|article|time|span)[\s>]", text, re.I)
    if not (is_html(text) or (has_tags and not text.startswith(("{", "[", "<?xml", "%PDF")))):
        raise not_a("a web page", text)
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    try:
        root: Element = etree.fromstring(text.encode(errors="replace"), parser)
    except etree.XMLSyntaxError as error:
        raise FetchError(f"the page cannot be read: {error.msg}") from None
    if root is None:
        raise FetchError("the page is empty")
    log_of_parser: Any = parser.error_log
    for entry in log_of_parser.filter_from_fatals():  # the parser has dropped the rest
        raise FetchError(f"the page is past a limit of depth or size: {entry.message.strip()}")
    title = title_of(root)
    if _TITLE_OF_A_FAILURE.fullmatch(re.split(r" [|–—-] |: ", title[:200])[0]):
        raise FetchError(f"the answer is an error page or a bot check{glimpse(title)}")
    is_framed = not found.url or bool({"content-length", "transfer-encoding"} & set(found.headers))
    if _is_cut(text.lower(), is_framed=is_framed):
        raise FetchError("the page is truncated: it ends without </html>")
    return root


def _is_cut(page: str, *, is_framed: bool) -> bool:
    """Return whether a page stops early. HTML may omit </html>, along with </head> and </li>.

    Unless it `is_framed`, only the end of the connection has told where the page ends.
    """
    if "</html" in page or "</body" in page:
        return False
    writes_optional_ends = any(f"</{tag}>" in page for tag in ("head", "p", "li", "td"))
    lacks_its_end = writes_optional_ends and "<html" in page and not is_framed
    if lacks_its_end or page.rfind("<") > page.rfind(">"):
        return True
    holders = ("div", "ul", "ol", "table", "main", "section", "article", "script", "title")
    return any(len(re.findall(rf"<{tag}[\s>]", page)) > page.count(f"</{tag}") for tag in holders)


def title_of(root: Element) -> str:
    """Return a page's title, or else its first heading."""
    return _tidy(root.xpath("string(head/title)") or root.xpath("string(.//h1)"))


def visible_text(element: Element) -> str:
    """Return the text that a reader sees, on one line, with a space between blocks and cells."""
    return _tidy("".join(_pieces(element)))


def _pieces(element: Element) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        gap = "" if child.tag in _INLINE_TAGS else " "
        if child.tag not in UNSEEN_TAGS:
            yield gap
            yield from _pieces(child)
        yield gap + (child.tail or "")


def json_ld_things(element: Element) -> list[dict[str, Any]]:
    """Return what a page's JSON-LD is about; not what that mentions, such as its comments."""
    things: list[Any] = []
    for script in element.iter("script"):
        if not script.get("type", "").strip().lower().startswith("application/ld+json"):
            continue
        try:
            block = parse_json(script.text or "")
        except (FetchError, ValueError) as error:
            log.debug("a block of JSON-LD is passed over: %s", error)
            continue
        for thing in block if isinstance(block, list) else [block]:
            graph = thing.get("@graph") if isinstance(thing, dict) else None
            things += graph if isinstance(graph, list) else [thing, graph]
    others = ("WebSite", "Organization", "Person", "Comment", "ImageObject")
    return [one for one in things if isinstance(one, dict) and one.get("@type") not in others]


def json_ld_dates(element: Element) -> list[str]:
    """Return the page's `dateModified`, or its `datePublished` if it was never modified."""
    things = json_ld_things(element)
    for name in ("dateModified", "datePublished"):
        if dates := [one[name] for one in things if isinstance(one.get(name), str) and one[name]]:
            return dates
    return []


def css(expression: object) -> Select:
    """Return a function that applies a CSS selector. After `@` comes an attribute to read."""
    from cssselect import HTMLTranslator, SelectorError
    from lxml import etree

    written = valid.text(expression).strip()
    with_attribute = _ATTRIBUTE.fullmatch(written)
    selector, attribute = with_attribute.groups() if with_attribute else (written, "")
    try:
        path = HTMLTranslator().css_to_xpath(selector) if selector else "."
        compiled: Any = etree.XPath(path)
        compiled(etree.Element("html"))  # a namespace prefix fails only when it is used
    except (SelectorError, etree.XPathError, ValueError) as error:
        raise ConfigError(f"{written!r} is no CSS selector ({error})") from None

    def select(element: Element) -> list[Any]:
        matches: list[Element] = compiled(element)
        if not attribute:
            return matches
        values = (match.get(attribute.lower()) for match in matches)
        return [value for value in values if value is not None]

    return select
