"""What feedparser calls the elements of a feed, and which of them bear on an item.

A name is in lower case, after its namespace's usual prefix: `<dc:Date>` is "dc_date".
"""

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
