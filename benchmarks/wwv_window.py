"""The window search beside a plain grid with the same proxy, on the validation rows of zh-products.

python -m benchmarks.wwv_window
"""

import math
from concurrent.futures import ThreadPoolExecutor

from benchmarks.tools import Stopwatch, report
from benchmarks.wwv_tools import ZH
from douane.components.data.labels import SEPARATOR
from douane.components.families.wwv_forest import Settings
from douane.components.families.wwv_forest.recipe import corpus_of
from douane.components.families.wwv_forest.window import SIDE_BY_SIDE, Proxy, Scores, search
from douane.components.features.words import Segmenter

GRID = (5, 50, *range(100, 1001, 100))


def main() -> None:
    dataset, settings = ZH.dataset(), Settings()
    classes = dataset.train["label"].unique().sort().to_list()
    segmenter = Segmenter(name.rpartition(SEPARATOR)[2] for name in classes)
    train, validation = (corpus_of(rows, segmenter, classes) for rows in (dataset.train, dataset.validation))
    proxy = Proxy(train, validation, settings, seed=0)

    def grid() -> dict[int, Scores]:
        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            return dict(zip(GRID, pool.map(proxy.score, GRID), strict=True))

    records = []
    for name, run in {
        "search": lambda: search(proxy, settings.window_trials, 0, math.inf),
        "grid": grid,
    }.items():
        with Stopwatch() as watch:
            curve = {window: round(100 * found.precision, 1) for window, found in sorted(run().items())}
        best = max(curve, key=curve.__getitem__)
        records.append(
            {
                "Method": name,
                "Window": best,
                "Precision": curve[best],
                "seconds": watch.seconds,
                "Curve": str(curve),
            }
        )
    report(records, "wwv-window")


if __name__ == "__main__":
    main()
