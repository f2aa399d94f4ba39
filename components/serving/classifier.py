"""A packaged model that answers with one of its classes."""

from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic_core import to_json

from ..data.cells import blank_cells
from ..data.editions import EITHER
from ..families import Family
from ..features.vocabulary import Vocabulary
from ..training.calibration import Curve, Sample, signals
from .model import STATUSES, Guess, Manifest, Model

PATHS = pl.List(pl.List(pl.String))
LEAST_FAMILIARITY = 0.25
"""A text with a smaller share of known words is foreign, and the holdout says nothing about such texts."""


class Classifier(Model):
    def __init__(self, manifest: Manifest, family: Family[Any], vocabulary: Vocabulary) -> None:
        super().__init__(manifest, family)
        self.vocabulary, paths = vocabulary, manifest.paths
        self._classes = pl.Series(family.classes, dtype=pl.String)
        self._open = np.array([bool(manifest.edition) and EITHER in label for label in family.classes])
        self._support = np.log1p(manifest.support)
        # Each class's node at each level above the deepest. A short path stays at its last node.
        levels = [
            [path[min(depth, len(path) - 1)] for path in paths] for depth in range(max(map(len, paths)) - 1)
        ]
        self._node_names = pl.Series([*(name for level in levels for name in level), None], dtype=pl.String)
        self._nodes = [np.unique(level, return_inverse=True)[1].astype(np.int32) for level in levels]

    @classmethod
    def _around(cls, manifest: Manifest, family: Family[Any], rows: pl.DataFrame) -> Self:
        paths = dict(rows.drop_nulls("label").unique("label").select("label", "path").iter_rows())
        support = dict(rows.group_by("label").agg(pl.col("group").n_unique()).iter_rows())
        manifest.paths = [paths[label] for label in family.classes]
        manifest.support = [support[label] for label in family.classes]
        manifest.ancestors = [Curve()] * (max(map(len, manifest.paths)) - 1)
        return cls(manifest, family, Vocabulary.learn(rows["text"]))

    @classmethod
    def _load(cls, manifest: Manifest, family: Family[Any], folder: Path) -> Self:
        return cls(manifest, family, Vocabulary.load(folder / "vocabulary.npy"))

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.vocabulary.save(folder / "vocabulary.npy")

    def guess(self, rows: pl.DataFrame) -> Guess:
        """Its clues are the share of known words, the text's length, and the size of the first class."""
        familiarity = self.vocabulary.familiarity(rows["text"])
        meaningful = familiarity >= LEAST_FAMILIARITY
        sources = self.manifest.inputs.sources
        for source in self.family.sources() & sources.keys():
            given = rows[source].list.len() > 0 if source == "reviews" else rows[source].is_not_null()
            meaningful |= given.to_numpy()
        ranking = self.family.predict(rows.select("text", *sources))
        meaningful &= ~self._open[ranking.classes[:, 0]]
        length = np.log1p(rows["text"].str.len_bytes().to_numpy(), dtype=np.float64)
        clues = np.column_stack([familiarity, length, self._support[ranking.classes[:, 0]]])
        return Guess(ranking, clues, meaningful)

    def _assess(self, guess: Guess, manifest: Manifest) -> pl.DataFrame:
        ranked = guess.ranking.classes
        confidence = manifest.leaf.confidence(signals(guess.ranking, guess.clues))
        accepted = manifest.leaf.accepts(confidence)
        for label, curve in manifest.rare.items():
            said = ranked[:, 0] == self.family.classes.index(label)
            accepted[said] = curve.accepts(confidence[said])
        accepted &= guess.meaningful
        sure_of, top_confidence = np.full(len(ranked), -1), confidence
        for depth in reversed(range(len(self._nodes))):
            curve = manifest.ancestors[depth]
            top_confidence = curve.confidence(signals(guess.ranking, guess.clues, self._nodes[depth]))
            sure = curve.accepts(top_confidence) & guess.meaningful & ~accepted & (sure_of < 0)
            sure_of[sure] = depth * len(self._classes) + ranked[sure, 0]
        # Indexed, since `gather` runs a query, which for one row costs more than the linear model does.
        guesses = [self._classes[ranked[:, rank]] for rank in range(min(3, ranked.shape[1]))]
        guesses += [blank_cells(len(ranked))] * (3 - len(guesses))
        return pl.DataFrame(
            {
                "predicted": guesses[0],
                "confidence": confidence.round(4),
                "status": STATUSES[accepted.astype(np.uint32)],
                "predicted_2": guesses[1],
                "predicted_3": guesses[2],
                "sure_of": self._node_names[sure_of],
                "familiarity": guess.clues[:, 0],
                "top_confidence": top_confidence * guess.meaningful,
            }
        )

    @cached_property
    def _class_paths(self) -> pl.Series:
        """Through JSON, since polars takes a step in Python for each list that it is given."""
        return pl.Series([to_json(self.manifest.paths).decode()]).str.json_decode(PATHS).explode()

    def _paths(self, guess: Guess) -> pl.Series:
        return self._class_paths[guess.ranking.classes[:, 0]]

    def _calibrated(self, holdout: pl.DataFrame, guess: Guess) -> Manifest:
        best, groups = guess.ranking.classes[:, 0], holdout["group"].to_numpy()
        levels = [(None, self._classes.gather(best))] + [
            (self._nodes[depth], self._node_names.gather(depth * len(self._classes) + best))
            for depth in reversed(range(len(self._nodes)))
        ]
        # Each level promises its precision among the rows that the deeper ones leave open.
        curves, rare, still_open = [], {}, guess.meaningful
        for nodes, answers in levels:
            correct = holdout.select(pl.col("path").list.contains(pl.lit(answers))).to_series().to_numpy()
            sample = Sample(signals(guess.ranking, guess.clues, nodes), correct.astype(bool), groups)
            for label in set(self.task.rare_answers) & set(self.family.classes):
                said = (answers == label).to_numpy()
                rare[label] = Curve.fit(sample, still_open & said, self.manifest.precision)
                still_open = still_open & ~said
            curve = Curve.fit(sample, still_open, self.manifest.precision)
            still_open = still_open & ~curve.accepts(curve.confidence(sample.signals))
            curves.append(curve)
        return self.manifest.model_copy(update={"leaf": curves[0], "rare": rare, "ancestors": curves[:0:-1]})
