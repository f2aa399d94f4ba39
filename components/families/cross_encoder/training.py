"""The recipe: load, fine-tune, export."""

import torch

from ...features.onnx_models import export
from ...features.pretrained import Pretrained
from ...features.subwords import Splitter
from ...features.token_models import TokenModel
from ...training.decisions import Decisions
from ...training.pairs import PairLesson, Verdict
from ...training.runner import Plan, train
from ...training.text_networks import Served, Texts, TokenVectors
from ...training.transformer import export_seconds, int8_if_as_good, load_encoder, peak_rate
from ..base import Context, Dataset, Provenance
from .family import Card, CrossEncoderSettings, PairSplitter
from .network import PairEncoder


def fine_tune(
    pretrained: Pretrained,
    layers: int,
    decisions: Decisions,
    dataset: Dataset,
    settings: CrossEncoderSettings,
    context: Context,
) -> tuple[Card, Splitter, TokenModel]:
    torch.manual_seed(context.seed)
    model, table, splitter = load_encoder(pretrained, layers, settings.max_tokens)
    texts, validation = Texts.of(dataset, PairSplitter(splitter))
    encoder = PairEncoder(model, TokenVectors(table, [texts, validation]))
    head = Verdict(encoder.width, hidden=128, dropout=0.1)
    # From the first step on, a pair whose sides have like vectors is a match.
    head.direct.weight.data[0, 0] = 1
    lesson = PairLesson(encoder, head, texts, validation)
    plan = Plan(
        "pairs",
        rows=len(texts.rows),
        epochs=settings.epochs,
        batch_size=settings.batch_size,
        learning_rate=settings.learning_rate or peak_rate(model.config.hidden_size, layers) / 2,
        learning_rates={"head.": 2e-3, "encoder.shared": 2e-3, "encoder.across": 2e-2},
        metric="validation_f1",
    )
    outcome = train(lesson, plan, context.sparing(export_seconds(model, validation.tokens, context)))
    decisions.steps |= outcome.steps

    example = encoder.tokens.marked(texts.tokens[0][None].repeat(2, axis=0))
    served = TokenModel(encoder.tokens.table(), export(Served(encoder, head), example, free_axes=[0, 1]))
    if settings.int8 == "auto" and outcome.score is not None:
        served = int8_if_as_good(served, validation.tokens, lesson.score, outcome.score, decisions, context)
    provenance = Provenance(pretrained={pretrained.name: pretrained.sha256}, steps=decisions.steps)
    return Card(provenance=provenance), splitter, served
