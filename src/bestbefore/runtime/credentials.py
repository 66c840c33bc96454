"""Telling a credential by its name or by its look, and showing an address without one."""

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
HIDDEN = "***"

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IN_A_CREDENTIALS_NAME = re.compile(
    r"key(?!word)|token|secret|passw|passphrase|pwd|auth|credential|signature|cookie"
    r"|sess(ion)?.?id|^(sig|sid|session|pass|app_?id)$|(?-i:_PASS$)",
    re.IGNORECASE,
)
_LAST_WORDS_OF_CREDENTIALS = ("pw", "pat", "jwt")
# Whole words only, so that COMMONKEY is no monkey.
_ORDINARY_WORD = re.compile(
    r"((ice|field)?hoc|tur|(survey)?mon|don|joc|whis|lac|mic|turn)keys?"
    r"|key(board|note|stone|pad|frame|stroke)s?"
    r"|(co)?author(s|ed|ing|ship|ity|ities|itative)?|authentic(ity)?"
    r"|secretar(y|ies|iat)|tokeni[sz]ers?",
    re.IGNORECASE,
)
_KEY_FOR_ACCESS = re.compile(
    r"(api|app|access|client|consumer|licen[cs]e|private|service|subscription).?key", re.IGNORECASE
)
_ABOUT_PAGING = re.compile(
    r"(^|[^a-z]|next)(page|paging|pagination|next|cursor|continuation|sync).?(token|key)$",
    re.IGNORECASE,
)

# In JSON, GraphQL or an XML attribute; in an XML element; in a form, a query or a DSN.
_NAMED_VALUE = re.compile(
    r"""(?<![\w%.-])([\w%.-]{1,99}+)(?:"""
    r"""["']?\s{0,9}[:=]\s{0,9}(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)')"""
    r"""|>([^<>]++)(?=</)|=([^&;\s]++))"""
)
_LETTER_BESIDE_DIGIT = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_TIMESTAMP = re.compile(r"\d{4}-?\d\d-?\d\dT[\d:]+Z?")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SERIES_CODE = re.compile(r"(?=.*[G-Z])[A-Z0-9_]{1,20}")  # in capitals, and not hexadecimal
_FILE_ENDING = re.compile(r"(\.[a-z]{2,7}){1,2}$")
_ADDRESS_IN_TEXT = re.compile(r"""https?://[^\s"'<>\\]*[^\s"'<>\\.,:;)\]]""", re.IGNORECASE)
_SHORTEST_RANDOM = 8  # characters
_LONG_RUN = 16  # letters and digits; few words with a number are as long


@lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    """Return whether a variable, header, parameter or field of this name holds a credential."""
    telling = _WORD.sub(lambda word: "_" if _ORDINARY_WORD.fullmatch(word[0]) else word[0], name)
    is_short = _last_word(name) in _LAST_WORDS_OF_CREDENTIALS
    return is_short or bool(_IN_A_CREDENTIALS_NAME.search(telling))


def is_surely_credential(name: str) -> bool:
    """As `is_credential`, but False for a name such as `sort_key`, `page_token` or `session`."""
    if name.lower() in ("sid", "session"):  # of a station, or a parliament
        return False
    is_more_than_key = _KEY_FOR_ACCESS.search(name) or is_credential(re.sub("(?i)key", "_", name))
    return is_credential(name) and bool(is_more_than_key) and not _ABOUT_PAGING.search(name)


def ends_in_credential(name: str) -> bool:
    """As `is_surely_credential`, but False also for a name such as `token_address`."""
    is_last = is_credential(_last_word(name)) or _KEY_FOR_ACCESS.search(name)
    return is_surely_credential(name) and bool(is_last)


def is_id(name: str) -> bool:
    """Return whether a name, such as `resource_id`, says that its value identifies data."""
    is_of_the_caller = is_credential(name) or re.match("user|client", name, re.IGNORECASE)
    return _last_word(name) in ("id", "ids", "uuid") and not is_of_the_caller


def is_series_code(value: str) -> bool:
    """Return whether a value reads like `CUUR0000SA0`, as statistical offices name their series."""
    is_like_a_key = len(value) >= _LONG_RUN and len(_LETTER_BESIDE_DIGIT.findall(value)) > 4
    return _SERIES_CODE.fullmatch(value) is not None and not is_like_a_key


def _last_word(name: str) -> str:
    return str(["", *_WORD.findall(name)][-1]).lower()


def named_values(text: str) -> Iterator[tuple[str, str]]:
    """Yield each name and value in a form, a query, a DSN, JSON, GraphQL or XML.

    A form's value comes in each way that it can be read, as `+` may or may not be a space.
    """
    for found in _NAMED_VALUE.finditer(text):
        name, *quoted, in_form = found.groups()
        readings = [unquote(in_form), unquote_plus(in_form)] if in_form else quoted
        yield from ((unquote(name), value) for value in dict.fromkeys(readings) if value)


def looks_random(text: str) -> bool:
    """Return whether it reads like `f3a9c1d07be2`, and not like `covid19-cases` or a time."""
    if len(text) < _SHORTEST_RANDOM:
        return False
    text = _TIMESTAMP.sub("", text)
    changes = len(_LETTER_BESIDE_DIGIT.findall(text))
    run = max(re.split("[^A-Za-z0-9]", text), key=len)
    has_few_vowels = run.isalpha() and len(re.findall("[aeiouy]", run.lower())) < len(run) / 6
    if len(run) >= _LONG_RUN and (changes or _has_many_capitals(run) or has_few_vowels):
        return True
    return len(text) >= _SHORTEST_RANDOM and changes >= 3


def _has_many_capitals(text: str) -> bool:
    return not text.isupper() and sum(map(str.isupper, text)) > len(text) / 4


def random_pieces(text: str) -> list[str]:
    """Return the pieces of a path or a value that look random, and such runs within each."""
    pieces = [piece for piece in re.split(r"[/.,;=\s]", text) if looks_random(piece)]
    runs = [run for piece in pieces for run in re.findall("[A-Za-z0-9]+", piece)]
    long_runs = [run for run in runs if len(run) >= _LONG_RUN and looks_random(run)]
    return list(dict.fromkeys([*pieces, *long_runs]))


def looks_like_token(piece: str) -> bool:
    """Return whether a random piece is neither a series' code nor words, as `gdp-2020q1-v2` is."""
    has_random_run = any(map(looks_random, re.findall("[A-Za-z0-9]+", piece)))
    is_mixed = len(piece) >= _LONG_RUN and _has_many_capitals(piece)
    return bool(has_random_run or is_mixed or _UUID.search(piece)) and not is_series_code(piece)


def with_addresses_shown(text: str) -> str:
    """Return a text in which each web address is as `shown_address` gives it."""
    return _ADDRESS_IN_TEXT.sub(lambda found: shown_address(found[0]), text)


def shown_address(place: str) -> str:
    """Return a URL or a path as anyone may see it, with `***` for what may be a credential.

    That is the user and password, a parameter named as a credential, and any segment or value
    that looks random. A database's or bucket's parameters are all hidden. `${VAR}` stays.
    """
    scheme, separator, rest = place.partition("://")
    if not separator:
        return place
    if scheme.strip().lower() not in ("http", "https"):  # here a password may hold `/` and `?`
        address, mark, _ = rest.rpartition("@")[2].partition("?")
        if "@" in rest.partition("?")[2]:  # what follows that `@` may be a parameter
            return f"{scheme}://{HIDDEN}"
        return f"{scheme}://{f'{HIDDEN}@' if '@' in rest else ''}{address}{mark and f'?{HIDDEN}'}"
    address, mark, query = rest.partition("#")[0].partition("?")
    host, slash, path = address.partition("/")
    host = re.sub("^.*@", f"{HIDDEN}@", host)
    path = "/".join(map(_shown_segment, path.split("/")))
    pairs = [pair.partition("=") for pair in query.split("&")]
    query = "&".join(
        f"{_shown_value('', name)}{equals}{_shown_value(name, value)}"
        for name, equals, value in pairs
    )
    return f"{scheme}://{host}{slash}{path}{mark}{query}"


def _shown_segment(segment: str) -> str:
    stem = _FILE_ENDING.sub("", segment)
    return _shown_value("", stem) + segment[len(stem) :]


def _shown_value(name: str, value: str) -> str:
    if not value or VARIABLE.fullmatch(value):
        return value
    plain = unquote(value)
    names = [unquote(name), *plain.split("=")[:-1]]  # a value may hold parameters of its own
    return HIDDEN if any(map(is_credential, names)) or looks_random(plain) else value
