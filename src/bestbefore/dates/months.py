"""Month names, in English and in the 200 languages that dateparser has words for."""

import re
from functools import cache, lru_cache
from importlib import import_module

WORD = re.compile(r"[^\s\d,./;:()\[\]'’@|+–-]+")

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FILLER = 0

# A word's meanings: a month's number, or _FILLER for a weekday and for words such as "of".
_Vocabulary = dict[str, set[int]]

_ENGLISH: _Vocabulary = {
    **{word: {_FILLER} for word in ("st", "nd", "rd", "th", "of", "at", "on", "t")},
    **{day[:length]: {_FILLER} for day in _WEEKDAYS for length in (3, 4, 5, 9)},
    **{name[:length]: {n} for n, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)},
}


@lru_cache(maxsize=2048)
def month_in(words: tuple[str, ...]) -> int | None:
    """Return the month, 1 to 12, that these lower-case words name.

    Return 0 if they are only weekdays and words such as "of", and None if they are not the words of
    a date. All must belong to one language, which is how "mar, 16 nov" comes to be a Tuesday in
    November. Where several languages fit, the most widely used wins.
    """
    if (month := _read(words, _ENGLISH)) is not None:
        return month
    found = [month for known in _languages() if (month := _read(words, known)) is not None]
    return next((month for month in found if month), _FILLER if found else None)


def _read(words: tuple[str, ...], vocabulary: _Vocabulary) -> int | None:
    """Return what `month_in` does, for one language."""
    if not all(word in vocabulary for word in words):
        return None
    months = [vocabulary[word] for word in words if vocabulary[word] != {_FILLER}]
    if len(months) > 1 and _FILLER in months[0]:
        del months[0]
    if len(months) > 1:
        return None
    return max(months[0]) if months else _FILLER


@cache
def _languages() -> list[_Vocabulary]:
    """Return each language's vocabulary, the most widely used first."""
    # Only dateparser's words are used. Its parser fills gaps from today, reads "yesterday",
    # and takes seconds over a string that is no date.
    from dateparser.data import language_order

    languages = []
    for language in language_order:
        info = import_module(f"dateparser.data.date_translation_data.{language}").info
        vocabulary: _Vocabulary = {}
        meanings = dict.fromkeys((*_WEEKDAYS, "skip", "year"), _FILLER)
        meanings |= {name: number for number, name in enumerate(_MONTHS, 1)}
        for name, meaning in meanings.items():
            for phrase in info.get(name, ()):
                words = WORD.findall(phrase.lower())
                if meaning == _FILLER or (len(words) == 1 and not re.search(r"\d", phrase)):
                    for word in words:
                        vocabulary.setdefault(word, set()).add(meaning)
        languages.append(vocabulary)
    return languages
