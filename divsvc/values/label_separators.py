"""Whether the commas of a column separate labels (`Action, Drama`) or belong to them (`Smith, John`).

One cell can't tell. The column can: labels recur in other combinations, and in other places within a cell.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

# In order of trust: `Smith, John; Doe, Jane` is two people.
SEPARATORS = (";", ",", " / ")
MOST_WORDS_PER_LABEL = 4  # on average; longer parts are prose
LEAST_SHARE_OF_GENRE_LISTS = 1 / 4  # that have a part that recurs
LEAST_SHARE_OF_LISTS = 1 / 2  # that have a part that also stands in other places
LEAST_SHARE_RECURRING = 1 / 3  # of all the parts
RARE_SHARE = 0.01  # of the distinct texts
MAX_SHARE_WITH_INNER_PIPE = 0.1  # the same for `A|B`, if no part recurs
MAX_SHARE_WITH_SPACED_PIPE = 0.5  # and for `A | B`
LEAST_SHARE_ELSEWHERE = 0.1  # a few surnames are also given names, which doesn't make a column of names a list

# A suffix ends its name: `Acme, Inc.` is one label, and `Ana Roe, JR Moss` two.
_NAME_SUFFIX = r"(?i:inc|ltd|llc|llp|plc|corp|gmbh|jr|sr)\b\.?|Co\.|S\.A\.|L\.P\."
COMMA = re.compile(rf",(?!(?:\s*(?:{_NAME_SUFFIX}))+\s*(?:[,(]|$))")
NUMBER_WITH_COMMA = re.compile(r"(?<![\d,])(?:\d{1,3}(?:,\d{2,3})*,\d{3}|\d[\d.]*,\d+)(?!,?\d)")
_CONJUNCTION = re.compile(r"(?:^|\s)(?:&|and|or)\s")


@dataclass(frozen=True)
class Splitting:
    """The separator of a column, and the texts that hold it and are one label all the same."""

    separator: str
    whole: frozenset[str]

    def split(self, text: str) -> list[str]:
        return [text] if text in self.whole else _parts(text, self.separator)


def find_splitting(texts: Collection[str], genres: bool) -> Splitting | None:
    """How a column's distinct texts are split, or None if each is one label."""
    for separator in SEPARATORS:
        holding = [text for text in texts if separator in text]
        if not holding or _is_prose(holding, separator):
            continue
        if not genres and all(separator not in NUMBER_WITH_COMMA.sub("", text) for text in holding):
            continue
        if not genres and separator == " / " and len(holding) < RARE_SHARE * len(texts):
            continue  # punctuation in a few names, such as the title of a double volume
        splitting = _try_separator(texts, separator, genres)
        if splitting is not None:
            return splitting
    return None


def has_pipes_inside_labels(texts: Collection[str]) -> bool:
    """Whether `|` is punctuation in a few names, as in `Moon Farm | Deluxe`, and not the separator of the column."""
    piped = [text for text in texts if "|" in text]
    is_spaced = all(text.count("|") == text.count(" | ") for text in piped)
    max_share = MAX_SHARE_WITH_SPACED_PIPE if is_spaced else MAX_SHARE_WITH_INNER_PIPE
    if not piped or len(piped) >= max_share * len(texts) or not all(re.search(r"[^\W\d]", text) for text in piped):
        return False
    uses = Counter(part for text in texts for part in set(_parts(text, "|")))
    if len(piped) < RARE_SHARE * len(texts):
        return not all(uses[part] > 1 for text in piped for part in _parts(text, "|"))
    return all(uses[part] == 1 for text in piped for part in _parts(text, "|"))


def continue_splitting(
    texts: set[str], genres: bool, known_labels: frozenset[str], separator: str | None
) -> Splitting | None:
    """For more texts of a column that has these labels, and for which this separator was found, if one was."""
    if separator is None:
        found = find_splitting(texts | known_labels, genres)
        if found is None or any(found.separator in label for label in known_labels - found.whole):
            return None
        separator = found.separator

    def is_one_label(text: str) -> bool:
        parts = _parts(text, separator)
        is_phrase = len(parts) > 1 and _CONJUNCTION.search(parts[-1]) is not None and known_labels.isdisjoint(parts)
        return is_phrase or text.strip() in known_labels

    return Splitting(separator, frozenset(filter(is_one_label, texts)))


def _try_separator(texts: Collection[str], separator: str, genres: bool) -> Splitting | None:
    parts_of = {text: _parts(text, separator) for text in texts}
    combinations = {tuple(parts) for parts in parts_of.values()}
    uses = Counter(part for parts in combinations for part in set(parts))

    def is_phrase(parts: tuple[str, ...] | list[str]) -> bool:
        """As `Home, Garden & Tools` is, unless `Garden & Tools` is also found elsewhere."""
        return len(parts) > 1 and uses[parts[-1]] == 1 and _CONJUNCTION.search(parts[-1]) is not None

    lists = [parts for parts in combinations if len(parts) > 1 and not is_phrase(parts)]
    if not lists:
        return None
    recurring = {part for part, count in uses.items() if count > 1}
    if genres:  # which are expected to come several to a cell, so that less evidence will do
        is_list = _share_with(recurring, lists) >= LEAST_SHARE_OF_GENRE_LISTS
    else:
        listed = [part for parts in lists for part in parts]
        recurs = sum(part in recurring for part in listed) >= LEAST_SHARE_RECURRING * len(listed)
        is_list = recurs and _share_with(find_movable_parts(combinations), lists) >= LEAST_SHARE_OF_LISTS
    if not is_list:
        return None
    whole = [text for text, parts in parts_of.items() if is_phrase(parts) and recurring.isdisjoint(parts)]
    return Splitting(separator, frozenset(whole))


def _parts(text: str, separator: str) -> list[str]:
    pieces = COMMA.split(text) if separator == "," else text.split(separator)
    return [part for part in map(str.strip, pieces) if part]


def _share_with(parts: set[str], lists: list[tuple[str, ...]]) -> float:
    return sum(not parts.isdisjoint(listed) for listed in lists) / len(lists)


def _is_prose(texts: list[str], separator: str) -> bool:
    words = sum(text.count(" ") + 1 for text in texts)
    parts = sum(text.count(separator) + 1 for text in texts)
    sentences = sum(text.endswith((".", "!", "?")) for text in texts)
    return words > MOST_WORDS_PER_LABEL * parts or 2 * sentences > len(texts)


def find_movable_parts(combinations: set[tuple[str, ...]]) -> set[str]:
    """The parts that keep to no one place (alone, first, in the middle, last), as a surname or a country does."""
    places: defaultdict[str, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for parts in combinations:
        for at, part in enumerate(parts):
            is_first = at == 0
            is_last = at == len(parts) - 1
            places[part][is_first, is_last] += 1
    return {
        part for part, counts in places.items() if max(counts.values()) <= (1 - LEAST_SHARE_ELSEWHERE) * counts.total()
    }
