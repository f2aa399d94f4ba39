"""How long an auditor waits in a workspace with a long history, and what the prediction log costs.

python -m benchmarks.audit [--keep DIR]

The first batch and version are real. The others are synthetic: small batches, and copies of that version
that each start from the one before.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from douane.components.audit.predictions import KEPT, PredictionLog
from douane.components.audit.records import Batch
from douane.components.audit.seals import seal
from douane.components.data.stored import typed_rows
from douane.components.files import hash_file, hash_folder
from douane.components.workspace import Workspace
from tests.site import Site, declarations

BATCHES, VERSIONS, ROWS_A_BATCH, REPEATS = 1000, 500, 200, 3
LOGGED_ROWS = 1_000_000
DOUANE = Path(sys.executable).with_name("douane")


def add_batch(workspace: Workspace, first: Batch, number: int) -> Batch:
    """The first batch's goods under new ids."""
    draft = workspace.state / "draft"
    shutil.copytree(workspace.reading_folder(first), draft / "reading")
    rows = typed_rows(workspace, first).head(ROWS_A_BATCH)
    rows = rows.with_columns(pl.col("id").str.replace("D0", f"D{number}"))
    rows.write_parquet(draft / "reading" / "rows.parquet")
    (draft / "original").mkdir()
    rows.select("id", text="text:text", code="code:code").write_csv(draft / "original" / f"{number}.csv")
    sha256 = hash_file(draft / "original" / f"{number}.csv")
    fields = {"batch": sha256[:12], "file": f"{number}.csv", "sha256": sha256, "rows": rows.height}
    batch = first.model_copy(update=fields | {"reading_sha256": hash_folder(draft / "reading")})
    (draft / "reading").rename(draft / batch.reading_sha256[:12])
    draft.rename(workspace.batch_folder(batch.batch))
    return batch


def build(root: Path) -> None:
    site = Site(root)
    site.init(declarations(2000))
    site.retrain()
    workspace = site.workspace
    history, ledger = workspace.history(), workspace.ledger
    [first], version = history.batches.values(), history.champion("code")
    screening = history.models["code"].screenings[first.batch]
    for number in range(1, BATCHES):
        batch = add_batch(workspace, first, number)
        ledger.append(batch)
        ledger.append(screening.model_copy(update={"batch": batch.batch}))
        if (1 + number) * VERSIONS // BATCHES > version.version:
            later = {"version": version.version + 1, "parent": version.version, "as_of": len(ledger.read())}
            version = version.model_copy(update=later)
            workspace.version_folder("code", version.version).symlink_to("1")
            ledger.append(version)


def log_answers(workspace: Workspace) -> str:
    """Returns the id of the last."""
    log = PredictionLog(workspace)
    ids = pl.select(pl.format("D1-{}", pl.int_range(LOGGED_ROWS).reverse())).to_series()
    answers = ids.to_frame().select(
        **{name: pl.lit("020329") for name in KEPT}
        | {"confidence": pl.int_range(pl.len()) % 10_000 / 10_000},
        model_version=pl.lit(VERSIONS),
    )
    started = time.perf_counter()
    for row in range(1000):
        log.record("code", answers[row : row + 1], ids[row : row + 1])
    print(f"| Logging one answer, synced | {time.perf_counter() - started:.2f} ms |")
    started = time.perf_counter()
    for start in range(0, LOGGED_ROWS, 50_000):
        logged = log.record("code", answers.slice(start, 50_000), ids.slice(start, 50_000))
    print(f"| Logging {LOGGED_ROWS:,} answers | {time.perf_counter() - started:.2f} s |")
    return str(logged[-1])


def measure(root: Path) -> None:
    workspace = Workspace(root)
    history = workspace.history()
    print(f"{len(history.batches):,} batches and {len(history.versions):,} versions\n")
    print("| | Time |\n| --- | --- |")
    prediction = log_answers(workspace)
    seal(workspace)
    questions = {
        "the champion": ["code"],
        "the champion, as JSON and drawn": ["code", "--json", "--graph", str(workspace.state / "graph.svg")],
        "the champion on a date": [f"code@{history.entries[-1].at.date()}"],
        "a prediction": [prediction],
        "a declaration": ["D1-0"],
    }
    for name, arguments in questions.items():
        seconds = []
        for _ in range(REPEATS):
            started = time.perf_counter()
            subprocess.run(
                [DOUANE, "-C", root, "audit", "lineage", *arguments], check=True, capture_output=True
            )
            seconds.append(time.perf_counter() - started)
        print(f"| Lineage of {name} | {statistics.median(seconds):.2f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Build the workspace here, or reuse it.")
    kept = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as scratch:
        root = kept or Path(scratch) / "workspace"
        if not root.exists():
            build(root)
        measure(root)


if __name__ == "__main__":
    main()
