"""A text network as it is served: a table of token vectors, and an ONNX graph from those to logits."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..families.base import RANKS, Ranking
from .algebra import softmax
from .onnx_models import Session

Tokens = NDArray[np.int64]
"""One row's positions in the table: at least one. With a second axis, its first column holds them, and
the others are marks: small numbers that the network is given after each token's vector."""
Tokenize = Callable[[list[str]], list[Tokens]]

ROWS_AT_ONCE = 2048
TOKENS_IN_A_BATCH = 256


def _batches_of_one_length(lengths: NDArray[np.int64]) -> Iterator[NDArray[np.intp]]:
    """They need neither padding nor a mask."""
    for length in np.unique(lengths)[::-1]:
        rows = np.flatnonzero(lengths == length)
        yield from np.array_split(rows, min(len(rows), math.ceil(len(rows) * length / TOKENS_IN_A_BATCH)))


@dataclass(frozen=True)
class TokenModel:
    table: NDArray[np.float16]
    """Kept out of the graph, whose export and quantisation it would slow many times over."""
    graph: bytes

    def rank(self, texts: pl.Series, tokenize: Tokenize, classes: int) -> Ranking:
        shape = (len(texts), min(RANKS, classes))
        ranking = Ranking(np.empty(shape, np.int32), np.empty(shape, np.float32))
        for start in range(0, len(texts), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            ranked = Ranking.of(self.probabilities(tokenize(texts[part].to_list())))
            ranking.classes[part], ranking.probabilities[part] = ranked
        return ranking

    def probabilities(self, rows: Sequence[Tokens]) -> NDArray[np.float32]:
        def vectors(batch: NDArray[np.intp]) -> NDArray[np.float32]:
            tokens = np.atleast_3d(np.stack([rows[row] for row in batch]))
            return np.concatenate([self.table[tokens[..., 0]], tokens[..., 1:]], axis=2, dtype=np.float32)

        batches = list(_batches_of_one_length(np.array([len(row) for row in rows])))
        return softmax(self._session.map_batches(vectors, batches)[np.argsort(np.concatenate(batches))])

    def save(self, folder: Path) -> None:
        np.save(folder / "tokens.npy", self.table)
        (folder / "model.onnx").write_bytes(self.graph)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(np.load(folder / "tokens.npy"), (folder / "model.onnx").read_bytes())

    @cached_property
    def _session(self) -> Session:
        return Session(self.graph)

    def __reduce__(self) -> tuple[type[Self], tuple[NDArray[np.float16], bytes]]:
        """A session cannot be copied to another process."""
        return type(self), (self.table, self.graph)
