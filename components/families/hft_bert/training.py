"""The recipe: load, fine-tune level by level or go on from the parent, export."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, AutoModel

from ...features.onnx_models import export
from ...features.subwords import Splitter
from ...features.token_models import TokenModel
from ...training.levels import Level, LevelLesson, levels_of
from ...training.runner import Plan, train
from ...training.text_networks import Served, Texts, TokenVectors
from ...training.transformer import export_seconds, int8_if_as_good, load_encoder, peak_rate, reading_seconds
from ..base import Context, Dataset, Provenance
from .family import Card, HftBert
from .network import PackedEncoder
from .settings import HftBertSettings
from .starts import Start, described_rows

UPPER_LEVELS_SHARE = 0.12
"""Of the time, at most."""
SHORTEST_STAGE_SECONDS = 3
"""An upper level with less time would spend it all on starting."""
UNTAUGHT_SHARE = 0.15
"""Of the time, at most, for reading the descriptions of codes that no row uses."""
FEWEST_WARM_ROWS = 500
"""A handful of new rows still gets enough steps to be learned."""

Weights = dict[str, NDArray[np.float16]]


def fine_tune(
    start: Start, dataset: Dataset, settings: HftBertSettings, context: Context
) -> tuple[Card, Splitter, TokenModel, Weights]:
    origin, decisions = start.origin, start.decisions
    started, cpu_started = time.time(), time.process_time()
    torch.manual_seed(context.seed)
    if isinstance(origin, HftBert):
        parent, pretrained = origin, origin.provenance.pretrained
        model, table, splitter = _reopen(origin)
    else:
        parent, pretrained = None, {origin.name: origin.sha256}
        model, table, splitter = load_encoder(origin, start.layers, settings.max_tokens)
    texts, validation = Texts.of(dataset, splitter)
    encoder = PackedEncoder(model, TokenVectors(table, [texts, validation]))
    *upper_levels, leaves = levels_of(texts.rows, flat=settings.flat or parent is not None)

    # Loading has shown how much other work slows this machine.
    crowding = float(np.clip((time.time() - started) / (time.process_time() - cpu_started), 1, 5))
    reserve = crowding * export_seconds(model, validation.tokens, context)
    context = context.sparing(reserve)

    def lesson_on(level: Level) -> LevelLesson:
        lesson = LevelLesson(encoder, level, texts, validation, settings.dropout, settings.token_dropout)
        lesson.syllabus = _with_fewer_descriptions(lesson, len(dataset.train))
        return lesson

    plan = Plan(
        leaves.name,
        rows=0,
        epochs=settings.epochs,
        batch_size=settings.batch_size or (32 if len(texts.rows) < 20_000 else 64),
        learning_rate=settings.learning_rate or peak_rate(encoder.width, start.layers),
        learning_rates={"head.": 2e-3, "tokens.": 1e-3},
    )
    for level in upper_levels:
        stage = context.with_share(UPPER_LEVELS_SHARE / len(upper_levels))
        if decisions.settle(f"{level.name}_taught", stage.seconds_left() > crowding * SHORTEST_STAGE_SECONDS):
            lesson = lesson_on(level)
            rows = len(lesson.syllabus)
            upper = replace(plan, name=level.name, rows=rows, epochs=settings.upper_epochs, checks=0)
            decisions.steps |= train(lesson, upper, replace(stage, progress=lambda share: None)).steps

    lesson = lesson_on(leaves)
    epoch = len(lesson.syllabus)
    if parent:
        _inherit_head(lesson, leaves, parent)
        lesson.syllabus = _new_rows_and_replay(lesson, dataset.train, settings, context)
        plan = replace(plan, epochs=1, checks=1, learning_rate=plan.learning_rate / 2)
    untaught = _rows_of_untaught_classes(lesson)
    seconds = crowding * reading_seconds(model, [texts.tokens[row] for row in untaught], context)
    if decisions.settle("untaught_classes", seconds < UNTAUGHT_SHARE * context.seconds_left()):
        lesson.untaught = untaught
    outcome = train(lesson, replace(plan, rows=len(lesson.syllabus)), context)
    decisions.steps |= outcome.steps

    served, weights = _export(lesson)
    if settings.int8 == "auto" and outcome.score is not None:
        served = int8_if_as_good(served, validation.tokens, lesson.score, outcome.score, decisions, context)
    card = Card(
        classes=leaves.classes,
        provenance=Provenance(pretrained=pretrained, steps=decisions.steps, from_parent=parent is not None),
        settings=settings,
        config=model.config.to_diff_dict(),
        epochs=outcome.steps[leaves.name] * plan.batch_size / epoch + (parent.card.epochs if parent else 0),
    )
    return card, splitter, served, weights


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
    """A whole nomenclature would swamp a small dataset. Classes that the rows use come first."""
    own, described = np.split(lesson.syllabus, [np.searchsorted(lesson.syllabus, own_rows)])
    described = np.random.default_rng(0).permutation(described)
    unused = ~np.isin(lesson.targets[described], lesson.targets[own])
    return np.concatenate([own, described[np.argsort(unused, kind="stable")][: described_rows(own_rows)]])


def _rows_of_untaught_classes(lesson: LevelLesson) -> NDArray[np.int64]:
    untaught = np.setdiff1d(np.flatnonzero(lesson.head.blank()), lesson.targets[lesson.syllabus])
    return np.flatnonzero(np.isin(lesson.targets, untaught))


def _inherit_head(lesson: LevelLesson, leaves: Level, parent: HftBert) -> None:
    """Copy the classes that the parent knew. New ones stay blank, and start at their examples' mean."""
    _, here, there = np.intersect1d(leaves.classes, parent.classes, return_indices=True)
    head = lesson.head.state_dict()
    head["centre"][:] = torch.tensor(parent.weights["head.centre"])
    for name in ("weight", "bias"):
        head[name][here] = torch.tensor(parent.weights[f"head.{name}"][there]).float()


def _new_rows_and_replay(
    lesson: LevelLesson, own: pl.DataFrame, settings: HftBertSettings, context: Context
) -> NDArray[np.int64]:
    rows = lesson.syllabus
    unlearned = np.flatnonzero([group not in context.parent_groups for group in own["group"]])
    is_new = np.isin(rows, unlearned) | lesson.head.blank()[lesson.targets[rows]]
    new, old = rows[is_new], np.random.default_rng(context.seed).permutation(rows[~is_new])
    replayed = min(
        settings.replay * max(settings.warm_epochs * len(new), FEWEST_WARM_ROWS),
        settings.warm_epochs * len(old),
    )
    syllabus = np.concatenate([np.tile(new, settings.warm_epochs), np.resize(old, int(replayed))])
    return syllabus if len(syllabus) else old[:1]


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
