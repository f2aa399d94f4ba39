"""Teaching a network whether two texts are of the same goods."""

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ..tasks import TASKS
from ..tasks.match import CLASSES, SAME
from .runner import Lesson
from .text_networks import Encoder, Texts


class Verdict(torch.nn.Module):
    """A sigmoid, as the logits of both classes: the first is always 0."""

    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.direct = torch.nn.Linear(width, 1)
        self.deep = torch.nn.Sequential(
            torch.nn.Dropout(dropout),
            torch.nn.Linear(width, hidden),
            torch.nn.ReLU(),
            torch.nn.Linear(hidden, 1, bias=False),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.pad((self.direct(features) + self.deep(features)).float(), (1, 0))


class PairLesson(Lesson):
    """An encoder of whole pairs under a sigmoid."""

    def __init__(self, encoder: Encoder, head: Verdict, train: Texts, validation: Texts) -> None:
        super().__init__()
        self.encoder, self.head, self.validation = encoder, head, validation
        self.tokens, self.targets = train.tokens, (train.rows["label"] == SAME).to_numpy().astype(np.int64)
        self.syllabus = np.arange(len(self.targets))
        # Where matches are rare, F1 is best if a pair counts as one well before it is likely to be.
        weights = np.bincount(self.targets) ** -0.5
        self.class_weights = torch.tensor(weights / weights[self.targets].mean(), dtype=torch.float32)

    def loss(self, rows: NDArray[np.int64]) -> torch.Tensor:
        logits = self.head(self.encoder([self.tokens[row] for row in rows]))
        targets = torch.as_tensor(self.targets[rows], device=logits.device)
        return functional.cross_entropy(
            logits, targets, self.class_weights.to(logits), reduction="none"
        ).mean()

    def validate(self) -> float | None:
        if not self.validation.tokens:
            return None
        return self.score(self.head(self.encoder.encode_many(self.validation.tokens)).cpu().numpy())

    def score(self, logits: NDArray[np.float32]) -> float:
        """The F1 of these answers to the validation rows."""
        predicted = pl.Series(CLASSES)[logits.argmax(axis=1)]
        return TASKS["match"].validation_score(self.validation.rows.with_columns(predicted=predicted))
