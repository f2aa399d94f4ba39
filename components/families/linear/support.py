"""Which pairs of feature and node get a weight: those that occur in training, up to a limit."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ...features.ngrams import Rows
from .kernels import Nodes
from .tree import Tree

_GRADES = 128


def support(
    blocks: Sequence[tuple[Rows, NDArray[np.int32]]], counts: NDArray[np.int64], tree: Tree, fan_out: int
) -> tuple[NDArray[np.uint32], Nodes]:
    """The `offsets` and `nodes` of `Weights`, given rows with their targets and each feature's count."""
    bounds = np.concatenate([[0], np.cumsum(counts)])
    taught, cursors = np.empty(bounds[-1], np.int32), bounds.copy()
    for rows, targets in blocks:
        _list_targets(rows, targets, cursors, taught)

    size = len(tree.parents)
    offsets = np.zeros(len(counts) + 1, np.uint32)
    room = np.minimum(counts * tree.depth, fan_out).sum()
    nodes: Nodes = np.empty(room, np.uint16) if size <= 2**16 else np.empty(room, np.uint32)
    scratch = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(_GRADES, np.int64)
    _choose(bounds, taught, tree.parents, fan_out, scratch, offsets, nodes)
    return offsets, nodes[: offsets[-1]]


@njit(cache=True, nogil=True)
def _list_targets(
    rows: Rows, targets: NDArray[np.int32], cursors: NDArray[np.int64], taught: NDArray[np.int32]
) -> None:
    offsets, features, _ = rows
    for row in range(len(targets)):
        for i in range(offsets[row], offsets[row + 1]):
            taught[cursors[features[i]]] = targets[row]
            cursors[features[i]] += 1


@njit(cache=True, nogil=True)
def _choose(
    bounds: NDArray[np.int64],
    taught: NDArray[np.int32],
    parents: NDArray[np.uint32],
    fan_out: int,
    scratch: tuple[NDArray[np.int64], ...],
    offsets: NDArray[np.uint32],
    nodes: Nodes,
) -> None:
    """Give each feature the `fan_out` nodes under which it occurs most often."""
    counts, met, tally = scratch
    root, kept = len(parents) - 1, 0
    for feature in range(len(bounds) - 1):
        distinct = 0
        for i in range(bounds[feature], bounds[feature + 1]):
            node = np.int64(taught[i])
            while node != root:
                met[distinct] = node
                distinct += counts[node] == 0
                counts[node] += 1
                node = np.int64(parents[node])

        # A tally of coarse grades finds the cut without sorting. `spare` nodes fit at the lowest grade.
        lowest, spare = 0, fan_out
        if distinct > fan_out:
            for grade in range(_GRADES):
                tally[grade] = 0
            for i in range(distinct):
                counts[met[i]] = int(4 * np.log2(counts[met[i]] + 0.5))
                tally[counts[met[i]]] += 1
            lowest = _GRADES - 1
            while tally[lowest] < spare:
                spare -= tally[lowest]
                lowest -= 1
        for i in range(distinct):
            grade, counts[met[i]] = counts[met[i]], 0
            spare -= grade == lowest
            if grade > lowest or (grade == lowest and spare >= 0):
                nodes[kept] = met[i]
                kept += 1
        offsets[feature + 1] = kept
