"""The best model of one `retrain` with a budget, on a whole set, against the linear SVM.

python -m benchmarks.hft_ensemble [--sets NAME ...] [--budget 30m] [--families NAME ...] [--epochs N]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.sets import SETS, LabelledSet
from benchmarks.tools import Stopwatch, Workspace, report


def contest(labelled: LabelledSet, options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    workspace = Workspace(folder / labelled.name, labelled.init_arguments())
    if options.epochs:
        workspace.set_models({"label": {"settings": {"hft-bert": {"epochs": options.epochs}}}})
    families = [word for family in options.families for word in ("--family", family)]
    with Stopwatch() as watch:
        (outcome,) = workspace.run("retrain", "--budget", options.budget, *families)
    print(workspace.run("evaluate", labelled.test_file)["metrics"])
    predicted = workspace.predict(labelled.test_file)
    best = predicted.select("predicted", "predicted_2", "predicted_3").to_numpy()
    answers = peers.Answers(best, predicted["confidence"].cast(float).to_numpy())
    return _record(labelled, f"douane {outcome['family']}", answers, watch)


def svm(labelled: LabelledSet) -> dict[str, Any]:
    train = labelled.train_rows()
    with Stopwatch() as watch:
        predict = peers.svm(train["text"].to_list(), train["label"].to_list())
    return _record(labelled, "TF-IDF + linear SVM", predict(labelled.test_rows()["text"].to_list()), watch)


def _record(labelled: LabelledSet, model: str, answers: peers.Answers, watch: Stopwatch) -> dict[str, Any]:
    scores = answers.score(labelled.test_rows()["label"].to_list())
    return {"Set": labelled.name, "Model": model, **scores, "fit_seconds": watch.seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--budget", default="30m")
    parser.add_argument("--families", nargs="+", default=["linear", "hft-cnn", "hft-bert", "ensemble"])
    parser.add_argument("--epochs", type=float, help="of hft-bert: with an ample budget, this fixes the work")
    parser.add_argument("--svm", action="store_true", help="also train the SVM, which takes minutes")
    parser.add_argument("--keep", type=Path, help="leave the workspaces in this folder")
    options = parser.parse_args()
    for name in options.sets:
        with tempfile.TemporaryDirectory() as folder:
            records = [contest(SETS[name], options, options.keep or Path(folder))]
        report(records + ([svm(SETS[name])] if options.svm else []), f"hft-ensemble-{name}")


if __name__ == "__main__":
    main()
