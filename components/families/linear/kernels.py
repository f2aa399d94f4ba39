"""The inner loops. They share a file because numba's cache misses a change to a function in another.

Indices are unsigned where it matters: numba checks a signed one for being negative at every use.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .tree import Tree

# No flag that reorders arithmetic, so that a result does not depend on the processor's vector width.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"nnan", "nsz"})

FIXED_POINT = 2.0**40
GRADES = 128


class Rows(NamedTuple):
    """Row `i` has the features from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: NDArray[np.int64]
    features: NDArray[np.uint32]
    values: NDArray[np.float32]


class Weights(NamedTuple):
    """Feature `f` votes for the nodes from `offsets[f]` up to `offsets[f + 1]`, and for no others."""

    offsets: NDArray[np.uint64]
    nodes: NDArray[np.uint16] | NDArray[np.uint32]
    votes: NDArray[np.float32]
    bias: NDArray[np.float32]
    """For each node."""


@kernel
def weigh(offsets, positions, values, rarity, unknown):
    """Drop unknown n-grams, and scale the others by rarity and each row to unit length, in place."""
    kept = start = 0
    for row in range(len(offsets) - 1):
        squares = 1e-12
        for i in range(start, offsets[row + 1]):
            value = values[i] * (rarity[positions[i]] if positions[i] >= 0 else unknown)
            squares += value * value
            if positions[i] >= 0:
                positions[kept], values[kept] = positions[i], value
                kept += 1
        scale = np.float32(1 / np.sqrt(squares))
        for i in range(offsets[row], kept):
            values[i] *= scale
        start, offsets[row + 1] = offsets[row + 1], kept


@kernel
def scatter(rows, targets, cursors, taught):
    """List under each feature the targets of the rows that have it."""
    offsets, features, _ = rows
    for row in range(len(targets)):
        for i in range(offsets[row], offsets[row + 1]):
            taught[cursors[features[i]]] = targets[row]
            cursors[features[i]] += 1


@kernel
def choose_nodes(bounds, taught, parents, merit, most, counts, met, grades, offsets, nodes):
    """Give each feature the nodes that it occurs under, or about the `most` that it is typical of."""
    root = len(parents) - 1
    kept = 0
    for feature in range(len(bounds) - 1):
        distinct = 0
        for i in range(bounds[feature], bounds[feature + 1]):
            node = np.int64(taught[i])
            while node != root:
                met[distinct] = node
                distinct += counts[node] == 0
                counts[node] += 1
                node = np.int64(parents[node])
        lowest, spare = 0, most
        if distinct > most:
            for grade in range(GRADES):
                grades[grade] = 0
            for i in range(distinct):
                counts[met[i]] = min(int(4 * np.log2(counts[met[i]] * merit[met[i]])) + 1, GRADES - 1)
                grades[counts[met[i]]] += 1
            lowest = GRADES - 1
            while grades[lowest] < spare:
                spare -= grades[lowest]
                lowest -= 1
        for i in range(distinct):
            node = met[i]
            spare -= counts[node] == lowest
            if counts[node] > lowest or (counts[node] == lowest and spare >= 0):
                nodes[kept] = node
                kept += 1
            counts[node] = 0
        offsets[feature + 1] = kept


@kernel
def _score(features, values, weights, parents, scores, logits):
    """Fill in each class's score, its ancestors' included."""
    offsets, nodes, votes, bias = weights
    for node in range(len(scores)):
        scores[node] = bias[node]
    for i in range(len(features)):
        value = values[i]
        for j in range(offsets[features[i]], offsets[features[i] + 1]):
            scores[nodes[j]] += value * votes[j]
    for node in range(np.uint64(len(logits)), np.uint64(len(scores) - 1)):
        scores[node] += scores[parents[node]]
    for node in range(len(logits)):
        logits[node] = scores[node] + scores[parents[node]]


@kernel
def _exponentiate(logits, odds):
    """Fill in each class's odds against the best, and return their sum."""
    best = logits[0]
    for i in range(len(logits)):
        best = max(best, logits[i])
    total = 0
    for i in range(len(logits)):
        # (1 + x/n)^n is near enough to exp(x), and runs on vectors, as does a sum of integers.
        power = np.float32(1) + max(logits[i] - best, np.float32(-40)) * np.float32(1 / 1024)
        for _ in range(10):
            power *= power
        odds[i] = power
        total += np.int64(power * np.float32(FIXED_POINT))
    return total / FIXED_POINT


@kernel
def rank(rows, weights, parents, work, classes, probabilities):
    offsets, features, values = rows
    scores, logits, odds = work
    last = classes.shape[1] - 1
    for row in range(len(classes)):
        start, end = offsets[row], offsets[row + 1]
        _score(features[start:end], values[start:end], weights, parents, scores, logits)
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
def learn(rows, targets, order, draws, weights, tree, work, kept, rate, margin, dropout, Q, acc):
    """One step of gradient descent on each row, in the given order."""
    offsets, features, values = rows
    bounds, nodes, votes, bias = weights
    parents, spans = tree
    scores, logits, odds = work
    kept_features, kept_values = kept
    root = len(parents) - 1
    for row in order:
        count, draw = 0, draws[row]
        for i in range(offsets[row], offsets[row + 1]):
            if (i - offsets[row]) % int(Q[0]) == 0:
                draw = draw * 6364136223846793005 + 1442695040888963407
            kept_features[count], kept_values[count] = features[i], values[i] / (1 - dropout)
            count += (draw >> 40 & 0xFFFF) >= dropout * 0x10000
        _score(kept_features[:count], kept_values[:count], weights, parents, scores, logits)
        first, end = spans[targets[row], 0], spans[targets[row], 1]
        for i in range(first, end):
            logits[i] -= margin
        total = _exponentiate(logits, odds)
        right = 0.0
        for i in range(first, end):
            right += odds[i]
        if right > (1 - Q[1]) * total:
            continue

        steps = scores
        for node in range(len(steps)):
            steps[node] = 0
        share = np.float32(-rate / total)
        for i in range(len(odds)):
            steps[i] = odds[i] * share
        for i in range(first, end):
            steps[i] += rate * odds[i] / right
        floor = np.float32(rate * Q[2])
        for i in range(len(odds)):
            if abs(steps[i]) > floor:
                steps[parents[i]] += steps[i]
        for node in range(root - 1, len(odds) - 1, -1):
            steps[parents[node]] += steps[node]
            steps[node] *= Q[4]
        steps[root] = 0
        slow = np.float32(Q[3])
        for node in range(root):
            bias[node] += slow * steps[node]
        error = (1 - right / total) ** 2
        for i in range(count):
            value = kept_values[i]
            if Q[5] > 0:
                acc[kept_features[i]] += value * value * error
                value = np.float32(value / np.sqrt(1 + Q[5] * acc[kept_features[i]]))
            for j in range(bounds[kept_features[i]], bounds[kept_features[i] + 1]):
                votes[j] += value * steps[nodes[j]]
