"""Random feeds, from the ordinary to the absurd."""

from html import escape

ATOM = "http://www.w3.org/2005/Atom"
FEEDBURNER = "http://rssnamespace.org/feedburner/ext/1.0"
GOOGLE_PLAY = "http://www.google.com/schemas/play-podcasts/1.0"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RSS_1 = "http://purl.org/rss/1.0/"
XHTML = "http://www.w3.org/1999/xhtml"
NAMESPACES = {
    "a10": ATOM,
    "content": "http://purl.org/rss/1.0/modules/content/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "dct": "http://purl.org/dc/terms/",
    "feedburner": FEEDBURNER,
    "googleplay": GOOGLE_PLAY,
    "itunes": "http://www.itunes.com/dtds/podcast-1.0.dtd",
    "media": "http://search.yahoo.com/mrss/",
    "own": "urn:own",
    "rdf": RDF,
    "slash": "http://purl.org/rss/1.0/modules/slash/",
}
ROOTS = [
    '<rss version="2.0" {}><channel>{}{}</channel></rss>',
    f'<feed xmlns="{ATOM}" {{}}>{{}}{{}}</feed>',
    '<feed version="0.3" xmlns="http://purl.org/atom/ns#" {}>{}{}</feed>',
    f'<rdf:RDF xmlns="{RSS_1}" {{}}><channel>{{}}</channel>{{}}</rdf:RDF>',
]


def names(usual, odd):
    return usual.split(), odd.split()


def texts(usual, odd):
    return usual.split("|"), odd.split("|")


# Each pair holds what the fast reader knows, and then what it may have to hand over.
TEXT_TAGS = names(
    "title title dc:title media:title a10:title description description summary itunes:summary"
    " dc:description media:description googleplay:description content content:encoded"
    " itunes:subtitle rights",
    "abstract body fullitem own:title slash:description Title dc_title info title_detail",
)
DATE_TAGS = names(
    "pubDate published issued dct:issued updated a10:updated modified lastBuildDate dc:date"
    " dct:modified created dct:created expirationDate own:seen",
    "date dc:date.issued dc_date own:updated slash:date dct:valid",
)
LINK_TAGS = names("link link a10:link guid id comments url enclosure", "links own:link")
WRAPPERS = names(
    "media:group media:content author contributor own:box category",
    "source image textInput item channel rights title link dc:creator",
)
LEAVES = names(
    "source image category dc:creator name media:thumbnail media:credit itunes:image tags"
    " feedburner:info googleplay:image",
    "authors itunes:keywords itunes:link generator cloud language svg div",
)
WORDS = texts(
    "a|B|Zürich|Жук|’|Ã©|â\x80\x99|\x92|\x81|&|<|>|&amp;|&nbsp;|&#8217;|&no;|<b>|</b>| |\n"
    "|\xa0|\x85|<a href='x'>|<!-- c -->",
    "<script>|</script>|<T>|</table>|<B>|\x10|\r",
)
DATES = (
    ["Fri, 01 May 2026 10:00:00 GMT", "2026-05-02T10:00:00Z", " 2026-05-03\n", "soon", ""],
    ["1 mÃ¤r 2026", "2026-<b/>05"],
)
ADDRESSES = texts(
    "https://e.org/a|http://e.org/b?c=1&d;=2|http://e.org/?a&amp;b|tag:e.org,2026:1|/é|/Ã©|12|"
    "| https://e.org/c\n|javascript:x|http://e.org/a/../b#c",
    "http:///e.org|HTTP://e.org/|http://e.org/?|http://e.org/a;#|http://[|urn://[|//e.org",
)
TYPES = (
    [""] * 5 + ['type="html"', 'type="text"', 'TYPE="Text/HTML"', 'type="xhtml"', 'xml:lang="en"'],
    ['type=""', 'type="image/png"', 'mode="base64"', 'own:type="html"', 'type="text/xml"'],
)
LINK_ATTRIBUTES = (
    [""] * 4
    + ['rel="self"', 'rel="Alternate"', 'type="audio/mp3"', 'type="text/html"', 'rel=""']
    + ['isPermaLink="false"', 'isPermaLink="true"', 'ispermalink="True"'],
    ['url="/u"', 'own:href="/h"', 'xml:base="http://base.org/x/"', 'Base="/y/"'],
)
ITEM_ATTRIBUTES = (
    ["", "", 'rdf:about="urn:1"', 'rdf:about=""', 'own:etag="1"'],
    ['href="/h"', 'lastmod="2026-01-01"', 'own:about="x"', 'xml:base="https://base.org/"'],
)
DECLARATIONS = (
    [""],
    [
        *(f'xmlns="{uri}"' for uri in ("", "urn:other", FEEDBURNER, GOOGLE_PLAY)),
        *(f'xmlns:{prefix}="{ATOM}"' for prefix in ("own", "xhtml")),
        *(f'xmlns:{prefix}="{RSS_1}"' for prefix in ("media", "r")),
        'xmlns:dc="urn:dc"',
        'xmlns:own="a b"',
        f'xmlns:googleplay="{GOOGLE_PLAY.upper()}"',
    ],
)
XHTML_TAGS = (["p", "b", "div", "h1", "title", "summary", "source"], ["script", "svg", "body", "_"])


class FeedWriter:
    """`oddness` is the chance, at each choice, of something that few publishers write."""

    def __init__(self, luck, oddness):
        self.luck, self.oddness = luck, oddness

    def pick(self, choices):
        usual, odd = choices
        return self.luck.choice(odd if self.luck.random() < self.oddness else usual)

    def some(self, write, most):
        return "".join(write() for _ in range(self.luck.randint(0, most)))

    def escaped(self, text):
        if self.luck.random() < self.oddness:
            return text
        return self.luck.choice([escape(text), f"<![CDATA[{text}]]>", f"<!--x-->{escape(text)}"])

    def words(self):
        return self.escaped(self.some(lambda: self.pick(WORDS), 4))

    def tag(self, name, attributes, inner):
        return f"<{name} {attributes} {self.pick(DECLARATIONS)}>{inner}</{name}>"

    def xhtml(self):
        inner = self.words() + self.some(self.xhtml, 1)
        return self.tag(self.pick(XHTML_TAGS), f'xmlns="{XHTML}" title="é>"', inner) + self.words()

    def text(self):
        kind = self.pick(TYPES)
        has_tags = "xhtml" in kind or self.luck.random() < self.oddness
        inner = self.some(self.xhtml, 2) if has_tags else ""
        return self.tag(self.pick(TEXT_TAGS), kind, inner or self.words())

    def date(self):
        return self.tag(self.pick(DATE_TAGS), self.pick(TYPES), self.pick(DATES))

    def link(self):
        attributes, address = self.pick(LINK_ATTRIBUTES), self.pick(ADDRESSES)
        if self.luck.random() < 0.3:
            return self.tag(self.pick(LINK_TAGS), f'{attributes} href="{escape(address)}"', "")
        return self.tag(self.pick(LINK_TAGS), attributes, self.escaped(address))

    def leaf(self):
        return self.tag(self.pick(LEAVES), self.pick(TYPES), self.words())

    def wrapper(self):
        return self.tag(self.pick(WRAPPERS), "", self.some(self.element, 3))

    def element(self):
        kinds = [self.text, self.text, self.text, self.date, self.link, self.leaf, self.wrapper]
        return self.luck.choice(kinds)()

    def item(self):
        name, attributes = self.luck.choice(["item", "entry"]), self.pick(ITEM_ATTRIBUTES)
        return self.tag(name, attributes, self.some(self.element, 8)) + self.heading(1)

    def heading(self, most):
        def usual():
            name = self.luck.choice(["title", "description", "itunes:summary", "pubDate", "image"])
            return self.tag(name, "", self.words())

        return self.some(lambda: self.pick(([usual], [self.element, self.wrapper]))(), most)

    def feed(self):
        declared = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
        if self.luck.random() < 0.1:
            declared += ' xml:base="http://base.org/x/"'
        return self.luck.choice(ROOTS).format(declared, self.heading(3), self.some(self.item, 2))
