"""What every network on tokens is made of: its texts, its table of vectors, and an encoder."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ..families.base import Dataset
from ..features.token_models import Tokenize, Tokens

VALIDATION_ROWS = 2000
"""More would cost training time, and hardly change which weights are kept."""
TOKENS_AT_ONCE = 2048


@dataclass(frozen=True)
class Texts:
    """A table of the dataset, as tokens."""

    rows: pl.DataFrame
    tokens: list[Tokens]

    @classmethod
    def of(cls, dataset: Dataset, tokenize: Tokenize) -> tuple["Texts", "Texts"]:
        """The rows to learn from, and the rows to validate on."""
        validation = dataset.validation
        if len(validation) > VALIDATION_ROWS:
            validation = validation[np.linspace(0, len(validation) - 1, VALIDATION_ROWS).astype(int)]
        train = pl.concat([dataset.train, dataset.descriptions], how="vertical_relaxed")
        return cls(train, tokenize(train["text"].to_list())), cls(
            validation, tokenize(validation["text"].to_list())
        )


class TokenVectors(torch.nn.Module):
    """An embedding table. To spare the optimiser, only the rows that the texts use are parameters."""

    used: torch.Tensor

    def __init__(self, table: NDArray[np.floating], texts: Sequence[Texts]) -> None:
        super().__init__()
        self._table = table
        tokens = np.concatenate([tokens for part in texts for tokens in part.tokens])
        used = np.unique(tokens.reshape(len(tokens), -1)[:, 0])
        self.register_buffer("used", torch.from_numpy(used))
        self.vectors = torch.nn.Parameter(torch.from_numpy(table[used].astype(np.float32)))

    def forward(self, tokens: NDArray[np.int64]) -> torch.Tensor:
        positions = torch.searchsorted(self.used, torch.from_numpy(tokens).to(self.used.device))
        return functional.embedding(positions, self.vectors)

    def marked(self, tokens: NDArray[np.int64]) -> torch.Tensor:
        """For tokens with marks: each vector followed by its marks, as `TokenModel` gives them."""
        vectors = self(np.ascontiguousarray(tokens[..., 0]))
        return torch.cat([vectors, torch.from_numpy(tokens[..., 1:]).to(vectors)], dim=-1)

    def table(self) -> NDArray[np.float16]:
        table = self._table.astype(np.float16)
        table[self.used.numpy()] = self.vectors.detach().numpy()
        return table


class Encoder(torch.nn.Module, ABC):
    """Turns each row of tokens into one vector."""

    tokens: TokenVectors
    width: int

    @abstractmethod
    def forward(self, rows: Sequence[Tokens]) -> torch.Tensor: ...

    @abstractmethod
    def encode_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        """The same for rows of one length, as rows x tokens x size. This is what is exported."""

    def encode_many(self, rows: Sequence[Tokens]) -> torch.Tensor:
        return torch.cat([self(batch).float() for batch in _batches(rows)])


def _batches(rows: Sequence[Tokens]) -> Iterator[Sequence[Tokens]]:
    size = math.ceil(TOKENS_AT_ONCE * len(rows) / sum(map(len, rows)))
    return (rows[start : start + size] for start in range(0, len(rows), size))


class Served(torch.nn.Module):
    """What is exported."""

    def __init__(self, encoder: Encoder, head: torch.nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.encoder.encode_vectors(vectors))
        return logits
