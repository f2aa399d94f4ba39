"""Stochastic gradient descent that uses two cores and still repeats exactly."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...features.blocks import map_threads
from ...features.ngrams import Rows
from ..base import Context
from .kernels import Nodes, Scratch, Weights, learn
from .lots import Lots, redrawn
from .settings import LinearSettings
from .tree import Tree

DIRECTIONS = (1, -1)
"""One model reads the rows forwards and one backwards, whatever the cores, and the two are averaged."""
REPLICAS = len(DIRECTIONS)

_FINAL_MARGIN = 9.0
"""Logits are scaled to this margin. With a larger one, too many probabilities would round to 1."""
_SMALLEST_VOTE = 0.25


def descend(
    blocks: Sequence[tuple[Rows, NDArray[np.int32]]],
    lots: Sequence[Lots],
    support: tuple[NDArray[np.uint32], Nodes],
    tree: Tree,
    classes: int,
    settings: LinearSettings,
    context: Context,
) -> tuple[Weights, dict[str, int]]:
    """The weights, and the number of epochs if the deadline cut them short."""
    offsets, nodes = support
    size, row_count = len(tree.parents), sum(len(targets) for _, targets in blocks)
    epochs = settings.epochs_for(row_count)
    votes, biases = np.zeros((REPLICAS, len(nodes)), np.float32), np.zeros((REPLICAS, size), np.float32)

    def run(epoch: int, replica: int) -> float:
        weights, errors = Weights(offsets, nodes, votes[replica], biases[replica]), 0.0
        direction = DIRECTIONS[replica]
        for done, block in enumerate(range(len(blocks))[::direction]):
            rows, targets = blocks[block]
            draws = redrawn(lots[block], epoch * REPLICAS + replica).view(np.int64)
            order = np.arange(len(targets))[::direction].copy()
            rate = settings.learning_rate * (1 - (epoch + done / len(blocks)) / epochs)
            step = rate, float(settings.margin), float(settings.dropout)
            errors += learn(
                rows, targets, order, draws, weights, tree, Scratch.to_fit(rows, size, classes), *step
            )
        return errors / row_count

    steps = {}
    for epoch in range(epochs):
        out_of_time = (
            context.seconds_left() <= 0 if context.steps is None else epoch == context.steps.get("epochs")
        )
        if epoch and out_of_time:
            steps["epochs"] = epoch
            break
        errors = map_threads(partial(run, epoch), range(REPLICAS))
        context.report(epoch, {"training_error": sum(errors) / REPLICAS})
        context.progress((epoch + 1) / epochs)

    scale = np.float32(_FINAL_MARGIN / settings.margin / REPLICAS)
    frequency = np.bincount(np.concatenate([targets for _, targets in blocks]), minlength=size)[:classes]
    averaged = Weights(offsets, nodes, votes.sum(axis=0) * scale, biases.sum(axis=0) * scale)
    return _pruned(_balanced(averaged, frequency)), steps


def _balanced(weights: Weights, frequency: NDArray[np.int64]) -> Weights:
    """Take a little from frequent classes, whose weights had many more steps in which to grow."""
    excess = np.zeros_like(weights.bias)
    excess[: len(frequency)] = np.log((frequency + 1) / (frequency.mean() + 1)).clip(max=1)
    votes = weights.votes * np.exp(-0.07 * excess)[weights.nodes]
    return weights._replace(votes=votes, bias=weights.bias - 0.2 * excess)


def _pruned(weights: Weights) -> Weights:
    """Without the votes too small to matter, and with the rest rounded as they will be stored."""
    kept = np.flatnonzero(np.abs(weights.votes) >= _SMALLEST_VOTE)
    offsets = np.searchsorted(kept, weights.offsets).astype(np.uint32)
    votes = weights.votes[kept].astype(np.float16).astype(np.float32)
    return Weights(offsets, weights.nodes[kept], votes, weights.bias)
