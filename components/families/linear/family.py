"""Fitting, predicting, saving and loading."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...data.labels import SEPARATOR
from ...errors import InputError, IntegrityError
from ...features.blocks import BLOCK_ROWS, map_blocks
from ...features.keys import KeyIndex
from ...features.ngrams import Ngrams
from ..base import RANKS, Context, Dataset, Family, Provenance, Ranking
from .descent import descend
from .kernels import Scratch, Weights, rank
from .lots import lots_of
from .settings import LinearSettings
from .support import support
from .tree import grow

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

FORMAT = 1


@dataclass(eq=False, repr=False)
class Linear(Family[LinearSettings]):
    Settings = LinearSettings
    trials = 3
    exact_revision = 1

    settings: LinearSettings
    classes: list[str]
    parents: NDArray[np.uint32]
    ngrams: Ngrams
    weights: Weights
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 8, 24, log=True),
            "margin": trial.suggest_float("margin", 10, 20),
            "dropout": trial.suggest_float("dropout", 0.0, 0.3),
        }

    @classmethod
    def fit(cls, dataset: Dataset, settings: LinearSettings, context: Context) -> Self:
        rows = _training_rows(dataset)
        lots = lots_of(rows["group"], context.seed)
        rows, lots = rows[order := lots.argsort(kind="stable")], lots[order]
        classes, tree, targets = grow(rows)
        ngrams, counts = Ngrams.learn(rows["text"])
        cuts = range(BLOCK_ROWS, len(rows), BLOCK_ROWS)
        blocks = list(zip(map_blocks(ngrams.vectorise, rows["text"]), np.split(targets, cuts), strict=True))
        pairs = support(blocks, counts, tree, settings.fan_out)
        weights, steps = descend(blocks, np.split(lots, cuts), pairs, tree, len(classes), settings, context)
        return cls(settings, classes, tree.parents, ngrams, weights, Provenance(steps=steps))

    def finish(self, dataset: Dataset, context: Context) -> Self:
        """Fit again with the validation rows, unless there was no time even for the first fit."""
        if dataset.validation.is_empty() or self.provenance.steps:
            return self
        everything = replace(dataset, train=pl.concat([dataset.train, dataset.validation]))
        return self.fit(everything, self.settings, replace(context, steps={}))

    def predict(self, rows: pl.DataFrame) -> Ranking:
        return Ranking.joined(map_blocks(self._rank, rows["text"]))

    def _rank(self, texts: list[str]) -> Ranking:
        rows, shape = self.ngrams.vectorise(texts), (len(texts), min(RANKS, len(self.classes)))
        ranking = Ranking(np.empty(shape, np.int32), np.empty(shape, np.float32))
        scratch = Scratch.to_fit(rows, len(self.parents), len(self.classes))
        rank(rows, self.weights, self.parents, scratch, ranking)
        return ranking

    def save(self, folder: Path) -> None:
        header = {
            "format": FORMAT,
            "settings": self.settings.model_dump(),
            "provenance": self.provenance.model_dump(),
            "classes": self.classes,
        }
        (folder / "linear.json").write_text(json.dumps(header))
        arrays: dict[str, Any] = self.weights._asdict() | {
            "votes": self.weights.votes.astype(np.float16),
            "rarity": self.ngrams.rarity.astype(np.float16),
            "keys": self.ngrams.index.keys,
            "parents": self.parents,
        }
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> Self:
        header = json.loads((folder / "linear.json").read_text())
        if (found := header["format"]) != FORMAT:
            raise IntegrityError(f"{folder} has format {found}, not {FORMAT}. Upgrade douane, or retrain.")

        def read(name: str) -> NDArray[Any]:
            array: NDArray[Any] = np.load(folder / f"{name}.npy")
            return array.astype(np.float32) if array.dtype == np.float16 else array

        return cls(
            LinearSettings(**header["settings"]),
            header["classes"],
            read("parents"),
            Ngrams(KeyIndex(read("keys")), read("rarity")),
            Weights(*map(read, Weights._fields)),
            Provenance(**header["provenance"]),
        )


def _training_rows(dataset: Dataset) -> pl.DataFrame:
    """The rows and the descriptions. A label that has no description is described by its own name."""
    train, descriptions = (
        table.select("text", "path", "label", "group") for table in (dataset.train, dataset.descriptions)
    )
    labels = train.drop_nulls("label").unique("label", maintain_order=True)
    if labels.is_empty() and descriptions["label"].is_null().all():
        raise InputError(
            "No training row has a whole label. Add rows that are labelled down to the last level."
        )
    if descriptions.is_empty():
        names = labels.with_columns(text=pl.col("label").str.split(SEPARATOR).list.last())
        descriptions = names.filter(pl.col("text").str.contains(r"\p{L}"))
    return pl.concat([train, descriptions])
