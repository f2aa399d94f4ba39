"""The fitted model: how it predicts, and how it is stored."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from ...errors import IntegrityError
from ...features.forest import Matrix
from ...features.pretrained import require
from ...features.word_vectors import WordVectors
from ...features.words import Segmenter
from ..base import Context, Dataset, Family, Provenance, Ranking
from .cascade import Cascade, join_rankings
from .settings import Settings as WwvSettings
from .text import TextEncoder

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

    from .photo_encoder import PhotoEncoder

FORMAT = 1
CHUNK = 8192
"""Rows whose features are in memory at one time."""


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
        return join_rankings([self.cascade.predict(self.features(chunk)) for chunk in chunks])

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
        described = {
            "format": FORMAT,
            "classes": self.classes,
            "dictionary": self.segmenter.dictionary,
            "stop_words": sorted(self.segmenter.stop_words),
            "photos": self.photos is not None,
            "provenance": self.provenance.model_dump(),
        }
        (folder / "model.json").write_text(json.dumps(described))
        self.text.vectors.save(folder / "words.npz")
        np.save(folder / "word_weights.npy", self.text.weights)
        np.savez(folder / "cascade.npz", allow_pickle=False, **self.cascade.arrays())
        if self.photos is not None:
            self.photos.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        described = json.loads((folder / "model.json").read_text())
        if described["format"] != FORMAT:
            raise IntegrityError(
                f"The wwv-forest model in {folder} has format {described['format']}, and this douane reads "
                f"format {FORMAT}. Use the version of douane that trained it, or retrain."
            )
        photos = None
        if described["photos"]:
            from .photo_encoder import PhotoEncoder

            photos = PhotoEncoder.load(folder)
        with np.load(folder / "cascade.npz") as arrays:
            cascade = Cascade.from_arrays(arrays)
        return cls(
            described["classes"],
            Segmenter(described["dictionary"], described["stop_words"]),
            TextEncoder(WordVectors.load(folder / "words.npz"), np.load(folder / "word_weights.npy")),
            photos,
            cascade,
            Provenance(**described["provenance"]),
        )
