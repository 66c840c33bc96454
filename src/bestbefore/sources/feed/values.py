"""The text and the attributes of one element of a feed, exactly as feedparser gives them."""

import html
import re
from contextlib import suppress
from html.entities import entitydefs
from xml.etree.ElementTree import Element

from bestbefore.sources.feed.names import RDF, UnusualFeed

RDF_ABOUT = f"{RDF} about"
_PLAIN_TYPES = ("text", "plain", "text/plain")
_XHTML_TYPES = ("xhtml", "application/xhtml+xml")
HTML_TYPES = ("html", "text/html", *_XHTML_TYPES)
_TYPES = {*_PLAIN_TYPES, *HTML_TYPES}

_READ_ATTRIBUTES = {"href", "ispermalink", "mode", "rel", "type", RDF_ABOUT}
# feedparser reads a few more, and disregards the namespace.
_MISTAKABLE_ATTRIBUTES = {*_READ_ATTRIBUTES, "about", "lastmod", "uri", "url"}
_XHTML_TAG = re.compile(r"http://www\.w3\.org/1999/xhtml (?!script|style|body|svg)[a-z]+[1-6]?")
_CLOSING_TAG_OR_ENTITY = re.compile(r"</\w+>|&#?\w+;")
_INLINE_TAGS = {"a", "b", "br", "cite", "code", "em", "i", "p", "span", "strong", "sub", "sup", "u"}
_HARMLESS_BYTES = bytes([*range(0x80), *range(0xC0, 0x100)])  # none continues a UTF-8 character
_UTF_8_AS_LATIN_1 = re.compile("[\xc2-\xf4][\x80-\xbf]")
_CONTROL = re.compile("[\x80-\x9f]")


def attributes_of(element: Element) -> dict[str, str]:
    """Return the attributes by their names in lower case."""
    attributes = {}
    for written, value in element.items():
        name = written.lower()
        if name not in _READ_ATTRIBUTES and name.rpartition(" ")[2] in _MISTAKABLE_ATTRIBUTES:
            raise UnusualFeed(f"it has the attribute {name}")
        attributes[name] = value
    return attributes


def text_of(element: Element) -> str:
    """Return the text of an element that must hold no others."""
    if len(element):
        raise UnusualFeed("it has elements where text belongs")
    return (element.text or "").strip()


def typed_text_of(element: Element) -> tuple[str, bool]:
    """Return the text of a title, summary or content, and whether its `type` is plain or unsaid."""
    if not element.items():
        return text_of(element), True
    attributes = attributes_of(element)
    kind = attributes.get("type", "text").lower()
    if kind not in _TYPES or attributes.get("mode") == "base64":
        raise UnusualFeed("it has content that is neither text nor HTML")
    return _xhtml_of(element) if kind in _XHTML_TYPES else text_of(element), kind in _PLAIN_TYPES


def _xhtml_of(element: Element) -> str:
    """Return the text as HTML, with a space for each tag."""
    if not all(_XHTML_TAG.fullmatch(inner.tag) for child in element for inner in child.iter()):
        raise UnusualFeed("its XHTML has more than text in it")
    text = " ".join(element.itertext())
    if _UTF_8_AS_LATIN_1.search(text) or _CONTROL.search(text):  # the tags bear on their repair
        raise UnusualFeed("its XHTML may be wrongly encoded")
    return html.escape(text.strip(), quote=False)


def repaired(text: str) -> str:
    """Return the text as it was meant, if it is UTF-8 or Windows-1252 that was read as Latin-1."""
    if text.isascii() or not text.encode("latin-1", "ignore").translate(None, _HARMLESS_BYTES):
        return text
    with suppress(UnicodeError):  # then it is not UTF-8
        text = text.encode("latin-1").decode()
    return _CONTROL.sub(_as_windows_1252, text)


def _as_windows_1252(control: re.Match[str]) -> str:
    return control[0].encode("latin-1").decode("cp1252", "ignore") or control[0]


def looks_like_html(title: str) -> bool:
    """Return whether an RSS title, which cannot say so, is HTML."""
    if not _CLOSING_TAG_OR_ENTITY.search(title):
        return False
    if not _INLINE_TAGS.issuperset(re.findall(r"</?(\w+)", title)):
        raise UnusualFeed("a title has a tag that may not be HTML")
    return all(name in entitydefs for name in re.findall(r"&(\w+);", title))
