"""After 10% new rows, some of new classes: going on from the champion, starting afresh, and doing nothing.

python -m benchmarks.hft_warm [--set NAME] [--rows N]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.sets import SETS
from benchmarks.tools import Stopwatch, hits, report
from douane.components.families import Context, Dataset
from douane.components.families.hft_bert import HftBert, HftBertSettings

VALIDATION_ROWS = 500


def old_and_new(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A tenth as many new rows as old. About a third of them are all the rows of some middling classes."""
    count = len(rows) // 11
    sizes = rows["label"].value_counts().filter(pl.col("count").is_between(8, count // 10)).sort("label")
    held = sizes.sample(fraction=1, shuffle=True, seed=0).filter(pl.col("count").cum_sum() <= count // 3)
    ordered = rows.sort(pl.col("label").is_in(held["label"].implode()), maintain_order=True)
    return ordered[:-count], ordered[-count:]


def fit(train: pl.DataFrame, validation: pl.DataFrame, **options: Any) -> tuple[HftBert, Stopwatch]:
    with tempfile.TemporaryDirectory() as name, Stopwatch() as watch:
        context = Context(Path(name), Path(name), **options)
        model = HftBert.fit(Dataset(train, validation, train.clear()), HftBertSettings(), context)
    return model, watch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="mwpd2020")
    parser.add_argument("--rows", type=int, default=3300, help="old and new together")
    options = parser.parse_args()
    rows = SETS[options.set].train_rows().sample(options.rows + VALIDATION_ROWS, seed=0, shuffle=True)
    # Each row is its own group here, so that exactly the new rows count as new.
    rows, test = rows.with_columns(group=pl.int_range(pl.len())), SETS[options.set].test_rows()
    validation, (old, new) = rows[:VALIDATION_ROWS], old_and_new(rows[VALIDATION_ROWS:])

    champion, _ = fit(old, validation)
    with tempfile.TemporaryDirectory() as name:
        champion.save(Path(name))
        champion = HftBert.load(Path(name))
    train = pl.concat([old, new])
    warm = fit(train, validation, parent=champion, parent_groups=frozenset(old["group"]))
    afresh = fit(train, validation)

    new_classes = set(new["label"]) - set(old["label"])
    of_new_class, baseline, records = test["label"].is_in(new_classes).to_numpy(), hits(afresh[0], test), []
    print(f"{len(old)} old rows and {len(new)} new.")
    print(f"{len(new_classes)} new classes, with {of_new_class.sum()} test rows.")
    runs = {"Do nothing": (champion, Stopwatch()), "From the champion": warm, "From scratch": afresh}
    for name, (model, watch) in runs.items():
        right = hits(model, test)
        gaps = 100 * (right.astype(int) - baseline)
        records.append(
            {
                "Start": name,
                "fit_seconds": watch.seconds,
                "top1": float(right.mean()),
                "Against scratch, 95%": f"{gaps.mean():+.1f} ± {1.96 * gaps.std() / np.sqrt(len(gaps)):.1f}",
                "New classes": f"{right[of_new_class].mean():.1%}",
                "Other classes": f"{right[~of_new_class].mean():.1%}",
            }
        )
    report(records, f"hft-warm-{options.set}")


if __name__ == "__main__":
    main()
