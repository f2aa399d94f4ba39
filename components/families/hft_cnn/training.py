"""The recipe: learn word vectors, train a network for each level, export them as one."""

import copy
from dataclasses import replace

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from ...features.onnx_models import export
from ...features.token_models import TokenModel
from ...features.word_vectors import learn_vectors
from ...training.decisions import Decisions
from ...training.levels import LevelLesson, levels_of
from ...training.runner import Plan, train
from ...training.text_networks import Texts, TokenVectors
from ..base import Context, Dataset, Provenance
from .family import Card, HftCnnSettings
from .lexicon import Lexicon
from .network import Convolutions, Served

EXPORT_SECONDS = 1
VECTOR_WORDS_A_SECOND = 10_000
"""For each second of the budget. gensim then takes about a tenth of it."""
MOST_VECTOR_WORDS = 2_000_000
VECTOR_EPOCHS = 5
FEWEST_STEPS = 40
"""In an epoch: a small dataset gets smaller batches."""


def train_networks(dataset: Dataset, settings: HftCnnSettings, context: Context) -> tuple[Card, TokenModel]:
    context, decisions = context.sparing(EXPORT_SECONDS), Decisions(context)
    torch.manual_seed(context.seed)
    lexicon = Lexicon.learn([*dataset.train["text"], *dataset.descriptions["text"]], settings.max_words)
    texts, validation = Texts.of(dataset, lexicon)
    affordable = np.clip(VECTOR_WORDS_A_SECOND * context.seconds_left(), 0, MOST_VECTOR_WORDS)
    vectors = _word_vectors(
        lexicon, texts, settings, decisions.settle("vector_words", affordable), context.seed
    )

    levels = levels_of(texts.rows, flat=settings.variant == "flat")
    epochs = [settings.upper_epochs] * (len(levels) - 1) + [settings.epochs]
    lessons: list[LevelLesson] = []
    for position, level in enumerate(levels):
        if lessons and settings.variant == "hft":
            encoder = copy.deepcopy(lessons[-1].encoder)
        else:
            encoder = Convolutions(TokenVectors(vectors, [texts, validation]), settings.filters)
        lesson = LevelLesson(encoder, level, texts, validation, settings.dropout, settings.token_dropout)
        plan = Plan(
            level.name,
            rows=len(lesson.syllabus),
            epochs=epochs[position],
            batch_size=min(settings.batch_size, len(lesson.syllabus) // FEWEST_STEPS + 1),
            learning_rate=settings.learning_rate,
            # Trained hard on a few coarse classes, the vectors would forget what tells the fine ones apart.
            learning_rates={"head.": 3e-3, "tokens.": 3e-3 if level.depth else 3e-2},
            checks=0 if level.depth else 4,
        )
        stage = context.with_share(epochs[position] / sum(epochs[position:]))
        decisions.steps |= train(
            lesson, plan, replace(stage, progress=lambda share: None) if level.depth else stage
        ).steps
        lessons.append(lesson)

    paths = pl.DataFrame({"label": levels[-1].classes}).join(
        texts.rows.unique("label", keep="first"), on="label", maintain_order="left"
    )
    table = np.hstack([lesson.encoder.tokens.table() for lesson in lessons])
    network = Served(lessons, [level.targets(paths) for level in levels[:-1]])
    card = Card(
        classes=levels[-1].classes,
        provenance=Provenance(steps=decisions.steps),
        words=lexicon.words,
        max_words=settings.max_words,
    )
    return card, TokenModel(table, export(network, torch.zeros(2, 4, table.shape[1]), free_axes=[0, 1]))


def _word_vectors(
    lexicon: Lexicon, texts: Texts, settings: HftCnnSettings, words: int, seed: int
) -> NDArray[np.floating]:
    """fastText vectors from reading about this many `words`. Words that it did not meet start at random."""
    random = np.random.default_rng(seed)
    rows = random.permutation(len(texts.tokens))
    rows = rows[np.cumsum([len(texts.tokens[row]) for row in rows]) * VECTOR_EPOCHS <= words]
    sentences = [[lexicon.words[token] for token in texts.tokens[row]] for row in rows]
    learned = learn_vectors(
        sentences, size=settings.vector_size, epochs=VECTOR_EPOCHS, seed=seed, subwords=(3, 5), bucket=50_000
    )
    table = random.normal(0, 0.03, (len(lexicon.words), settings.vector_size))
    if learned.words:
        centred = learned.matrix - learned.matrix.mean(axis=0)
        table[np.searchsorted(lexicon.words, learned.words)] += 0.04 * centred / centred.std()
    return table
