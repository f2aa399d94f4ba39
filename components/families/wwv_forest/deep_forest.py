"""The optional engine: the deep-forest package grows the trees, and douane stores and runs them.

The package needs an older scikit-learn than douane, so it runs in an environment of its own.
"""

import json
import math
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...errors import UnavailableError
from ...features.forest import Forest, Matrix
from ..base import Context
from .cascade import Cascade
from .growth import Rows
from .settings import Settings

PYTHON_VARIABLE = "DEEP_FOREST_PYTHON"
"""Not a setting, because settings travel with a model and must not name a program to run."""


def grow_deep_forest(train: Rows, settings: Settings, context: Context, head: Matrix) -> Cascade:
    options = {
        "n_estimators": settings.forest_pairs,
        "n_trees": settings.trees,
        "max_layers": settings.max_layers,
        "min_samples_split": settings.min_split,
        "random_state": context.seed % 2**16,
    }
    classes = int(train.labels.max()) + 1
    # The folder holds training rows, so it must not outlive the fit.
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "rows.npz"), Path(folder, "trees.npz")
        np.savez(source, features=train.features, labels=train.labels, options=json.dumps(options))
        _run_worker(source, target, math.inf if context.steps else context.seconds_left())
        with np.load(target) as arrays:
            layers = [
                [
                    Forest.join(
                        [_tree(arrays, f"{depth}.{at}.{tree}", classes) for tree in range(settings.trees)]
                    )
                    for at in range(2 * settings.forest_pairs)
                ]
                for depth in range(arrays["layers"])
            ]
    return Cascade([], layers, np.eye(classes), head)


def _run_worker(source: Path, target: Path, seconds: float) -> None:
    advice = f"Set {PYTHON_VARIABLE} to the Python of an environment that has deep-forest-py310."
    if not (python := os.environ.get(PYTHON_VARIABLE)):
        raise UnavailableError(f"The deep-forest engine is not set up. {advice}")
    command = [python, "-I", str(Path(__file__).with_name("deep_forest_worker.py")), str(source), str(target)]
    try:
        subprocess.run(
            command,
            check=True,
            capture_output=True,
            text=True,
            timeout=seconds if seconds < math.inf else None,
        )
    except subprocess.TimeoutExpired as error:
        raise UnavailableError("deep-forest did not finish in time. Raise the budget.") from error
    except subprocess.CalledProcessError as error:
        cause = error.stderr.strip().rpartition("\n")[2] or f"exit status {error.returncode}"
        raise UnavailableError(f"deep-forest failed ({cause}). {advice}") from error
    except OSError as error:
        raise UnavailableError(f"Cannot start deep-forest ({error}). {advice}") from error


def _tree(arrays: Any, name: str, classes: int) -> Forest:
    columns, thresholds, right, nodes, labels, shares = (
        arrays[f"{name}.{part}"] for part in ("columns", "thresholds", "right", "nodes", "labels", "shares")
    )
    counts = csr_array((shares, (nodes, labels)), shape=(len(right), classes))
    return Forest.of_tree(columns, thresholds, right, counts)
