"""The linear family beside its peers, on the same training rows.

python -m benchmarks.linear [--sets NAME ...] [--skip-peers] [--retrain]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from benchmarks import peers
from benchmarks.peers import Answers, Predictor
from benchmarks.sets import RESULTS, SETS, LabelledSet
from douane.components.families.base import Context, Dataset
from douane.components.families.linear import Linear, LinearSettings

TIMED_ROWS = 10_000
DOUANE = Path(sys.executable).with_name("douane")
FORMATS = {
    "top1": ("Top-1", ".1%"),
    "top3": ("Top-3", ".1%"),
    "accepted": ("Accepted at 95%", ".1%"),
    "fit_seconds": ("Fit, s", ".1f"),
    "rows_per_second": ("Rows/s", ",.0f"),
    "rows": ("Rows", ","),
    "seconds": ("init + retrain, s", ".1f"),
    "peak_megabytes": ("Peak MB", ",.0f"),
}

Record = dict[str, Any]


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


def retrain(labelled: LabelledSet, times: int) -> Record:
    """Time `init` and `retrain` from cold processes, on the training file or a multiple of it."""
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), labelled.train_file
        workspace, predictions = folder / "workspace", folder / "predictions.csv"
        rows = pl.read_csv(source, infer_schema=False)
        if times > 1:
            source = folder / "synthetic.csv"
            rows = _multiply(rows, labelled.text, times)
            rows.write_csv(source)
        commands = [["init", workspace, *labelled.init_arguments(source)], ["-C", workspace, "retrain"]]
        peak, seconds = _timed(lambda: max(_peak_memory(command) for command in commands))
        _peak_memory(["-C", workspace, "predict", labelled.test_file, "--out", predictions])
        answers = pl.read_csv(predictions, infer_schema=False)

    best = answers.select("predicted", "predicted_2", "predicted_3").to_numpy()
    scores = Answers(best, answers["confidence"].cast(float).to_numpy()).score(
        labelled.test_rows()["label"].to_list()
    )
    title = labelled.name if times == 1 else f"{labelled.name} x {times}, synthetic"
    return {"Set": title, "rows": len(rows), "seconds": seconds, "peak_megabytes": peak / 1e6, **scores}


def _multiply(rows: pl.DataFrame, column: str, times: int) -> pl.DataFrame:
    """The rows, then copies in which each text gains an invented brand and model number."""
    random = np.random.default_rng(0)
    copies = pl.concat([rows] * (times - 1))
    letters = random.integers(ord("a"), ord("z") + 1, (len(copies), 6), dtype=np.uint32)
    brands, numbers = (
        pl.Series(letters.view("U6").ravel()),
        pl.Series(random.integers(10**5, size=len(copies))),
    )
    varied = pl.format("{} {} {}", pl.col(column), pl.lit(brands), pl.lit(numbers))
    return pl.concat([rows, copies.with_columns(varied.alias(column))])


def _peak_memory(arguments: list[Any]) -> int:
    """Run douane, and return the most bytes that it and its children held at once."""
    process, peak = psutil.Popen([DOUANE, *arguments], stdout=sys.stderr), 0
    while process.poll() is None:
        try:
            members = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in members))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def report(records: list[Record], name: str) -> None:
    """Print a Markdown table, and keep the figures as JSON."""
    (RESULTS / f"{name}.json").write_text(json.dumps(records, indent=2))
    titles, formats = zip(*(FORMATS.get(key, (key, "")) for key in records[0]), strict=True)
    lines = [titles, ["---"] * len(titles)]
    for record in records:
        cells = zip(record.values(), formats, strict=True)
        lines.append(["-" if value is None else format(value, spec) for value, spec in cells])
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--skip-peers", action="store_true", help="measure douane alone")
    parser.add_argument("--retrain", action="store_true", help="also time and score the command line")
    options = parser.parse_args()
    chosen = [SETS[name] for name in options.sets]
    RESULTS.mkdir(exist_ok=True)
    records = [record for labelled in chosen for record in compare(labelled, options.skip_peers)]
    report(records, "linear-alone" if options.skip_peers else "linear")
    if options.retrain:
        runs = [(labelled, 1) for labelled in chosen] + [(labelled, 10) for labelled in chosen if labelled.hs]
        report([retrain(labelled, times) for labelled, times in runs], "retrain")


if __name__ == "__main__":
    main()
