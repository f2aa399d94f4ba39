"""Combining rankings: a weighted geometric mean of the members' probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ..base import Ranking

FLOOR = 1e-6
"""No member can veto a class by being surer than this against it."""
FOLDS = 4
EVIDENCE = 1.0
"""A member joins if it improves held-out likelihood by this many standard errors."""


@dataclass(frozen=True)
class Ballots:
    """What each member thinks of each class that any of them ranked."""

    classes: NDArray[np.int32]
    """Rows x candidates."""
    valid: NDArray[np.bool_]
    """False where a class stands in its row for a second time."""
    votes: NDArray[np.float64]
    """Log probabilities: rows x (candidates + 1) x members. The extra column stands for every other class."""

    @classmethod
    def of(cls, rankings: list[Ranking]) -> "Ballots":
        classes = np.sort(np.hstack([ranking.classes for ranking in rankings]), axis=1)
        votes = []
        for ranked, probabilities in rankings:
            # A class that a member left out is less likely than its last, and shares what remains.
            unranked = np.minimum(probabilities[:, -1:], 1 - probabilities.sum(axis=1, keepdims=True)) / 2
            matches = classes[:, :, None] == ranked[:, None, :]
            given = np.where(matches.any(axis=2), (matches * probabilities[:, None, :]).sum(axis=2), unranked)
            votes.append(np.log(np.maximum(np.hstack([given, unranked]), FLOOR, dtype=np.float64)))
        return cls(classes, np.diff(classes, axis=1, prepend=-1) > 0, np.stack(votes, axis=2))

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Ballots":
        return Ballots(self.classes[rows], self.valid[rows], self.votes[rows])

    def outcomes(self, truth: NDArray[np.integer]) -> NDArray[np.intp]:
        """The column of each row's true class."""
        hits = np.column_stack([self.classes == truth[:, None], np.ones(len(truth), bool)])
        return np.asarray(hits.argmax(axis=1))

    def pooled(self, parameters: NDArray[np.float64]) -> NDArray[np.float64]:
        """Log probabilities for each column, from each member's weight and the bias of the extra column."""
        scores = (self.votes * parameters[:-1]).sum(axis=2)
        scores[:, :-1][~self.valid] = -np.inf
        scores[:, -1] += parameters[-1]
        scores -= scores.max(axis=1, keepdims=True)
        return np.asarray(scores - np.log(np.exp(scores).sum(axis=1, keepdims=True)))


class Pool(BaseModel):
    weights: dict[str, float]
    """By family. They need not sum to 1, so they also correct over- and underconfidence."""
    other: float
    """The bias towards the classes that no member ranked."""

    @classmethod
    def fit(cls, rankings: Mapping[str, Ranking], truth: NDArray[np.integer]) -> "Pool":
        *weights, other = _fit(Ballots.of(list(rankings.values())), truth)
        return cls(weights=dict(zip(rankings, weights, strict=True)), other=other)

    def rank(self, rankings: Mapping[str, Ranking]) -> Ranking:
        ballots = Ballots.of([rankings[name] for name in self.weights])
        pooled = ballots.pooled(np.array([*self.weights.values(), self.other]))[:, :-1]
        ranks = ballots.classes.shape[1] // len(self.weights)
        best = np.argsort(-pooled, axis=1, kind="stable")[:, :ranks]
        probabilities = np.exp(np.take_along_axis(pooled, best, axis=1)).astype(np.float32)
        return Ranking(np.take_along_axis(ballots.classes, best, axis=1), probabilities)


def useful_members(
    rankings: Mapping[str, Ranking], truth: NDArray[np.integer], groups: NDArray[np.integer]
) -> list[str]:
    """The best member, then each that helps on rows which its weight was not fitted on."""
    # All subsets vote on the same candidates, so that their likelihoods can be compared.
    everyone, names = Ballots.of(list(rankings.values())), list(rankings)
    folds = np.unique(groups, return_inverse=True)[1] % FOLDS

    def held_out_likelihoods(members: list[int]) -> NDArray[np.float64]:
        ballots = Ballots(everyone.classes, everyone.valid, everyone.votes[:, :, members])
        likelihoods = np.empty(len(truth))
        for fold in range(FOLDS):
            held = folds == fold
            pooled = ballots[held].pooled(_fit(ballots[~held], truth[~held]))
            likelihoods[held] = pooled[np.arange(held.sum()), ballots[held].outcomes(truth[held])]
        return likelihoods

    chosen: list[int] = []
    present = np.zeros(len(truth))
    while len(chosen) < len(names):
        tried = {
            member: held_out_likelihoods([*chosen, member])
            for member in range(len(names))
            if member not in chosen
        }
        best = max(tried, key=lambda member: tried[member].sum())
        gains = tried[best] - present
        if chosen and gains.mean() <= max(1e-3, EVIDENCE * gains.std() / np.sqrt(len(gains))):
            break
        chosen.append(best)
        present = tried[best]
    return [names[member] for member in chosen]


def _fit(ballots: Ballots, truth: NDArray[np.integer]) -> NDArray[np.float64]:
    """Maximise likelihood, for accuracy would flatter itself. With few rows, stay near equal weights."""
    from scipy.optimize import minimize

    members = ballots.votes.shape[2]
    prior = np.array([*[1 / members] * members, 0])
    rows, outcomes = np.arange(len(truth)), ballots.outcomes(truth)

    def loss_and_gradient(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        pooled = ballots.pooled(parameters)
        excess = np.exp(pooled)
        excess[rows, outcomes] -= 1
        gradient = np.append(np.einsum("rc,rcm->m", excess, ballots.votes), excess[:, -1].sum())
        drift = parameters - prior
        return drift @ drift - pooled[rows, outcomes].sum(), gradient + 2 * drift

    bounds = [(0.01, None)] * members + [(None, None)]
    return np.asarray(minimize(loss_and_gradient, prior, jac=True, bounds=bounds).x)
