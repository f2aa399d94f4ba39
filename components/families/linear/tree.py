"""The tree of labels, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray


class Tree(NamedTuple):
    """Nodes are numbered: the classes, then their ancestors from the top down, and last the root."""

    parents: NDArray[np.uint32]
    spans: NDArray[np.int64]
    """The classes under each node are those from `spans[node, 0]` up to `spans[node, 1]`."""
    depth: int
    """No class has more nodes than this between itself and the root, itself included."""


def grow(rows: pl.DataFrame) -> tuple[list[str], Tree, NDArray[np.int32]]:
    """The classes, their tree, and the node that each row teaches: the root, if none."""
    labelled = rows.select("label", "path").drop_nulls("label").unique("label", maintain_order=True)
    paths: list[list[str]] = sorted(labelled["path"].to_list())
    classes = [path[-1] for path in paths]
    named: dict[str, tuple[int, int]] = {}
    for position, path in enumerate(paths):
        for name in path:
            named[name] = (named.get(name, (position,))[0], position + 1)

    # Names that cover the same classes are one node: a second would add nothing but work.
    everything = (0, len(classes))
    inner = {span for span in named.values() if span[1] - span[0] > 1} - {everything}
    spans = [(position, position + 1) for position in range(len(classes))]
    spans += sorted(inner, key=lambda span: (span[0], -span[1]))
    numbers = {span: number for number, span in enumerate(spans)}
    root = len(spans)
    nodes = {name: numbers.get(span, root) for name, span in named.items()}

    parents = np.full(root + 1, root, np.uint32)
    for position, path in enumerate(paths):
        # A label that other paths run through is both an ancestor and, beneath that, a class.
        line = list(dict.fromkeys([*(nodes[name] for name in path), position]))
        parents[line[1:]] = line[:-1]
    tree = Tree(parents, np.array([*spans, everything]), depth=max(map(len, paths)) + 1)
    return classes, tree, _targets(rows, classes, nodes, root)


def _targets(
    rows: pl.DataFrame, classes: Sequence[str], nodes: dict[str, int], root: int
) -> NDArray[np.int32]:
    leaf = pl.col("label").replace_strict(classes, range(len(classes)), default=None, return_dtype=pl.Int32)
    known = pl.element().replace_strict(nodes, default=None, return_dtype=pl.Int32)
    deepest = pl.col("path").list.eval(known).list.drop_nulls().list.last()
    return rows.select(pl.coalesce(leaf, deepest, root).cast(pl.Int32)).to_series().to_numpy()
