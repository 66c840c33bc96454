"""The fast reader of RSS and Atom, for a well-formed feed that holds nothing unusual.

Items are stored and compared, so it gives exactly what feedparser gives, quirks included, and
raises `UnusualFeed` where it cannot be sure of that. It parses with expat, as feedparser does, so
the two agree on what is well-formed.
"""

import html
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from html.entities import entitydefs
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from bestbefore.runtime.payload import MIB
from bestbefore.sources.feed import RawItem

_MAX_CHARACTERS = 16 * MIB  # the whole tree is held in memory, which feedparser does not need
_MAX_DEPTH = 20  # far within Python's limit on recursion

_NAMESPACE = re.compile(r"\S{0,200}")  # short, since each tag in the tree holds a copy
_ENTITY = re.compile(r"&(\w+);", re.ASCII)
# An address that stays as it is, whichever base it is joined to.
_ABSOLUTE = re.compile(
    r"(?:tag|urn):[^\[\]]*|https?://[\w.:-]+(?:/[^\0- ;?#]*)?(?:\?[^\0- #]+)?(?:#[^\0- ]+)?",
    re.ASCII,
)
ATOM = "http://www.w3.org/2005/atom"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RSS_IN_RDF = ("http://purl.org/rss/1.0/", "http://my.netscape.com/rdf/simple/0.9/")
# Common in podcasts, but feedparser knows it only by the prefix that the feed gives it.
_GOOGLE_PLAY = "http://www.google.com/schemas/play-podcasts/1.0"
_PREFIXES = {
    **dict.fromkeys(("", ATOM, *RSS_IN_RDF), ""),
    "http://purl.org/atom/ns#": "",
    "http://backend.userland.com/rss2": "",
    "http://rssnamespace.org/feedburner/ext/1.0": "feedburner",
    _GOOGLE_PLAY: "googleplay",
    RDF: "rdf",
    "http://purl.org/dc/elements/1.1/": "dc",
    "http://purl.org/dc/terms/": "dcterms",
    "http://purl.org/rss/1.0/modules/content/": "content",
    "http://search.yahoo.com/mrss": "media",
    "http://search.yahoo.com/mrss/": "media",
    "http://www.itunes.com/dtds/podcast-1.0.dtd": "itunes",
    "http://www.w3.org/1999/xhtml": "xhtml",
}

_NAMES_BY_ROLE = {
    "root": "rss feed rdf_rdf",
    "channel": "channel",
    "item": "item entry",
    "id": "guid id",
    "link": "link",
    "title": "title dc_title",
    "media_title": "media_title",
    "description": "description dc_description media_description",
    "summary": "summary itunes_summary",
    "content": "content content_encoded",
    "published": "pubdate published issued dcterms_issued",
    "updated": "updated modified lastbuilddate dc_date dcterms_modified",
    "created": "created dcterms_created",
    # Has a title and a link of its own.
    "aside": "image source textinput",
    # Is of no use to us, but feedparser takes the elements within it for text.
    "remark": "subtitle tagline itunes_subtitle rights copyright dc_rights info"
    " feedburner_browserfriendly",
    "unusual": "abstract body xhtml_body fullitem date dc_date.issued links title_detail",
}
_ROLES = {name: role for role, names in _NAMES_BY_ROLE.items() for name in names.split()}
_LAST_WORDS = {name.rpartition("_")[2] for name in _ROLES}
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


def ordinary_entries(body: str) -> list[RawItem]:
    """Return a feed's entries. `body` must start at the root, so that it defines no entities."""
    if len(body) > _MAX_CHARACTERS:
        raise UnusualFeed("it is very large")
    return _parsed(body).entries()


def _parsed(body: str) -> "_Feed":
    """Return the feed as a tree, in which a name is "URI name"."""
    namespaces: set[str] = set()  # in lower case
    names: dict[str, str] = {}  # expat puts each name that it meets here

    def declare(prefix: str | None, uri: str | None) -> None:
        uri = uri or ""
        if not (is_usual_declaration(prefix, uri) and _NAMESPACE.fullmatch(uri)):
            raise UnusualFeed("it declares a namespace oddly")
        namespaces.add(uri.lower())

    # ElementTree's own parser has no buffer, and makes a string of every `&lt;` in escaped HTML.
    builder, parser = TreeBuilder(), expat.ParserCreate(namespace_separator=" ", intern=names)
    parser.buffer_text = True
    parser.StartNamespaceDeclHandler = declare
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(body, True)
    except (expat.ExpatError, UnicodeError) as error:
        raise UnusualFeed(f"it is not well-formed: {error}") from None
    root = builder.close()
    return _Feed(root, namespaces, _has_base(root, names))


def _has_base(root: Element, names: Iterable[str | None]) -> bool:
    """Return whether any element has an `xml:base`. `names` has all the attributes' names."""
    spellings = {name for name in names if name and name.lower().endswith("base")}
    if not spellings:
        return False
    bases = [value for one in root.iter() for name, value in one.items() if name in spellings]
    if any(not base.isascii() or "[" in base or "]" in base for base in bases):
        raise UnusualFeed("its base may be no address")  # and then feedparser drops every link
    return bool(bases)


class _Feed:
    """Finds the items, and knows what the rest of the feed means for them."""

    def __init__(self, root: Element, namespaces: set[str], has_base: bool) -> None:
        self._root, self._namespaces, self._has_base = root, namespaces, has_base
        self.role_of = cache(role_of)
        self._is_atom = root.tag.lower().rpartition(" ")[2] == "feed"

    def entries(self) -> list[RawItem]:
        if self.role_of(self._root.tag) != "root":
            raise UnusualFeed("its root is in an unknown namespace")
        entries = []
        has_summary = has_content = False
        for element, is_in_channel in self._parts():
            role = self.role_of(element.tag)
            if role == "item":
                entries.append(_Item(self, element, has_content).entry())
                has_content = False
            elif role in ("summary", "description") and is_in_channel and not len(element):
                # What follows the channel's summary is content, and counts as the next item's.
                has_content |= has_summary
                has_summary |= role == "summary"
            else:
                self._pass_over(element, has_summary)
        return entries

    def _parts(self) -> Iterator[tuple[Element, bool]]:
        """Yield the children of the root and of its channel, and whether each is the channel's."""
        for child in self._root:
            if self.role_of(child.tag) == "channel" and not self._is_atom:
                yield from ((element, True) for element in child)
            else:
                yield child, self._is_atom

    def _pass_over(self, part: Element, has_summary: bool) -> None:
        """Make sure that a part of the feed outside the items has no bearing on them."""
        for element in part.iter():
            role = self.role_of(element.tag)
            if (
                role in ("root", "channel", "item", "summary", "content", "unusual")
                or (role == "description" and has_summary)
                or (role not in (None, "aside") and len(element))
            ):
                raise UnusualFeed("its channel holds something unexpected")

    def address(self, uri: str) -> str:
        """Return a link or an id, which feedparser would tidy, and join to any `xml:base`."""
        if ":///" in uri or (self._has_base and not _ABSOLUTE.fullmatch(uri)):
            raise UnusualFeed("it has an address to be resolved")
        return uri

    def is_plain(self, title: str) -> bool:
        """Return whether a title that does not say that it is HTML is plain text."""
        if not looks_like_html(title):
            return True
        other_format = RSS_IN_RDF if self._is_atom else (ATOM,)
        if self._root.tag != "rss" and not self._namespaces.isdisjoint(other_format):
            raise UnusualFeed("it may be either Atom or RSS")
        return self._is_atom


class _Item:
    """Reads an item's elements in order, at any depth, as in `<media:group><media:title>`."""

    def __init__(self, feed: _Feed, item: Element, has_content: bool) -> None:
        self._feed = feed
        self._has_content = has_content
        self._texts: dict[str, str] = {}  # by field
        self._depths: dict[str, int] = {}  # at which each was found
        self._title_is_plain = False
        self._ignore_titles_from_depth: int | None = None
        attributes = attributes_of(item)
        if "href" in attributes:
            raise UnusualFeed("an item has its link in an attribute")
        if RDF_ABOUT in attributes:
            self._texts["id"] = attributes[RDF_ABOUT]
        self._read_children(item, 1)

    def entry(self) -> RawItem:
        text = self._texts.get
        summary = repaired(text("summary", ""))
        dates: list[object] = [text("published"), text("updated"), text("created")]
        title = text("title"), self._title_is_plain
        return RawItem(text("id"), *title, text("link"), summary, dates)

    def _read_children(self, parent: Element, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise UnusualFeed("it is deeply nested")
        for element in parent:
            match role := self._feed.role_of(element.tag):
                case None:
                    if len(element):
                        self._read_children(element, depth + 1)
                case "title" | "media_title":
                    self._read_title(element, depth, is_own=role == "title")
                case "link":
                    self._read_link(element)
                case "id":
                    self._read_id(element, depth)
                case "published" | "updated" | "created":
                    self._keep(role, repaired(text_of(element)), depth)
                case "description" | "summary" | "content":
                    self._read_summary(element, depth, is_content=role == "content")
                case "aside" if not self._holds_fields(element):
                    self._ignore_titles_from_depth = None
                case "remark" if not len(element):
                    pass
                case _:
                    raise UnusualFeed("an item holds something unexpected")

    def _holds_fields(self, element: Element) -> bool:
        return any(self._feed.role_of(inner.tag) for child in element for inner in child.iter())

    def _keep(self, field: str, text: str, depth: int) -> None:
        """Keep a field's text, unless the field was found nearer the top of the item."""
        if depth <= self._depths.get(field, depth):
            self._texts[field], self._depths[field] = text, depth

    def _read_title(self, element: Element, depth: int, is_own: bool) -> None:
        title, may_be_plain = typed_text_of(element)
        if len(element) and not title:
            raise UnusualFeed("a title is nothing but markup")
        if self._ignore_titles_from_depth is None or depth < self._ignore_titles_from_depth:
            self._keep("title", repaired(title), depth)
            self._title_is_plain = may_be_plain and self._feed.is_plain(title)
        if is_own and title:
            self._ignore_titles_from_depth = depth

    def _read_link(self, element: Element) -> None:
        attributes, text = attributes_of(element), text_of(element)
        if "href" not in attributes:
            link = repaired(self._feed.address(text)).replace("&amp;", "&")
            self._texts["link"] = _ENTITY.sub(r"&\1", link) if ";" in link else link
        elif (
            attributes.get("rel", "alternate").lower() == "alternate"
            and attributes.get("type", "html").lower() in HTML_TYPES
        ):
            self._texts["link"] = self._feed.address(attributes["href"])

    def _read_id(self, element: Element, depth: int) -> None:
        text = text_of(element)
        if attributes_of(element).get("ispermalink", "true") == "true":
            self._texts.setdefault("link", repaired(self._feed.address(text)))
        self._keep("id", repaired(text), depth)

    def _read_summary(self, element: Element, depth: int, is_content: bool) -> None:
        """Content stands in for a missing summary. Without content, a second summary is content."""
        text, _ = typed_text_of(element)
        if is_content or ("summary" in self._texts and not self._has_content):
            self._has_content = True
            self._texts.setdefault("summary", text)
        else:
            self._keep("summary", text, depth)


class UnusualFeed(Exception):
    """Only feedparser can tell what it makes of this feed. The message says why."""


def is_usual_declaration(prefix: str | None, uri: str) -> bool:
    """Return whether `role_of` holds in a feed that has `xmlns:prefix="uri"`."""
    if uri.lower() == _GOOGLE_PLAY:
        return (prefix, uri) == ("googleplay", _GOOGLE_PLAY)
    return prefix not in _PREFIXES.values() or prefix == _PREFIXES.get(uri.lower())


def role_of(tag: str) -> str | None:
    """Return what an element is to an item, or None if it is nothing. `tag` is "URI name"."""
    namespace, _, name = tag.lower().rpartition(" ")
    prefix = _PREFIXES.get(namespace)
    if prefix is None:  # what feedparser makes of it depends on how the namespace is declared
        return "unusual" if name.rpartition("_")[2] in _LAST_WORDS else None
    return _ROLES.get(f"{prefix}_{name}" if prefix else name)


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
