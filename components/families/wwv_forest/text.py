"""A text as one vector: the sum of its words' vectors, weighted by how well each tells classes apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...features.algebra import members, unit
from ...features.forest import Matrix
from ...features.word_vectors import WordVectors, learn_vectors
from .settings import Settings

LEARNING_RATE = 0.075
"""Three times gensim's: short texts give few updates, and the vectors would hardly leave their start."""
LEAST_READ, MOST_EPOCHS = 200_000, 50
"""A small corpus gets more epochs, until this many words are read. Before that its vectors are all alike."""


class Corpus(NamedTuple):
    sentences: list[list[str]]
    labels: NDArray[np.int32]
    groups: NDArray[Any]

    def take(self, rows: NDArray[np.integer]) -> "Corpus":
        return Corpus([self.sentences[row] for row in rows], self.labels[rows], self.groups[rows])


@dataclass(frozen=True)
class TextEncoder:
    vectors: WordVectors
    """Of length 1."""
    weights: NDArray[np.float32]

    @classmethod
    def fit(
        cls, corpus: Corpus, window: int, settings: Settings, seed: int, ticks: Iterable[int] | None = None
    ) -> Self:
        words = max(sum(map(len, corpus.sentences)), 1)
        learned = learn_vectors(
            _documents(corpus, settings.join_by_label, seed),
            size=settings.vector_size,
            window=window,
            epochs=max(settings.epochs, min(LEAST_READ // words, MOST_EPOCHS)),
            min_count=2 if len(corpus.labels) > 1000 else 1,
            seed=seed,
            ticks=ticks,
            alpha=LEARNING_RATE,
        )
        # What all words share says nothing about any of them.
        centred = learned.matrix - learned.matrix.sum(axis=0) / max(len(learned.words), 1)
        vectors = WordVectors(learned.words, unit(centred))
        counts = _Counts(vectors, corpus)
        return cls(vectors, _weight(counts.products, counts.pairs))

    def encode(self, sentences: Sequence[Sequence[str]]) -> Matrix:
        found = self.vectors.occurrences(sentences)
        found.data = self.weights[found.indices]
        return unit(found @ self.vectors.matrix)

    def encode_as_new(self, rows: Corpus, learned: Corpus) -> Matrix:
        """Encode rows of the `learned` corpus, or variants of them, as if their product had not been in it.

        A rare word's vector points at the label of the rows that it was learned from. Left in, it makes those
        rows look easy, and the forests never meet a row like a new one.
        """
        counts = _Counts(self.vectors, learned)
        found = self.vectors.occurrences(rows.sentences)
        if found.nnz:
            row, word = found.tocoo().coords
            label = rows.labels[row]
            # A class with a single product has nothing else to be learned from.
            own = counts.by_product[counts.product_of(rows)[row], word] * (counts.class_sizes[label] > 1)
            partners = counts.by_class[label, word] - 1
            found.data = _weight(counts.products[word] - own, counts.pairs[word] - 2 * own * partners)
        return unit(found @ self.vectors.matrix)


class _Counts:
    """Which words each product has. A product is the rows of one group and one label."""

    def __init__(self, vectors: WordVectors, corpus: Corpus) -> None:
        self._groups, self._classes = np.unique(corpus.groups), int(corpus.labels.max()) + 1
        self._keys = np.unique(self._key(corpus))
        found = vectors.occurrences(corpus.sentences)
        self.by_product = (members(self.product_of(corpus), len(self._keys)) @ found).sign().sorted_indices()
        classes = members(self._keys % self._classes, self._classes)
        self.class_sizes = classes.sum(axis=1)
        self.by_class = (classes @ self.by_product).astype(np.float64).sorted_indices()
        self.products = self.by_class.sum(axis=0)
        self.pairs = self.by_class.power(2).sum(axis=0) - self.products

    def product_of(self, rows: Corpus) -> NDArray[np.intp]:
        return np.searchsorted(self._keys, self._key(rows))

    def _key(self, rows: Corpus) -> NDArray[np.intp]:
        return np.searchsorted(self._groups, rows.groups) * self._classes + rows.labels


def _weight(products: NDArray[Any], pairs: NDArray[Any]) -> NDArray[np.float32]:
    """About the root of the chance that two products with a word share a label; less for a rare word.

    `pairs` counts the ordered pairs of those products that do share one.
    """
    return np.asarray((products > 0) * np.sqrt(pairs + 0.1) / (products + 2), np.float32)


def _documents(corpus: Corpus, join_by_label: bool, seed: int) -> list[list[str]]:
    order = np.random.default_rng(seed).permutation(len(corpus.labels))
    documents: dict[int, list[str]] = {}
    for row in order:
        documents.setdefault(corpus.labels[row] if join_by_label else row, []).extend(corpus.sentences[row])
    return list(documents.values())
