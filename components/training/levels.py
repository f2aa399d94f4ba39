"""Teaching a text encoder one level of a label tree at a time."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ..features.token_models import Tokens
from .runner import Lesson
from .text_networks import Encoder, Texts

EXAMPLES_PER_CLASS = 8
LEARNED_EXAMPLES = 256
UNKNOWN = -1


@dataclass(frozen=True)
class Level:
    depth: int | None
    """Counted from 1. None for the labels themselves."""
    classes: list[str]

    @property
    def name(self) -> str:
        return f"level{self.depth}" if self.depth else "leaves"

    def targets(self, rows: pl.DataFrame) -> NDArray[np.int64]:
        """Each row's position in `classes`, or UNKNOWN."""
        nodes = rows.select(_node(self.depth)).to_series()
        positions = range(len(self.classes))
        return nodes.replace_strict(
            self.classes, positions, default=UNKNOWN, return_dtype=pl.Int64
        ).to_numpy()


def levels_of(rows: pl.DataFrame, flat: bool) -> list[Level]:
    """The levels that have something of their own to teach, top first. The last is the labels."""

    def level(depth: int | None) -> Level:
        return Level(depth, rows.select(_node(depth)).to_series().drop_nulls().unique().sort().to_list())

    levels = [level(None)]
    deepest = 1 if flat else rows.select(pl.col("path").list.len().max()).item()
    for depth in range(deepest - 1, 0, -1):
        if 1 < len((upper := level(depth)).classes) < len(levels[0].classes):
            levels.insert(0, upper)
    return levels


def _node(depth: int | None) -> pl.Expr:
    """A leaf that lies above this depth stands for itself."""
    label = pl.col("label")
    return pl.col("path").list.get(depth - 1, null_on_oob=True).fill_null(label) if depth else label


class Head(torch.nn.Module):
    """Dropout and a linear layer, on centred vectors of one length, so that a class can start at its mean."""

    SCALE = 16.0

    centre: torch.Tensor

    def __init__(self, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.weight = torch.nn.Parameter(torch.zeros(classes, width))
        self.bias = torch.nn.Parameter(torch.zeros(classes))
        self.register_buffer("centre", torch.zeros(width))

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        directions = functional.dropout(self._directions(vectors), self.dropout, self.training)
        return functional.linear(self.SCALE * directions, self.weight, self.bias).float()

    def blank(self) -> NDArray[np.bool_]:
        """The classes that have no weights yet."""
        return ~self.weight.detach().any(dim=1).cpu().numpy()

    def start_at_means(self, vectors: torch.Tensor, targets: torch.Tensor) -> None:
        """Point each blank class from the mean of all these examples to the mean of its own."""
        blank = ~self.weight.any(dim=1)
        if blank.all():
            self.centre.copy_(vectors.mean(dim=0))
        directions = self._directions(vectors)
        mean = directions.mean(dim=0)
        sums = torch.zeros_like(self.weight).index_add(0, targets, directions - mean)
        self.weight[blank] = functional.normalize(sums[blank])
        if not blank.all():
            # As loud as a learned class, and no louder on an average row: it would drown them all.
            self.weight[blank] *= self.weight[~blank].norm(dim=1).median()
            usual = self.SCALE * (self.weight * mean).sum(dim=1) + self.bias
            self.bias[blank] += usual[~blank].mean() - usual[blank]

    def _directions(self, vectors: torch.Tensor) -> torch.Tensor:
        return functional.normalize(vectors.float() - self.centre)


class LevelLesson(Lesson):
    """An encoder under a fresh head for one level."""

    def __init__(
        self,
        encoder: Encoder,
        level: Level,
        train: Texts,
        validation: Texts,
        dropout: float,
        token_dropout: float,
    ) -> None:
        super().__init__()
        self.encoder, self.head = encoder, Head(encoder.width, len(level.classes), dropout)
        self.token_dropout = token_dropout
        self.tokens, self.targets = train.tokens, level.targets(train.rows)
        self.validation_tokens, self.validation_targets = validation.tokens, level.targets(validation.rows)
        self.syllabus = np.flatnonzero(self.targets != UNKNOWN)
        """The rows of one epoch."""
        self.untaught = self.syllabus[:0]
        """Further rows, which only give their classes a start."""

    def prepare(self) -> None:
        rows = np.random.default_rng(0).permutation(np.union1d(self.syllabus, self.untaught))
        blank = self.head.blank()[self.targets[rows]]
        if blank.any():
            turns = pl.DataFrame({"class": self.targets[rows]}).select(pl.int_range(pl.len()).over("class"))
            first = turns.to_series().to_numpy() < EXAMPLES_PER_CLASS
            examples = np.concatenate([rows[blank & first], rows[~blank][:LEARNED_EXAMPLES]])
            vectors = self.encoder.encode_many([self.tokens[row] for row in examples])
            self.head.start_at_means(vectors, torch.as_tensor(self.targets[examples], device=vectors.device))

    def loss(self, rows: NDArray[np.int64]) -> torch.Tensor:
        rows = self.syllabus[rows]
        logits = self.head(self.encoder([self._thinned(self.tokens[row]) for row in rows]))
        targets = torch.as_tensor(self.targets[rows], device=logits.device)
        return functional.cross_entropy(logits, targets, label_smoothing=0.05)

    def validate(self) -> float | None:
        if not self.validation_tokens:
            return None
        return self.score(self.head(self.encoder.encode_many(self.validation_tokens)).float().cpu().numpy())

    def score(self, logits: NDArray[np.float32]) -> float:
        """The accuracy of these answers to the validation rows."""
        return float(np.mean(logits.argmax(axis=1) == self.validation_targets))

    def _thinned(self, tokens: Tokens) -> Tokens:
        """Leaving tokens out regularises as dropout does, but saves time where dropout costs it."""
        kept = torch.rand(len(tokens)).numpy() >= self.token_dropout
        return tokens[kept] if kept.any() else tokens
