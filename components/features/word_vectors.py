"""Word vectors, learned by gensim and kept as a plain matrix."""

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

LONGEST_SENTENCE = 10_000
"""gensim silently drops the words of a sentence after this many."""
TICK_WORDS = 10_000


@dataclass(frozen=True)
class WordVectors:
    words: list[str]
    matrix: NDArray[np.float32]
    """One row for each of `words`."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {word: position for position, word in enumerate(self.words)}

    def occurrences(self, sentences: Sequence[Sequence[str]]) -> csr_array:
        """A sentences x words matrix that holds 1 where a sentence has a word."""
        known = self.positions
        rows = [sorted({known[word] for word in sentence if word in known}) for sentence in sentences]
        columns = np.fromiter((position for row in rows for position in row), np.int64)
        starts = np.cumsum([0, *map(len, rows)])
        shape = (len(rows), len(self.words))
        return csr_array((np.ones(len(columns), np.float32), columns, starts), shape=shape)

    def save(self, path: Path) -> None:
        # As JSON, because an array of strings would give every word the room of the longest.
        np.savez(path, words=json.dumps(self.words).encode(), matrix=self.matrix)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(json.loads(arrays["words"].item()), arrays["matrix"])


def learn_vectors(
    sentences: Iterable[Sequence[str]],
    *,
    size: int = 100,
    window: int = 5,
    epochs: int = 5,
    min_count: int = 1,
    seed: int = 0,
    subwords: tuple[int, int] | None = None,
    ticks: Iterable[int] | None = None,
    **options: Any,
) -> WordVectors:
    """Word2Vec by CBOW with a hierarchical softmax, unless gensim's `options` say otherwise.

    With `subwords`, the shortest and longest character n-gram, it is fastText instead.
    It takes one of `ticks` for every TICK_WORDS words that it reads, and stops early if they run out.
    It uses one core and releases the GIL: more workers would make the result depend on their timing.
    """
    from gensim.models import FastText, Word2Vec

    pieces = [
        list(sentence[start : start + LONGEST_SENTENCE])
        for sentence in sentences
        for start in range(0, len(sentence), LONGEST_SENTENCE)
    ]
    options = {"sg": 0, "hs": 1, "negative": 0} | options
    if subwords:
        options = {"min_n": subwords[0], "max_n": subwords[1], "bucket": 200_000} | options
    model = (FastText if subwords else Word2Vec)(
        vector_size=size, window=window, min_count=min_count, seed=seed, workers=1, **options
    )
    counts = Counter(word for piece in pieces for word in piece)
    # A Huffman tree needs two leaves.
    if sum(count >= min_count for count in counts.values()) < 2:
        return WordVectors([], np.zeros((0, size), np.float32))
    model.build_vocab_from_freq(counts)
    stream = _stream(pieces, epochs, seed, itertools.count() if ticks is None else iter(ticks))
    model.train(stream, total_words=counts.total() * epochs, epochs=1)
    return WordVectors(list(model.wv.index_to_key), model.wv.vectors)


def _stream(pieces: list[list[str]], epochs: int, seed: int, ticks: Iterator[int]) -> Iterator[list[str]]:
    """All epochs as one, each in a new order."""
    random, allowance = np.random.default_rng(seed), 0
    for _ in range(epochs):
        for position in random.permutation(len(pieces)):
            if allowance <= 0:
                if next(ticks, None) is None:
                    return
                allowance += TICK_WORDS
            allowance -= len(pieces[position])
            yield pieces[position]
