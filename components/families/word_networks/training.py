"""The recipe: find word vectors, train one network on them, export it."""

import numpy as np
import torch

from ...features.onnx_models import export
from ...features.token_models import TokenModel
from ...tasks import TASKS
from ...tasks.match import CLASSES
from ...training.decisions import Decisions
from ...training.levels import LevelLesson, levels_of
from ...training.pairs import PairLesson, Verdict
from ...training.runner import Plan, train
from ...training.text_networks import Encoder, Served, Texts, TokenVectors
from ...training.word_tables import starting_vectors
from ..base import Context, Dataset, Provenance
from .families import Card
from .readers import STRANGERS, Reader
from .settings import WordSettings

EXPORT_SECONDS = 2
DEVIATION = 0.3
"""Of the word vectors' numbers, at the start."""
FEWEST_STEPS = 40
"""In an epoch: a small dataset gets smaller batches."""


class Course:
    """A dataset as word vectors, ready for a network."""

    def __init__(self, reader: Reader, dataset: Dataset, settings: WordSettings, context: Context) -> None:
        self.settings, self.context, self.decisions = settings, context, Decisions(context)
        sentences = reader.sentences([*dataset.train["text"], *dataset.descriptions["text"]])
        vectors, self.pretrained = starting_vectors(settings.vectors, sentences, context, self.decisions)
        self.words = vectors.words
        self.texts, self.validation = Texts.of(dataset, reader.know(vectors.words))
        strangers = np.random.default_rng(0).standard_normal((STRANGERS, vectors.matrix.shape[1]), np.float32)
        table = DEVIATION * np.vstack([vectors.matrix, strangers])
        self.tokens = TokenVectors(table, [self.texts, self.validation])
        torch.manual_seed(context.seed)

    def on_pairs(self, encoder: Encoder) -> PairLesson:
        self.classes, self.vector_rate = CLASSES, 5e-4
        head = Verdict(encoder.width, self.settings.width, self.settings.dropout)
        return PairLesson(encoder, head, self.texts, self.validation)

    def on_labels(self, encoder: Encoder, kind: type[LevelLesson] = LevelLesson) -> LevelLesson:
        [level] = levels_of(self.texts.rows, flat=True)
        self.classes, self.vector_rate = level.classes, 2e-2
        return kind(encoder, level, self.texts, self.validation, self.settings.dropout, token_dropout=0)

    def teach(self, lesson: PairLesson | LevelLesson) -> tuple[Card, TokenModel]:
        settings, context, rows = self.settings, self.context, len(lesson.syllabus)
        plan = Plan(
            "network",
            rows=rows,
            epochs=settings.epochs,
            batch_size=min(settings.batch_size, rows // FEWEST_STEPS + 1),
            learning_rate=settings.learning_rate,
            learning_rates={"tokens.": self.vector_rate},
            checks=8,
            patience=4,
            metric=f"validation_{TASKS[context.task].metric}",
            bf16=False,
        )
        outcome = train(lesson, plan, context.sparing(EXPORT_SECONDS))
        example = self.tokens.marked(max(self.texts.tokens, key=len)[None].repeat(2, axis=0))
        graph = export(Served(lesson.encoder, lesson.head), example, free_axes=[0, 1])
        card = Card(
            classes=self.classes,
            provenance=Provenance(pretrained=self.pretrained, steps=self.decisions.steps | outcome.steps),
            words=self.words,
            max_words=settings.max_words,
        )
        return card, TokenModel(self.tokens.table(), graph)
