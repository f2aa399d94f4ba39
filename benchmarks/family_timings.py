"""Each family's answers through each way in, beside its bare `predict`, on synthetic rows.

python -m benchmarks.family_timings [--families NAME ...] [--keep DIR]

The models get half a minute to train, and so the transformers may have fewer layers than usual.
"""

import argparse
import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import httpx
import polars as pl

from benchmarks import synthetic
from benchmarks.matching import MATCH
from benchmarks.serving import server
from benchmarks.timings import OPTIONS, Race
from benchmarks.tools import DOUANE, Record, WorkspaceHere, report
from douane.components.families import find_family
from douane.components.tasks import TASKS
from mlflow import pyfunc

CLASSIFIERS = [
    "linear",
    "wwv-forest",
    "hft-cnn",
    "hft-bert",
    "g-caps",
    "text-sgn",
    "cnn-bigru-crf",
    "ugc-fusion",
]
MATCHERS = ["overlap", "cross-encoder", "capsule-bigru"]
MANY = 2000


def rows_for(name: str, count: int, seed: int) -> pl.DataFrame:
    return (
        synthetic.pairs(count, seed=seed)
        if name in MATCHERS
        else synthetic.declarations(count, 20, seed=seed)
    )


def train(name: str, race: Race) -> None:
    first = race.file(rows_for(name, 1000, seed=0), "first.csv")
    workspace = WorkspaceHere(race.root, ["--from", str(first), *(MATCH if name in MATCHERS else OPTIONS)])
    workspace.set_models({"label": {"trials": 1}})
    workspace.run("retrain", "--family", name, "--budget", "30s")


def milliseconds(call: Callable[[], object], repeats: int) -> float:
    call()
    return 1000 * statistics.median(timeit.repeat(call, number=1, repeat=repeats))


def measure(name: str, race: Race) -> Record:
    rows = rows_for(name, MANY, seed=1).drop("label")
    file = race.file(rows, "rows.csv")
    race.run("", ["predict", file, "--out", race.folder / "out.csv"], race.answer(file))
    record = {"Family": name, "`predict`, s": "{seconds:.1f} ({floor:.1f})".format(**race.records[-1])}

    family = find_family(name).load(race.root / "models/label/1/model/family")
    packaged = pyfunc.load_model(next(race.root.glob("mlruns/label/*/artifacts/model")))
    text = TASKS[family.tasks[0]].text([pl.col(column) for column in rows.columns if column != "id"])
    with (
        server(DOUANE, "-C", race.root, "serve") as port,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        for count, repeats in ((1, 51), (MANY, 3)):
            some = rows.head(count)
            texts, frame, body = some.select(text=text), some.to_pandas(), {"rows": some.to_dicts()}
            ways = {
                "bare": lambda texts=texts: family.predict(texts),
                "pyfunc": lambda frame=frame: packaged.predict(frame),
                "HTTP": lambda body=body: client.post(
                    f"http://127.0.0.1:{port}/v1/predict", json=body
                ).raise_for_status(),
            }
            times = (milliseconds(way, repeats) for way in ways.values())
            record[f"{count:,} at once, ms: {', '.join(ways)}"] = " / ".join(
                f"{time:,.{int(count == 1)}f}" for time in times
            )
    return record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--families", nargs="+", choices=CLASSIFIERS + MATCHERS, default=CLASSIFIERS + MATCHERS
    )
    parser.add_argument("--keep", type=Path, help="leave the workspaces in this folder, or use those there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        races = {
            name: Race((options.keep or Path(temporary)).resolve() / name, name) for name in options.families
        }
        for name, race in races.items():
            if not race.root.exists():
                train(name, race)
        report([measure(name, race) for name, race in races.items()], "family-timings")


if __name__ == "__main__":
    main()
