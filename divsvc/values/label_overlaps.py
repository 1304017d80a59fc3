"""Finding labels that may be unsplit lists, such as `Ana Roe, Bo Lind` in a column that also has `Ana Roe`.

A separator alone is no evidence: `Smith, John` and `Marks & Spencer` are single labels. A part that recurs is.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from divsvc.values.label_separators import (
    COMMA,
    MOST_WORDS_PER_LABEL,
    NUMBER_WITH_COMMA,
    RARE_SHARE,
    find_movable_parts,
)

MIN_SHARE_OVERLAPPING = 1 / 4  # of the compound labels; below it, a recurring part may be a coincidence
MIN_COMPOUNDS_FOR_COINCIDENCE = 100  # among so many, only a full name beside a comma or semicolon is evidence alone

_SEPARATOR = re.compile(rf"{COMMA.pattern}|[;|\n\u3001\uff0c\u00b7\u2022]| [/&+] | and |/")
_ANY_SEPARATOR = re.compile(r"[,;|/&+\n\u3001\uff0c\u00b7\u2022]| and ")
_NUMBER_OR_DATE = re.compile(rf"{NUMBER_WITH_COMMA.pattern}|\d+/\d+/\d+")
_LIST_PUNCTUATION = re.compile(r"[;|\n\u3001]|,(?! )|, [a-z]")  # unlike `Smith, John` and `Austin, TX`


class Overlap(NamedTuple):
    """`label` has `part`, which is also a label or a part of another."""

    label: str
    part: str
    separator: str


class LabelOverlaps:
    """The compound labels of a column: those with a possible separator between short parts."""

    def __init__(self, labels: Collection[str], is_list: bool) -> None:
        """`is_list` says that the column is already split, so that other punctuation likely belongs to its labels."""
        self._labels = labels
        self._is_list = is_list
        self._parts: dict[str, tuple[str, ...]] = {}  # by compound label
        self._compounds: defaultdict[str, list[str]] = defaultdict(list)  # by part, casefolded
        candidates = list(filter(_ANY_SEPARATOR.search, labels))
        self._are_pipes_rare = sum("|" in label for label in candidates) < RARE_SHARE * len(labels)
        for label in sorted(candidates):
            if _SEPARATOR.search(_NUMBER_OR_DATE.sub("", label)):
                parts = tuple(part.casefold() for part in _split_label(label))
                if len(set(parts)) > 1 and all(part.count(" ") < MOST_WORDS_PER_LABEL for part in parts):
                    self._parts[label] = parts
                    for part in set(parts):
                        self._compounds[part].append(label)

    def find_overlap(self, value: str | None = None) -> Overlap | None:
        """One that changes how items are grouped; or with `value`, one that changes which items have that value."""
        if not self._compounds:
            return None
        if value is None:
            parts = sorted(self._compounds)
            evidence = (self._find_strong_evidence(part, part in self._singles) for part in parts)
            found = next(filter(None, evidence), None) or self._weak_evidence
        elif (part := value.casefold()) in self._compounds:
            if self._are_pipes_rare and all("|" in label for label in self._compounds[part]):
                return None  # `Moon Farm | Deluxe` is another name than `Moon Farm`
            found = self._find_strong_evidence(part, is_single=True)
            if found is None and self._weak_evidence is not None:
                found = self._compounds[part][0], part
        else:
            return None
        if found is None:
            return None
        label, part = found
        return Overlap(label, _split_label(label)[self._parts[label].index(part)], _SEPARATOR.findall(label)[0])

    def _find_strong_evidence(self, part: str, is_single: bool) -> tuple[str, str] | None:
        """A label and `part`, if that recurs and not plausibly by chance. `is_single` if it is also a whole label."""
        labels = self._compounds[part]
        if self._is_list or len(self._parts) >= MIN_COMPOUNDS_FOR_COINCIDENCE:
            labels = [label for label in labels if " " in part and ("," in label or ";" in label)]
        if not is_single:
            labels = [label for label in labels if all(" " in other for other in self._parts[label])]
        return (labels[0], part) if len(labels) + is_single > 1 else None

    @cached_property
    def _singles(self) -> set[str]:
        """The parts that are also whole labels."""
        return self._compounds.keys() & map(str.casefold, self._labels)

    @cached_property
    def _weak_evidence(self) -> tuple[str, str] | None:
        """A label and a part of it that recurs as in a list, if enough labels have such a part."""
        if self._is_list:
            return None
        movable = find_movable_parts({*self._parts.values(), *((single,) for single in self._singles)})
        found = {
            label: part
            for label, parts in self._parts.items()
            for part in parts
            if part in movable or (len(self._compounds[part]) > 1 and _LIST_PUNCTUATION.search(label))
        }
        return min(found.items(), default=None) if len(found) >= MIN_SHARE_OVERLAPPING * len(self._parts) else None


def _split_label(label: str) -> list[str]:
    return [part for part in map(str.strip, _SEPARATOR.split(label)) if part]
