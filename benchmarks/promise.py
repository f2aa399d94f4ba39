"""Whether `accepted` keeps its promise on the test files, with default settings.

python -m benchmarks.promise
"""

import tempfile
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from benchmarks.hft_tools import Workspace, report
from benchmarks.sets import SETS, LabelledSet


def measure(labelled: LabelledSet, folder: Path) -> dict[str, Any]:
    workspace = Workspace(folder / labelled.name, labelled.init_arguments())
    workspace.run("retrain")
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
        "Sure of an ancestor": f"{len(partly) / answers.height:.1%}, {sum(partly) / max(len(partly), 1):.1%} right",
        "Drift": ", ".join(result["drifted"]) or "none",
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        report([measure(labelled, Path(folder)) for labelled in SETS.values()], "promise")


if __name__ == "__main__":
    main()
