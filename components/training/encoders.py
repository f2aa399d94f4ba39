"""Which pretrained encoder suits some texts, and how much of it there is time to train."""

from typing import Any

import polars as pl

from ..families.base import Context
from ..features.pretrained import Pretrained, fetch
from .decisions import Decisions
from .hardware import training_flops, uses_gpu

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


class Workload:
    """One epoch's texts, and the time that there is for them."""

    def __init__(self, texts: pl.Series, max_tokens: int, context: Context) -> None:
        # Without a tokenizer: one token for each Han character, and one for about five other letters.
        tokens = texts.str.count_matches(r"\p{Han}|[\w&&\P{Han}]{1,5}|\S") + 2
        self.tokens, self.context = float(tokens.clip(0, max_tokens).sum()), context

    def layer_epochs(self, width: int) -> float:
        """The layers times the epochs that there is time for."""
        operations = 6 * (12 * width**2) * self.tokens  # Six for each weight, forwards and back.
        return max(self.context.seconds_left(), 0) * training_flops(self.context) / operations

    def encoder(self, own_texts: pl.Series, layers: int | None, decisions: Decisions) -> str:
        script = _script(own_texts)
        # Outside Chinese, a MiniLM that was trained on sentences is about as good as BERT on a CPU.
        wanted = script == "han" or uses_gpu(self.context.accelerator)
        affordable = self.layer_epochs(BASE_WIDTH) >= ENOUGH_EPOCHS * (layers or BASE_LAYERS)
        return ENCODERS[script][decisions.settle("base_encoder", wanted and affordable)]

    def cut(
        self, name: str, layers: int | None, epochs: float, decisions: Decisions
    ) -> tuple[Pretrained, int]:
        """An encoder, and how many of its layers to keep."""
        pretrained = fetch(name)
        width, all_layers = shape(pretrained.config())
        timely = max(FEWEST_LAYERS, self.layer_epochs(width) / min(ENOUGH_EPOCHS, epochs))
        return pretrained, decisions.settle("layers", int(min(all_layers, layers or timely)))


def small_encoder(texts: pl.Series) -> str:
    return ENCODERS[_script(texts)][0]


def shape(config: dict[str, Any]) -> tuple[int, int]:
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
