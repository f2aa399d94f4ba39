"""Fine-tuning a Hugging Face encoder without wasting time on padding."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, AutoModel, AutoTokenizer

from ..families.base import Context
from ..features.onnx_models import quantize
from ..features.pretrained import Pretrained
from ..features.subwords import Splitter
from ..features.token_models import TokenModel, Tokens
from ..tasks import TASKS
from .decisions import Decisions
from .hardware import training_flops

LANE = 32
"""Rows share lanes of a multiple of this many tokens. Few shapes mean few kernels to compile."""
FIRST_POSITION = {"bert": 0, "distilbert": 0, "electra": 0, "roberta": 2, "xlm-roberta": 2, "camembert": 2}
"""The architectures known to take several rows in a lane. Others get a lane for each row."""
INT8_TOLERANCE = 0.005
"""What serving in int8 may cost of the validation score."""


def load_encoder(
    pretrained: Pretrained, layers: int | None, max_tokens: int
) -> tuple[Any, NDArray[Any], Splitter]:
    """The network's first layers, its table of token vectors, and its tokenizer."""
    config = pretrained.load(AutoConfig)
    config.num_hidden_layers = layers or config.num_hidden_layers
    model = pretrained.load(AutoModel, config=config, dtype=torch.float32)
    tokenizer = pretrained.load(AutoTokenizer).backend_tokenizer
    tokenizer.no_padding()
    # RoBERTa keeps two positions for itself.
    tokenizer.enable_truncation(min(max_tokens, getattr(config, "max_position_embeddings", 514) - 2))
    return model, model.get_input_embeddings().weight.detach().numpy(), Splitter(tokenizer)


def strip(model: Any) -> Any:
    """Leave only what turns token vectors into states."""
    # On a CPU the fused attention's backward pass alone takes as long as all the matrix products.
    model.set_attn_implementation("eager")
    model.set_input_embeddings(torch.nn.Identity())
    if hasattr(model, "pooler"):
        model.pooler = None
    return model


def peak_rate(width: int, layers: int) -> float:
    """Wide and deep encoders bear only small steps: 2.6e-4 for a MiniLM of 6 layers, 6.5e-5 for BERT."""
    return 0.1 / (width * max(1, layers / 6))


def reading_seconds(model: Any, rows: Sequence[Tokens], context: Context) -> float:
    return 2 * _size(model) * sum(map(len, rows)) / training_flops(context)


def export_seconds(model: Any, validation: Sequence[Tokens], context: Context) -> float:
    """With the check of int8."""
    return 1 + 2e-7 * _size(model) + 2 * reading_seconds(model, validation, context)


def int8_if_as_good(
    served: TokenModel,
    validation: Sequence[Tokens],
    score: Callable[[NDArray[np.float32]], float],
    best: float,
    decisions: Decisions,
    context: Context,
) -> TokenModel:
    """`score` rates probabilities of the validation rows. In float32 they got `best`."""
    small = TokenModel(served.table, quantize(served.graph))
    lost = best - score(small.probabilities(validation))
    context.report(0, {f"int8_{TASKS[context.task].metric}_lost": lost})
    return small if decisions.settle("int8", lost < INT8_TOLERANCE) else served


def _size(model: Any) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


class Lanes(NamedTuple):
    """A batch of rows, side by side. Each array is lanes x slots."""

    tokens: Tokens
    owners: NDArray[np.int64]
    """The row that fills each slot. An empty slot has the number after the last."""
    positions: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Sequence[Tokens], shared: bool) -> Self:
        lengths = np.array([len(row) for row in rows])
        width = -(-lengths.max() // LANE) * LANE if shared else lengths.max()
        starts = _pack(lengths, width) if shared else np.arange(len(rows)) * width
        owners = np.repeat(np.arange(len(rows)), lengths)
        positions = np.concatenate([np.arange(length) for length in lengths])

        def laid_out(values: NDArray[np.int64], filler: Any) -> NDArray[np.int64]:
            grid = np.full((starts.max() // width + 1, width, *values.shape[1:]), filler)
            grid[np.divmod(starts[owners] + positions, width)] = values
            return grid

        return cls(
            laid_out(np.concatenate(rows), rows[0][0]), laid_out(owners, len(rows)), laid_out(positions, 0)
        )


def strangers(owners: torch.Tensor) -> torch.Tensor:
    """The attention mask that keeps each row to itself."""
    return (owners[:, None, :, None] != owners[:, None, None, :]).bfloat16() * -1e9


def means(states: torch.Tensor, owners: torch.Tensor, count: int) -> torch.Tensor:
    """The mean state of each of the first `count` owners."""
    states, owners = states.flatten(0, 1).float(), owners.flatten().clamp(max=count)
    sums = states.new_zeros(count + 1, states.shape[1]).index_add(0, owners, states)
    return sums[:-1] / torch.bincount(owners)[:count, None]


def _pack(lengths: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """Each row's first slot: longest first, into the first lane that has room."""
    filled = np.zeros(len(lengths), np.int64)
    starts = np.empty_like(filled)
    for row in np.argsort(-lengths, kind="stable"):
        lane = np.argmax(filled + lengths[row] <= width)
        starts[row] = lane * width + filled[lane]
        filled[lane] += lengths[row]
    return starts
