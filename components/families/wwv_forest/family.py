"""The fitted model: how it predicts, and how it is stored."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from ...features.forest import Matrix
from ...features.pretrained import require
from ...features.word_vectors import WordVectors
from ...features.words import Segmenter
from ..base import Context, Dataset, Family, Provenance, Ranking
from ..card import ClassifierCard
from .cascade import Cascade
from .settings import Settings as WwvSettings
from .text import TextEncoder

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

    from .photo_encoder import PhotoEncoder

CHUNK = 8192
"""Rows whose features are in memory at one time."""


class Card(ClassifierCard):
    dictionary: list[str]
    stop_words: list[str]
    photos: bool


@dataclass(eq=False, repr=False)
class WwvForest(Family[WwvSettings]):
    Settings = WwvSettings
    cost = 4

    classes: list[str]
    segmenter: Segmenter
    text: TextEncoder
    photos: PhotoEncoder | None
    cascade: Cascade
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        return {
            "balance": trial.suggest_categorical("balance", [False, True]),
            "scanning": trial.suggest_categorical("scanning", [False, True]),
            "min_split": trial.suggest_int("min_split", 4, 16, log=True),
        }

    @classmethod
    def fit(cls, dataset: Dataset, settings: WwvSettings, context: Context) -> Self:
        require("gensim")
        from .recipe import fit

        return cls(*fit(dataset, settings, context))

    def predict(self, rows: pl.DataFrame) -> Ranking:
        chunks = rows.iter_slices(CHUNK) if len(rows) else [rows]
        return Ranking.joined([self.cascade.predict(self.features(chunk)) for chunk in chunks])

    def features(self, rows: pl.DataFrame) -> Matrix:
        """What the cascade sees: each row's text vector, then its projection if the model takes photos."""
        sentences = self.segmenter(rows["text"])
        if self.photos is None:
            return self.text.encode(sentences)
        paths = rows["image"].to_list() if "image" in rows.columns else [None] * len(rows)
        return np.hstack([self.text.encode(sentences), self.photos.encode(paths, sentences)])

    def sees_photos(self) -> bool:
        return self.photos is not None

    def save(self, folder: Path) -> None:
        Card(
            classes=self.classes,
            provenance=self.provenance,
            dictionary=self.segmenter.dictionary,
            stop_words=sorted(self.segmenter.stop_words),
            photos=self.photos is not None,
        ).save(folder)
        self.text.vectors.save(folder / "words.npz")
        np.save(folder / "word_weights.npy", self.text.weights)
        np.savez(folder / "cascade.npz", allow_pickle=False, **self.cascade.arrays())
        if self.photos is not None:
            self.photos.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        card, photos = Card.load(folder), None
        if card.photos:
            from .photo_encoder import PhotoEncoder

            photos = PhotoEncoder.load(folder)
        with np.load(folder / "cascade.npz") as arrays:
            cascade = Cascade.from_arrays(arrays)
        return cls(
            card.classes,
            Segmenter(card.dictionary, card.stop_words),
            TextEncoder(WordVectors.load(folder / "words.npz"), np.load(folder / "word_weights.npy")),
            photos,
            cascade,
            card.provenance,
        )
