"""A Hugging Face encoder as one vector for each text."""

from collections.abc import Sequence
from typing import Any

import torch

from ...features.token_models import Tokens
from ...training.text_networks import Encoder, TokenVectors
from ...training.transformer import FIRST_POSITION, Lanes, means, strangers, strip


class PackedEncoder(Encoder):
    """The mean of an encoder's last layer over a row's tokens."""

    def __init__(self, model: Any, tokens: TokenVectors) -> None:
        super().__init__()
        self.model, self.tokens, self.width = strip(model), tokens, model.config.hidden_size

    def train(self, mode: bool = True) -> "PackedEncoder":
        """The encoder's own dropout stays off: on a CPU it takes a quarter of the time."""
        return super().train(False)

    def forward(self, rows: Sequence[Tokens]) -> torch.Tensor:
        first_position = FIRST_POSITION.get(self.model.config.model_type)
        lanes = Lanes.of(rows, shared=first_position is not None)
        vectors = self.tokens(lanes.tokens)
        owners = torch.as_tensor(lanes.owners, device=vectors.device)
        if first_position is None:
            inputs = {"attention_mask": (owners < len(rows)).long()}
        else:
            positions = torch.as_tensor(lanes.positions + first_position, device=owners.device)
            inputs = {"attention_mask": strangers(owners), "position_ids": positions}
        return means(self.model(inputs_embeds=vectors, **inputs).last_hidden_state, owners, len(rows))

    def encode_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        states: torch.Tensor = self.model(inputs_embeds=vectors).last_hidden_state
        return states.mean(dim=1)
