"""Hashed word and character n-grams, weighted by rarity.

Stored models hold the hashes made here, so a change to them needs a new format version.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from .blocks import map_blocks
from .keys import KeyIndex
from .tokens import DIGITS, HAN, HANGUL, Tokens, tokenise

MAX_FEATURES = 2_000_000
"""Past this many n-grams the rarest are dropped, which bounds a model's size."""

# What an n-gram weighs beside a word or a pair of words.
_PIECE = 0.45
_PIECE_AMID_HAN = 0.25  # There, other words are mostly brands and units.
_HAN_CHARACTER = 0.8
_HAN_TRIPLE = 0.5
_MODEL_NUMBER = 0.7

_UNKNOWN_RARITY = 8
"""Unknown n-grams count towards a row's length, so a mostly unknown text gets a less confident answer."""

_SEED, _PIECE_SEED, _EDGE, _SPACE = 0x2545F4914F6CDD1D, 1, 0, 32
_RECENT = 2048


class Rows(NamedTuple):
    """A sparse matrix. Row `i` has the features from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: NDArray[np.int64]
    features: NDArray[np.uint32]
    values: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Ngrams:
    """The n-grams that training had, numbered in the order of their hashes."""

    index: KeyIndex
    rarity: NDArray[np.float32]

    @classmethod
    def learn(cls, texts: pl.Series) -> tuple[Self, NDArray[np.int64]]:
        """Also returns how many entries `vectorise` gives each feature in these texts."""
        hashes = np.concatenate(map_blocks(lambda block: _hashed(block).features.copy(), texts))
        keys, counts = np.unique(hashes, return_counts=True)
        if len(keys) > MAX_FEATURES:
            frequent = counts > np.partition(counts, -MAX_FEATURES)[-MAX_FEATURES]
            keys, counts = keys[frequent], counts[frequent]
        # A rare word tells much. A rare run of Han characters mostly straddles two words, and tells less.
        power = 1.25 - 0.35 * texts.str.contains(r"\p{Han}").to_numpy().mean()
        rarity = (1 + np.log((1 + len(texts)) / (1 + np.minimum(counts, len(texts))))) ** power
        return cls(KeyIndex(keys), rarity.astype(np.float16).astype(np.float32)), counts

    def vectorise(self, texts: Sequence[str]) -> Rows:
        """TF-IDF rows, of unit length where all their n-grams are known."""
        offsets, hashes, values = rows = _hashed(texts)
        _weigh(rows, self.index.find(hashes), self.rarity)
        return Rows(offsets, hashes[: offsets[-1]].copy(), values[: offsets[-1]].copy())


def _hashed(texts: Sequence[str]) -> Rows:
    tokens = tokenise(texts)
    most = 3 * len(tokens.characters) + 8 * len(tokens.hashes)
    offsets, hashes, values = (
        np.zeros_like(tokens.rows),
        np.empty(most, np.uint32),
        np.empty(most, np.float32),
    )
    _extract(tokens, Rows(offsets, hashes, values), np.full(_RECENT, -1))
    return Rows(offsets, hashes[: offsets[-1]], values[: offsets[-1]])


@njit(cache=True, nogil=True)
def _mix(state: np.int64, value: np.int64) -> np.int64:
    """Feed a value to a hash, whose result is the upper half of the state."""
    return ((state ^ (state >> 29)) + value) * _SEED


@njit(cache=True, nogil=True)
def _extract(tokens: Tokens, found: Rows, recent: NDArray[np.int64]) -> None:
    characters, rows, starts, ends, kinds, words = tokens
    offsets, hashes, values = found
    for row in range(len(rows) - 1):
        count, piece_weight = offsets[row], _PIECE
        for token in range(rows[row], rows[row + 1]):
            if kinds[token] == HAN:
                piece_weight = _PIECE_AMID_HAN
        for token in range(rows[row], rows[row + 1]):
            kind, start, end, place = kinds[token], starts[token], ends[token], token - rows[row]
            weight = _MODEL_NUMBER if kind == DIGITS else 1.0
            word = _mix(np.int64(_SEED), np.int64(words[token]))
            hashes[count], values[count] = word >> 32, _HAN_CHARACTER if kind == HAN else weight
            # The first and last words pair with the edges of the text.
            pair = _mix(word, np.int64(words[token - 1] if place else _EDGE))
            hashes[count + 1], values[count + 1] = pair >> 32, weight
            count += 2
            if token + 1 == rows[row + 1]:
                hashes[count], values[count] = _mix(word, np.int64(_EDGE + 1)) >> 32, weight
                count += 1
            if kind == HAN:
                if place > 1:
                    hashes[count], values[count] = _mix(pair, np.int64(words[token - 2])) >> 32, _HAN_TRIPLE
                    count += 1
                continue

            # Pieces of the word, with a space on each side. A Hangul syllable is worth several letters.
            shortest = 1 if kind == HANGUL else 3
            for first in range(start - 1, end):
                piece = np.int64(_PIECE_SEED)
                for last in range(first, min(first + shortest + 2, end + 1)):
                    piece = _mix(piece, np.int64(characters[last] if start <= last < end else _SPACE))
                    if last - first + 1 >= shortest and last >= start:
                        hashes[count], values[count] = piece >> 32, weight * piece_weight
                        count += 1

        # Merge repeats, so that n of them weigh the root of n. The few that `recent` forgets do no harm.
        kept = offsets[row]
        for i in range(offsets[row], count):
            slot = hashes[i] % _RECENT
            earlier = recent[slot]
            if earlier >= offsets[row] and hashes[earlier] == hashes[i]:
                values[earlier] = np.sqrt(values[earlier] * values[earlier] + values[i] * values[i])
            else:
                hashes[kept], values[kept], recent[slot] = hashes[i], values[i], kept
                kept += 1
        offsets[row + 1] = kept


@njit(cache=True, nogil=True)
def _weigh(rows: Rows, positions: NDArray[np.int32], rarity: NDArray[np.float32]) -> None:
    """In place: drop unknown n-grams, number and weigh the others, and normalise each row."""
    offsets, features, values = rows
    kept = start = 0
    for row in range(len(offsets) - 1):
        squares = 0.0
        for i in range(start, offsets[row + 1]):
            if positions[i] >= 0:
                value = values[i] * rarity[positions[i]]
                features[kept], values[kept] = positions[i], value
                kept += 1
            else:
                value = values[i] * np.float32(_UNKNOWN_RARITY)
            squares += value * value
        for i in range(offsets[row], kept):
            values[i] *= np.float32(1 / np.sqrt(squares))
        start, offsets[row + 1] = offsets[row + 1], kept
