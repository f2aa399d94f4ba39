"""A packaged model: a family's weights with all else that an answer needs. Every way in uses it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from ..errors import DouaneError
from ..families import Family, Ranking, find_family
from ..features.vocabulary import Vocabulary
from ..files import check_folder
from ..settings import Inputs
from ..training.calibration import Curve, Floats, Mask, Sample, folds, signals

FORMAT = 1
ANSWER = ["predicted", "confidence", "status", "predicted_2", "predicted_3", "sure_of"]
STATUSES = pl.Series(["review", "accepted"])
LEAST_FAMILIARITY = 0.25
"""A text with a smaller share of known words is foreign, and the holdout says nothing about such texts."""


class Manifest(BaseModel):
    format: int = FORMAT
    family: str
    inputs: Inputs
    paths: list[list[str]]
    """The path of each of the family's classes."""
    support: list[int]
    """How many products each class was learned from."""
    precision: float
    leaf: Curve = Curve()
    ancestors: list[Curve] = []
    """One for each level above the deepest, top first."""
    profile: dict[str, dict[str, int]] = {}
    """What the holdout looked like, to measure drift against."""


@dataclass(frozen=True)
class Guess:
    """What a family and the vocabulary make of some rows, before calibration."""

    ranking: Ranking
    clues: Floats
    """The share of known words, the length of the text, and how many products the first class had."""
    meaningful: Mask
    """False for empty, vague and foreign input."""

    def __getitem__(self, rows: Mask) -> Guess:
        ranking = Ranking(self.ranking.classes[rows], self.ranking.probabilities[rows])
        return Guess(ranking, self.clues[rows], self.meaningful[rows])


class Model:
    def __init__(self, manifest: Manifest, family: Family[Any], vocabulary: Vocabulary) -> None:
        self.manifest, self.family, self.vocabulary = manifest, family, vocabulary
        paths = manifest.paths
        self.paths = pl.Series("predicted_path", paths, dtype=pl.List(pl.String))
        self._classes = pl.Series(family.classes, dtype=pl.String)
        self._support = np.log1p(manifest.support)
        # Each class's node at each level above the deepest. A short path stays at its last node.
        levels = [
            [path[min(depth, len(path) - 1)] for path in paths] for depth in range(max(map(len, paths)) - 1)
        ]
        self._node_names = pl.Series([*(name for level in levels for name in level), None], dtype=pl.String)
        self._nodes = [np.unique(level, return_inverse=True)[1].astype(np.int32) for level in levels]

    @classmethod
    def around(
        cls, name: str, family: Family[Any], rows: pl.DataFrame, inputs: Inputs, precision: float
    ) -> Model:
        """Wrap a family that was fitted on some rows. It accepts nothing until it is calibrated."""
        paths = dict(rows.drop_nulls("label").unique("label").select("label", "path").iter_rows())
        support = dict(rows.group_by("label").agg(pl.col("group").n_unique()).iter_rows())
        manifest = Manifest(
            family=name,
            inputs=Inputs(text=inputs.text, image=inputs.image),
            paths=[paths[label] for label in family.classes],
            support=[support[label] for label in family.classes],
            precision=precision,
            ancestors=[Curve()] * (max(len(paths[label]) for label in family.classes) - 1),
        )
        return cls(manifest, family, Vocabulary.learn(rows["text"]))

    def save(self, folder: Path) -> None:
        (folder / "family").mkdir(parents=True)
        self.family.save(folder / "family")
        self.vocabulary.save(folder / "vocabulary.npy")
        self.save_manifest(folder)

    def save_manifest(self, folder: Path) -> None:
        (folder / "model.json").write_text(self.manifest.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, sha256: str | None = None) -> Model:
        if sha256:
            check_folder(folder, sha256)
        stored = json.loads((folder / "model.json").read_bytes())
        if stored["format"] > FORMAT:
            raise DouaneError(
                f"The model in {folder} has format {stored['format']}. Upgrade douane to use it."
            )
        manifest = Manifest.model_validate(stored)
        family = find_family(manifest.family).load(folder / "family")
        return cls(manifest, family, Vocabulary.load(folder / "vocabulary.npy"))

    def guess(self, rows: pl.DataFrame) -> Guess:
        """`rows` has `text` and, if the model takes photos, `image`."""
        familiarity = self.vocabulary.familiarity(rows["text"])
        meaningful = familiarity >= LEAST_FAMILIARITY
        if self.manifest.inputs.image and self.family.sees_photos():
            meaningful |= rows["image"].is_not_null().to_numpy()
        columns = ["text", "image"] if self.manifest.inputs.image else ["text"]
        ranking = self.family.predict(rows.select(columns))
        length = np.log1p(rows["text"].str.len_bytes().to_numpy(), dtype=np.float64)
        clues = np.column_stack([familiarity, length, self._support[ranking.classes[:, 0]]])
        return Guess(ranking, clues, meaningful)

    def assess(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The `ANSWER` columns, then `class`, `familiarity` and `top_confidence` for evaluation."""
        return self._assess(self.guess(rows), self.manifest)

    def _assess(self, guess: Guess, manifest: Manifest) -> pl.DataFrame:
        ranked = guess.ranking.classes
        confidence = manifest.leaf.confidence(signals(guess.ranking, guess.clues))
        accepted = manifest.leaf.accepts(confidence) & guess.meaningful
        sure_of, top_confidence = np.full(len(ranked), -1), confidence
        for depth in reversed(range(len(self._nodes))):
            curve = manifest.ancestors[depth]
            top_confidence = curve.confidence(signals(guess.ranking, guess.clues, self._nodes[depth]))
            sure = curve.accepts(top_confidence) & guess.meaningful & ~accepted & (sure_of < 0)
            sure_of[sure] = depth * len(self._classes) + ranked[sure, 0]
        # Indexed, since `gather` runs a query, which for one row costs more than the linear model does.
        guesses = [self._classes[ranked[:, rank]] for rank in range(min(3, ranked.shape[1]))]
        guesses += [self._classes.clear(len(ranked))] * (3 - len(guesses))
        return pl.DataFrame(
            {
                "predicted": guesses[0],
                "confidence": confidence.round(4),
                "status": STATUSES[accepted.astype(np.uint32)],
                "predicted_2": guesses[1],
                "predicted_3": guesses[2],
                "sure_of": self._node_names[sure_of],
                "class": ranked[:, 0],
                "familiarity": guess.clues[:, 0],
                "top_confidence": top_confidence * guess.meaningful,
            }
        )

    def calibrate(self, holdout: pl.DataFrame, guess: Guess) -> None:
        self.manifest = self._calibrated(holdout, guess)

    def assess_cross_fitted(self, holdout: pl.DataFrame, guess: Guess) -> pl.DataFrame:
        """Assess each row by curves that were fitted without it, so that no figure flatters."""
        parts = []
        for fold in folds(holdout["group"].to_numpy()):
            blind = self._calibrated(holdout.filter(~fold), guess[~fold])
            parts.append(self._assess(guess[fold], blind).with_columns(position=np.flatnonzero(fold)))
        return pl.concat(parts).sort("position").drop("position")

    def _calibrated(self, holdout: pl.DataFrame, guess: Guess) -> Manifest:
        best, groups = guess.ranking.classes[:, 0], holdout["group"].to_numpy()
        levels = [(None, self._classes.gather(best))] + [
            (self._nodes[depth], self._node_names.gather(depth * len(self._classes) + best))
            for depth in reversed(range(len(self._nodes)))
        ]
        # Each level promises its precision among the rows that the deeper ones leave open.
        curves, still_open = [], guess.meaningful
        for nodes, answers in levels:
            correct = holdout.select(pl.col("path").list.contains(pl.lit(answers))).to_series().to_numpy()
            sample = Sample(signals(guess.ranking, guess.clues, nodes), correct.astype(bool), groups)
            curve = Curve.fit(sample, still_open, self.manifest.precision)
            still_open = still_open & ~curve.accepts(curve.confidence(sample.signals))
            curves.append(curve)
        return self.manifest.model_copy(update={"leaf": curves[0], "ancestors": curves[:0:-1]})
