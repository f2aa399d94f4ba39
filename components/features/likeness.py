"""How alike two texts are, by several measures. None depends on which of the two comes first."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz
from rapidfuzz.process import cpdist
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import HashingVectorizer

from .forest import Matrix
from .words import clean

BUCKETS = 2**17
MOST_CHARACTERS = 1000
NAME_WORDS = 8
"""A description begins with the name of the goods, which is also compared alone."""
TERMS = [
    HashingVectorizer(n_features=BUCKETS, binary=True, norm=None, alternate_sign=False, **options)
    for options in (
        {"token_pattern": r"[\u3400-\u9fff]|[^\s\u3400-\u9fff]+"},
        {"analyzer": "char_wb", "ngram_range": (3, 3)},
        {"token_pattern": r"\d+"},
    )
]


class Likeness(NamedTuple):
    rarity: NDArray[np.float32]
    """For each sort of term, the inverse document frequency of each bucket."""

    @classmethod
    def learn(cls, texts: Sequence[str]) -> Self:
        plain = [" ".join(words) for words in _words(texts)]
        counts = np.stack([csr_array(terms.transform(plain)).sum(axis=0) for terms in TERMS])
        return cls(np.log((len(plain) + 2) / (counts + 1)).astype(np.float32))

    def __call__(self, left: Sequence[str], right: Sequence[str]) -> Matrix:
        """Pairs x measures."""
        one, other = _words(left), _words(right)
        columns = _both_ways(*(list(map(_codes_found, *sides)) for sides in ((one, other), (other, one))))
        for length in (None, NAME_WORDS):
            texts = [[" ".join(words[:length]) for words in side] for side in (one, other)]
            columns += [cpdist(*texts, scorer=scorer) for scorer in (fuzz.ratio, fuzz.token_set_ratio)]
            columns += _both_ways(*(list(map(len, side)) for side in texts))
            for terms, rarity in zip(TERMS, self.rarity, strict=True):
                columns += _overlaps(*(csr_array(terms.transform(side)) * rarity for side in texts))
        return np.column_stack(columns).astype(np.float32)


def _words(texts: Sequence[str]) -> list[list[str]]:
    return clean(text[:MOST_CHARACTERS] for text in texts)


def _both_ways(one: Any, other: Any) -> list[Any]:
    return [np.minimum(one, other), np.maximum(one, other)]


def _overlaps(one: Any, other: Any) -> list[Any]:
    """Of rows of weighted terms: how much they share, and how much each has alone."""
    shared = one * (other > 0)
    weight, sizes = shared.sum(axis=1), [side.sum(axis=1) + 1e-6 for side in (one, other)]
    lengths = np.sqrt(one.power(2).sum(axis=1) * other.power(2).sum(axis=1)) + 1e-6
    return [
        shared.power(2).sum(axis=1) / lengths,
        shared.max(axis=1).toarray(),
        *_both_ways(*(weight / size for size in sizes)),
        *_both_ways(*((side - shared).max(axis=1).toarray() for side in (one, other))),
    ]


def _codes_found(words: list[str], others: list[str]) -> int:
    """The length of the longest model number that the other text has too, however it is hyphenated.

    It is -1 where there are model numbers and none is found.
    """
    joined = "".join(others)
    codes = [
        word
        for word in words
        if len(word) > 3 and word.isascii() and not word.isalpha() and not word.isdigit()
    ]
    return max((len(code) if code in joined else -1 for code in codes), default=0)
