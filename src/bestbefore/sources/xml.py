"""`xml`: a document, with XPath to say where its items and their dates are."""

import re
from functools import cache
from typing import Any, ClassVar

from bestbefore.data.dataset import Dataset, Items, Values
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import glimpse, is_html, not_a
from bestbefore.model import declaration as valid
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

_LARGEST_BYTES = 64 * MIB  # a sitemap may have 50 MB; the tree takes ten times as much memory
_MAX_DEPTH = 90  # an element can take two of the 200 levels that stored JSON may have
_PLAIN_PATH = re.compile(r"/{0,2}(?:[A-Za-z_]\w*/)*@?[A-Za-z_]\w*", re.ASCII)
_QUOTED_OR_PREFIX = re.compile(r"""("[^"]*"|'[^']*')|(?<![\w.-])[^\W\d][\w.-]*:(?=[\w*])""")
_ERROR_NAME = re.compile(
    r"errors?|error_?(response|message)|fault|(service)?exception(report)?", re.IGNORECASE
)


class XmlSource(FileSource):
    settings: ClassVar[Checks] = markup_settings(lambda name: xpath(name))

    def read(self, found: Download) -> Dataset:
        root, path = parse_xml(found), self.given.get("items")
        elements = xpath(path)(root) if path else [root]
        if not elements and _PLAIN_PATH.fullmatch(path or "") and not str(path).startswith("/"):
            elements = xpath(f"/{path}")(root)  # it starts with the root's own name
        if not elements or elements == [root]:
            refuse_error(root)
        if not elements and not _is_empty_list(root, str(path)):
            problem = f"the answer, <{root.tag}>, has nothing at items = {path!r}"
            raise FetchError(problem).quoting(glimpse(_text(root)))
        check_are_elements(elements)

        def select(name: str) -> Values:
            column = selected(elements, xpath(name), lambda matches: list(map(_text, matches)))
            is_paired = len(self.rules.date) == 1 and name in (*self.rules.date, *self.rules.value)
            return column if is_paired else first_of_each(column)

        records = list(map(_record, elements))
        return Dataset([Items(records, select, stands_alone=elements == [root])])


def _is_empty_list(root: Element, items: str) -> bool:
    """Return whether a document without items still has the element that would hold them."""
    holder = _without_prefixes(items).rpartition("/")[0]
    if _PLAIN_PATH.fullmatch(holder):
        return bool(xpath(holder)(root))
    return not (len(root) or _text(root))


def _text(match: Any) -> str:
    return " ".join((match if isinstance(match, str) else " ".join(match.itertext())).split())


def _record(element: Element) -> dict[str, Any]:
    """Return an item as it is stored."""
    value = _value(element)
    record = value if isinstance(value, dict) else {element.tag: value}
    parent = element.getparent()
    if element.tag == "Obs" and parent is not None and parent.tag == "Series":
        record["series"] = _series_key(parent)
    return record


def _series_key(series: Element) -> dict[str, str]:
    """Return what says which series an SDMX observation belongs to."""
    if series[0].tag == "SeriesKey":
        return {one.get("id") or one.get("concept", ""): one.get("value") for one in series[0]}
    return dict(series.attrib)


def _value(element: Element) -> Any:
    """Return an element's text, or its attributes and children by name; a list if one repeats."""
    text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    if not (len(element) or element.attrib):
        return text
    named: dict[str, list[Any]] = {name: [value] for name, value in element.items()}
    for child in element:
        named.setdefault(child.tag, []).append(_value(child))
    if text:
        named.setdefault("text", []).append(text)
    return {name: values if len(values) > 1 else values[0] for name, values in named.items()}


def parse_xml(found: Download) -> Element:
    """Return the root of a tree without namespaces, or raise FetchError. No DTD is ever loaded."""
    from lxml import etree

    text = found.markup(_LARGEST_BYTES).lstrip()
    if not text.startswith("<") or (is_html(text) and not text.startswith("<?xml")):
        raise not_a("XML", text)
    parser = etree.XMLParser(
        encoding="utf-8",
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        root: Element = etree.fromstring(text.encode(errors="replace"), parser)
    except etree.XMLSyntaxError as error:
        raise FetchError(f"the XML is truncated, malformed or past a limit: {error.msg}") from None
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raise FetchError("the XML's DTD defines entities, which is refused")
    if root.xpath(f"boolean({'/*' * (_MAX_DEPTH + 1)})"):
        raise FetchError(f"the XML is nested more than {_MAX_DEPTH} levels deep, the limit")
    for entity in list(root.iter(etree.Entity)):  # of a DTD that is not loaded; kept as written
        entity.tail = entity.text + (entity.tail or "")
    etree.strip_elements(root, etree.Entity, with_tail=False)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        for name in [name for name in element.attrib if name.startswith("{")]:
            value, plain = element.attrib.pop(name), name.rpartition("}")[2]
            element.set(plain, element.get(plain, value))
    if root.tag.lower() == "html":
        raise FetchError(f"the answer is an HTML page, not XML{glimpse(text)}")
    return root


def refuse_error(root: Element) -> None:
    """Raise FetchError if a document is a service's error message, though sent with status 200."""
    for element in root.xpath(". | * | Body/*"):
        said = _text(element)
        is_filled = element is root or said.lower() not in ("", "0", "false", "none")
        if is_filled and _ERROR_NAME.fullmatch(element.tag):
            raise FetchError(f"the source answered with an error{glimpse(said)}")


def _without_prefixes(path: str) -> str:
    return _QUOTED_OR_PREFIX.sub(lambda match: match[1] or "", path)


def xpath(expression: object) -> Select:
    """Return a function that applies an XPath. A plain path is checked without the library."""
    path = valid.text(expression)

    @cache
    def compiled() -> Any:
        from lxml import etree

        try:
            return etree.XPath(_without_prefixes(path), regexp=False, smart_strings=False)
        except (etree.XPathError, ValueError) as error:
            raise ConfigError(f"{path!r} is not XPath ({error})") from None

    def select(element: Element) -> list[Any]:
        from lxml import etree

        try:
            result = compiled()(element)
        except etree.XPathError as error:
            raise ConfigError(f"{path!r} is not XPath ({error})") from None
        if isinstance(result, list):
            return result
        return [str(result).removesuffix(".0")] if result != "" else []

    if not _PLAIN_PATH.fullmatch(path):
        compiled()
    return select
