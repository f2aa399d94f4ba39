"""Forests that scikit-learn grows, kept as flat arrays with sparse leaves."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

NODE = np.dtype([("column", "<i4"), ("threshold", "<f4"), ("next", "<i4")])
"""A row goes to the following node if its value is at most the threshold, and otherwise to `next`.
In a leaf, `column` is minus the number of its votes and `next` is the first of them."""
VOTE = np.dtype([("label", "<i4"), ("share", "<f4")])

Matrix = NDArray[np.float32]


class Forest(NamedTuple):
    nodes: NDArray[np.void]
    votes: NDArray[np.void]
    starts: NDArray[np.int64]
    """Trees x 2: each tree's first node and first vote. A tree's `next` counts from these."""

    @classmethod
    def of_tree(
        cls, columns: NDArray[Any], thresholds: NDArray[Any], right: NDArray[Any], counts: csr_array
    ) -> Self:
        """One tree in depth-first order. `right` is negative in a leaf; `counts` is nodes x classes."""
        leaf, sizes = right < 0, np.diff(counts.indptr)
        nodes = np.empty(len(right), NODE)
        nodes["column"] = np.where(leaf, -sizes, columns)
        nodes["next"] = np.where(leaf, counts.indptr[:-1], right)
        # Rounded down, so that every float32 takes the branch that it took in training.
        rounded = thresholds.astype(np.float32)
        nodes["threshold"] = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
        votes = np.empty(counts.nnz, VOTE)
        votes["label"] = counts.indices
        votes["share"] = counts.data / np.repeat(counts.sum(axis=1), sizes)
        return cls(nodes, votes, np.zeros((1, 2), np.int64))

    @classmethod
    def join(cls, forests: Sequence[Self]) -> Self:
        nodes, votes, starts = zip(*forests, strict=True)
        sizes = np.array([(len(forest.nodes), len(forest.votes)) for forest in forests])
        shifted = [start + shift for start, shift in zip(starts, sizes.cumsum(axis=0) - sizes, strict=True)]
        return cls(np.concatenate(nodes), np.concatenate(votes), np.concatenate(shifted))

    def probabilities(self, rows: Matrix, classes: int, voters: NDArray[np.bool_] | None = None) -> Matrix:
        """The mean vote of all trees, or of those that `voters` (trees x rows) marks for each row."""
        if voters is None:
            voters = np.ones((len(self.starts), len(rows)), np.bool_)
        totals = np.zeros((len(rows), classes), np.float32)
        _add_votes(*self, np.ascontiguousarray(rows), np.ascontiguousarray(voters), totals)
        return totals


def grow_tree(
    features: Matrix,
    columns: slice,
    labels: NDArray[np.int32],
    targets: NDArray[np.float64],
    used: NDArray[np.bool_],
    *,
    completely_random: bool,
    min_split: int,
    seed: int,
) -> Forest:
    """One tree on the `used` rows and some columns of a column-major matrix.

    A classification tree would spend time and memory on every class at every node. This is a regression
    tree on `targets`, a few numbers for each class. Where they are one-hot, its criterion is Gini's.
    """
    from sklearn.tree import DecisionTreeRegressor

    window = features[:, columns]
    grower = DecisionTreeRegressor(
        splitter="random" if completely_random else "best",
        max_features=1 if completely_random else "sqrt",
        min_samples_split=min_split,
        random_state=seed,
    )
    # A completely random tree needs to know only when a node is pure.
    outputs = labels.astype(np.float64) if completely_random else targets[labels]
    tree = grower.fit(window, outputs, sample_weight=used.astype(np.float64), check_input=False).tree_
    leaves = tree.apply(window)[used]
    counts = csr_array((np.ones(len(leaves)), (leaves, labels[used])), shape=(tree.node_count, len(targets)))
    return Forest.of_tree(tree.feature + columns.start, tree.threshold, tree.children_right, counts)


@numba.njit(cache=True, nogil=True)
def _add_votes(nodes: Any, votes: Any, starts: Any, rows: Any, voters: Any, totals: Any) -> None:
    weights = np.float32(1) / voters.sum(axis=0).astype(np.float32)
    going, at = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    for tree in range(len(starts)):
        tree_nodes, tree_votes = nodes[starts[tree, 0] :], votes[starts[tree, 1] :]
        count = 0
        for row in range(len(rows)):
            going[count], at[row] = row, 0
            count += voters[tree, row]
        # All rows descend a level at a time, without branches, so that their memory reads overlap.
        while count and tree_nodes[0].column >= 0:
            left = 0
            for position in range(count):
                row = going[position]
                here = at[row]
                node = tree_nodes[here]
                here += 1 + (rows[row, node.column] > node.threshold) * (node.next - here - 1)
                at[row], going[left] = here, row
                left += tree_nodes[here].column >= 0
            count = left
        for row in range(len(rows)):
            if voters[tree, row]:
                leaf = tree_nodes[at[row]]
                for position in range(leaf.next, leaf.next - leaf.column):
                    totals[row, tree_votes[position].label] += tree_votes[position].share * weights[row]
