"""Fit deep-forest's cascade and write its trees as arrays: `python deep_forest_worker.py IN.npz OUT.npz`.

This runs in that package's own environment, so it imports nothing of douane.
"""

import json
import sys
from typing import Any

import numpy as np


def main(source: str, target: str) -> None:
    from deepforest import CascadeForestClassifier  # type: ignore[import-not-found]

    given = np.load(source)
    options = json.loads(given["options"].item())
    model = CascadeForestClassifier(backend="sklearn", n_jobs=-1, verbose=0, **options)
    model.fit(given["features"], given["labels"])

    arrays: dict[str, Any] = {"layers": model.n_layers_}
    for depth in range(model.n_layers_):
        # Its trees split on the numbers of bins. A later layer's further columns have bins of their own.
        binners = [model.binners_[f"binner_{layer}"] for layer in sorted({0, depth})]
        edges = [np.append(column, np.inf) for binner in binners for column in binner.bin_thresholds_]
        pairs = range(options["n_estimators"])
        forests = [model.get_estimator(depth, pair, kind) for kind in ("rf", "erf") for pair in pairs]
        for position, forest in enumerate(forests):
            for number, tree in enumerate(estimator.tree_ for estimator in forest.estimators_):
                splits = zip(tree.feature, tree.threshold.astype(int), strict=True)
                nodes, labels = np.nonzero(tree.value[:, 0] * (tree.children_right < 0)[:, None])
                parts = {
                    "columns": tree.feature,
                    "thresholds": [edges[column][edge] if column >= 0 else 0.0 for column, edge in splits],
                    "right": tree.children_right,
                    "nodes": nodes,
                    "labels": labels,
                    "shares": tree.value[nodes, 0, labels],
                }
                arrays |= {f"{depth}.{position}.{number}.{name}": part for name, part in parts.items()}
    np.savez(target, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
