"""The words that the network has vectors for."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

from ...features.token_models import Tokens
from ...features.words import CHARACTERS_PER_WORD, Segmenter

FEWEST_OCCURRENCES = 3
_PIECE = re.compile(r"[a-z]{1,3}|[0-9]{1,2}|.")


class Lexicon:
    """A rare word is spelled in pieces, so that a word never seen still means something."""

    def __init__(self, words: list[str], max_words: int) -> None:
        self.words, self.max_words = words, max_words
        """The first word is empty, and stands for a text with no known word."""
        self._positions = {word: position for position, word in enumerate(words)}

    @classmethod
    def learn(cls, texts: list[str], max_words: int) -> Self:
        counts = Counter(word for sentence in _sentences(texts, max_words) for word in sentence)
        for word, count in list(counts.items()):
            if count < FEWEST_OCCURRENCES:
                del counts[word]
                counts.update(_PIECE.findall(word) * count)
        return cls(["", *sorted(word for word, count in counts.items() if count > 1)], max_words)

    def __call__(self, texts: list[str]) -> list[Tokens]:
        return [
            np.array(self._spell(sentence) or [0], np.int64) for sentence in _sentences(texts, self.max_words)
        ]

    def _spell(self, sentence: Sequence[str]) -> list[int]:
        known = self._positions
        pieces = (piece for word in sentence for piece in ([word] if word in known else _PIECE.findall(word)))
        return [known[piece] for piece in pieces if piece in known][: 2 * self.max_words]


_segment = Segmenter()


def _sentences(texts: list[str], max_words: int) -> list[list[str]]:
    return [
        words[:max_words] for words in _segment(text[: CHARACTERS_PER_WORD * max_words] for text in texts)
    ]
