"""Balancing: fewer rows of large classes, and edited copies of the rows of small ones."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from random import Random

import numpy as np
from numpy.typing import NDArray

from ...features.word_vectors import WordVectors
from ...features.words import clean
from .text import Corpus

Synonyms = Callable[[str], Sequence[str]]

MOST_COPIES = 4
"""Of one row. More add nothing new, and thousands of one-row classes would swell a hundredfold."""
EDITED_SHARE = 0.1
"""Of a text's words, by each of the four edits."""
NEIGHBOURS, CANDIDATES, LEAST_COSINE = 3, 10_000, 0.6
CILIN_CODE = re.compile(r"[A-Z][a-z]\d\d[A-Z]\d\d([=#@])")


def balance(
    corpus: Corpus, least: int, most: int, synonyms: Synonyms, seed: int
) -> tuple[Corpus, NDArray[np.intp]]:
    """The balanced rows, and the position of each one's source. A copy keeps its source's group and fold."""
    shuffled = np.random.default_rng(seed).permutation(len(corpus.labels))
    by_label = shuffled[np.argsort(corpus.labels[shuffled], kind="stable")]
    classes = np.split(by_label, np.bincount(corpus.labels).cumsum()[:-1])
    kept = np.concatenate([rows[:most] for rows in classes])
    copied = np.concatenate([np.tile(rows, MOST_COPIES)[: max(least - len(rows), 0)] for rows in classes])
    sources = np.concatenate([kept, copied])
    balanced, random = corpus.take(sources), Random(seed)
    balanced.sentences[len(kept) :] = [augment(corpus.sentences[row], synonyms, random) for row in copied]
    return balanced, sources


def augment(sentence: Sequence[str], synonyms: Synonyms, random: Random) -> list[str]:
    """A copy after synonym replacement, insertion, swap and deletion (Wei and Zou, 2019)."""
    words = list(sentence)

    def some() -> list[int]:
        return [position for position in range(len(words)) if random.random() < EDITED_SHARE]

    for position in some():
        words[position] = random.choice(synonyms(words[position]) or [words[position]])
    for others in [synonyms(words[position]) for position in some()]:
        if others:
            words.insert(random.randrange(len(words) + 1), random.choice(others))
    for position in some():
        other = random.randrange(len(words))
        words[position], words[other] = words[other], words[position]
    deleted = set(some())
    return [word for position, word in enumerate(words) if position not in deleted] or words


def nearest_words(vectors: WordVectors) -> Synonyms:
    """Synonyms from vectors of length 1, among the commonest words."""

    @cache
    def synonyms(word: str) -> list[str]:
        if (position := vectors.positions.get(word)) is None:
            return []
        cosines = vectors.matrix[:CANDIDATES] @ vectors.matrix[position]
        near = np.flatnonzero(cosines >= LEAST_COSINE)
        near = near[near != position]
        return [vectors.words[other] for other in near[np.argsort(-cosines[near])[:NEIGHBOURS]]]

    return synonyms


def listed_words(lines: Sequence[str]) -> Synonyms:
    """Synonyms from lines of words. Of the Cilin thesaurus, only lines whose code ends in = count."""
    found: dict[str, set[str]] = {}
    for line, words in zip(lines, clean(lines), strict=True):
        if code := CILIN_CODE.match(line):
            words = words[1:] if code[1] == "=" else []
        for word in words:
            found.setdefault(word, set()).update(words)
    return lambda word: sorted(found.get(word, set()) - {word})
