"""A fitted gcForest (Zhou and Feng, 2019): scanning forests, then layers of forests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...features.algebra import softmax
from ...features.blocks import cores, map_threads
from ...features.forest import Forest, Matrix
from ..base import Ranking

BLOCK = 2048
"""Rows that hold a dense class vector at one time, on each core."""
NO_HEAD = np.empty((0, 0), np.float32)

Result = TypeVar("Result")


@dataclass(frozen=True)
class Cascade:
    scanners: list[Forest]
    """Each sees one window of the features. Every layer gets their class vectors."""
    layers: list[list[Forest]]
    codes: NDArray[np.float64]
    """Classes x width. A class vector is passed on as the mean of these, weighted by its probabilities."""
    head: Matrix
    """Columns x classes: a softmax over the last columns of the features, which has half of the final vote.
    It has no rows where the forests decide alone."""

    def predict(self, features: Matrix) -> Ranking:
        def rank(rows: slice) -> Ranking:
            inputs = scanned = self.extend(features[rows], features[rows], self.scanners)
            for layer in self.layers[:-1]:
                inputs = self.extend(scanned, inputs, layer)
            return Ranking.of(self._vote(features[rows], inputs))

        return Ranking.joined(by_blocks(rank, len(features)))

    def _vote(self, features: Matrix, inputs: Matrix) -> Matrix:
        last = self.layers[-1]
        votes = np.asarray(sum(forest.probabilities(inputs, len(self.codes)) for forest in last)) / len(last)
        if len(self.head):
            votes = (votes + softmax(features[:, -len(self.head) :].astype(np.float64) @ self.head)) / 2
        return np.asarray(votes, np.float32)

    def extend(
        self, base: Matrix, inputs: Matrix, forests: Sequence[Forest], voters: NDArray[np.bool_] | None = None
    ) -> Matrix:
        """`base`, followed by the class vector that each forest gives for `inputs`."""
        # In float64, so that rounding does not depend on how many rows are multiplied at once.
        vectors = [forest.probabilities(inputs, len(self.codes), voters) @ self.codes for forest in forests]
        return np.concatenate([base, *vectors], axis=1, dtype=np.float32)

    def arrays(self) -> dict[str, NDArray[Any]]:
        sizes = np.array([len(self.scanners), *map(len, self.layers)])
        arrays: dict[str, Any] = {"codes": self.codes, "head": self.head, "forests": sizes}
        for depth, layer in enumerate([self.scanners, *self.layers]):
            for position, forest in enumerate(layer):
                arrays |= {f"{depth}.{position}.{name}": array for name, array in forest._asdict().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Any) -> Self:
        scanners, *layers = [
            [Forest(*(arrays[f"{depth}.{at}.{name}"] for name in Forest._fields)) for at in range(size)]
            for depth, size in enumerate(arrays["forests"])
        ]
        return cls(scanners, layers, arrays["codes"], arrays["head"])


def by_blocks(work: Callable[[slice], Result], rows: int) -> list[Result]:
    """The results of `work` on consecutive blocks of rows, on all cores."""
    if rows < 128:
        return [work(slice(rows))]
    size = min(BLOCK, -(-rows // cores()))
    return map_threads(work, [slice(start, start + size) for start in range(0, rows, size)])
