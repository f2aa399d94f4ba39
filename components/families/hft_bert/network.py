"""A Hugging Face encoder that wastes no time on padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...features.token_models import Tokens
from ...training.levels import Encoder, Head, TokenVectors

LANE = 32
"""Rows share lanes of a multiple of this many tokens. Few shapes mean few kernels to compile."""
FIRST_POSITION = {"bert": 0, "distilbert": 0, "electra": 0, "roberta": 2, "xlm-roberta": 2, "camembert": 2}
"""The architectures known to take several rows in a lane. Others get a lane for each row."""


class PackedEncoder(Encoder):
    """The mean of an encoder's last layer over a row's tokens."""

    def __init__(self, model: Any, tokens: TokenVectors) -> None:
        super().__init__()
        self.model, self.tokens, self.width = model, tokens, model.config.hidden_size
        # On a CPU the fused attention's backward pass alone takes as long as all the matrix products.
        model.set_attn_implementation("eager")
        model.set_input_embeddings(torch.nn.Identity())
        if hasattr(model, "pooler"):
            model.pooler = None

    def train(self, mode: bool = True) -> "PackedEncoder":
        """The encoder's own dropout stays off: on a CPU it takes a quarter of the time."""
        return super().train(False)

    def forward(self, rows: Sequence[Tokens]) -> torch.Tensor:
        lengths = np.array([len(row) for row in rows])
        first_position = FIRST_POSITION.get(self.model.config.model_type)
        if first_position is None:
            width = lengths.max()
            starts = np.arange(len(rows)) * width
        else:
            width = -(-lengths.max() // LANE) * LANE
            starts = _pack(lengths, width)
        lanes = starts.max() // width + 1
        owners = np.repeat(np.arange(len(rows)), lengths)
        positions = np.concatenate([np.arange(length) for length in lengths])
        slots = starts[owners] + positions

        def laid_out(values: NDArray[np.int64], filler: int) -> NDArray[np.int64]:
            grid = np.full(lanes * width, filler)
            grid[slots] = values
            return grid.reshape(lanes, width)

        vectors = self.tokens(laid_out(np.concatenate(rows), rows[0][0]))
        owner = torch.as_tensor(laid_out(owners, len(rows)), device=vectors.device)
        if first_position is None:
            inputs = {"attention_mask": (owner < len(rows)).long()}
        else:
            inputs = {
                "attention_mask": (owner[:, None, :, None] != owner[:, None, None, :]).bfloat16() * -1e9,
                "position_ids": torch.as_tensor(laid_out(positions, 0) + first_position, device=owner.device),
            }
        states = self.model(inputs_embeds=vectors, **inputs).last_hidden_state.flatten(0, 1).float()
        sums: torch.Tensor = states.new_zeros(len(rows) + 1, self.width).index_add(0, owner.flatten(), states)
        return sums[:-1] / torch.as_tensor(lengths, device=sums.device)[:, None]

    def encode_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        states: torch.Tensor = self.model(inputs_embeds=vectors).last_hidden_state
        return states.mean(dim=1)


def _pack(lengths: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """Each row's first slot: longest first, into the first lane that has room."""
    filled = np.zeros(len(lengths), np.int64)
    starts = np.empty_like(filled)
    for row in np.argsort(-lengths, kind="stable"):
        lane = np.argmax(filled + lengths[row] <= width)
        starts[row] = lane * width + filled[lane]
        filled[lane] += lengths[row]
    return starts


class Served(torch.nn.Module):
    def __init__(self, encoder: PackedEncoder, head: Head) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.encoder.encode_vectors(vectors))
        return logits
