"""The cascade beside deep-forest, with the same trees and layers, on 10,000 rows of 600 classes.

deep-forest runs in the environment that DEEP_FOREST_PYTHON names, on its own default backend.
With fewer than about 30 trees it leaves rows without an out-of-bag vote, which is unfair to it.

python -m benchmarks.wwv_cascade [--trees N] [--layers N] [--min-split N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.tools import report
from benchmarks.wwv_tools import ZH, Part, corpora, word_features
from douane.components.families.wwv_forest.deep_forest import PYTHON_VARIABLE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=30, help="in each of a layer's two forests")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--min-split", type=int, default=10)
    options = parser.parse_args()
    pythons = {"douane": sys.executable, "deep-forest": os.environ[PYTHON_VARIABLE]}
    with tempfile.TemporaryDirectory() as folder:
        [tables] = Part(ZH, classes=600, rows=10_000, test_rows=10_000).splits()
        train, test = word_features(*corpora(ZH, Path(folder), *tables))
        rows = Path(folder, "rows.npz")
        np.savez(rows, *train, *test[:2])
        sizes = map(str, (options.trees, options.layers, options.min_split))
        arguments = [Path(__file__).with_name("wwv_cascade_side.py"), rows, *sizes]
        records = [
            json.loads(subprocess.check_output([python, *arguments, name]))
            for name, python in pythons.items()
        ]
    report(records, "wwv-cascade")


if __name__ == "__main__":
    main()
