"""`init`, `retrain` and `predict` with default settings: what they cost, and whether `accepted` holds.

python -m benchmarks.main_job [--sets NAME ...] [--times N]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import binomtest

from benchmarks.sets import SETS, LabelledSet
from benchmarks.tools import Record, Workspace, report


def cost(workspace: Workspace, title: str) -> Record:
    workspace.run("retrain")
    record = {"Set": title, "seconds": workspace.seconds, "peak_megabytes": workspace.peak_megabytes}
    [again] = workspace.run("retrain")
    return record | {"Once more": f"{again['decision']} in {workspace.seconds:.1f} s"}


def promise(workspace: Workspace, labelled: LabelledSet) -> Record:
    result = workspace.run("evaluate", labelled.test_file)
    metrics = result["metrics"]
    accepted = round(metrics["accepted_share"] * metrics["rows"])
    low, high = binomtest(round(metrics["accepted_precision"] * accepted), accepted).proportion_ci()
    answers = workspace.predict(labelled.test_file).with_columns(labelled.test_rows()["path"])
    partly = [row["sure_of"] in row["path"] for row in answers.iter_rows(named=True) if row["sure_of"]]
    return {
        "Set": labelled.name,
        "top1": metrics["accuracy"],
        "Accepted": f"{metrics['accepted_share']:.1%}",
        "Their precision": f"{metrics['accepted_precision']:.1%} ({low:.1%} to {high:.1%})",
        "Calibration error": round(metrics["calibration_error"], 3),
        "Sure of an ancestor": f"{len(partly) / answers.height:.1%}, {np.mean(partly):.1%} right"
        if partly
        else "none",
        "Drift": ", ".join(result["drifted"]) or "none",
    }


def multiplied(labelled: LabelledSet, times: int) -> pl.DataFrame:
    """The training rows, then copies in which each text gains an invented brand and model number."""
    rows, random = pl.read_csv(labelled.train_file, infer_schema=False), np.random.default_rng(0)
    copies = pl.concat([rows] * (times - 1))
    letters = random.integers(ord("a"), ord("z") + 1, (len(copies), 6), dtype=np.uint32)
    brands = pl.Series(letters.view("U6").ravel())
    numbers = pl.Series(random.integers(10**5, size=len(copies)))
    varied = pl.format("{} {} {}", pl.col(labelled.text), pl.lit(brands), pl.lit(numbers))
    return pl.concat([rows, copies.with_columns(varied.alias(labelled.text))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--times", type=int, default=10, help="also time the first set at this multiple")
    options = parser.parse_args()
    chosen, costs, promises = [SETS[name] for name in options.sets], [], []
    with tempfile.TemporaryDirectory() as folder:
        for labelled in chosen:
            workspace = Workspace(Path(folder, labelled.name), labelled.init_arguments())
            costs.append(cost(workspace, labelled.name))
            promises.append(promise(workspace, labelled))
        report(promises, "promise")
        report(costs, "main-job")
        if options.times > 1:
            multiplied(chosen[0], options.times).write_csv(source := Path(folder, "synthetic.csv"))
            workspace = Workspace(Path(folder, "multiplied"), chosen[0].init_arguments(source))
            report([cost(workspace, f"{chosen[0].name} x {options.times}, synthetic")], "main-job-multiplied")


if __name__ == "__main__":
    main()
