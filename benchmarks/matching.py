"""The task `match` through `init`, `retrain` and `evaluate`, with default settings.

python -m benchmarks.matching [--sets NAME ...] [--family NAME]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.sets import DATA
from benchmarks.tools import Record, Workspace, report

SETS = {
    "abt-buy": "product-matching/abt-buy",
    "amazon-google": "product-matching/amazon-google",
    "lcqmc": "lcqmc",
    "qqp": "qqp",
    "mrpc": "mrpc",
}
MATCH = ["--task", "match", "--left", "left", "--right", "right", "--label", "label"]


def measure(name: str, folder: Path, family: str | None) -> Record:
    [train] = (DATA / SETS[name]).glob("train.csv*")
    workspace = Workspace(folder / name, ["--from", str(train), *MATCH])
    [outcome], seconds = (
        workspace.run("retrain", *(["--family", family] if family else [])),
        workspace.seconds,
    )
    result = workspace.run("evaluate", train.with_name("test.csv"))
    metrics, drifted = result["metrics"], ", ".join(result["drifted"]) or None
    shown = {
        "F1": "f1",
        "Accuracy": "accuracy",
        "Accepted": "accepted_share",
        "Their precision": "accepted_precision",
    }
    figures = {title: f"{metrics.get(key, 0):.1%}" for title, key in shown.items()}
    return {"Set": name, "Family": outcome["family"], **figures, "Drift": drifted, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS)[:3])
    parser.add_argument("--family")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report([measure(name, Path(folder), options.family) for name in options.sets], "matching")


if __name__ == "__main__":
    main()
