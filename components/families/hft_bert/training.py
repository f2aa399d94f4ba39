"""The recipe: load, fine-tune level by level or go on from the parent, export."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, AutoModel, AutoTokenizer

from ...features.onnx_models import export, quantize
from ...features.pretrained import Pretrained
from ...features.token_models import TokenModel
from ...training.decisions import Decisions
from ...training.levels import Level, LevelLesson, Texts, TokenVectors, levels_of, with_share
from ...training.runner import Plan, train
from ..base import Context, Dataset, Provenance
from .family import Card, HftBert, Splitter
from .network import PackedEncoder, Served
from .settings import HftBertSettings
from .starts import Start, described_rows

UPPER_LEVELS_SHARE = 0.12
"""Of the time, at most."""
INT8_TOLERANCE = 0.005
FEWEST_WARM_ROWS = 500
"""A handful of new rows still gets enough steps to be learned."""

Weights = dict[str, NDArray[np.float16]]


def fine_tune(
    start: Start, dataset: Dataset, settings: HftBertSettings, context: Context
) -> tuple[Card, Splitter, TokenModel, Weights]:
    origin, decisions = start.origin, start.decisions
    parent = origin if isinstance(origin, HftBert) else None
    torch.manual_seed(context.seed)
    model, table, splitter = (
        _reopen(origin) if isinstance(origin, HftBert) else _load(origin, start.layers, settings)
    )
    texts, validation = Texts.of(dataset, splitter)
    encoder = PackedEncoder(model, TokenVectors(table, [texts, validation]))
    *upper_levels, leaves = levels_of(texts.rows, flat=settings.flat or parent is not None)

    def lesson_on(level: Level) -> LevelLesson:
        lesson = LevelLesson(encoder, level, texts, validation, settings.dropout, settings.token_dropout)
        lesson.syllabus = _with_fewer_descriptions(lesson, len(dataset.train))
        return lesson

    plan = Plan(
        leaves.name,
        rows=0,
        epochs=settings.epochs,
        batch_size=settings.batch_size or (32 if len(texts.rows) < 20_000 else 64),
        # Wide and deep encoders bear only small steps: 3e-4 for a MiniLM of 6 layers, 7e-5 for BERT.
        learning_rate=settings.learning_rate or 0.1 / (encoder.width * max(1, start.layers / 6)),
        learning_rates={"head.": 2e-3, "tokens.": 1e-3},
    )
    training = replace(context, deadline=context.deadline - _export_seconds(encoder, validation))
    for level in upper_levels:
        if decisions.settle(f"{level.name}_taught", training.seconds_left() > 0):
            lesson = lesson_on(level)
            upper = replace(plan, name=level.name, rows=len(lesson.syllabus), epochs=settings.upper_epochs)
            upper = replace(upper, checks=0)
            stage = with_share(training, UPPER_LEVELS_SHARE / len(upper_levels))
            decisions.steps |= train(lesson, upper, replace(stage, progress=lambda share: None)).steps

    lesson = lesson_on(leaves)
    epoch = len(lesson.syllabus)
    if parent:
        _inherit_head(lesson, leaves, parent)
        lesson.syllabus = _new_rows_and_replay(lesson, texts, settings, context)
        plan = replace(plan, epochs=1, checks=1, learning_rate=plan.learning_rate / 2)
    outcome = train(lesson, replace(plan, rows=len(lesson.syllabus)), training)
    decisions.steps |= outcome.steps

    served, weights = _export(lesson)
    if settings.int8 == "auto" and outcome.score is not None:
        served = _int8_if_as_good(served, lesson, outcome.score, decisions, context)
    card = Card(
        classes=leaves.classes,
        provenance=Provenance(
            pretrained=origin.provenance.pretrained
            if isinstance(origin, HftBert)
            else {origin.name: origin.sha256},
            steps=decisions.steps,
            from_parent=parent is not None,
        ),
        settings=settings,
        encoder=origin.card.encoder if isinstance(origin, HftBert) else origin.name,
        config=model.config.to_diff_dict(),
        epochs=outcome.steps[leaves.name] * plan.batch_size / epoch + (parent.card.epochs if parent else 0),
    )
    return card, splitter, served, weights


def _load(
    pretrained: Pretrained, layers: int, settings: HftBertSettings
) -> tuple[Any, NDArray[Any], Splitter]:
    config = pretrained.load(AutoConfig)
    config.num_hidden_layers = layers
    model = pretrained.load(AutoModel, config=config, dtype=torch.float32)
    tokenizer = pretrained.load(AutoTokenizer).backend_tokenizer
    tokenizer.no_padding()
    # RoBERTa keeps two positions for itself.
    tokenizer.enable_truncation(min(settings.max_tokens, getattr(config, "max_position_embeddings", 514) - 2))
    return model, model.get_input_embeddings().weight.detach().numpy(), Splitter(tokenizer)


def _reopen(parent: HftBert) -> tuple[Any, NDArray[Any], Splitter]:
    model = AutoModel.from_config(AutoConfig.for_model(**parent.card.config), dtype=torch.float32)
    prefix = "encoder.model."
    inside = {name: array for name, array in parent.weights.items() if name.startswith(prefix)}
    # Not strictly, for the token table is kept apart.
    model.load_state_dict(
        {name.removeprefix(prefix): torch.tensor(inside[name]) for name in inside}, strict=False
    )
    return model, parent.served.table, parent.splitter


def _with_fewer_descriptions(lesson: LevelLesson, own_rows: int) -> NDArray[np.int64]:
    """A whole nomenclature would swamp a small dataset. The rest still give their classes a start."""
    own, described = np.split(lesson.syllabus, [np.searchsorted(lesson.syllabus, own_rows)])
    described = np.random.default_rng(0).permutation(described)
    unused = ~np.isin(lesson.targets[described], lesson.targets[own])
    return np.concatenate([own, described[np.argsort(unused, kind="stable")][: described_rows(own_rows)]])


def _inherit_head(lesson: LevelLesson, leaves: Level, parent: HftBert) -> None:
    """Copy the classes that the parent knew. New ones stay blank, and start at their examples' mean."""
    _, here, there = np.intersect1d(leaves.classes, parent.classes, return_indices=True)
    head = lesson.head.state_dict()
    head["centre"][:] = torch.tensor(parent.weights["head.centre"])
    for name in ("weight", "bias"):
        head[name][here] = torch.tensor(parent.weights[f"head.{name}"][there]).float()


def _new_rows_and_replay(
    lesson: LevelLesson, texts: Texts, settings: HftBertSettings, context: Context
) -> NDArray[np.int64]:
    rows = lesson.syllabus
    learned = np.array([group in context.parent_groups for group in texts.rows["group"][rows]])
    is_new = ~learned | lesson.head.blank()[lesson.targets[rows]]
    new, old = rows[is_new], np.random.default_rng(context.seed).permutation(rows[~is_new])
    replayed = min(
        settings.replay * max(settings.warm_epochs * len(new), FEWEST_WARM_ROWS),
        settings.warm_epochs * len(old),
    )
    syllabus = np.concatenate([np.tile(new, settings.warm_epochs), np.resize(old, int(replayed))])
    return syllabus if len(syllabus) else old[:1]


def _export_seconds(encoder: PackedEncoder, validation: Texts) -> float:
    """A rough price of tracing, quantising and checking, on a machine that has other work too."""
    millions = sum(parameter.numel() for parameter in encoder.model.parameters()) / 1e6
    return 1 + millions * (0.3 + 8e-6 * sum(map(len, validation.tokens)))


def _export(lesson: LevelLesson) -> tuple[TokenModel, Weights]:
    encoder: Any = lesson.encoder
    table = encoder.tokens.table()
    graph = export(Served(encoder, lesson.head), torch.zeros(2, 3, table.shape[1]), free_axes=[0, 1])
    weights = {
        name: tensor.half().contiguous().numpy()
        for name, tensor in lesson.state_dict().items()
        if not name.startswith("encoder.tokens.")
    }
    return TokenModel(table, graph), weights


def _int8_if_as_good(
    served: TokenModel, lesson: LevelLesson, accuracy: float, decisions: Decisions, context: Context
) -> TokenModel:
    if not decisions.settle("int8_tried", time.time() < context.deadline):
        return served
    small = TokenModel(served.table, quantize(served.graph))
    best = small.probabilities(lesson.validation_tokens).argmax(axis=1)
    loss = accuracy - float(np.mean(best == lesson.validation_targets))
    context.report(0, {"int8_accuracy_lost": loss})
    return small if decisions.settle("int8", loss < INT8_TOLERANCE) else served
