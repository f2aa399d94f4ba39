"""kcs-rulings as 12 batches, one with shuffled labels and one with two chapters swapped.

python -m benchmarks.replay [--seed N] [--chapters 29 62]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.sets import SETS
from benchmarks.tools import Workspace, report

KCS = SETS["kcs-rulings"]
BATCHES = 12


def swap_chapters(rows: pl.DataFrame, chapters: list[str], seed: int) -> pl.DataFrame:
    """Each row of one chapter takes a code that some row of the other has."""
    codes, chapter = rows["code"].clone(), rows["code"].str.head(2)
    for source, target in (chapters, chapters[::-1]):
        moved = (chapter == source).arg_true()
        codes.scatter(
            moved, rows["code"].filter(chapter == target).sample(len(moved), with_replacement=True, seed=seed)
        )
    return rows.with_columns(codes)


def start(folder: Path, rows: pl.DataFrame) -> Workspace:
    first = folder.with_suffix(".csv")
    rows.write_csv(first)
    workspace = Workspace(folder, KCS.init_arguments(first))
    workspace.set_models({"code": {"trials": 1}})
    return workspace


def replay(folder: Path, seed: int, chapters: list[str]) -> None:
    rows = pl.read_csv(KCS.train_file, infer_schema=False).sample(fraction=1, shuffle=True, seed=seed)
    batches = [rows.gather_every(BATCHES, offset) for offset in range(BATCHES)]
    shuffled, swapped = np.random.default_rng(seed).choice(range(1, BATCHES), 2, replace=False).tolist()
    faults = {shuffled: "labels shuffled", swapped: f"chapters {' and '.join(chapters)} swapped"}
    clean = pl.concat(batch for number, batch in enumerate(batches) if number not in faults)
    batches[shuffled] = batches[shuffled].with_columns(pl.col("code").shuffle(seed))
    batches[swapped] = swap_chapters(batches[swapped], chapters, seed)

    daily, days = start(folder / "daily", batches[0]), []
    for number, batch in enumerate(batches):
        if number:
            batch.write_csv(daily.folder / "inbox" / f"batch-{number + 1}.csv")
        [outcome] = daily.run("retrain")
        days.append(
            {"Batch": number + 1, "Fault": faults.get(number, "")}
            | {key: outcome[key] for key in ("decision", "reason")}
        )
    report(days, "replay")

    at_once = start(folder / "at-once", clean)
    at_once.run("retrain")
    for name, workspace in {
        "The last champion": daily,
        "Trained on the clean batches at once": at_once,
    }.items():
        print(
            f"{name}: {workspace.run('evaluate', KCS.test_file)['metrics']['accuracy']:.1%} on the test file"
        )
    print("Held:", [held.get("file", held) for held in daily.run("status")["models"][0]["held"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chapters", nargs=2, default=["29", "62"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        replay(Path(folder), options.seed, options.chapters)


if __name__ == "__main__":
    main()
