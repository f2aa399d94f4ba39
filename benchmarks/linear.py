"""The linear family beside its peers, on the same training rows.

python -m benchmarks.linear [--sets NAME ...] [--skip-peers]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks import peers
from benchmarks.peers import Answers, Predictor
from benchmarks.sets import RESULTS, SETS, LabelledSet
from benchmarks.tools import Record, report
from douane.components.families.base import Context, Dataset
from douane.components.families.linear import Linear, LinearSettings

TIMED_ROWS = 10_000


def linear(dataset: Dataset) -> Predictor:
    with tempfile.TemporaryDirectory() as folder:
        model = Linear.fit(dataset, LinearSettings(), Context(Path(folder), Path(folder)))
    classes = np.array(model.classes)

    def predict(texts: list[str]) -> Answers:
        ranking = model.predict(pl.DataFrame({"text": texts}))
        return Answers(classes[ranking.classes[:, :3]], ranking.probabilities[:, 0])

    return predict


def compare(labelled: LabelledSet, skip_peers: bool) -> list[Record]:
    dataset, test = labelled.dataset(validation_percent=0), labelled.test_rows()
    texts, labels = dataset.train["text"].to_list(), dataset.train["label"].to_list()
    distinct = pl.concat([test["text"], dataset.train["text"].shuffle(0)]).unique(maintain_order=True)
    timed = distinct.head(TIMED_ROWS).to_list()

    # Compiling happens once for an installation, so it is left to the timing of a cold retrain.
    linear(Dataset(dataset.train.head(100), dataset.validation, dataset.validation))(["warm"])
    fits: dict[str, Callable[[], Predictor]] = {"douane linear": partial(linear, dataset)}
    if not skip_peers:
        kept = RESULTS / f"fasttext-{labelled.name}.bin"
        fits["TF-IDF + linear SVM"] = partial(peers.svm, texts, labels)
        fits["fastText, subwords"] = partial(peers.fasttext_subwords, texts, labels, kept)

    records = []
    for name, fit in fits.items():
        predict, seconds = _timed(fit)
        record = {"Set": labelled.name, "Model": name}
        record |= predict(test["text"].to_list()).score(test["label"].to_list())
        # fastText is trained once and then loaded, so the time of its fit is not known here.
        record["fit_seconds"] = None if name.startswith("fastText") else seconds
        record["rows_per_second"] = len(timed) / min(_timed(partial(predict, timed))[1] for _ in range(3))
        records.append(record)
        print(record, file=sys.stderr, flush=True)
    return records


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--skip-peers", action="store_true", help="measure douane alone")
    options = parser.parse_args()
    chosen = [SETS[name] for name in options.sets]
    RESULTS.mkdir(exist_ok=True)
    records = [record for labelled in chosen for record in compare(labelled, options.skip_peers)]
    report(records, "linear-alone" if options.skip_peers else "linear")


if __name__ == "__main__":
    main()
