"""The Capsule-BiGRU paper's tables, each row through `init`, `retrain` and `predict`.

python -m benchmarks.capsule_paper [--tables NAME ...] [--jobs N]

With several jobs, set OMP_NUM_THREADS so that they do not fight over the cores.
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from benchmarks.matching import MATCH
from benchmarks.sets import DATA, RESULTS, SETS
from benchmarks.tools import Record, Workspace, WorkspaceHere, report
from douane.components.data import split
from mlflow import MlflowClient, pyfunc
from tests.site import save

Model = tuple[str, Record]
"""A family and its settings."""


def _baseline(recurrent: str, siamese: bool = False) -> Model:
    parts = {"capsules": 0} if recurrent != "none" else {}
    return "capsule-bigru", {"recurrent": recurrent, "siamese": siamese, "attention": False, **parts}


TREES, OURS = "Similarity forest (`overlap`)", "Capsule-BiGRU"
MATCHERS: dict[str, Model] = {
    **{name: _baseline(name.lower()) for name in ("LSTM", "BiLSTM", "GRU", "BiGRU")},
    "Capsule": _baseline("none"),
    "Siamese BiGRU": _baseline("bigru", siamese=True),
    "Siamese capsule": _baseline("none", siamese=True),
    OURS: ("capsule-bigru", {}),
    "without attention": ("capsule-bigru", {"attention": False}),
    "with the flattened matrix": ("capsule-bigru", {"similarity": "flat"}),
    **{f"routing rounds: {rounds}": ("capsule-bigru", {"routing_rounds": rounds}) for rounds in (1, 2, 4, 5)},
    TREES: ("overlap", {}),
}
CLASSIFIERS: dict[str, Model] = {
    "TextCNN": ("g-caps", {"recurrent": "none", "capsules": 0}),
    "G-Caps": ("g-caps", {}),
    "G-Caps without capsules": ("g-caps", {"capsules": 0}),
    "G-Caps without the GRU": ("g-caps", {"recurrent": "none"}),
    "TextSGN": ("text-sgn", {}),
    "TextSGN without edge updates": ("text-sgn", {"edges": "fixed"}),
    "TextSGN without the graph": ("text-sgn", {"blocks": 0}),
    "CNN-BiGRU-CRF": ("cnn-bigru-crf", {}),
    "CNN-BiGRU": ("cnn-bigru-crf", {"crf": False}),
    "BiGRU-CRF": ("cnn-bigru-crf", {"convolutions": False}),
    "CRF": ("cnn-bigru-crf", {"convolutions": False, "recurrent": "none"}),
    "`linear`": ("linear", {}),
}
CURVES = ("TextCNN", "G-Caps", "TextSGN", "CNN-BiGRU-CRF")
REVIEWS_OF_A_SENTIMENT = 1000


@dataclass(frozen=True)
class Table:
    train: pl.DataFrame
    test: pl.DataFrame
    models: dict[str, Model]
    options: list[str] = field(default_factory=lambda: MATCH)
    """`test["label"]` is the answer that `predict` should give."""


def pairs(name: str, models: dict[str, Model] = MATCHERS, rows: int | None = None) -> Table:
    train, test = (
        pl.read_csv(next((DATA / name).glob(f"{part}.csv*")), infer_schema=False)
        for part in ("train", "test")
    )
    return Table(train.sample(rows, seed=0) if rows else train, test, models)


def reviews() -> Table:
    """As many negative, neutral (3 stars) and positive reviews. A fifth of the products are the test."""
    rows = (
        pl.read_csv(DATA / "icecream" / "reviews.csv.gz")
        .drop_nulls("text")
        .unique("text", keep="first", maintain_order=True)
    )
    sentiment = (pl.col("stars") - 3).sign().replace_strict({-1: "negative", 0: "neutral", 1: "positive"})
    rows = rows.select("product_id", "text", label=sentiment).sample(fraction=1, shuffle=True, seed=0)
    rows = rows.filter(pl.int_range(pl.len()).over("label") < REVIEWS_OF_A_SENTIMENT)
    tested = split.hashed(rows["product_id"]) % 5 == 0
    return Table(
        rows.filter(~tested), rows.filter(tested), CLASSIFIERS, ["--text", "text", "--label", "label"]
    )


def offers() -> Table:
    labelled = SETS["mwpd2020"]
    train, test = (rows.select("text", "label") for rows in (labelled.train_rows(), labelled.test_rows()))
    return Table(train, test, CLASSIFIERS, ["--text", "text", "--label", "label"])


TABLES = {
    "qqp": partial(pairs, "qqp"),
    "mrpc": partial(pairs, "mrpc"),
    **{
        f"qqp-{rows}": partial(pairs, "qqp", {name: MATCHERS[name] for name in (OURS, TREES)}, rows)
        for rows in (2000, 4000, 8000)
    },
    "icecream": reviews,
    "mwpd2020": offers,
}


def measure(home: str, table: Table, name: str) -> tuple[Record, list[tuple[int, float]]]:
    """A row of the table, and the validation accuracy as training went on."""
    family, settings = table.models[name]
    folder = Path(tempfile.mkdtemp(dir=home))
    train, test = save(table.train, folder / "train.csv"), save(table.test, folder / "test.csv")
    workspace = WorkspaceHere(folder / "workspace", ["--from", str(train), *table.options])
    workspace.set_models({"model": {"families": [family], "settings": {family: settings}}})
    [outcome] = workspace.run("retrain")
    if outcome["decision"] == "held":
        workspace.run("approve", "model", "--reason", "Every model of the table is scored.")
    evidence = workspace.folder / "models" / "model" / "1" / "evidence" / "leaderboard.json"
    if outcome["decision"] == "rejected":
        # It is no champion, but MLflow has every version.
        [packaged] = workspace.folder.glob("mlruns/model/*/artifacts/model")
        said = pl.from_pandas(pyfunc.load_model(packaged).predict(table.test.to_pandas()))["predicted"]
    else:
        said = workspace.predict(test)["predicted"]
    truth = table.test["label"]
    record: Record = {"Model": name, "Gate": outcome["decision"], "top1": (said == truth).mean()}
    if table.options == MATCH:
        found = ((said == "1") & (truth == "1")).sum()
        record["F1"] = f"{2 * found / ((said == '1').sum() + (truth == '1').sum()):.1%}"
    record["fit_seconds"] = json.loads(evidence.read_bytes())["results"][0]["fit_seconds"]
    print(record, file=sys.stderr)
    return record, _curve(workspace)


def _curve(workspace: Workspace) -> list[tuple[int, float]]:
    client = MlflowClient(f"sqlite:///{workspace.folder / 'mlflow.db'}")
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    histories = (client.get_metric_history(run.info.run_id, "validation_accuracy") for run in runs)
    return sorted((point.step, point.value) for point in max(histories, key=len))


def draw(curves: dict[str, dict[str, list[tuple[int, float]]]]) -> None:
    figure = Figure(figsize=(4.5 * len(curves), 3.2), layout="constrained")
    for axes, (table, lines) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
    ):
        for name, points in lines.items():
            axes.plot(
                [5 * (step + 1) for step, _ in points], [100 * score for _, score in points], ".-", label=name
            )
        axes.set(title=table, xlabel="Training done, %", ylabel="Validation accuracy, %")
        axes.legend(frameon=False)
    figure.savefig(RESULTS / "convergence.png", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument(
        "--jobs", type=int, default=1, help="models trained at once, which spoils their times"
    )
    options = parser.parse_args()
    tables, curves = {name: TABLES[name]() for name in options.tables}, {}
    with (
        tempfile.TemporaryDirectory() as home,
        ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool,
    ):
        running = {
            name: pool.map(partial(measure, home, table), table.models) for name, table in tables.items()
        }
        for name, results in running.items():
            records, lines = zip(*results, strict=True)
            print(f"{name}: {len(tables[name].train):,} rows delivered, {len(tables[name].test):,} tested")
            report(list(records), f"capsule-paper-{name}")
            if tables[name].models is CLASSIFIERS:
                curves[name] = {
                    model: line for model, line in zip(CLASSIFIERS, lines, strict=True) if model in CURVES
                }
    if curves:
        draw(curves)


if __name__ == "__main__":
    main()
