"""The settings and the fitted model. Predicting needs onnxruntime, and no torch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import polars as pl
from pydantic import Field

from ...features.pretrained import require
from ...features.token_models import TokenModel
from ..base import Context, Dataset, Family, FamilySettings, Ranking
from ..card import ClassifierCard
from .lexicon import Lexicon

if TYPE_CHECKING:
    from optuna.trial import BaseTrial


class HftCnnSettings(FamilySettings):
    variant: Literal["hft", "hier", "flat"] = "hft"
    """Each level's network starts from the one above, or from scratch, or only the labels have one."""
    vector_size: int = Field(128, ge=1)
    filters: int = Field(128, ge=1)
    """For each of the three window sizes."""
    max_words: int = Field(30, ge=1, le=1000)
    epochs: float = Field(8, gt=0)
    """On the labels, at most."""
    upper_epochs: float = Field(1, gt=0)
    """On each level above the labels, at most."""
    batch_size: int = Field(128, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    dropout: float = Field(0.2, ge=0, lt=1)
    token_dropout: float = Field(0.15, ge=0, lt=1)


class Card(ClassifierCard):
    words: list[str]
    max_words: int


class HftCnn(Family[HftCnnSettings]):
    Settings = HftCnnSettings
    cost = 3

    def __init__(self, card: Card, served: TokenModel) -> None:
        self.card, self.served, self.lexicon = card, served, Lexicon(card.words, card.max_words)
        self.classes, self.provenance = card.classes, card.provenance

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 3e-4, 3e-3, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.5),
        }

    @classmethod
    def fit(cls, dataset: Dataset, settings: HftCnnSettings, context: Context) -> Self:
        require("torch", "lightning", "gensim", "onnx", "onnxruntime")
        from .training import train_networks

        return cls(*train_networks(dataset, settings, context))

    def predict(self, rows: pl.DataFrame) -> Ranking:
        return self.served.rank(rows["text"], self.lexicon, len(self.classes))

    def save(self, folder: Path) -> None:
        self.card.save(folder)
        self.served.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Card.load(folder), TokenModel.load(folder))
