"""A forest on string similarities: the quick family of the task `match`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from pydantic import Field

from ..features.blocks import map_threads
from ..features.forest import Forest, Matrix, grow_tree
from ..features.likeness import Likeness
from ..tasks.match import CLASSES, SAME, require_both_verdicts, sides
from .base import Context, Dataset, Family, FamilySettings, Ranking
from .card import BaseCard

ROWS_AT_ONCE = 10_000
TREE_SHARE = 0.63
"""Of the groups, as in a bootstrap sample."""


class OverlapSettings(FamilySettings):
    trees: int = Field(150, ge=20)
    min_split: int = Field(8, ge=2)
    """A node with fewer rows is a leaf."""


class Card(BaseCard):
    threshold: float


@dataclass
class Overlap(Family[OverlapSettings]):
    Settings = OverlapSettings
    tasks = ("match",)

    likeness: Likeness
    forest: Forest
    threshold: float
    """The share of the trees' votes above which a pair is a match."""

    def __post_init__(self) -> None:
        self.classes = CLASSES

    @classmethod
    def fit(cls, dataset: Dataset, settings: OverlapSettings, context: Context) -> Self:
        rows = dataset.train
        require_both_verdicts(rows)
        likeness = Likeness.learn(pl.concat(sides(rows["text"])).unique().to_list())
        features = np.asfortranarray(_measured(likeness, rows["text"]))
        labels = (rows["label"] == SAME).to_numpy().astype(np.int32)
        groups = np.unique(rows["group"].to_numpy(), return_inverse=True)[1]
        places = np.random.default_rng(context.seed).random((settings.trees, groups.max() + 1), np.float32)
        used = (places <= np.quantile(places, TREE_SHARE, axis=1, keepdims=True))[:, groups]

        def grow(tree: int) -> Forest:
            return grow_tree(
                features,
                slice(0, None),
                labels,
                np.eye(2),
                used[tree],
                completely_random=False,
                min_split=settings.min_split,
                seed=context.seed + tree,
            )

        forest = Forest.join(map_threads(grow, range(settings.trees)))
        return cls(likeness, forest, _best_for_f1(forest.probabilities(features, 2, ~used)[:, 1], labels))

    def predict(self, rows: pl.DataFrame) -> Ranking:
        votes = self.forest.probabilities(_measured(self.likeness, rows["text"]), 2)
        odds = (votes + 1e-4) / [1 - self.threshold, self.threshold]
        return Ranking.of(odds / odds.sum(axis=1, keepdims=True))

    def save(self, folder: Path) -> None:
        Card(threshold=self.threshold).save(folder)
        np.savez_compressed(
            folder / "arrays.npz", allow_pickle=False, rarity=self.likeness.rarity, **self.forest._asdict()
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        threshold = Card.load(folder).threshold
        with np.load(folder / "arrays.npz") as arrays:
            return cls(
                Likeness(arrays["rarity"]), Forest(*(arrays[name] for name in Forest._fields)), threshold
            )


def _measured(likeness: Likeness, pairs: pl.Series) -> Matrix:
    if pairs.is_empty():
        return likeness([""], [""])[:0]
    parts = (sides(pairs[start : start + ROWS_AT_ONCE]) for start in range(0, len(pairs), ROWS_AT_ONCE))
    return np.concatenate([likeness(left.to_list(), right.to_list()) for left, right in parts])


def _best_for_f1(votes: Matrix, labels: np.typing.NDArray[np.int32]) -> float:
    """Each row's votes come from the trees that did not learn from it."""
    thresholds = sorted(np.arange(0.1, 0.9, 0.05), key=lambda threshold: abs(threshold - 0.5))
    f1 = [labels[votes > at].sum() / (np.count_nonzero(votes > at) + labels.sum()) for at in thresholds]
    return float(thresholds[np.argmax(f1)])
