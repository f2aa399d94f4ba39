"""One side of `wwv_cascade`, in a process of its own so that its memory is its own."""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np


def douane(features, labels, groups, trees, layers, min_split):
    from douane.components.families.wwv_forest import Settings
    from douane.components.families.wwv_forest.growth import Rows, grow_cascade
    from douane.components.training.pace import Pace

    settings = Settings(
        trees=trees, forest_pairs=1, min_split=min_split, min_layers=layers, max_layers=layers
    )
    nothing = Rows(features[:0], labels[:0], groups[:0])
    cascade = grow_cascade(Rows(features, labels, groups), nothing, settings, 0, Pace())
    return lambda rows: cascade.predict(rows).classes[:, 0], len(cascade.layers)


def deep_forest(features, labels, groups, trees, layers, min_split):
    from deepforest import CascadeForestClassifier

    model = CascadeForestClassifier(
        n_trees=trees,
        n_estimators=1,
        min_samples_split=min_split,
        max_layers=layers,
        n_jobs=-1,
        random_state=0,
        verbose=0,
    )
    model.fit(features, labels)
    return model.predict, model.n_layers_


def timed(function, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    return function(*arguments), time.perf_counter() - wall, time.process_time() - cpu


def main(file, trees, layers, min_split, name):
    *train, questions, truth = np.load(file).values()
    fit = douane if name == "douane" else deep_forest
    # Imports and compiled kernels are loaded outside the measurement, on both sides.
    fit(train[0][:200], train[1][:200] % 2, train[2][:200], 30, 1, 2)[0](questions[:10])
    (predict, depth), fit_wall, fit_cpu = timed(fit, *train, int(trees), int(layers), int(min_split))
    predicted, wall, cpu = timed(predict, questions)
    # Unlike getrusage, this does not inherit the peak of the parent.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    record = {
        "Cascade": name,
        "Layers": depth,
        "Accuracy": round(100 * (predicted == truth).mean(), 1),
        "Fit s": round(fit_wall, 1),
        "Fit CPU s": round(fit_cpu, 1),
        "Predict s": round(wall, 2),
        "Predict CPU s": round(cpu, 2),
        "Peak MB": round(int(peak) * 1024 / 1e6),
    }
    print(json.dumps(record))


if __name__ == "__main__":
    main(*sys.argv[1:])
