"""Where the items of an XML document are, and their dates."""

from collections import defaultdict
from typing import Any

from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.probe.fields import Guess, best_first, date_score
from bestbefore.sources.markup import Element
from bestbefore.sources.xml import parse_xml, refuse_error, xpath

Steps = tuple[str, ...]  # names of elements, and last perhaps an @attribute; all are safe in XPath

_SAMPLED_VALUES = 100  # from each end of a field
_MOST_FIELDS = 2000
_SDMX_DATES = (
    "../SeriesKey/Value[@id='TIME_PERIOD']/@value",  # first, as ObsDimension is then no time
    "../@TIME_PERIOD",
    "@TIME_PERIOD",
    "ObsDimension/@value",
    "Time",
    "@TIME",
    "ObsKey/Value[@id='TIME_PERIOD']/@value",
)
_HAS_FIGURE = "[translate({0}, '0123456789', '') != {0}]"  # so neither NaN nor a dash counts


def guess(found: Download, given: dict[str, Any]) -> Guess:
    """Return the likeliest `items` and `date`, leaving alone those that are given."""
    root = parse_xml(found)
    if "items" in given and "date" in given:
        return Guess({})
    if "items" not in given:
        if root.tag in ("urlset", "sitemapindex"):
            return _sitemap(root, given)
        if root.xpath("Header and DataSet") and (sdmx := _sdmx(root)):
            return sdmx
    return _any_list(root, given)


def _sitemap(root: Element, given: dict[str, Any]) -> Guess:
    entry = "url" if root.tag == "urlset" else "sitemap"
    result = Guess({"items": f"/{root.tag}/{entry}"})
    for date in ("news/publication_date", "lastmod"):
        if written := root.xpath(f"{entry}/{date}/text()"):
            result.settings["date"] = date
            is_one_stamp = len(written) > 2 and len({text.strip()[:16] for text in written}) == 1
            if is_one_stamp and "date" not in given:
                result.doubts.append(
                    f"Every entry has the same {date}, which may be when the sitemap was made;"
                    f" give --date {date} to use it all the same, or --no-date."
                )
            break
    return result


def _sdmx(root: Element) -> Guess | None:
    """Return the settings for the observations with a value; None if it is no SDMX message."""
    first = root.find(".//Obs")
    if first is None:
        if root.find("Header/Prepared") is not None:
            raise FetchError("it is an SDMX message without observations")
        return None
    items = "//Obs"
    for value in ("ObsValue/@value", "@OBS_VALUE"):
        if root.xpath(f"boolean(//Obs/{value})"):
            items += _HAS_FIGURE.format(value)
            break
    for date in _SDMX_DATES:
        if first.xpath(date):
            return Guess({"items": items, "date": date})
    return Guess({"items": items})


class _Outline:
    """The values at each path below some elements, and the paths at which elements repeat."""

    def __init__(self, elements: list[Element], start: Steps) -> None:
        self.values: dict[Steps, list[str]] = defaultdict(list)
        self.counts: dict[Steps, int] = defaultdict(int)
        self.lists: set[Steps] = set()
        for element in elements:
            self._add(element, start)

    def _add(self, element: Element, path: Steps) -> None:
        self.counts[path] += 1
        for name, value in element.items():
            self.values[(*path, f"@{name}")].append(value)
        if text := (element.text or "").strip():
            self.values[path].append(text)
        seen = set()
        for child in element:
            if child.tag in seen:
                self.lists.add((*path, child.tag))
            seen.add(child.tag)
            self._add(child, (*path, child.tag))

    def scores(self) -> dict[Steps, float]:
        """Return the date score of each path that holds dates."""
        if len(self.values) > _MOST_FIELDS:
            raise FetchError(f"it has over {_MOST_FIELDS:,} fields; give --items and --date")
        scores = {}
        for path, values in self.values.items():
            names = [step.lstrip("@") for step in path[-2:]] or [""]
            name = names[0] if names[-1].lower() in ("value", "v") else names[-1]
            sample = values[:_SAMPLED_VALUES] + values[_SAMPLED_VALUES:][-_SAMPLED_VALUES:]
            if score := date_score(name, sample):
                scores[path] = score
        return scores

    def list_around(self, path: Steps) -> Steps | None:
        """Return the innermost list that a path lies in."""
        starts = (path[:length] for length in range(len(path), 0, -1))
        return next((start for start in starts if start in self.lists), None)


def _any_list(root: Element, given: dict[str, Any]) -> Guess:
    if "items" in given:
        items = [item for item in xpath(given["items"])(root) if not isinstance(item, str)]
        dates = ["/".join(path) or "." for path in best_first(_Outline(items, ()).scores())]
        return Guess({"date": dates[0]} if dates else {}, other_dates=dates[1:])
    outline = _Outline([root], (root.tag,))
    if "date" in given:
        for path in sorted(outline.counts, key=lambda path: path not in outline.lists):
            if any(map(xpath(given["date"]), root.xpath(_absolute(path))[:_SAMPLED_VALUES])):
                return Guess({"items": _absolute(path)})
    scores = outline.scores()
    listed = {path: score for path, score in scores.items() if outline.list_around(path)}
    if ranked := best_first(listed):
        best, *others = [_settings(outline.list_around(path) or (), path) for path in ranked]
        result = Guess(dict(best))
        for path, other in zip(ranked[1:], others, strict=True):
            if other["items"] == best["items"]:
                result.other_dates.append(other["date"])
            if other["items"] != best["items"] or scores[path] == scores[ranked[0]]:
                result.rivals.append(other)
        if len(values := outline.values[ranked[0]]) > 2 and len(set(values)) == 1:
            result.warnings.append(
                f"Every item has the same {best['date']}; it may be when the answer was made."
            )
        return result
    refuse_error(root)
    return _without_dated_list(outline, scores, root.tag)


def _without_dated_list(outline: _Outline, scores: dict[Steps, float], root: str) -> Guess:
    """Return the guess for a document that has no date, or only a stamp for all of it."""
    longest = max(sorted(outline.lists), key=lambda path: outline.counts[path], default=(root,))
    if not scores:
        return Guess({"items": _absolute(longest)})
    path = max(scores, key=lambda path: (scores[path] > 0, not _is_in_header(path), scores[path]))
    result = Guess(_settings(path[:-1] or path, path))
    items, date = result.settings["items"], result.settings["date"]
    stamp = f"The date, {_absolute(path)}, may be when the answer was made"
    if scores[path] < 0 or (outline.lists and _is_in_header(path)):
        ways = f"give --items {items} --date {date} to use it, or --no-date"
        result.doubts.append(f"{stamp}; {ways}.")
    else:
        result.warnings.append(f"{stamp}; check that it moves only with the content.")
    return result


def _is_in_header(path: Steps) -> bool:
    return len(path) <= 2 or any(step.lower().startswith(("head", "meta")) for step in path[1:])


def _settings(items: Steps, date: Steps) -> dict[str, str]:
    return {"items": _absolute(items), "date": "/".join(date[len(items) :]) or "."}


def _absolute(path: Steps) -> str:
    return "/" + "/".join(path)
