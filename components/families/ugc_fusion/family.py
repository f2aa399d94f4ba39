"""The fitted model. Predicting needs onnxruntime, and no torch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...features.algebra import softmax, unit
from ...features.onnx_models import Session
from ...features.pretrained import require
from ..base import Context, Dataset, Family, Ranking
from ..card import ClassifierCard
from .senses import Features, Senses
from .settings import UgcFusionSettings

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

ROWS_AT_ONCE = 1000


class Card(ClassifierCard):
    sources: list[str]


class UgcFusion(Family[UgcFusionSettings]):
    Settings = UgcFusionSettings
    cost = 4

    def __init__(self, card: Card, senses: Senses, graph: bytes) -> None:
        self.card, self.senses, self.graph = card, senses, graph
        self.classes, self.provenance = card.classes, card.provenance

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 5e-4, 5e-3, log=True),
            "dropout": trial.suggest_float("dropout", 0.1, 0.5),
            "pearson": trial.suggest_float("pearson", 0, 1),
        }

    @classmethod
    def fit(cls, dataset: Dataset, settings: UgcFusionSettings, context: Context) -> Self:
        require("torch", "lightning", "transformers", "gensim", "onnx", "onnxruntime")
        from .plots import draw_all
        from .training import Study

        study = Study(dataset, settings, context)
        model = cls(*study.teach(settings))
        draw_all(study, model)
        return model

    def predict(self, rows: pl.DataFrame) -> Ranking:
        return Ranking.joined(Ranking.of(probabilities) for probabilities, _ in self._fused(rows))

    def embed(self, rows: pl.DataFrame) -> NDArray[np.float32]:
        return np.concatenate([vectors for _, vectors in self._fused(rows)])

    def fuse(self, features: Features) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each product's probabilities, and its vector."""
        output = self._session.run(np.hstack([features[source] for source in self.card.sources]))
        logits, vectors = np.split(output, [len(self.classes)], axis=1)
        return softmax(logits), unit(vectors)

    def _fused(self, rows: pl.DataFrame) -> Iterator[tuple[NDArray[np.float32], NDArray[np.float32]]]:
        for start in range(0, len(rows) or 1, ROWS_AT_ONCE):
            yield self.fuse(self.senses.features(rows[start : start + ROWS_AT_ONCE], self.card.sources))

    def sees_photos(self) -> bool:
        return "image" in self.card.sources

    def sources(self) -> set[str]:
        return set(self.card.sources) - {"text"}

    def save(self, folder: Path) -> None:
        self.card.save(folder)
        (folder / "model.onnx").write_bytes(self.graph)
        self.senses.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = Card.load(folder)
        return cls(card, Senses.load(folder), (folder / "model.onnx").read_bytes())

    @cached_property
    def _session(self) -> Session:
        return Session(self.graph)
