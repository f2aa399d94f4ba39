"""The fitted model. Predicting needs onnxruntime and tokenizers, and no torch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...features.pretrained import require
from ...features.subwords import Splitter
from ...features.token_models import TokenModel
from ..base import Context, Dataset, Family, Ranking
from ..card import ClassifierCard
from .settings import HftBertSettings

if TYPE_CHECKING:
    from optuna.trial import BaseTrial


class Card(ClassifierCard):
    settings: HftBertSettings
    config: dict[str, Any]
    """The encoder's architecture, as transformers describes it."""
    epochs: float
    """How long it has trained on the labels, its parents included."""


class HftBert(Family[HftBertSettings]):
    Settings = HftBertSettings
    cost = 12

    def __init__(
        self, card: Card, splitter: Splitter, served: TokenModel, weights: dict[str, NDArray[np.float16]]
    ) -> None:
        self.card, self.splitter, self.served = card, splitter, served
        self.weights = weights
        """The network as torch knows it, to train on."""
        self.classes, self.provenance = card.classes, card.provenance

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 3e-5, 5e-4, log=True),
            "token_dropout": trial.suggest_float("token_dropout", 0, 0.25),
        }

    @classmethod
    def fit(cls, dataset: Dataset, settings: HftBertSettings, context: Context) -> Self:
        require("torch", "lightning", "transformers", "onnx", "onnxruntime")
        # Before the slow imports, so that a machine without the weights says so at once.
        from .starts import choose_start

        start = choose_start(dataset, settings, context)
        from .training import fine_tune

        return cls(*fine_tune(start, dataset, settings, context))

    def predict(self, rows: pl.DataFrame) -> Ranking:
        return self.served.rank(rows["text"], self.splitter, len(self.classes))

    def save(self, folder: Path) -> None:
        from safetensors.numpy import save

        self.card.save(folder)
        self.splitter.save(folder)
        (folder / "weights.safetensors").write_bytes(save(self.weights))
        self.served.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        require("safetensors")
        from safetensors.numpy import load_file

        return cls(
            Card.load(folder),
            Splitter.load(folder),
            TokenModel.load(folder),
            load_file(folder / "weights.safetensors"),
        )
