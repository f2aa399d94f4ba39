"""Each command from a cold process, beside its floor, on small and large synthetic inputs.

python -m benchmarks.timings [--only CASE ...] [--keep DIR]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.synthetic import declarations
from benchmarks.tools import Record, Stopwatch, Workspace, report
from douane.components.data.hs import hs_descriptions
from tests.site import save

OPTIONS = ["--text", "text", "--label", "label", "--id", "id"]
SMALL_BATCH = 200


class Race:
    """A workspace, and the stores of its floors."""

    def __init__(self, folder: Path, title: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.title, self.workspace = folder, title, Workspace(folder / "workspace")
        self.root, self.records = self.workspace.folder, list[Record]()
        self.ledger = f"ledger:{self.root / 'ledger.jsonl'}"

    def file(self, rows: pl.DataFrame, name: str) -> Path:
        return save(rows, self.folder / name)

    def floor(self, *steps: str, environment: dict[str, str] | None = None) -> float:
        command = [sys.executable, "-m", "benchmarks.floors", self.folder / "floors", *steps]
        with Stopwatch() as watch:
            ended = subprocess.run(command, capture_output=True, text=True, env=environment)
        if ended.returncode:
            raise RuntimeError(ended.stderr)
        return watch.seconds

    def run(self, title: str, arguments: list[str | Path], *floor: str) -> None:
        self.workspace.run(*arguments)
        seconds, least = self.workspace.seconds, self.floor(*floor)
        figures = {"seconds": seconds, "floor": least, "ratio": seconds / least}
        memory = {"peak_megabytes": self.workspace.peak_megabytes}
        self.records.append({"Input": self.title, "Command": title, **figures, **memory})

    def init(self, first: Path) -> None:
        self.run("`init`", ["init", self.root, "--from", first, *OPTIONS], f"read:{first}")
        self.workspace.set_models({"label": {"trials": 1}})

    def retrain(self, title: str, rows: Path, *more: str) -> None:
        """With one trial, a retrain fits twice."""
        self.run(title, ["retrain"], "prefect", "optuna", *[f"fit:{rows}"] * 2, "dvc", "mlflow", *more)

    def answer(self, file: Path) -> str:
        return f"answer:{self.champion('label')}:{file}"

    def champion(self, name: str) -> Path:
        """The folder of a model's latest version, which is approved if it was held."""
        [status] = (model for model in self.workspace.run("status")["models"] if model["model"] == name)
        for held in status["held"][:1]:
            self.workspace.run("approve", name, "--reason", held["reason"])
            status["champion"] = held["version"]
        return self.root / f"models/{name}/{status['champion']}/model"

    def back_up_and_erase(self, row: str, *reading: str) -> None:
        """`reading` is the floor of finding the row, and of rewriting its file."""
        remote, again = self.folder / "remote", self.folder / "recovered"
        self.run(
            "`audit erase`", ["audit", "erase", row, "--yes", "--reason", "To time it."], *reading, "registry"
        )
        with (self.root / "douane.toml").open("a") as settings:
            settings.write(f'\n[operations]\nremote = "{remote}"\n')
        self.run("`backup`, the first", ["backup"], self.ledger, f"push:{self.root}")
        self.run(
            "`recover`", ["recover", remote, "-C", again], f"pull:{self.root}", "digest:pulled", "mlflow"
        )


def libraries(folder: Path) -> list[Record]:
    race, steps = Race(folder, ""), ["prefect", "mlflow", "expectations", "dvc", "optuna"]
    race.floor(*steps)  # Their stores are made.
    return [{"Empty run": step, "seconds": race.floor(step)} for step in ["start", *steps]]


def main_job(title: str, shape: dict[str, int], folder: Path) -> list[Record]:
    race, out = Race(folder, title), folder / "out.csv"
    first, new = (race.file(declarations(**shape, seed=seed), f"{seed}.csv") for seed in (0, 1))
    race.init(first)
    race.run("`ingest`", ["ingest", race.root / "inbox" / first.name], "expectations", f"store:{first}")
    race.retrain("`retrain`, the first", first)
    answer = race.answer(new)
    race.run("`predict`", ["predict", new, "--out", out], answer)
    race.run("`evaluate`", ["evaluate", new], answer, f"read:{race.root}/data/*/*/rows.parquet")
    race.run("`review`", ["review", new, "--out", out], answer, f"read:{race.root}/data/*/*/rows.parquet")
    small = race.file(declarations(**shape | {"rows": SMALL_BATCH}, seed=2), "small.csv")
    race.run("`ingest` of 200 more", ["ingest", small], "expectations", f"store:{small}")
    return race.records


def history(title: str, batches: int, folder: Path) -> list[Record]:
    race, rows = Race(folder, title), declarations(SMALL_BATCH * batches + 2000, classes=20)
    parts = [rows.head(2000), *rows.tail(-2000).iter_slices(SMALL_BATCH)]
    first, *later, last = (race.file(part, f"{number}.csv") for number, part in enumerate(parts))
    if not race.root.exists():
        race.init(first)
        race.workspace.run("ingest", race.root / "inbox" / first.name, *later)
        race.workspace.run("retrain")
    race.floor("prefect", "mlflow", "dvc")
    race.records.clear()

    ledger, typed, everything = (
        race.ledger,
        f"read:{race.root}/data/*/*/rows.parquet",
        race.file(rows, "all.csv"),
    )
    stored = [f"digest:{race.root / name}" for name in ("data", "models")]
    race.run("`ingest` of 200 more", ["ingest", last], ledger, "expectations", f"store:{last}")
    race.retrain("`retrain`", everything, ledger, typed)
    race.run("`retrain`, nothing new", ["retrain"], ledger, "registry")
    race.run("`predict` of 200", ["predict", last, "--out", folder / "out.csv"], ledger, race.answer(last))
    race.run("`status`", ["status"], ledger)
    race.run("`audit lineage` of a model", ["audit", "lineage", "label"], ledger)
    race.run("`audit lineage` of a row", ["audit", "lineage", rows["id"][0]], ledger, typed, stored[0])
    race.run("`audit verify`", ["audit", "verify"], ledger, *stored, "registry")
    bundle = folder / "out.zip"
    race.run("`audit export`", ["audit", "export", "label", "--out", bundle], ledger, f"digest:{bundle}")
    race.run("`audit verify` of that bundle", ["audit", "verify", bundle], ledger, f"digest:{bundle}")
    race.run(
        "`audit reproduce`", ["audit", "reproduce", "label@2"], ledger, typed, *[f"fit:{everything}"] * 2
    )
    race.run("`audit recall`, its preview", ["audit", "recall", last.name], ledger)
    race.run("`rollback`", ["rollback", "label", "--reason", "To time it."], ledger, "dvc", "mlflow")
    race.back_up_and_erase(rows["id"][0], ledger, f"read:{race.root}/data/*/original/*", f"rewrite:{first}")
    return race.records


def tariff(title: str, rows: int, folder: Path) -> list[Record]:
    """Of a hundred HS codes, ten are renumbered."""
    race, codes = Race(folder, title), [code for code in hs_descriptions() if len(code) == 6][:100]
    code = pl.col("label").str.strip_prefix("class ").cast(int).replace_strict(range(100), codes)
    first = race.file(declarations(rows).with_columns(code), "first.csv")
    table = race.file(pl.DataFrame({"old": codes[:10], "new": [f"0199{n}1" for n in range(10)]}), "table.csv")
    race.workspace.run("init", race.root, "--from", first, *OPTIONS, "--taxonomy", "hs")
    race.workspace.set_models({"label": {"trials": 1}})
    race.workspace.run("retrain")
    race.floor("mlflow", "dvc")
    change = ["--old", "old", "--new", "new", "--starts", "2040-01-01", "--yes", "--reason", "To time it."]
    typed = f"read:{race.root}/data/*/*/rows.parquet"
    race.run("`edition`", ["edition", table, *change], typed, "dvc", "registry")
    race.back_up_and_erase("D0-0", f"rewrite:{first}")
    return race.records


def documents(folder: Path) -> list[Record]:
    """Scans of a synthetic form. The floor reads each whole page with RapidOCR, and finds no fields."""
    from tests.documents.forms import ENTRIES, form, scan

    race = Race(folder, "scans")
    race.workspace.folder = Path()
    filled, template = form(folder / "filled.pdf", ENTRIES), folder / "templates" / "permit.toml"
    race.workspace.run("template", "draft", form(folder / "blank.pdf"), "--out", template)
    scans = [folder / f"{number}.jpg" for number in range(20)]
    for number, file in enumerate(scans):
        scan(filled, angle=number / 5).save(file)
    for some in (scans[:1], scans):
        arguments = ["read", *some, "--templates", template.parent, "--out", folder / "out.csv"]
        race.run(f"`read` of {len(some)}", arguments, ":".join(["ocr", *map(str, some)]))
    return race.records


SHAPES = {
    "200 rows": {"rows": 200, "classes": 3, "words": 5},
    "2 million rows": {"rows": 2_000_000},
    "10,000 classes": {"rows": 50_000, "classes": 10_000},
    "500 words": {"rows": 10_000, "words": 500},
}
CASES: dict[str, Callable[[Path], list[Record]]] = {
    "libraries": libraries,
    **{title: partial(main_job, title, shape) for title, shape in SHAPES.items()},
    "1,000 batches": partial(history, "1,000 batches", 999),
    "2,000 coded rows": partial(tariff, "2,000 coded rows", 2000),
    "500,000 coded rows": partial(tariff, "500,000 coded rows", 500_000),
    "documents": documents,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--keep", type=Path, help="leave the workspaces in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for title in options.only:
            name = title.replace(",", "").replace(" ", "-")
            report(CASES[title]((options.keep or Path(temporary)).resolve() / name), f"timings-{name}")


if __name__ == "__main__":
    main()
