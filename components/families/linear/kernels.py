"""Scoring, ranking and learning. They share a file because numba's cache misses edits to another.

Indices are unsigned where it matters: numba checks a signed one for being negative at every use.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from ...features.ngrams import Rows
from ..base import Ranking
from .tree import Tree

# No flag that reorders arithmetic, so that a result does not depend on the processor's vector width.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"nnan", "nsz"})

Floats = NDArray[np.float32]
Nodes = NDArray[np.uint16] | NDArray[np.uint32]

_NEGLIGIBLE = 0.01
"""A row whose wrong classes have less probability than this is already learned."""
_ANCESTOR_PACE, _BIAS_PACE = 0.6, 0.002
"""Relative learning rates. These weights meet many more rows than a class's own."""
_FIXED_POINT = 2.0**40


class Weights(NamedTuple):
    """Feature `f` votes for the nodes from `offsets[f]` up to `offsets[f + 1]`, and for no others."""

    offsets: NDArray[np.uint32]
    nodes: Nodes
    votes: Floats
    bias: Floats
    """For each node."""


class Scratch(NamedTuple):
    """One thread's room for the row in hand."""

    starts: NDArray[np.uint64]
    ends: NDArray[np.uint64]
    values: Floats
    """For each of its features: where its votes lie, and its value."""
    scores: Floats
    """For each node."""
    logits: Floats
    odds: Floats
    """For each class."""

    @classmethod
    def to_fit(cls, rows: Rows, nodes: int, classes: int) -> Self:
        features = len(rows.features)
        floats = (np.empty(size, np.float32) for size in (features, nodes, classes, classes))
        return cls(np.empty(features, np.uint64), np.empty(features, np.uint64), *floats)


def _emit_prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. Most of a row's time is spent waiting for memory."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_all_levels, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(prefetch, [address, for_reading, into_all_levels, as_data])

    return types.void(array, types.uint64), generate


_prefetch: Any = intrinsic(_emit_prefetch)


@kernel
def _score(
    rows: Rows, row: int, weights: Weights, parents: Nodes, scratch: Scratch, dropout: float, draw: int
) -> int:
    """Fill in the logits, each with its ancestors' scores, and return how many features took part."""
    offsets, nodes, votes, bias = weights
    starts, ends, values, scores, logits, _ = scratch
    count, boost = 0, np.float32(1 / (1 - dropout))
    for i in range(rows.offsets[row], rows.offsets[row + 1]):
        feature = rows.features[i]
        starts[count], ends[count] = offsets[feature], offsets[feature + 1]
        values[count] = rows.values[i] * boost
        draw = draw * 6364136223846793005 + 1442695040888963407
        count += (draw >> 40) & 0xFFFF >= dropout * 0x10000
    for i in range(count):
        _prefetch(nodes, starts[i])
        _prefetch(votes, starts[i])

    for node in range(len(scores)):
        scores[node] = bias[node]
    for i in range(count):
        value = values[i]
        for j in range(starts[i], ends[i]):
            scores[nodes[j]] += value * votes[j]
    for ancestor in range(np.uint64(len(logits)), np.uint64(len(scores) - 1)):
        scores[ancestor] += scores[parents[ancestor]]
    for leaf in range(len(logits)):
        logits[leaf] = scores[leaf] + scores[parents[leaf]]
    return count


@kernel
def _largest(numbers: Floats) -> np.float32:
    """Compares the numbers' bits, since the compiler puts a maximum on vectors only for integers."""
    bits, best = numbers.view(np.int32), np.int32(-(2**31))
    for i in range(len(bits)):
        best = max(best, np.int32(bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF)))
    return np.int32(best ^ ((best >> 31) & 0x7FFFFFFF)).view(np.float32)


@kernel
def _exponentiate(logits: Floats, odds: Floats) -> float:
    """Fill in each class's odds against the best, and return their sum."""
    best, total = _largest(logits), 0
    for i in range(len(logits)):
        # (1 + x/n)^n is near enough to exp(x), and runs on vectors, as does a sum of integers.
        power = np.float32(1) + max(logits[i] - best, np.float32(-40)) * np.float32(1 / 1024)
        for _ in range(10):
            power *= power
        odds[i] = power
        total += int(power * np.float32(_FIXED_POINT))
    return total / _FIXED_POINT


@kernel
def rank(rows: Rows, weights: Weights, parents: Nodes, scratch: Scratch, ranking: Ranking) -> None:
    classes, probabilities = ranking
    logits, odds, last = scratch.logits, scratch.odds, classes.shape[1] - 1
    for row in range(len(classes)):
        _score(rows, row, weights, parents, scratch, 0.0, row)
        total = _exponentiate(logits, odds)
        floor = np.float32(-np.inf)
        for candidate in range(len(logits)):
            if logits[candidate] > floor:
                place = min(candidate, last)
                while place > 0 and logits[classes[row, place - 1]] < logits[candidate]:
                    classes[row, place] = classes[row, place - 1]
                    place -= 1
                classes[row, place] = candidate
                if candidate >= last:
                    floor = logits[classes[row, last]]
        for place in range(last + 1):
            probabilities[row, place] = odds[classes[row, place]] / total


@kernel
def learn(
    rows: Rows,
    targets: NDArray[np.int32],
    order: NDArray[np.int64],
    draws: NDArray[np.int64],
    weights: Weights,
    tree: Tree,
    scratch: Scratch,
    rate: float,
    margin: float,
    dropout: float,
) -> float:
    """Step down the gradient of each row in turn. Returns the sum of their wrong classes' probabilities.

    A row's loss is minus the log of the probability of all the classes under its target.
    """
    _, nodes, votes, bias = weights
    parents, spans, _ = tree
    starts, ends, values, steps, logits, odds = scratch
    root, errors = len(parents) - 1, 0.0
    for row in order:
        count = _score(rows, row, weights, parents, scratch, dropout, draws[row])
        first, end = spans[targets[row], 0], spans[targets[row], 1]
        for i in range(first, end):
            logits[i] -= margin
        total, right = _exponentiate(logits, odds), 0.0
        for i in range(first, end):
            right += odds[i]
        errors += 1 - right / total
        if 1 - right / total < _NEGLIGIBLE:
            continue

        share, floor = np.float32(-rate / total), np.float32(rate * _NEGLIGIBLE / 10)
        for i in range(len(odds)):
            steps[i] = odds[i] * share
        for i in range(first, end):
            steps[i] += rate * odds[i] / right
        for i in range(len(odds), root + 1):
            steps[i] = 0
        for i in range(len(odds)):
            if abs(steps[i]) > floor:
                steps[parents[i]] += steps[i]
        for i in range(root - 1, len(odds) - 1, -1):
            steps[parents[i]] += steps[i]
            steps[i] *= np.float32(_ANCESTOR_PACE)

        for i in range(root):
            bias[i] += np.float32(_BIAS_PACE) * steps[i]
        for i in range(count):
            value = values[i]
            for j in range(starts[i], ends[i]):
                votes[j] += value * steps[nodes[j]]
    return errors
