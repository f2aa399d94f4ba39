"""An MLP for each source. Their outputs, side by side, are the product's vector."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ...training.runner import Lesson
from .senses import Features
from .settings import UgcFusionSettings

VALIDATION_BATCH = 64


class Branch(torch.nn.Module):
    """A missing source, whose features are NaN, gives zeros."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, examples: NDArray[np.float32], width: int, dropout: float) -> None:
        super().__init__()
        deviation = np.nanstd(examples, axis=0)
        self.register_buffer("mean", torch.tensor(np.nanmean(examples, axis=0)))
        self.register_buffer("scale", torch.tensor(deviation + deviation.mean() / 2 + 1e-20))
        self.layers = torch.nn.Sequential(
            torch.nn.Dropout(dropout),
            torch.nn.Linear(examples.shape[1], width),
            torch.nn.GELU(),
            torch.nn.Dropout(dropout),
            torch.nn.Linear(width, width),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        missing = features[:, :1].isnan()
        output: torch.Tensor = self.layers(torch.where(missing, 0, (features - self.mean) / self.scale))
        return output * ~missing


class Fusion(torch.nn.Module):
    trust: torch.Tensor
    """A weight for each source. Training does without, since there every source knows its rows by heart."""

    def __init__(self, examples: Features, classes: int, settings: UgcFusionSettings) -> None:
        super().__init__()
        self.sizes = [features.shape[1] for features in examples.values()]
        self.branches = torch.nn.ModuleList(
            Branch(features, settings.width, settings.dropout) for features in examples.values()
        )
        self.head = torch.nn.Linear(len(examples) * settings.width, classes, bias=False)
        self.register_buffer("trust", torch.ones(len(examples)))

    def parts(self, features: torch.Tensor) -> torch.Tensor:
        """Rows x sources x width."""
        pieces = zip(self.branches, features.split(self.sizes, dim=1), strict=True)
        return torch.stack([branch(piece) for branch, piece in pieces], dim=1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """The logits, and then the vector."""
        vector = (self.parts(features) * self.trust[:, None]).flatten(1)
        return torch.cat([self.head(vector), vector], dim=1)

    @torch.no_grad()
    def deserved_trust(self, features: NDArray[np.float32], targets: NDArray[np.int64]) -> torch.Tensor:
        """The likeliest weights, for rows that it has not learned. Few rows leave them near 1."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        parts = self.parts(torch.tensor(features))
        logits = torch.einsum("rsw,csw->rcs", parts, self.head.weight.unflatten(1, parts.shape[1:])).numpy()

        def loss(trust: NDArray[np.float64]) -> float:
            likelihood = log_softmax(logits @ trust, axis=1)[np.arange(len(targets)), targets].sum()
            return float(((trust - 1) ** 2).sum() - likelihood)

        start = np.ones(len(self.sizes))
        return torch.tensor(minimize(loss, start, bounds=[(0.05, None)] * len(start)).x, dtype=torch.float32)


class FusionLesson(Lesson):
    """Each row is taught with all its sources, with a random few, and with each alone.

    So no source is leaned on so hard that the answer fails without it.
    """

    def __init__(
        self,
        fusion: Fusion,
        features: Features,
        targets: NDArray[np.int64],
        training_rows: int,
        pearson: float,
        eyes: torch.nn.Module | None = None,
        pixels: Mapping[str, Callable[[int], Any]] | None = None,
    ) -> None:
        """The validation rows follow the training rows. `eyes` see each row's stack of `pixels` afresh."""
        super().__init__()
        self.fusion, self.features, self.targets, self.training_rows = (
            fusion,
            features,
            targets,
            training_rows,
        )
        self.pearson, self.eyes, self.pixels = pearson, eyes, pixels or {}

    def loss(self, rows: NDArray[np.int64]) -> torch.Tensor:
        parts = self.fusion.parts(self._features(rows))
        targets, sources = torch.as_tensor(self.targets[rows], device=parts.device), parts.shape[1]
        some = torch.rand(1, len(rows), sources) < 0.5
        alone = torch.eye(sources)[:, None].expand(-1, len(rows), -1)
        views = torch.cat([torch.ones_like(alone[:1]), some, alone]).to(parts)
        logits = self.fusion.head((parts * views[..., None]).flatten(2))
        loss = functional.cross_entropy(
            logits.flatten(0, 1), targets.repeat(len(views)), label_smoothing=0.05
        )
        names = list(self.features)
        if "text" in names and "reviews" in names:
            correlations = pearson(parts[:, names.index("text")], parts[:, names.index("reviews")])
            loss = loss + self.pearson * correlations.abs().mean()
        return loss

    def validate(self) -> float | None:
        rows = np.arange(self.training_rows, len(self.targets))
        if not len(rows):
            return None
        classes = self.fusion.head.out_features
        batches = np.split(rows, range(VALIDATION_BATCH, len(rows), VALIDATION_BATCH))
        logits = torch.cat([self.fusion(self._features(batch))[:, :classes] for batch in batches])
        return float(np.mean(logits.argmax(dim=1).cpu().numpy() == self.targets[rows]))

    def _features(self, rows: NDArray[np.int64]) -> torch.Tensor:
        device = self.fusion.head.weight.device
        pieces = {source: torch.tensor(table[rows], device=device) for source, table in self.features.items()}
        for source, pixels in self.pixels.items():
            present = np.flatnonzero(~np.isnan(self.features[source][rows, 0]))
            if self.eyes and (stacks := [pixels(int(rows[at])) for at in present]):
                # Batches are too small to keep up its normalisation's statistics.
                seen = self.eyes.eval()(torch.tensor(np.concatenate(stacks), device=device)).float()
                means = [stack.mean(dim=0) for stack in seen.split([len(stack) for stack in stacks])]
                pieces[source][present] = torch.stack(means)[:, : pieces[source].shape[1]]
        return torch.cat(list(pieces.values()), dim=1)


def pearson(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """For each row. It is 0 where a source is missing."""
    one, other = (features - features.mean(dim=1, keepdim=True) for features in (one, other))
    return functional.cosine_similarity(one, other, eps=1e-3)
