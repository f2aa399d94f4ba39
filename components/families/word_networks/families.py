"""The fitted models. Predicting needs onnxruntime, and no torch."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import polars as pl

from ...features.pretrained import require
from ...features.token_models import TokenModel
from ...tasks.match import require_both_verdicts
from ..base import Context, Dataset, Family, Ranking
from ..card import ClassifierCard
from .readers import GraphReader, PairReader, Reader
from .settings import (
    CapsuleBigruSettings,
    CapsuleSettings,
    CnnBigruCrfSettings,
    TextSgnSettings,
    WordSettings,
)

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

    from .training import Course

SettingsT = TypeVar("SettingsT", bound=WordSettings)


class Card(ClassifierCard):
    words: list[str]
    max_words: int


class WordNetwork(Family[SettingsT]):
    cost = 4

    def __init__(self, card: Card, reader: Reader, served: TokenModel) -> None:
        self.card, self.reader, self.served = card, reader.know(card.words), served
        self.classes, self.provenance = card.classes, card.provenance

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 5e-4, 5e-3, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.5),
        }

    @classmethod
    def fit(cls, dataset: Dataset, settings: SettingsT, context: Context) -> Self:
        require("torch", "lightning", "transformers", "gensim", "onnx", "onnxruntime")
        reader = cls._reader(dataset, settings)
        from .training import Course

        course = Course(reader, dataset, settings, context)
        card, served = course.teach(cls._lesson(course, settings))
        return cls(card, reader, served)

    def predict(self, rows: pl.DataFrame) -> Ranking:
        return self.served.rank(rows["text"], self.reader, len(self.classes))

    def save(self, folder: Path) -> None:
        self.card.save(folder)
        self.reader.save(folder)
        self.served.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = Card.load(folder)
        return cls(card, cls._stored_reader(folder, card.max_words), TokenModel.load(folder))

    @classmethod
    def _reader(cls, dataset: Dataset, settings: SettingsT) -> Reader:
        return Reader(settings.max_words)

    @classmethod
    def _stored_reader(cls, folder: Path, max_words: int) -> Reader:
        return Reader(max_words)

    @classmethod
    @abstractmethod
    def _lesson(cls, course: Course, settings: SettingsT) -> Any: ...


class CapsuleBigru(WordNetwork[CapsuleBigruSettings]):
    Settings = CapsuleBigruSettings
    tasks = ("match",)

    @classmethod
    def _reader(cls, dataset: Dataset, settings: CapsuleBigruSettings) -> Reader:
        require_both_verdicts(dataset.train)
        return PairReader(settings.max_words)

    @classmethod
    def _stored_reader(cls, folder: Path, max_words: int) -> Reader:
        return PairReader(max_words)

    @classmethod
    def _lesson(cls, course: Course, settings: CapsuleBigruSettings) -> Any:
        from .capsule_bigru import Matcher

        return course.on_pairs(Matcher(course.tokens, settings))


class GCaps(WordNetwork[CapsuleSettings]):
    Settings = CapsuleSettings

    @classmethod
    def _lesson(cls, course: Course, settings: CapsuleSettings) -> Any:
        from .g_caps import RecurrentCapsules

        return course.on_labels(RecurrentCapsules(course.tokens, settings))


class CnnBigruCrf(WordNetwork[CnnBigruCrfSettings]):
    Settings = CnnBigruCrfSettings

    @classmethod
    def _lesson(cls, course: Course, settings: CnnBigruCrfSettings) -> Any:
        from .cnn_bigru_crf import ChainLesson, WordFeatures

        encoder = WordFeatures(course.tokens, settings)
        return course.on_labels(encoder, ChainLesson) if settings.crf else course.on_labels(encoder)


class TextSgn(WordNetwork[TextSgnSettings]):
    Settings = TextSgnSettings

    @classmethod
    def _reader(cls, dataset: Dataset, settings: TextSgnSettings) -> Reader:
        return GraphReader.named(settings.parser, settings.max_words)

    @classmethod
    def _stored_reader(cls, folder: Path, max_words: int) -> Reader:
        return GraphReader.load(folder, max_words)

    @classmethod
    def _lesson(cls, course: Course, settings: TextSgnSettings) -> Any:
        from .text_sgn import DependencyGraph

        return course.on_labels(DependencyGraph(course.tokens, settings))
