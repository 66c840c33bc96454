"""The candidates in a web page: its tables, its lists of items, its metadata and sentences."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from bestbefore.dates.parser import DateParser
from bestbefore.dates.sentences import SAYS_RENDERED, SAYS_UPDATED, date_in
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.probe import tables
from bestbefore.probe.candidates import Candidate, Column
from bestbefore.probe.guesser import choices_in
from bestbefore.probe.kinds import feed_link
from bestbefore.probe.readings import figures_in
from bestbefore.sources.html import (
    JSON_LD,
    UNSEEN_TAGS,
    css,
    json_ld_dates,
    json_ld_things,
    parse_html,
    visible_text,
)
from bestbefore.sources.markup import Element

_PARSER = DateParser()
_SAFE_NAME = re.compile(r"[A-Za-z][A-Za-z_-]{0,40}")  # no escape needed, and no build's hash
_SAFE_TAG = re.compile(r"[a-z][a-z0-9-]*")
_BESIDE_THE_CONTENT = re.compile(r"(^|[\s_-])(comments?|sidebar|related|widget)([\s_-]|$)", re.I)
_META_NAMES = (
    "article:modified_time",
    "og:updated_time",
    "datemodified",
    "dcterms.modified",
    "dc.date.modified",
    "last-modified",
)
_LONGEST_SENTENCE_CHARS = 300
_FEWEST_ITEMS = 2
_MOST_STAMPS = 5  # that are compared


class _Spot(NamedTuple):
    """An element with a date. `reads` is "@datetime", or "" for its text."""

    element: Element
    reads: str
    date: str
    label: str


def is_read_itself(found: Download, place: str, given: dict[str, Any]) -> bool:
    """Return whether a page is the source, and not the feed that it may link to.

    It is if selectors are given, and if it is a dated article whose feed is another site's.
    """
    link = feed_link(found)
    if not link or given.keys() & {"items", "date", "sheet", "layout"}:
        return True
    if urlsplit(urljoin(place, link)).hostname == urlsplit(place).hostname:
        return False
    is_dated = b"dateModified" in found.file.read()
    found.file.seek(0)
    things = json_ld_things(parse_html(found)) if is_dated else []
    return any("Article" in str(one.get("@type")) and one.get("dateModified") for one in things)


def has_a_table_of_figures(found: Download) -> bool:
    with suppress(FetchError):  # only its link to a feed is needed
        listed = tables.candidates(found, {}, of_page=True)
        return any(one.rows > _FEWEST_ITEMS and figures_in(one, ()) for one in listed)
    return False


def candidates(found: Download, given: dict[str, Any], *, with_tables: bool) -> list[Candidate]:
    """A list within a table is left out if the table itself has a column of dates."""
    in_tables = tables.candidates(found, given, of_page=True) if with_tables else []
    if given.keys() & {"sheet", "layout"}:
        return in_tables
    in_tables = [
        one
        for one in in_tables
        if (one.form == "list" and one.columns[1:]) or "layout" in one.settings
    ]
    if date := given.get("date"):
        first = date[0] if isinstance(date, list) else date
        return [*(one for one in in_tables if one.named(first)), Candidate({}, [])]
    root = parse_html(found)
    spots = list(_spots(root))
    if "items" in given:
        items = {item for item in css(given["items"])(root) if not isinstance(item, str)}
        return _lists(root, spots, items)
    dated = [one for one in in_tables if one.rows >= _FEWEST_ITEMS and choices_in([one], given, 0)]
    if dated:
        spots = [spot for spot in spots if not spot.element.xpath("ancestor::table")]
    lists = _lists(root, spots, None)
    in_lists = {item for one in lists for item in css(one.settings["items"])(root)}
    alone = [spot for spot in spots if _item_of(spot.element, in_lists) is None]
    listed = [*dated, *lists, *_metadata(root), *_stamps(root, alone, SAYS_UPDATED)]
    return listed or _weak_stamps(root, alone)


def _statement(selector: str, dates: list[str], weakness: str = "") -> Candidate:
    return Candidate({}, [Column(selector, ["date"], dates, weakness)], form="statement")


def _spots(element: Element) -> Iterator[_Spot]:
    """Yield the innermost elements that hold a date."""
    if element.tag in UNSEEN_TAGS or element.tag in ("pre", "select"):
        return
    if (written := element.get("datetime")) and _PARSER.unit_of(written.strip()):
        yield _Spot(element, "@datetime", written.strip(), _words_before(element))
        return
    inner = [spot for child in element for spot in _spots(child)]
    yield from inner
    if inner or len(text := visible_text(element)) > _LONGEST_SENTENCE_CHARS:
        return
    is_figure = re.fullmatch(r"[\d,]*(\.\d+)?|\d+\.\d+\.\d\d?", text)  # or a version
    if not is_figure and (mention := date_in(text, _PARSER)):
        yield _Spot(element, "", mention.date, mention.label or _words_before(element))


def _words_before(element: Element) -> str:
    """Return the label in front of an element, as in `<b>Updated:</b> <time>`."""
    previous, parent = element.getprevious(), element.getparent()
    if previous is None:
        return "" if parent is None else (parent.text or "").strip()[-40:]
    words = (previous.tail or "").strip() or visible_text(previous)
    return words[-40:] if (previous.tail and previous.tail.strip()) or len(words) <= 40 else ""


def _lists(root: Element, spots: list[_Spot], given_items: set[Element] | None) -> list[Candidate]:
    """Return the runs of like elements that each hold a date, the longest first."""
    alike: dict[tuple[str, ...], list[_Spot]] = defaultdict(list)
    for spot in spots:
        line = [spot.element, *spot.element.iterancestors()]
        if given_items is None and any(map(_is_beside_the_content, line)):
            continue
        if SAYS_RENDERED.search(spot.label):
            continue
        alike[(spot.reads, _own_step(spot.element), *(one.tag for one in line))].append(spot)
    choices = []
    for run in sorted(alike.values(), key=len, reverse=True)[:_MOST_STAMPS]:
        items = _distinct_holders(run) if given_items is None else list(given_items)
        item = _item_of(run[0].element, set(items))
        if item is None or (given_items is None and len(items) < _FEWEST_ITEMS):
            continue
        if item.tag == "p" and given_items is None and any(len(s.label) > 0 for s in run):
            continue  # paragraphs that mention dates
        settings = {} if given_items else {"items": _selector_of_all(root, items)}
        date, weakness = _own_step(run[0].element) + run[0].reads, ""
        if len(run) > len(items) and given_items is None:
            weakness = "is one of several in each item"
        if given_items is None and _takes_other_dates(root, settings["items"], date, spots, run):
            weakness = "cannot be told from other dates on the page"
        words = [_column_heading(run[0].element), "date"]
        column = Column(date, words, [spot.date for spot in run], weakness)
        choices.append(Candidate(settings, [column], len(items)))
    return choices


def _column_heading(element: Element) -> str:
    """Return the heading of the column that an element is in; empty outside a table."""
    for cell in element.xpath("ancestor-or-self::td[1]"):
        column = cell.getparent().index(cell) + 1
        headings = cell.xpath("(ancestor::table[1]//tr)[1]/th[$column]", column=column)
        return " ".join(map(visible_text, headings))
    return ""


def _takes_other_dates(
    root: Element, items: str, date: str, spots: list[_Spot], run: list[_Spot]
) -> bool:
    """Return whether a list's selectors also match a date that is not the list's."""
    select = css(date.partition("@")[0])
    matched = {match for item in css(items)(root) for match in select(item)}
    others = {spot.element for spot in spots} - {spot.element for spot in run}
    return bool(matched & others)


def _is_beside_the_content(element: Element) -> bool:
    if element.tag in ("html", "body", "main"):
        return False
    names = f"{element.get('id', '')} {element.get('class', '')}"
    is_named_so = _BESIDE_THE_CONTENT.search(names) and not re.search(r"(has|with|no)[_-]", names)
    return element.tag in ("nav", "aside") or bool(is_named_so)


def _distinct_holders(run: list[_Spot]) -> list[Element]:
    """Return the outermost elements that hold one date each, or the nearest list items or rows."""
    level = [spot.element for spot in run]
    while level[0].tag not in ("li", "tr", "article"):
        parents = list(dict.fromkeys(element.getparent() for element in level))
        if parents[0] is None or len(parents) < min(len(level), _FEWEST_ITEMS):
            break
        if len(parents) < len(level) and parents[0].tag not in ("li", "tr", "article"):
            break
        level = parents
    return level


def _item_of(element: Element, items: set[Element]) -> Element | None:
    return next((one for one in (element, *element.iterancestors()) if one in items), None)


def _step(elements: list[Element]) -> str:
    """Return a selector for what like elements share: their tag, and an id or a class."""
    first = elements[0]
    tag = first.tag if _SAFE_TAG.fullmatch(first.tag) else "*"
    if len(elements) == 1 and _SAFE_NAME.fullmatch(first.get("id", "")):
        return f"{tag}#{first.get('id')}"
    for name in filter(_SAFE_NAME.fullmatch, first.get("class", "").split()):
        if all(name in element.get("class", "").split() for element in elements):
            return f"{tag}.{name}"
    return str(tag)


def _own_step(element: Element) -> str:
    """Return a selector for a date's element within its item. A cell goes by its column."""
    if element.tag in ("td", "th"):
        return f"{element.tag}:nth-child({element.getparent().index(element) + 1})"
    return _step([element, element])


def _selector_of_all(root: Element, items: list[Element]) -> str:
    """Return a short selector for the items, which leaves out as much else as it can."""
    level, selector = items, _step(items)
    best, fewest = selector, len(css(selector)(root))
    while fewest > len(items) and level[0].getparent() is not None:
        level = list(dict.fromkeys(element.getparent() for element in level))
        selector = f"{_step(level)} > {selector}"
        if (count := len(css(selector)(root))) < fewest:
            best, fewest = selector, count
    return best


def _metadata(root: Element) -> list[Candidate]:
    if dates := [date for date in json_ld_dates(root) if _PARSER.unit_of(date)]:
        return [_statement(JSON_LD, dates)]
    for meta in root.iter("meta"):
        for attribute in ("property", "name", "itemprop", "http-equiv"):
            name, date = meta.get(attribute, ""), meta.get("content", "").strip()
            if name.lower() in _META_NAMES and _PARSER.unit_of(date):
                return [_statement(f'meta[{attribute}="{name}"]@content', [date])]
    return []


def _stamps(
    root: Element, spots: list[_Spot], words: re.Pattern[str], weakness: str = ""
) -> list[Candidate]:
    """Return a choice for each date whose label has these words."""
    choices = []
    for spot in [spot for spot in spots if words.search(spot.label)][:_MOST_STAMPS]:
        if date_in(f"{spot.label} 2020-01-01", _PARSER) is None:  # "next update"
            continue
        selector = _selector_of_one(root, spot)
        doubt = "may be when the page was rendered" if SAYS_RENDERED.search(spot.label) else ""
        if selector is None:
            selector, doubt = _by_position(spot.element), "can only be found by its position"
        choices.append(_statement(selector + spot.reads, [spot.date], doubt or weakness))
    return choices


def _weak_stamps(root: Element, spots: list[_Spot]) -> list[Candidate]:
    """Return the dates that nothing calls an update. Only a date of publication is not doubted."""
    published = 'meta[property="article:published_time"]@content'
    if dates := [date for date in css(published)(root) if _PARSER.unit_of(date)]:
        return [_statement(published, dates)]
    if choices := _stamps(root, spots, re.compile("publi|posted|released", re.IGNORECASE)):
        return choices
    return _stamps(root, spots, re.compile(""), "is not said to be that of an update")


def _selector_of_one(root: Element, spot: _Spot) -> str | None:
    """Return a selector that matches only this element, by its names or its label's word."""
    selector = _selector_of_all(root, [spot.element])
    word = SAYS_UPDATED.search(spot.label)
    candidates = [selector]
    if word:  # letters and spaces alone, so it needs no escape
        contains = f':contains("{word[0]}")'
        step = _step([spot.element])
        parent = spot.element.getparent()
        holder = "" if parent is None else _step([parent])
        candidates = [
            step + contains,
            selector + contains,
            f"{contains} + {step}",
            f"{holder}{contains} > {step}",
            selector,
        ]
    return next((one for one in candidates if css(one)(root) == [spot.element]), None)


def _by_position(element: Element) -> str:
    steps = []
    while (parent := element.getparent()) is not None:
        steps.append(f":nth-child({parent.index(element) + 1})")
        element = parent
    return " > ".join(["html", *reversed(steps)])
