"""Fitting, predicting, saving and loading."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from ...errors import InputError, IntegrityError
from ...features.blocks import BLOCK_ROWS, map_blocks, map_threads
from ...features.keys import KeyIndex
from ...features.ngrams import ngrams
from ..base import RANKS, Context, Dataset, Family, FamilySettings, Ranking
from . import kernels
from .kernels import Rows, Weights
from .tree import grow

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

FORMAT = 1
Q = np.array([1, 0.01, 0.001, 0.01, 1, 0])
X = dict(idf=1.0, merit=0.5, mindf=1, unknown=0.0, prune=0.0, mix=0)


class LinearSettings(FamilySettings):
    epochs: int = Field(5, ge=1)
    learning_rate: float = Field(4.0, gt=0)
    margin: float = Field(3.0, ge=0)
    dropout: float = Field(0.3, ge=0, lt=1)
    fan_out: int = Field(64, ge=1)


def _vectorise(texts, index, rarity):
    offsets, keys, values = ngrams(texts)
    positions = index.find(keys)
    kernels.weigh(offsets, positions, values, rarity, np.float32(X["unknown"]))
    return Rows(offsets, positions[: offsets[-1]].view(np.uint32).copy(), values[: offsets[-1]].copy())


def _work(nodes, classes):
    return np.empty(nodes, np.float32), np.empty(classes, np.float32), np.empty(classes, np.float32)


@dataclass(eq=False)
class Linear(Family[LinearSettings]):
    Settings = LinearSettings
    trials = 3

    settings: LinearSettings
    classes: list[str]
    index: KeyIndex
    rarity: NDArray[np.float32]
    weights: Weights
    parents: NDArray[np.uint32]

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        return {
            "margin": trial.suggest_float("margin", 1, 6),
            "dropout": trial.suggest_float("dropout", 0.1, 0.5),
        }

    @classmethod
    def fit(cls, dataset: Dataset, settings: LinearSettings, context: Context) -> Self:
        table = pl.concat([part.select("text", "path", "label") for part in (dataset.train, dataset.descriptions)])
        if table["label"].is_null().all():
            raise InputError("No training row has a whole label. Add rows that have one.")
        classes, tree, targets = grow(table)
        order = np.random.default_rng(context.seed).permutation(len(table))
        texts, targets = table["text"].gather(order), targets[order]
        keys, counts = np.unique(np.concatenate(map_blocks(lambda t: ngrams(t).keys.copy(), texts)), return_counts=True)
        keys, counts = keys[counts >= X["mindf"]], counts[counts >= X["mindf"]]
        index = KeyIndex(keys)
        rarity = ((1 + np.log((1 + len(texts)) / np.minimum(1 + counts, 1 + len(texts)))) ** X["idf"]).astype(np.float32)
        blocks = list(zip(map_blocks(lambda t: _vectorise(t, index, rarity), texts), np.split(targets, range(BLOCK_ROWS, len(texts), BLOCK_ROWS))))
        bounds = np.concatenate([[0], np.cumsum(counts)])
        taught, cursors = np.empty(bounds[-1], np.int32), bounds.copy()
        for rows, block_targets in blocks:
            kernels.scatter(rows, block_targets, cursors, taught)
        size = len(tree.parents)
        sizes = np.bincount(targets, minlength=size)
        for node in [*range(len(classes)), *range(size - 2, len(classes) - 1, -1)]:
            sizes[tree.parents[node]] += sizes[node]
        merit = (len(texts) / sizes) ** X["merit"]
        offsets = np.zeros(len(keys) + 1, np.uint64)
        nodes = np.empty(np.minimum(counts * 6, settings.fan_out).sum(), np.uint16 if size < 2**16 else np.uint32)
        kernels.choose_nodes(bounds, taught, tree.parents, merit, settings.fan_out, np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(128, np.int64), offsets, nodes)
        nodes = nodes[: offsets[-1]]

        def descend(replica):
            random = np.random.default_rng([context.seed, replica])
            weights = Weights(offsets, nodes, np.zeros(len(nodes), np.float32), np.zeros(size, np.float32))
            work = _work(size, len(classes))
            kept = np.empty(30000, np.uint32), np.empty(30000, np.float32)
            acc = np.zeros(len(keys), np.float32)
            plan = np.concatenate([random.permutation(len(blocks)) for _ in range(settings.epochs)])
            for step, block in enumerate(plan):
                rows, t = blocks[block]
                rate = settings.learning_rate * (1 - step / len(plan))
                kernels.learn(rows, t, random.permutation(len(t)), random.integers(2**63, size=len(t)), weights, tree, work, kept, rate, settings.margin, settings.dropout, Q, acc)
            return weights

        a, b = map_threads(descend, range(2))
        weights = Weights(offsets, nodes, (a.votes + b.votes) / 2, (a.bias + b.bias) / 2)
        context.progress(1.0)
        return cls(settings, classes, index, rarity, weights, tree.parents)

    def finish(self, dataset: Dataset, context: Context) -> Self:
        if dataset.validation.is_empty():
            return self
        everything = pl.concat([dataset.train, dataset.validation])
        return self.fit(replace(dataset, train=everything, validation=everything.clear()), self.settings, context)

    def predict(self, rows: pl.DataFrame) -> Ranking:
        classes, probabilities = zip(*map_blocks(self._rank, rows["text"]), strict=True)
        return Ranking(np.concatenate(classes), np.concatenate(probabilities))

    def _rank(self, texts: list[str]) -> Ranking:
        shape = len(texts), min(RANKS, len(self.classes))
        ranking = Ranking(np.empty(shape, np.int32), np.empty(shape, np.float32))
        work = _work(len(self.parents), len(self.classes))
        kernels.rank(_vectorise(texts, self.index, self.rarity), self.weights, self.parents, work, *ranking)
        return ranking

    def save(self, folder: Path) -> None:
        header = {"format": FORMAT, "settings": self.settings.model_dump(), "classes": self.classes}
        (folder / "linear.json").write_text(json.dumps(header))
        arrays = {"keys": self.index.keys, "rarity": self.rarity, "parents": self.parents, **self.weights._asdict()}
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> Self:
        header = json.loads((folder / "linear.json").read_text())
        if header["format"] != FORMAT:
            raise IntegrityError(f"{folder} has format {header['format']}, not {FORMAT}. Upgrade douane, or retrain.")
        arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
        weights = Weights(*(arrays[name] for name in Weights._fields))
        return cls(LinearSettings(**header["settings"]), header["classes"], KeyIndex(arrays["keys"]), arrays["rarity"], weights, arrays["parents"])
