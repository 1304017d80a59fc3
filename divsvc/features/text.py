"""The block of a title or another text: TF-IDF over its words, in a few dimensions."""

import hashlib
import re
import unicodedata
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.features.blocks import Encoder
from divsvc.features.recipe import TEXT_COMPONENTS

if TYPE_CHECKING:
    from scipy import sparse

NUMBER_WEIGHT = 0.3  # a number in a title is mostly a part or a size, which is what near-duplicates differ in
# A series or a product is named first, and its variants after. The last weight is for all further words.
PLACE_WEIGHTS = np.array([1, 0.7, 0.6, 0.5], np.float32)

_BRACKETS = r"\([^()]*\)|\[[^\[\]]*\]|【[^【】]*】"
_WORD_CHARACTER = r"[\p{L}\p{N}]"
_BETWEEN_WORDS = r"[^\p{L}\p{N}\p{M}]+"
# Accents, and the vowel points of Hebrew and Arabic. Other scripts' marks, such as Devanagari's, are part of a word.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]")
# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, and Korean joins particles to its words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_RUNS = re.compile(f"(?P<unspaced>[{_UNSPACED}]+)|[^{_UNSPACED}]+")
_NUMBER = re.compile(r"\d+|x{0,2}(ix|iv|v?i{0,3})")


class Text(Encoder):
    """The sum of a code for each word, weighted by the word's rarity and place.

    `labels` are the words that several items have. `numbers` has the rarity of each, and last that of any other word.
    A code depends on its word alone, so a new word needs no new fit.
    """

    @classmethod
    def fit(cls, column: pa.ChunkedArray, components: int | None) -> Self:
        word_table, words = _word_table(column)
        if not words:
            return cls()
        counts = np.bincount(word_table.indices, minlength=len(words))
        shared = np.flatnonzero(counts > 1)
        texts = np.count_nonzero(np.diff(word_table.indptr))
        rarities = np.log((texts + 1) / np.append(counts[shared], 1))
        return cls(components or TEXT_COMPONENTS, [words[number] for number in shared], rarities)

    def extended(self, column: pa.ChunkedArray) -> Self | None:
        needs_fit = self.width == 0 and Text.fit(column, None).width > 0
        return None if needs_fit else self

    def encode(self, column: pa.ChunkedArray) -> np.ndarray:
        word_table, words = _word_table(column)
        places = pc.index_in(pa.array(words, pa.string()), pa.array(self.labels, pa.string()))
        weights = self.numbers[places.fill_null(len(self.labels)).to_numpy()]
        weights[np.array([bool(_NUMBER.fullmatch(word)) for word in words], bool)] *= NUMBER_WEIGHT
        return unit_rows(word_table @ (_codes(words, self.width) * weights[:, None].astype(np.float32)))


def unit_rows(values: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64)).astype(values.dtype)[:, None]
    return values / np.where(lengths > 0, lengths, 1)


def _codes(words: list[str], width: int) -> np.ndarray:
    """For each word, the bits of its hash as 1 and -1. Two words' codes are nearly orthogonal."""
    size = -(-width // 8)
    hashes = b"".join(hashlib.shake_128(word.encode()).digest(size) for word in words)
    bits = np.unpackbits(np.frombuffer(hashes, np.uint8).reshape(len(words), size), axis=1, count=width)
    return bits.astype(np.float32) * 2 - 1


def _word_table(texts: pa.ChunkedArray) -> "tuple[sparse.csr_array, list[str]]":
    """Texts x words, with the weight of the first place at which a text has the word; and the words, sorted."""
    from scipy import sparse

    pieces = _pieces(texts)
    distinct = pc.list_flatten(pieces).dictionary_encode()
    words_of_piece = pa.array([_words(piece) for piece in distinct.dictionary.to_pylist()], pa.list_(pa.string()))
    words = pc.unique(words_of_piece.flatten()).sort()
    numbers_of_piece = pa.ListArray.from_arrays(words_of_piece.offsets, pc.index_in(words_of_piece.flatten(), words))
    numbers = numbers_of_piece.take(distinct.indices)
    rows = pc.list_parent_indices(pieces).take(pc.list_parent_indices(numbers)).to_numpy()
    columns = numbers.flatten().to_numpy()
    places = np.arange(len(rows)) - rows.searchsorted(rows)
    _, firsts = np.unique(rows * len(words) + columns, return_index=True)
    weights = PLACE_WEIGHTS.take(places[firsts], mode="clip")
    table = sparse.csr_array((weights, (rows[firsts], columns[firsts])), (len(texts), len(words)))
    return table, words.to_pylist()


def _pieces(texts: pa.ChunkedArray) -> pa.Array:
    """Each text, cut at spaces and punctuation. What is in brackets is left out, unless there is nothing else."""
    whole = pc.utf8_normalize(texts.cast(pa.large_string()).combine_chunks().fill_null(""), "NFKC")
    outside = pc.replace_substring_regex(whole, _BRACKETS, " ")
    kept = pc.if_else(pc.match_substring_regex(outside, _WORD_CHARACTER), outside, whole)
    spaced = pc.replace_substring_regex(kept, _BETWEEN_WORDS, " ")
    # A text of nothing but symbols is its own word.
    return pc.utf8_split_whitespace(pc.if_else(pc.match_substring_regex(kept, _WORD_CHARACTER), spaced, kept))


def _words(piece: str) -> list[str]:
    """Without case or accents. In a script without spaces, each two neighbouring characters count as a word."""
    if piece.isascii():
        return [piece.lower()] if piece else []
    plain = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", piece.casefold()))
    words = []
    for match in _RUNS.finditer(unicodedata.normalize("NFC", plain)):
        run = match.group()
        if match["unspaced"] and len(run) > 1:
            words += [run[start : start + 2] for start in range(len(run) - 1)]
        else:
            words.append(run)
    return words
