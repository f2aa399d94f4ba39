"""The words that a model was trained on, to tell input that it cannot know."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from ..errors import IntegrityError
from .blocks import map_blocks
from .keys import KeyIndex
from .tokens import HAN, HANGUL, LETTERS, Tokens, tokenise

FORMAT = 1


class Vocabulary:
    """Hashes of words. In Chinese a word is a pair of characters, or a character that stands alone.

    Numbers, model numbers, single letters and the entries of `vague.txt` are not words.
    """

    def __init__(self, hashes: NDArray[np.uint32]) -> None:
        self._known = KeyIndex(hashes)

    @classmethod
    def learn(cls, texts: pl.Series) -> Self:
        def distinct(block: list[str]) -> NDArray[np.uint32]:
            tokens = tokenise(block)
            # A character seen inside a word is known when it later stands alone.
            return np.union1d(_words(tokens, _vague())[0], tokens.hashes[tokens.kinds == HAN])

        return cls(np.unique(np.concatenate(map_blocks(distinct, texts))))

    def familiarity(self, texts: pl.Series) -> NDArray[np.float32]:
        """The share of each text's words that training had; 0 for a text without words."""

        def shares(block: list[str]) -> NDArray[np.float32]:
            words, rows = _words(tokenise(block), _vague())
            known = np.bincount(rows, self._known.find(words) >= 0, len(block))
            return (known / np.maximum(np.bincount(rows, minlength=len(block)), 1)).astype(np.float32)

        return np.concatenate(map_blocks(shares, texts))

    def save(self, path: Path) -> None:
        """Write one .npy array: the format's version, then the hashes."""
        with path.open("wb") as file:
            np.save(file, np.insert(self._known.keys, 0, FORMAT))

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = np.load(path)
        if stored[0] != FORMAT:
            raise IntegrityError(f"{path} has format {stored[0]}, not {FORMAT}. Upgrade douane, or retrain.")
        return cls(stored[1:])


@cache
def _vague() -> KeyIndex:
    listed = Path(__file__).with_name("vague.txt").read_text(encoding="utf-8").splitlines()
    words, _ = _words(tokenise(listed), KeyIndex(np.empty(0, np.uint32)))
    return KeyIndex(np.unique(words))


def _words(tokens: Tokens, vague: KeyIndex) -> tuple[NDArray[np.uint32], NDArray[np.int32]]:
    """The hash and the row of each word."""
    pairs = tokens.pairs()
    words, rows = np.empty_like(tokens.hashes), np.empty(len(tokens.hashes), np.int32)
    count = _select(tokens, pairs, vague.find(tokens.hashes) >= 0, vague.find(pairs) >= 0, words, rows)
    return words[:count], rows[:count]


@njit(cache=True, nogil=True)
def _select(
    tokens: Tokens,
    pairs: NDArray[np.uint32],
    vague: NDArray[np.bool_],
    vague_pairs: NDArray[np.bool_],
    words: NDArray[np.uint32],
    rows: NDArray[np.int32],
) -> int:
    _, offsets, starts, ends, kinds, hashes = tokens
    count = 0
    for row in range(len(offsets) - 1):
        start = offsets[row]
        while start < offsets[row + 1]:
            kind, end = kinds[start], start + 1
            while end < offsets[row + 1] and kind == HAN == kinds[end] and starts[end] == ends[end - 1]:
                if vague_pairs[end - 1]:
                    vague[end - 1] = vague[end] = True
                end += 1
            # Judging by characters also drops the pair that straddles two vague words.
            for token in range(start, end - 1):
                if not (vague[token] and vague[token + 1]):
                    words[count], rows[count] = pairs[token], row
                    count += 1
            is_word = kind in (HAN, HANGUL) or (kind == LETTERS and ends[start] - starts[start] > 1)
            if is_word and end == start + 1 and not vague[start]:
                words[count], rows[count] = hashes[start], row
                count += 1
            start = end
    return count
