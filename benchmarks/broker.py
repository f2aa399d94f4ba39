"""A simulated year at a broker, from kcs-rulings: daily cumulative exports, reviews, and a new edition.

python -m benchmarks.broker [--days 250] [--seed 0] [--keep DIR]

The commands run in this process, which spares a thousand start-ups. Retrains are unattended ones.
"""

import argparse
import contextlib
import io
import tempfile
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.broker_world import World
from benchmarks.tools import Stopwatch, WorkspaceHere, report
from douane.components.evaluation.service import WINDOW
from douane.components.serving import review
from douane.components.workspace import Workspace as Store
from douane.flows.runs import sole_run
from tests.site import save

UNSURE, SAMPLE = 10, 8
"""What the officer gets through in a day."""
NEW_ROWS = 30
"""An unattended retrain waits for this many."""


class Broker:
    def __init__(self, folder: Path, world: World, seed: int) -> None:
        self.folder, self.root, self.world, self.seed = folder, folder / "workspace", world, seed
        workspace = WorkspaceHere(self.root)
        self.run = workspace.run
        tariff = self.file(world.tariff(), "tariff.csv")
        options = "--text", "text", "--label", "code", "--taxonomy", tariff, "--id", "id", "--date", "date"
        self.run("init", self.root, "--from", self.file(world.archive(), "archive.csv"), *options)
        workspace.set_models({"code": {"trials": 1, "retrain": {"min_new_rows": NEW_ROWS}}})
        self.run("retrain")
        self.filed = pl.DataFrame()
        self.answers: list[pl.DataFrame] = []
        self.corrected: dict[int, int] = {}
        """The day on which an officer first corrected some goods, in the present edition."""

    def file(self, rows: pl.DataFrame, name: str) -> Path:
        return save(rows, self.folder / name)

    def work(self, day: int) -> dict[str, Any]:
        world, declared = self.world, self.world.declarations(day)
        asked = self.file(declared.select("id", "date", "text"), "asked.csv")
        self.run("predict", asked, "--out", self.folder / "answers.csv")
        answers = pl.read_csv(self.folder / "answers.csv", infer_schema=False).hstack(
            declared.select("goods", "truth")
        )
        filings = world.filings(answers)
        self.answers.append(answers.with_columns(day=day, filed=filings["code"]))
        self.filed = pl.concat([world.amended(self.filed), filings]) if day else filings

        with contextlib.redirect_stderr(io.StringIO()):
            review.write_workbook(
                Store(self.root), "code", asked, self.folder / "review.csv", UNSURE, SAMPLE, self.seed + day
            )
        sheet = pl.read_csv(self.folder / "review.csv", infer_schema=False)
        known = sheet.select("id").join(declared, on="id", maintain_order="left")
        for goods in known.filter(known["truth"] != sheet["code"])["goods"]:
            self.corrected.setdefault(goods, day)
        checked = sheet.with_columns(code=known["truth"], checked=pl.lit("x"))

        files = [
            self.file(self.filed.select("id", "date", "text", "code"), f"export-{day}.csv"),
            self.file(checked, f"review-{day}.csv"),
        ]
        delivered = sum(file.stat().st_size for file in files) / 1e6
        with Stopwatch() as watch:
            self.run("ingest", *files)
        for file in files:
            file.unlink()
        with contextlib.redirect_stderr(io.StringIO()), sole_run(Store(self.root)):
            from douane.flows.retrain import retrain  # Prefect reads its address as it is imported.

            [outcome] = retrain(str(self.root), unattended=True)
        [model] = self.run("status")["models"]
        if model["held"]:
            # Nothing is ever wrong here, so the person approves.
            what = [] if "version" in model["held"][0] else ["--all"]
            self.run("approve", "code", *what, "--reason", "Checked.")
        return {
            "day": day,
            "decision": outcome.decision,
            "reason": outcome.reason,
            "asked": bool(model["held"]),
            "champion": Store(self.root).history().champion("code").version,
            "delivered": delivered,
            "ingest_seconds": watch.seconds,
            "data_megabytes": megabytes(self.root / "data"),
            "megabytes": megabytes(self.root) if day % 25 == 24 else None,
            **{key: model["in_service"].get(key) for key in ("precision", "low", "high")},
        }

    def adopt(self, starts: date) -> None:
        table = self.file(self.world.change_edition(), "correlation.csv")
        self.run(
            "edition", table, "--old", "old", "--new", "new", "--starts", starts, "--yes", "--reason", "Law."
        )
        self.corrected = {
            goods: day for goods, day in self.corrected.items() if not self.world.is_split(goods)
        }


def megabytes(folder: Path) -> float:
    """A file with several names counts once."""
    return sum({(file := path.stat()).st_ino: file.st_size for path in folder.rglob("*")}.values()) / 1e6


def findings(broker: Broker, days: pl.DataFrame, change: int) -> dict[str, str]:
    answers = pl.concat(broker.answers).with_columns(right=pl.col("predicted") == pl.col("truth"))
    accepted = answers.filter(status="accepted")
    # The estimate is of the days that its latest checks come from.
    spans = [
        accepted.filter(pl.col("day").is_between(day - WINDOW // SAMPLE + 1, day)) for day in days["day"]
    ]
    truth = pl.Series([span["right"].mean() for span in spans])
    believed = pl.Series([(span["predicted"] == span["filed"]).mean() for span in spans])
    promotions = days.filter(pl.col("champion") != pl.col("champion").shift(fill_value=1))["day"].to_numpy()
    since = pl.col("goods").replace_strict(broker.corrected, default=None, return_dtype=pl.Int64)
    learned = answers.with_columns(since=since).drop_nulls("since")
    learned = learned.filter(
        np.searchsorted(promotions, learned["since"]) < np.searchsorted(promotions, learned["day"])
    )
    expired = accepted.filter(pl.col("day") >= change, pl.col("predicted").is_in(broker.world.expired))
    return {
        "Days with the truth in the interval": f"{truth.is_between(days['low'], days['high']).mean():.1%}",
        "True precision of accepted answers": f"{accepted['right'].mean():.1%}",
        "Mean error of the estimate, points": f"{100 * (days['precision'] - truth).abs().mean():.1f}",
        "Mean error if echoes were believed, points": f"{100 * (believed - truth).mean():+.1f}",
        "Answers accepted": f"{accepted.height / answers.height:.1%}",
        "Corrected goods right after a promotion": f"{learned['right'].sum():,} of {learned.height:,}",
        "Expired codes accepted": str(expired.height),
        "Days on which a person was asked": str(days["asked"].sum()),
        "Promotions, and rejections": f"{len(promotions)}, {(days['decision'] == 'rejected').sum()}",
        "Most days without a new champion": str(np.diff([-1, *promotions, len(days) - 1]).max()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=250)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="leave the workspace and each day's record in this folder")
    options = parser.parse_args()
    change, first = options.days // 2, date.today() - timedelta(options.days + 1)
    with tempfile.TemporaryDirectory() as temporary:
        broker, records = (
            Broker(options.keep or Path(temporary), World(first, options.seed), options.seed),
            [],
        )
        for day in range(options.days):
            if day == change:
                broker.adopt(first + timedelta(day))
            records.append(broker.work(day))
            (days := pl.DataFrame(records, infer_schema_length=None)).write_csv(broker.folder / "days.csv")
    report(
        [{"Finding": name, "Figure": figure} for name, figure in findings(broker, days, change).items()],
        "broker",
    )
    costs = days.select(
        Day=pl.col("day") + 1,
        **{
            "Delivered so far, MB": pl.col("delivered").cum_sum().round(1),
            "Batches, MB": pl.col("data_megabytes").round(1),
            "Workspace, MB": pl.col("megabytes").cast(float).round(),
            "Delivered that day, MB": pl.col("delivered").round(2),
            "Ingest, s": pl.col("ingest_seconds").rolling_median(5).round(2),
        },
    )
    report(costs.drop_nulls().to_dicts() or costs.tail(1).to_dicts(), "broker-costs")


if __name__ == "__main__":
    main()
