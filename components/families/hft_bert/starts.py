"""Where a fit starts: the champion, or as much of a pretrained encoder as there is time to train."""

from typing import NamedTuple

import polars as pl

from ...features.pretrained import Pretrained
from ...training.decisions import Decisions
from ...training.encoders import Workload, shape
from ..base import Context, Dataset
from .family import HftBert
from .settings import HftBertSettings


class Start(NamedTuple):
    origin: Pretrained | HftBert
    layers: int
    decisions: Decisions


def choose_start(dataset: Dataset, settings: HftBertSettings, context: Context) -> Start:
    decisions = Decisions(context)
    texts = dataset.train["text"]
    described = dataset.descriptions["text"].head(described_rows(len(texts)))
    workload = Workload(pl.concat([texts, described]), settings.max_tokens, context)

    parent = context.parent
    if isinstance(parent, HftBert) and _continues(parent.card.settings, settings):
        width, layers = shape(parent.card.config)
        # A champion that was trained in a hurry must not hold back every model after it.
        hurried = (
            min(workload.layer_epochs(width), layers * settings.epochs) > 3 * layers * parent.card.epochs
        )
        if decisions.settle("from_parent", not hurried):
            return Start(parent, layers, decisions)

    name = settings.encoder or workload.encoder(texts, settings.layers, decisions)
    return Start(*workload.cut(name, settings.layers, settings.epochs, decisions), decisions)


def described_rows(own_rows: int) -> int:
    """How many of the nomenclature's descriptions an epoch holds at most."""
    return own_rows // 4 + 200


def _continues(before: HftBertSettings, now: HftBertSettings) -> bool:
    shaping = ("encoder", "layers", "flat", "max_tokens")
    return all(getattr(before, name) == getattr(now, name) for name in shaping)
