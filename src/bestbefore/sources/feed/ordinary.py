"""The fast reader of RSS and Atom, for a well-formed feed that holds nothing unusual.

Items are stored and compared, so it gives exactly what feedparser gives, quirks included, and
raises `UnusualFeed` where it cannot be sure of that. It parses with expat, as feedparser does, so
the two agree on what is well-formed.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from bestbefore.core.payload import MIB
from bestbefore.sources.feed import values
from bestbefore.sources.feed.items import Entry
from bestbefore.sources.feed.names import (
    ATOM,
    RSS_IN_RDF,
    UnusualFeed,
    is_usual_declaration,
    role_of,
)

_MAX_CHARACTERS = 16 * MIB  # the whole tree is held in memory, which feedparser does not need
_MAX_DEPTH = 20  # far within Python's limit on recursion

_NAMESPACE = re.compile(r"\S{0,200}")  # short, since each tag in the tree holds a copy
_ENTITY = re.compile(r"&(\w+);", re.ASCII)
# An address that stays as it is, whichever base it is joined to.
_ABSOLUTE = re.compile(
    r"(?:tag|urn):[^\[\]]*|https?://[\w.:-]+(?:/[^\0- ;?#]*)?(?:\?[^\0- #]+)?(?:#[^\0- ]+)?",
    re.ASCII,
)


def ordinary_entries(body: str) -> list[Entry]:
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

    def entries(self) -> list[Entry]:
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
        if not values.looks_like_html(title):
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
        attributes = values.attributes_of(item)
        if "href" in attributes:
            raise UnusualFeed("an item has its link in an attribute")
        if values.RDF_ABOUT in attributes:
            self._texts["id"] = attributes[values.RDF_ABOUT]
        self._read_children(item, 1)

    def entry(self) -> Entry:
        text = self._texts.get
        summary = values.repaired(text("summary", ""))
        dates: list[object] = [text("published"), text("updated"), text("created")]
        return Entry(text("id"), text("title"), self._title_is_plain, text("link"), summary, dates)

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
                    self._keep(role, values.repaired(values.text_of(element)), depth)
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
        title, may_be_plain = values.typed_text_of(element)
        if len(element) and not title:
            raise UnusualFeed("a title is nothing but markup")
        if self._ignore_titles_from_depth is None or depth < self._ignore_titles_from_depth:
            self._keep("title", values.repaired(title), depth)
            self._title_is_plain = may_be_plain and self._feed.is_plain(title)
        if is_own and title:
            self._ignore_titles_from_depth = depth

    def _read_link(self, element: Element) -> None:
        attributes, text = values.attributes_of(element), values.text_of(element)
        if "href" not in attributes:
            link = values.repaired(self._feed.address(text)).replace("&amp;", "&")
            self._texts["link"] = _ENTITY.sub(r"&\1", link) if ";" in link else link
        elif (
            attributes.get("rel", "alternate").lower() == "alternate"
            and attributes.get("type", "html").lower() in values.HTML_TYPES
        ):
            self._texts["link"] = self._feed.address(attributes["href"])

    def _read_id(self, element: Element, depth: int) -> None:
        text = values.text_of(element)
        if values.attributes_of(element).get("ispermalink", "true") == "true":
            self._texts.setdefault("link", values.repaired(self._feed.address(text)))
        self._keep("id", values.repaired(text), depth)

    def _read_summary(self, element: Element, depth: int, is_content: bool) -> None:
        """Content stands in for a missing summary. Without content, a second summary is content."""
        text, _ = values.typed_text_of(element)
        if is_content or ("summary" in self._texts and not self._has_content):
            self._has_content = True
            self._texts.setdefault("summary", text)
        else:
            self._keep("summary", text, depth)
