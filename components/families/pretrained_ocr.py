"""A pretrained recogniser as it is: the baseline that a trained one must beat."""

from pathlib import Path
from typing import Self

import polars as pl

from ..features.recognition import Recogniser, pretrained_recogniser
from .base import Context, Dataset, Family, FamilySettings, Provenance, Transcripts


class PretrainedOcrSettings(FamilySettings):
    weights: str | None = None
    """A hub name or a folder with a PP-OCR recogniser in ONNX. By default, RapidOCR's."""


class PretrainedOcr(Family[PretrainedOcrSettings, Transcripts]):
    Settings = PretrainedOcrSettings
    tasks = ("read",)

    def __init__(self, recogniser: Recogniser, provenance: Provenance | None = None) -> None:
        self.recogniser, self.provenance = recogniser, provenance or Provenance()

    @classmethod
    def fit(cls, dataset: Dataset, settings: PretrainedOcrSettings, context: Context) -> Self:
        recogniser, hashes = pretrained_recogniser(settings.weights)
        return cls(recogniser, Provenance(pretrained=hashes))

    def predict(self, rows: pl.DataFrame) -> Transcripts:
        return self.recogniser.read_files(rows)

    def save(self, folder: Path) -> None:
        self.recogniser.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Recogniser.load(folder))
