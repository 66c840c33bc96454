"""Which format some bytes are in, and what to call an answer that is of no use."""

import json
import re
from io import BytesIO
from itertools import pairwise
from typing import IO, Any

from bestbefore.errors import FetchError, start_of
from bestbefore.runtime.encoding import as_text
from bestbefore.runtime.payload import check_nesting, decode

# The formats that something else goes by. Each is the phrase for it in a message.
TABLE, JSON, XML, FEED, HTML = "a table", "JSON", "XML", "a feed", "an HTML page"
PARQUET, ZIP, XLS, GZIP = "a Parquet file", "a zip file", "an XLS file", "a gzip file"
_SNIFFED_BYTES = 4096
CALENDAR, SQLITE = "an iCalendar file", "an SQLite database"

_MARKS = {
    b"PAR1\x15": PARQUET,
    b"PAR1\x00": PARQUET,
    b"PK\x03\x04": ZIP,
    b"\xd0\xcf\x11\xe0": XLS,
    b"\x1f\x8b": GZIP,
}
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_STARTS_OF_A_FRAGMENT = ("p", "ul", "ol", "table", "main", "section", "article", "h2", "link")
_HTML = re.compile(
    r"\s*+(?:<\?xml[^>]*+>\s*+)?(?:<!--.{0,2000}?-->\s*+){0,9}"
    r"<(?:!doctype\s+html|html|head|body|title|script|meta|h1|div|br|center)\b",
    re.IGNORECASE | re.DOTALL,
)
# An escaped backslash and a whole pair are matched too, so that they are passed over.
_SURROGATE = re.compile(
    r"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>ud[89a-f][\da-f]{2}))", re.IGNORECASE
)
_TITLE = re.compile(r"<title[^>]{0,99}>([^<]{1,200})<", re.IGNORECASE)
# Formats that data comes in, and that `filetype` does not know or calls by an unfamiliar name.
_SIGNATURES = {
    rb"ARROW1\x00|FEA1\x00": "an Arrow file",
    rb"Obj\x01": "an Avro file",
    rb"\x89HDF|CDF[\x01\x02\x05]": "an HDF or NetCDF file",
    rb"GRIB...[\x01\x02]": "a GRIB file",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>": "a Stata file",
    rb"SQLite format 3\x00": SQLITE,
    rb"%PDF-": "a PDF file",
    rb"\{\\rtf": "an RTF document",
}
_OPENINGS = {
    r'```json|(//[^\n]*\s*|\[\s*)?\{\s*["}]|\[\s*(\[|\]\s*$|"|-?\d[\d.]*\s*[,\]])': JSON,
    r"(<[?!][^>]*>\s*){0,9}<svg\b": "an SVG image",
    r"<[?!]|<[A-Za-z][\w:.-]*(/>|[\s>].{0,2000}?(</\w|/>))|[^<]{0,2000}<(\?xml|rss|feed)\b": XML,
    r"BEGIN:VCALENDAR": CALENDAR,
    r"BEGIN:VCARD": "a vCard file",
    r"#{1,3} [^\n]*\n\s*\n.*?\n```": "Markdown",
    r"#!/": "a script",
}
_LINE_FORMATS = {
    "YAML": re.compile(r"""---|\s*- +\S|\s*["']?[^\W\d][\w ./$-]{0,60}["']?:(\s|$)"""),
    "a file of settings": re.compile(r"""\[+[\w ."-]+\]+\s*$|\s*[^\W\d][\w.-]{0,60} ?= ?"""),
}
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1e\ue000-\uf8ff]")
_MOST_NOT_TEXT = 0.03  # of the characters; random bytes give 0.1, and a table a stray one or two
_FIGURE_OR_TIGHT_CELL = re.compile(r"\t|\||[,;]\S|[,;] +[-+]?[\d.]+ *([,;]|$)")
_SENTENCE_END = re.compile(r"[^\W\d]{2}[.!?]( |$)|。")
_LINES = 200  # as many as a header may lie under
_LINE_CHARS = 2000  # enough to judge a line by


def is_html(text: str) -> bool:
    return _HTML.match(text) is not None


def is_page(text: str) -> bool:
    """Return whether a text is HTML, or a piece of it that holds a table."""
    return is_html(text) or bool(
        re.match(r"\s*<(?!\?xml)", text) and re.search(r"<td[\s>]", text, re.I)
    )


def not_a(kind: str, text: str) -> FetchError:
    """Return the error for a body that is not the `kind` expected, saying what it is instead."""
    if not text.strip():
        return FetchError(f"the answer is empty, not {kind}")
    if is_html(text):
        return FetchError(f"the answer is an HTML page, not {kind}{glimpse(text)}")
    return FetchError(f"the answer is not {kind}").quoting(glimpse(text))


def glimpse(text: str) -> str:
    """Return ": " and the start of a body, or a page's title, to end a message with; or ""."""
    if is_html(text):
        title = _TITLE.search(text, 0, 20_000)
        text = title[1] if title else ""
    start = start_of(text, 200)
    return f": {' '.join(start.split())}" if start.strip() else ""


def parse_flawless_json(content: bytes) -> Any:
    """Return the document, quickly; None if it is no strict JSON in UTF-8, as with a NaN."""
    try:
        document = decode(content)
    except (ValueError, RecursionError):
        return None
    check_nesting(content)
    return document


def parse_json(content: bytes | str) -> Any:
    """Return the document, or raise a FetchError that says what came instead."""
    text = content if isinstance(content, str) else as_text(content)
    if not re.match(r"\s*[\[{\"\dtfn-]", text):
        raise not_a("JSON", text)
    if (document := parse_flawless_json(encoded := text.encode())) is not None:
        return document
    check_nesting(encoded)
    # Half a character, as left by a publisher that cuts text short, cannot be stored.
    text = _SURROGATE.sub(lambda escape: r"\ufffd" if escape["lone"] else escape[0], text)
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        if not re.match(r"\s*[\[{]", text):
            raise not_a("JSON", text) from None
        state = "malformed" if text.rstrip().endswith(("]", "}")) else "truncated"
        raise FetchError(f"the JSON is {state}: {error}") from None
    except ValueError:  # Python's limit on the digits of a number
        raise FetchError("the JSON has a number that is far too long") from None


def container_of(file: IO[bytes]) -> str | None:
    """Return the binary format that a file starts as, if it is one that we read; and rewind it."""
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)


def format_of(start: bytes, text: str, content_type: str = "") -> str:
    """Return the format of a file's start, which is given as bytes and as text.

    Any bytes can be split at commas, so a `TABLE` is what is in no other format that we know.
    """
    if name := container_of(BytesIO(start)) or _binary_format(start, text):
        return name
    name = HTML if is_html(text) else _text_format(text)
    if name == JSON and re.search(r'"version"\s*:\s*"https?:\\?/\\?/jsonfeed', text):
        return FEED
    return _kind_of_markup(text, content_type) if name == XML else name or TABLE


def _kind_of_markup(text: str, content_type: str) -> str:
    """Return `FEED`, `HTML` or `XML`, by the first element. A feed may follow a server's notice."""
    first = re.search(r"<(?:[\w.-]+:)?([^\W\d][\w.-]*)", _COMMENT.sub("", text))
    root = first[1].lower() if first else "feed"
    if root in ("rss", "feed", "rdf", "channel") or re.search(r"<rss\b|<feed\s+xmlns", text):
        return FEED
    is_served_as_page = "text/html" in content_type and root in _STARTS_OF_A_FRAGMENT
    return HTML if root == "html" or is_served_as_page else XML


def check_is_table(start: bytes, text: str) -> None:
    """Raise FetchError if a file's start, given as bytes and as text, is of another format."""
    if (name := format_of(start, text)) == HTML:
        raise not_a(TABLE, text)
    if _binary_format(start, text):
        raise FetchError(f"the answer is {name}, not a table; look for a CSV or spreadsheet of it")
    if name != TABLE:
        raise FetchError(f"the answer is {name}, not a table").quoting(glimpse(text))


def _binary_format(content: bytes, text: str) -> str | None:
    for signature, name in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return name
    if not (odd := len(_NOT_TEXT.findall(text))):
        return None  # `filetype` would take the heading BMI for a bitmap
    import filetype

    is_binary = odd > max(_MOST_NOT_TEXT * len(text), 2)
    if (is_binary or _NOT_TEXT.search(text, 0, 32)) and (kind := filetype.guess(content)):
        return f"a file of type {kind.extension.upper()} ({kind.mime})"
    return "binary data" if is_binary else None


def _text_format(text: str) -> str | None:
    for opening, name in _OPENINGS.items():
        if re.match(opening, text.lstrip(), re.DOTALL):
            return name
    lines = [line[:_LINE_CHARS] for line in text.splitlines() if line.strip()[:1] not in ("", "#")]
    lines = lines[:_LINES]
    if not lines or any(_are_rows(*pair) for pair in pairwise(lines)):
        return None
    for name, pattern in _LINE_FORMATS.items():
        fitting = [line for line in lines if pattern.match(line)]
        others = [line for line in lines if line[0] not in " ]" and not pattern.match(line)]
        if pattern.match(lines[0]) and len(fitting) > max(len(others), 1):
            return name
    wordy = [line for line in lines if len(re.findall(r"[^\W\d]{2} [^\W\d]", line)) >= 2]
    sentences = [line for line in wordy if _SENTENCE_END.search(line)]
    has_heading = len(lines) > 1 and re.fullmatch(r'"?\w+"?|(\w+, ?)+\w+', lines[0].strip())
    if 2 * len(wordy) >= len(lines) and 8 * len(sentences) >= len(lines) and not has_heading:
        return "prose"
    return None


def _are_rows(line: str, following: str) -> bool:
    """Return whether two lines both have separators that are not a sentence's or a list's."""
    return all(
        _FIGURE_OR_TIGHT_CELL.search(one)
        and not any(pattern.match(one) for pattern in _LINE_FORMATS.values())
        for one in (line, following)
    )


def extension_of(content: bytes, content_type: str) -> str:
    """Return the ending for a file that one of our readers has read."""
    start = content[:_SNIFFED_BYTES]
    name = format_of(start, start.decode(errors="replace").removeprefix("\ufeff"), content_type)
    if name == ZIP and b"[Content_Types].xml" in content:
        return "xlsx"
    endings = {TABLE: "csv", JSON: "json", XML: "xml", FEED: "xml", HTML: "html"}
    return (endings | {PARQUET: "parquet", ZIP: "zip", XLS: "xls", GZIP: "gz"}).get(name, "bin")
