"""Texts as marked tokens. The first mark is 0 for padding, and 1 for a word."""

import zlib
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np
import polars as pl

from ...errors import UnavailableError
from ...features.pretrained import require
from ...features.token_models import Tokens
from ...features.words import CHARACTERS_PER_WORD, Segmenter
from ...tasks.match import sides

STRANGERS = 2048
"""Rows at the table's end. An unknown word is hashed to one, so that it still equals itself."""
RELATIONS = 128
# These classes are closed, so a list does the work of the paper's tagger.
FUNCTION_WORDS = frozenset(
    """a an the this that these those some any each every and or but nor so yet because although if while
    i me my you your he him his she her it its we us our they them their oh ah hey wow please
    的 了 和 与 及 或 而 这 那 这个 那个 我 你 他 她 它 我们 你们 他们 吗 呢 吧 啊 呀 哦""".split()  # noqa: SIM905
)


class Reader:
    """For one text in each row."""

    def __init__(self, max_words: int) -> None:
        self.max_words = max_words
        self._segment = Segmenter(stop_words=())
        self._positions: dict[str, int] = {}

    def know(self, words: list[str]) -> Self:
        """Take the words of the table's rows."""
        self._positions = {word: position for position, word in enumerate(words)}
        return self

    def sentences(self, texts: list[str]) -> list[list[str]]:
        return [words[: self.max_words] or [""] for words in self._segment(self._cut(texts))]

    def __call__(self, texts: list[str]) -> list[Tokens]:
        return [self._marked(words) for words in self.sentences(texts)]

    def save(self, folder: Path) -> None:
        """Write what it needs besides its words."""

    def _cut(self, texts: list[str]) -> list[str]:
        return [text[: CHARACTERS_PER_WORD * self.max_words] for text in texts]

    def _marked(self, words: Sequence[str], *marks: Sequence[int]) -> Tokens:
        known = self._positions
        tokens = [known[word] if word in known else len(known) + _hashed(word, STRANGERS) for word in words]
        return np.array([tokens, [1] * len(words), *marks], np.int64).T


class PairReader(Reader):
    """The two sides take turns, the shorter one padded. The second mark is 1 for a function word."""

    def sentences(self, texts: list[str]) -> list[list[str]]:
        return super().sentences(list(chain(*zip(*sides(pl.Series(texts, dtype=pl.String)), strict=True))))

    def __call__(self, texts: list[str]) -> list[Tokens]:
        marked = [
            self._marked(words, [word in FUNCTION_WORDS for word in words]) for words in self.sentences(texts)
        ]
        rows = []
        for left, right in zip(marked[0::2], marked[1::2], strict=True):
            row = np.zeros((2 * max(len(left), len(right)), 3), np.int64)
            row[:, 0] = left[0, 0]
            row[0::2][: len(left)], row[1::2][: len(right)] = left, right
            rows.append(row)
        return rows


class GraphReader(Reader):
    """The further marks are the place of a word's head, and its relation to it."""

    def __init__(self, max_words: int, config: str, weights: bytes) -> None:
        require("spacy", extra="parsing")
        from spacy.util import load_config_from_str, load_model_from_config

        super().__init__(max_words)
        # Kept as they came: a parser that has been used remembers the words that it has read.
        self._config, self._weights = config, weights
        self._parser: Any = load_model_from_config(load_config_from_str(config)).from_bytes(weights)
        self._busy = Lock()

    @classmethod
    def named(cls, parser: str, max_words: int) -> Self:
        require("spacy", extra="parsing")
        import spacy

        try:
            pipeline = spacy.load(parser)
        except OSError as error:
            raise UnavailableError(
                f"The spaCy pipeline {parser!r} is neither installed nor a folder. "
                "`python -m spacy download en_core_web_sm` installs the English one."
            ) from error
        if "parser" not in pipeline.pipe_names:
            raise UnavailableError(f"The spaCy pipeline {parser!r} has no dependency parser. Name another.")
        for name in set(pipeline.component_names) - {"tok2vec", "parser"}:
            pipeline.remove_pipe(name)
        return cls(max_words, pipeline.config.to_str(), pipeline.to_bytes())

    @classmethod
    def load(cls, folder: Path, max_words: int) -> Self:
        with np.load(folder / "parser.npz") as stored:
            return cls(max_words, stored["config"].tobytes().decode(), stored["weights"].tobytes())

    def save(self, folder: Path) -> None:
        config, weights = (np.frombuffer(part, np.uint8) for part in (self._config.encode(), self._weights))
        np.savez_compressed(folder / "parser.npz", config=config, weights=weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.max_words, self._config, self._weights), {"_positions": self._positions}

    def sentences(self, texts: list[str]) -> list[list[str]]:
        return [[word.lower_ for word in text] for text in self._split(texts)]

    def __call__(self, texts: list[str]) -> list[Tokens]:
        # The zone forgets the words again. It cannot be entered twice at once.
        with self._busy, self._parser.memory_zone():
            return [
                self._marked(
                    [word.lower_ for word in text],
                    [word.head.i for word in text],
                    [_hashed(word.dep_, RELATIONS) for word in text],
                )
                for text in self._parser.pipe(self._split(texts), batch_size=256)
            ]

    def _split(self, texts: list[str]) -> list[Any]:
        split = self._parser.tokenizer.pipe(" ".join(text.split()) or "." for text in self._cut(texts))
        return [text if len(text) <= self.max_words else text[: self.max_words].as_doc() for text in split]


def _hashed(word: str, buckets: int) -> int:
    return zlib.crc32(word.encode()) % buckets
