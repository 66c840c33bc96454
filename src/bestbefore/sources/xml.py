"""`xml`: a document, with XPath to say where its items and their dates are."""

import re
from functools import cache
from typing import Any

from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import glimpse, is_html, not_a
from bestbefore.model import declaration as valid
from bestbefore.runtime.encoding import codec_named
from bestbefore.runtime.payload import MIB
from bestbefore.sources.markup import Element, MarkupSource, Select, one_line, text_of

_LARGEST_BYTES = 64 * MIB  # a sitemap may have 50 MB; the tree takes ten times as much memory
_MAX_DEPTH = 90  # an element can take two of the 200 levels that stored JSON may have
_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]{0,99}encoding\s*=\s*["']([\w.:-]+)""")
_PLAIN_PATH = re.compile(r"/{0,2}(?:[A-Za-z_]\w*/)*@?[A-Za-z_]\w*", re.ASCII)
_QUOTED_OR_PREFIX = re.compile(r"""("[^"]*"|'[^']*')|(?<![\w.-])[^\W\d][\w.-]*:(?=[\w*])""")
_ERROR_NAME = re.compile(
    r"errors?|error_?(response|message)|fault|(service)?exception(report)?", re.IGNORECASE
)


class XmlSource(MarkupSource):
    kind = "xml"

    def selector(self, expression: object) -> Select:
        return xpath(expression)

    def elements(self, found: Download) -> list[Element]:
        root = parse_xml(found)
        path = self._given.get("items")
        elements = self._items(root) if self._items else [root]
        if not elements and _PLAIN_PATH.fullmatch(path or "") and not str(path).startswith("/"):
            elements = xpath(f"/{path}")(root)  # it starts with the root's own name
        if not elements or elements == [root]:
            refuse_error(root)
        if not elements and not self._is_empty_list(root):
            problem = f"the answer, <{root.tag}>, has nothing at items = {path!r}"
            raise FetchError(problem).quoting(glimpse(self.text(root)))
        return elements

    def _is_empty_list(self, root: Element) -> bool:
        """Return whether a document without items still has the element that would hold them."""
        path = _without_prefixes(self._given["items"])
        holder = path.rpartition("/")[0]
        if _PLAIN_PATH.fullmatch(holder):
            return bool(xpath(holder)(root))
        return not (len(root) or self.text(root))

    def dates_at(self, matches: list[Any]) -> list[str]:
        return [text for text in map(self.text, matches) if text]

    def text(self, match: Any) -> str:
        return one_line(match if isinstance(match, str) else " ".join(match.itertext()))

    def record(self, element: Element, dates: list[str]) -> dict[str, Any]:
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

    text = text_of(found, _LARGEST_BYTES, own_encoding).lstrip()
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
        said = one_line(" ".join(element.itertext()))
        is_filled = element is root or said.lower() not in ("", "0", "false", "none")
        if is_filled and _ERROR_NAME.fullmatch(element.tag):
            raise FetchError(f"the source answered with an error{glimpse(said)}")


def own_encoding(content: bytes) -> str | None:
    declared = _ENCODING.match(content)
    return codec_named(declared[1].decode()) if declared else None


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
