"""The layers that the four networks share. Padding never changes what they give for a word.

States are rows x words x width. `present` is rows x words x 1: 1 for a word, and 0 for the padding after.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from ...features.token_models import Tokens
from ...training.text_networks import Encoder, TokenVectors
from .settings import Recurrence

CAPSULE_SIZE = 16


class WordEncoder(Encoder):
    """Trains on padded rows, through the same code that is exported."""

    def __init__(self, tokens: TokenVectors, dropout: float) -> None:
        super().__init__()
        self.tokens, self.size, self.dropout = tokens, tokens.vectors.shape[1], dropout

    def forward(self, rows: Sequence[Tokens]) -> torch.Tensor:
        return self.encode_vectors(self.padded(rows))

    def padded(self, rows: Sequence[Tokens]) -> torch.Tensor:
        grid = np.zeros((len(rows), max(map(len, rows)), rows[0].shape[1]), np.int64)
        grid[..., 0] = rows[0][0, 0]
        for line, row in zip(grid, rows, strict=True):
            line[: len(row)] = row
        return self.tokens.marked(grid)

    def unpack(self, marked: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The word vectors, `present`, and the further marks."""
        present = marked[..., self.size : self.size + 1]
        # Whole words are left out, which takes one random number for each.
        kept = functional.dropout(present, self.dropout / 2, self.training)
        return marked[..., : self.size] * kept, present, marked[..., self.size + 1 :]


class Recurrent(torch.nn.Module):
    def __init__(self, kind: Recurrence, size: int, width: int) -> None:
        super().__init__()
        cell, ways = (
            torch.nn.GRU if kind.endswith("gru") else torch.nn.LSTM,
            2 if kind.startswith("bi") else 1,
        )
        self.ways = torch.nn.ModuleList(cell(size, width // ways, batch_first=True) for _ in range(ways))

    def forward(self, words: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        states = [self.ways[0](words)[0]]
        if len(self.ways) == 2:
            states.append(_reversed(self.ways[1](_reversed(words, present))[0], present))
        return torch.cat(states, dim=2)


def _reversed(states: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """Each row's words from last to first, with its padding still behind them."""
    places = places_of(present)
    return (places == present.sum(dim=1, keepdim=True) - 1 - places.transpose(1, 2)).to(states) @ states


def places_of(present: torch.Tensor) -> torch.Tensor:
    return torch.ones_like(present).cumsum(dim=1) - 1


class Convolution(torch.nn.Module):
    """Over three words. It expects zeros in the padding."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.window = torch.nn.Conv1d(size, width, 3, padding=1)

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.window(words.transpose(1, 2)).transpose(1, 2))


class Capsules(torch.nn.Module):
    """Routing by agreement (Sabour and others, 2017). Each word is one capsule of the layer below."""

    def __init__(self, width: int, count: int, rounds: int) -> None:
        super().__init__()
        self.count, self.rounds = count, rounds
        self.votes = torch.nn.Linear(width, count * CAPSULE_SIZE, bias=False)
        # With smaller votes, every round would share each word evenly.
        torch.nn.init.normal_(self.votes.weight, std=0.5)

    def forward(self, states: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """Rows x capsules x size. `weights` is like `present`, and may turn words down."""
        flat = self.votes(squash(states)) * weights
        votes = flat.reshape(flat.shape[0], -1, self.count, CAPSULE_SIZE).transpose(1, 2)
        agreement = torch.zeros_like(votes[..., 0])
        for done in range(1, self.rounds + 1):
            capsules = squash((agreement.softmax(dim=1)[:, :, None] @ votes)[:, :, 0])
            if done < self.rounds:
                agreement = agreement + (votes @ capsules[..., None])[..., 0]
        return capsules


def squash(vectors: torch.Tensor) -> torch.Tensor:
    squares = vectors.square().sum(dim=-1, keepdim=True)
    return vectors * (squares + 1e-8).sqrt() / (1 + squares)


def mean_of(states: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    return (states * present).sum(dim=1) / present.sum(dim=1)


def max_of(states: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    return (states - 1e4 * (1 - present)).amax(dim=1)
