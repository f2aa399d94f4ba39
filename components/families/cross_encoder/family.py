"""The settings and the fitted model. Predicting needs onnxruntime and tokenizers, and no torch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field

from ...features.pretrained import require
from ...features.subwords import Splitter
from ...features.token_models import TokenModel, Tokens
from ...tasks.match import CLASSES, require_both_verdicts, sides
from ...training.decisions import Decisions
from ...training.encoders import Workload, small_encoder
from ..base import Context, Dataset, Family, FamilySettings, Provenance, Ranking
from ..card import BaseCard

if TYPE_CHECKING:
    from optuna.trial import BaseTrial


class CrossEncoderSettings(FamilySettings):
    encoder: str | None = None
    """A hub name or a folder. By default, a MiniLM that suits the texts' script."""
    layers: int | None = Field(None, ge=1)
    """Keep only the encoder's first layers. By default, as many as there is time to train."""
    max_tokens: int = Field(40, ge=4, le=256)
    """Of each side."""
    epochs: float = Field(4, gt=0)
    batch_size: int = Field(32, ge=1)
    learning_rate: float | None = Field(None, gt=0)
    """The encoder's peak rate. By default it falls with the encoder's width and depth."""
    int8: Literal["auto", "never"] = "auto"
    """With "auto", serve in int8 if that costs under half a point of validation F1."""


class Card(BaseCard):
    provenance: Provenance


@dataclass(frozen=True)
class PairSplitter:
    """One side after the other. A token's marks: its side, its place there, and if the other side has it."""

    splitter: Splitter

    def __call__(self, pairs: list[str]) -> list[Tokens]:
        left, right = (self.splitter(side.to_list()) for side in sides(pl.Series(pairs, dtype=pl.String)))
        return [
            np.vstack([_marked(one, other, 0), _marked(other, one, 1)])
            for one, other in zip(left, right, strict=True)
        ]


def _marked(own: Tokens, other: Tokens, side: int) -> Tokens:
    shared = (own[:, None] == other).any(axis=1)
    return np.column_stack([own, np.full(len(own), side), np.arange(len(own)), shared])


class CrossEncoder(Family[CrossEncoderSettings]):
    Settings = CrossEncoderSettings
    tasks = ("match",)
    cost = 12

    def __init__(self, card: Card, splitter: Splitter, served: TokenModel) -> None:
        self.card, self.splitter, self.served = card, splitter, served
        self.classes, self.provenance = CLASSES, card.provenance

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        return {"learning_rate": trial.suggest_float("learning_rate", 2e-5, 3e-4, log=True)}

    @classmethod
    def fit(cls, dataset: Dataset, settings: CrossEncoderSettings, context: Context) -> Self:
        require("torch", "lightning", "transformers", "onnx", "onnxruntime")
        require_both_verdicts(dataset.train)
        texts, decisions = pl.concat(sides(dataset.train["text"])), Decisions(context)
        # Before the slow imports, so that a machine without the weights says so at once.
        pretrained, layers = Workload(texts, settings.max_tokens, context).cut(
            settings.encoder or small_encoder(texts), settings.layers, settings.epochs, decisions
        )
        from .training import fine_tune

        return cls(*fine_tune(pretrained, layers, decisions, dataset, settings, context))

    def predict(self, rows: pl.DataFrame) -> Ranking:
        return self.served.rank(rows["text"], PairSplitter(self.splitter), len(self.classes))

    def save(self, folder: Path) -> None:
        self.card.save(folder)
        self.splitter.save(folder)
        self.served.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = Card.load(folder)
        return cls(card, Splitter.load(folder), TokenModel.load(folder))
