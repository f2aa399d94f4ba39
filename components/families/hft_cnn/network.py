"""Three convolutions over word vectors, max pooling and a fully connected layer."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ...features.token_models import Tokens
from ...training.levels import LevelLesson
from ...training.text_networks import Encoder, TokenVectors

WINDOWS = (1, 2, 3)
GAP = max(WINDOWS) - 1
STRIP = 256
"""Batches are rounded up to a multiple of this many words. Few shapes mean few kernels to compile."""
ANCESTORS_WEIGHT = 0.25
"""What the levels above the labels have to say, together, where the labels' own network has 1."""


class Convolutions(Encoder):
    def __init__(self, tokens: TokenVectors, filters: int) -> None:
        super().__init__()
        size = tokens.vectors.shape[1]
        self.tokens, self.width = tokens, filters * len(WINDOWS)
        self.windows = torch.nn.ModuleList(torch.nn.Linear(window * size, filters) for window in WINDOWS)

    def forward(self, rows: Sequence[Tokens]) -> torch.Tensor:
        """The rows lie end to end in one strip, with blanks between them, in place of padding."""
        words = self.tokens(np.concatenate(rows))
        owners = torch.as_tensor(
            np.repeat(np.arange(len(rows)), [len(row) for row in rows]), device=words.device
        )
        slots = torch.arange(len(words), device=words.device) + GAP * owners
        length = -(-(len(words) + GAP * len(rows)) // STRIP) * STRIP
        features = self._slide(words.new_zeros(length, words.shape[1]).index_copy(0, slots, words))
        features = features.index_select(0, slots).float()
        # Starting from zero is the ReLU.
        pooled = features.new_zeros(len(rows), self.width)
        return pooled.scatter_reduce(0, owners[:, None].expand_as(features), features, "amax")

    def encode_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        return self._slide(vectors).amax(dim=1).relu()

    def _slide(self, words: torch.Tensor) -> torch.Tensor:
        padded = functional.pad(words, (0, 0, 0, GAP))
        shifted = [padded[..., shift : shift - GAP or None, :] for shift in range(GAP + 1)]
        spans = (torch.cat(shifted[:window], dim=-1) for window in WINDOWS)
        return torch.cat([layer(span) for layer, span in zip(self.windows, spans, strict=True)], dim=-1)


class Served(torch.nn.Module):
    """Scores each label by its whole path. Each level reads its own columns of the token vectors."""

    def __init__(self, lessons: Sequence[LevelLesson], ancestors: Sequence[NDArray[np.int64]]) -> None:
        super().__init__()
        self.encoders = torch.nn.ModuleList(lesson.encoder for lesson in lessons)
        self.heads = torch.nn.ModuleList(lesson.head for lesson in lessons)
        self.ancestors = [torch.tensor(positions) for positions in ancestors]

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        parts = zip(self.encoders, self.heads, vectors.chunk(len(self.heads), dim=2), strict=True)
        scored: list[torch.Tensor] = [head(encoder.encode_vectors(part)) for encoder, head, part in parts]  # type: ignore[operator]
        *upper, logits = scored
        for scores, positions in zip(upper, self.ancestors, strict=True):
            logits = logits + ANCESTORS_WEIGHT / len(upper) * scores[:, positions]
        return logits
