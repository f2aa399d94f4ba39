"""Where a fit starts: the champion, or as much of a pretrained encoder as there is time to train."""

from typing import Any, NamedTuple

import polars as pl

from ...features.pretrained import Pretrained, fetch
from ...training.decisions import Decisions
from ...training.hardware import training_flops, uses_gpu
from ..base import Context, Dataset
from .family import HftBert
from .settings import HftBertSettings

SMALL_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENCODERS = {
    "latin": (SMALL_ENGLISH, "google-bert/bert-base-uncased"),
    "han": (SMALL_MULTILINGUAL, "google-bert/bert-base-chinese"),
    "other": (SMALL_MULTILINGUAL, "google-bert/bert-base-multilingual-cased"),
}
"""A small and a base-sized encoder for each script."""
BASE_WIDTH, BASE_LAYERS = 768, 12
ENOUGH_EPOCHS = 3
"""With time for fewer, a shallower encoder learns more."""
FEWEST_LAYERS = 2


class Start(NamedTuple):
    origin: Pretrained | HftBert
    layers: int
    decisions: Decisions


def choose_start(dataset: Dataset, settings: HftBertSettings, context: Context) -> Start:
    decisions = Decisions(context)
    texts = dataset.train["text"]
    described = dataset.descriptions["text"].head(described_rows(len(texts)))
    tokens = _estimated_tokens(pl.concat([texts, described]), settings.max_tokens)

    def layer_epochs(width: int) -> float:
        """The layers times the epochs that there is time for."""
        operations = 6 * (12 * width**2) * tokens  # Six for each weight of a layer, forwards and back.
        return max(context.seconds_left(), 0) * training_flops(context) / operations

    parent = context.parent
    if isinstance(parent, HftBert) and _continues(parent.card.settings, settings):
        width, layers = _shape(parent.card.config)
        # A champion that was trained in a hurry must not hold back every model after it.
        hurried = min(layer_epochs(width), layers * settings.epochs) > 3 * layers * parent.card.epochs
        if decisions.settle("from_parent", not hurried):
            return Start(parent, layers, decisions)

    name = settings.encoder
    if name is None:
        script = _script(texts)
        # Outside Chinese, a MiniLM that was trained on sentences is about as good as BERT on a CPU.
        wanted = script == "han" or uses_gpu(context.accelerator)
        affordable = layer_epochs(BASE_WIDTH) >= ENOUGH_EPOCHS * (settings.layers or BASE_LAYERS)
        name = ENCODERS[script][decisions.settle("base_encoder", wanted and affordable)]
    pretrained = fetch(name)
    width, layers = _shape(pretrained.config())
    timely = max(FEWEST_LAYERS, layer_epochs(width) / min(ENOUGH_EPOCHS, settings.epochs))
    return Start(
        pretrained, decisions.settle("layers", int(min(layers, settings.layers or timely))), decisions
    )


def described_rows(own_rows: int) -> int:
    """How many of the nomenclature's descriptions an epoch holds at most."""
    return own_rows // 4 + 200


def _continues(before: HftBertSettings, now: HftBertSettings) -> bool:
    shaping = ("encoder", "layers", "flat", "max_tokens")
    return all(getattr(before, name) == getattr(now, name) for name in shaping)


def _shape(config: dict[str, Any]) -> tuple[int, int]:
    """An encoder's width and layers, under BERT's names or DistilBERT's."""
    width = config.get("hidden_size") or config.get("dim", BASE_WIDTH)
    return width, config.get("num_hidden_layers") or config.get("n_layers", BASE_LAYERS)


def _script(texts: pl.Series) -> str:
    def share(letters: str) -> float:
        return float(texts.str.contains(letters).sum()) / max(len(texts), 1)

    # Japanese has Han characters too.
    if share(r"\p{Han}") > 0.5 and share(r"[\p{Hiragana}\p{Katakana}]") < 0.2:
        return "han"
    return "latin" if share(r"[\p{L}&&\P{ASCII}]") < 0.3 else "other"


def _estimated_tokens(texts: pl.Series, max_tokens: int) -> float:
    """Without a tokenizer: one for each Han character, and one for about five other letters."""
    return float((texts.str.count_matches(r"\p{Han}|[\w&&\P{Han}]{1,5}|\S") + 2).clip(0, max_tokens).sum())
