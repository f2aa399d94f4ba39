"""An encoder that starts by reading each side as if it were alone, and learns to look across."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from ...features.token_models import Tokens
from ...training.text_networks import Encoder, TokenVectors
from ...training.transformer import FIRST_POSITION, Lanes, means, strangers, strip

MARKS = 3
APART = 3.0
"""At the start, a token of the other side gets a twentieth of the attention that it would."""
COSINE_SCALE = 10
"""Makes the cosine about as loud as all the other features together."""


class PairEncoder(Encoder):
    """Compares the mean states of the two sides."""

    def __init__(self, model: Any, tokens: TokenVectors) -> None:
        super().__init__()
        self.model, self.tokens, self.width = strip(model), tokens, 3 * model.config.hidden_size + 1
        self.first_position = FIRST_POSITION.get(model.config.model_type)
        self.shared = torch.nn.Parameter(torch.zeros(tokens.vectors.shape[1]))
        """Added to a token that the other side has too."""
        self.across = torch.nn.Parameter(torch.full((model.config.num_attention_heads, 1, 1), -APART))
        """Added to each head's attention to the other side."""

    def train(self, mode: bool = True) -> "PairEncoder":
        """The encoder's own dropout stays off: on a CPU it takes a quarter of the time."""
        return super().train(False)

    def forward(self, rows: Sequence[Tokens]) -> torch.Tensor:
        lanes = Lanes.of(rows, shared=self.first_position is not None)
        marked = self.tokens.marked(lanes.tokens)
        owners = torch.as_tensor(lanes.owners, device=marked.device)
        mask = (owners < len(rows)).long() if self.first_position is None else strangers(owners)
        states, sides = self._read(marked, mask)
        both = means(states, 2 * owners + sides.long(), 2 * len(rows))
        return _compared(both[0::2], both[1::2])

    def encode_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        states, sides = self._read(vectors, None)
        left, right = (side[..., None] for side in (1 - sides, sides))
        return _compared(*((states * side).sum(dim=1) / side.sum(dim=1) for side in (left, right)))

    def _read(self, marked: torch.Tensor, mask: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
        sides, positions, shared = marked[..., -MARKS:].unbind(dim=-1)
        inputs = {"attention_mask": mask}
        if self.first_position is not None:
            across = (sides[:, None, :, None] - sides[:, None, None, :]).abs() * self.across
            inputs = {
                "attention_mask": across if mask is None else across + mask,
                "position_ids": positions.long() + self.first_position,
            }
        vectors = marked[..., :-MARKS] + shared[..., None] * self.shared
        return self.model(inputs_embeds=vectors, **inputs).last_hidden_state, sides


def _compared(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    left, right = functional.normalize(left), functional.normalize(right)
    cosine = (left * right).sum(dim=1, keepdim=True)
    parts = [COSINE_SCALE * (cosine - 0.8), (left - right).abs(), left * right, left + right]
    return torch.cat(parts, dim=1)
