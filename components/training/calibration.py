"""From any family's ranking to a confidence that can be believed, and a threshold that keeps a promise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ..families import Ranking

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

RISK = 0.1
"""The chance that a holdout yields a threshold whose true precision is under the promise."""
FLOOR = 0.5
"""An answer more likely wrong than right is never accepted, however much precision there is to spare."""
FOLDS = 5
CLUES = 3
AS_GIVEN = (1.0, 0.0, 0.0, 0.0, *[0.0] * CLUES)
"""The weights that leave a family's probability as it is. A small holdout cannot pull far from them."""
TINY = 1e-6


def signals(ranking: Ranking, clues: Floats, nodes: NDArray[np.int32] | None = None) -> Floats:
    """What tells a right first answer from a wrong one: the ranking's shape, and some clues.

    `clues` has `CLUES` columns. With `nodes`, each class's ancestor stands for it.
    """
    probabilities = ranking.probabilities
    if nodes is None:
        mass, rival = probabilities[:, 0], probabilities[:, min(1, probabilities.shape[1] - 1)]
    else:
        ranked = nodes[ranking.classes]
        agrees = ranked == ranked[:, :1]
        mass = np.einsum("ij,ij->i", probabilities, agrees)
        rival = np.where(agrees, probabilities[:, -1:], probabilities).max(axis=1)
    mass = np.clip(mass.astype(np.float64), TINY, 1 - TINY)
    log_mass = np.log(mass)
    lead = log_mass - np.log(np.maximum(rival, TINY))
    return np.column_stack([log_mass - np.log1p(-mass), np.ones_like(mass), lead, log_mass, clues])


@dataclass(frozen=True)
class Sample:
    """Holdout rows for one level of the labels."""

    signals: Floats
    correct: Mask
    groups: NDArray[np.uint64]

    def __getitem__(self, rows: Mask) -> Sample:
        return Sample(self.signals[rows], self.correct[rows], self.groups[rows])

    def weights(self) -> Floats:
        """A group counts once, since its rows are right or wrong together."""
        _, group, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        return 1 / sizes[group]


def folds(groups: NDArray[np.uint64]) -> Iterator[Mask]:
    return (groups % FOLDS == fold for fold in range(FOLDS))


class Curve(BaseModel):
    """A logistic curve over the signals."""

    weights: tuple[float, ...] = AS_GIVEN
    threshold: float | None = None
    """The least confidence that is accepted. None if no threshold could be shown to keep the promise."""

    def confidence(self, signals: Floats) -> Floats:
        return _sigmoid((signals * self.weights).sum(axis=1))

    def accepts(self, confidence: Floats) -> Mask:
        return confidence >= (np.inf if self.threshold is None else self.threshold)

    def standing_for(self, served: Curve) -> Curve:
        """A fold may find a threshold by luck. If the served curve has none, nothing is accepted."""
        return self if served.threshold is not None else Curve(weights=self.weights)

    @classmethod
    def fit(cls, sample: Sample, candidates: Mask, precision: float) -> Curve:
        """The curve is fitted on all rows; its threshold on the `candidates`, those that it will judge."""
        confidence = np.zeros(len(sample.correct))
        for fold in folds(sample.groups):
            confidence[fold] = cls(weights=_regress(sample[~fold])).confidence(sample.signals[fold])
        threshold = _threshold(confidence[candidates], sample[candidates], precision)
        return cls(weights=_regress(sample), threshold=threshold)


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 * (1 + np.tanh(logits / 2)))


def _regress(sample: Sample) -> tuple[float, ...]:
    from scipy.optimize import minimize

    x, y, weight = sample.signals, sample.correct, sample.weights()

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits, pull = x @ weights, weights - AS_GIVEN
        value = weight @ (np.logaddexp(0, logits) - y * logits) + pull @ pull / 2
        return float(value), x.T @ (weight * (_sigmoid(logits) - y)) + pull

    return tuple(minimize(loss, np.array(AS_GIVEN), jac=True, method="BFGS").x.tolist())


def _threshold(confidence: Floats, sample: Sample, precision: float) -> float | None:
    """The lowest threshold that a fixed sequence of Clopper-Pearson tests reaches (Learn then Test)."""
    from scipy.special import betaincinv

    order = np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence >= FLOOR)]
    if not len(order):
        return None
    confidence, weight = confidence[order], sample.weights()[order]
    # Rows of equal confidence are accepted together, so only the last of them can end a list.
    ends = np.append(confidence[1:] < confidence[:-1], True)
    total = np.cumsum(weight)[ends]

    def least_precision(right: Floats) -> Floats:
        hits = np.cumsum(weight * right)[ends]
        bound: Floats = betaincinv(np.maximum(hits, TINY), total - hits + 1, RISK)
        return bound

    # The sequence starts where the confidences alone expect the best bound: shorter lists prove too little.
    start = int(least_precision(confidence).argmax())
    kept = least_precision(sample.correct[order].astype(np.float64))[start:] >= precision
    passed = len(kept) if kept.all() else int(kept.argmin())
    return float(confidence[ends][start + passed - 1]) if passed else None
