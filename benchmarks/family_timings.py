"""Each family through each way in, beside its bare `fit` and `predict`, on synthetic rows.

python -m benchmarks.family_timings [--families NAME ...] [--keep DIR]

The models get half a minute to train, and so the transformers may have fewer layers than usual.
"""

import argparse
import json
import statistics
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import httpx
import polars as pl

from benchmarks import synthetic
from benchmarks.matching import MATCH
from benchmarks.serving import server
from benchmarks.timings import OPTIONS, Race
from benchmarks.tools import DOUANE, Record, Stopwatch, report
from douane.components.families import find_family
from douane.components.families.ensemble.family import Card, Ensemble
from douane.components.families.ensemble.pooling import Pool
from douane.components.tasks import TASKS
from mlflow import pyfunc
from tests.site import Site
from tests.unattended import Up, own_environment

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
MEMBERS = ["linear", "wwv-forest", "hft-cnn"]
MANY, LARGE = 2000, 50_000
SLOW = {"hft-bert", "text-sgn", "cross-encoder"}
"""These are given a tenth of the large file."""


def rows_for(name: str, count: int, seed: int, words: int = 8) -> pl.DataFrame:
    if name in MATCHERS:
        return synthetic.pairs(count, words, seed)
    return synthetic.declarations(count, 200, words, seed)


def model_of(name: str) -> Record:
    return {"trials": 1, "families": [name]}


def train(names: list[str], race: Race) -> Iterator[Record]:
    """Under `douane up`, a run for each family. Its floor is an empty flow there, and the fits' own time."""
    first = race.file(rows_for(names[0], 2000, seed=0), "first.csv")
    race.workspace.run("init", race.root, "--from", first, *(MATCH if names[0] in MATCHERS else OPTIONS))
    race.workspace.run("ingest", race.root / "inbox" / first.name)
    Site(race.root).configure('# budget = "30m"', 'budget = "30s"')
    race.workspace.set_models({names[0]: model_of(names[0])})
    up = Up(Site(race.root), own_environment()).start()
    try:
        for done, name in enumerate(names):
            if done:
                race.workspace.set_models({name: model_of(name)})
            up.until(lambda done=done: up.log().count(" starts.") > done)
            with Stopwatch() as watch:
                up.until(lambda done=done: up.log().count(" is done.") > done)
            api = {
                "PREFECT_API_URL": f"{up.shown['prefect']}/api",
                "PREFECT_API_AUTH_STRING": ":".join(up.account),
            }
            steps = ["prefect", "optuna", "dvc", "mlflow"]
            empty = min(race.floor(*steps, environment=up.environment | api) for _ in range(1 if done else 2))
            results = json.loads((race.root / f"models/{name}/1/evidence/leaderboard.json").read_bytes())
            fits = sum(result["fit_seconds"] for result in results["results"])
            figures = {
                "seconds": watch.seconds,
                "floor": empty + fits,
                "ratio": watch.seconds / (empty + fits),
            }
            yield {"Family": name, **figures}
    finally:
        up.stop()


def milliseconds(call: Callable[[], object], repeats: int) -> float:
    call()
    return 1000 * statistics.median(timeit.repeat(call, number=1, repeat=repeats))


def commands(name: str, race: Race) -> Iterator[Record]:
    model, large = race.champion(name), LARGE // (10 if name in SLOW else 1)
    shapes = {"200 rows": (200, 5), "The large file": (large, 8), "200 rows of 500 words": (200, 500)}
    for command, floor in [("predict", "answer"), *[("embed", "embed")] * (name == "ugc-fusion")]:
        record = {"Family": name, "Command": f"`{command}`"}
        for title, (count, words) in shapes.items():
            file = race.file(rows_for(name, count, 1, words).drop("label"), "rows.csv")
            out = race.folder / ("out.csv" if command == "predict" else "out.parquet")
            race.run("", [command, file, "--model", name, "--out", out], f"{floor}:{model}:{file}")
            record[title] = "{seconds:.1f} ({floor:.1f})".format(**race.records[-1])
        yield record


def calls(name: str, race: Race) -> Record:
    rows, folder = rows_for(name, MANY, seed=1).drop("label"), race.champion(name)
    family = find_family(name).load(folder / "family")
    packaged = pyfunc.load_model(next(race.root.glob(f"mlruns/{name}/*/artifacts/model")))
    text = TASKS[family.tasks[0]].text([pl.col(column) for column in rows.columns if column != "id"])
    record = {"Family": name}
    with (
        server(DOUANE, "-C", race.root, "serve", "--model", name) as port,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        for count, repeats in ((1, 51), (MANY, 1 if name in SLOW else 3)):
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


def pooling(race: Race) -> Iterator[Record]:
    """These rows are too easy for an ensemble to win, so it is put together here."""
    members = {name: find_family(name).load(race.champion(name) / "family") for name in MEMBERS}
    ensemble = Ensemble(Card(pool=Pool(weights=dict.fromkeys(members, 0.5), other=0)), members)
    for count, repeats in ((1, 51), (LARGE, 1)):
        rows = rows_for("linear", count, seed=1).select("text")
        times = [
            milliseconds(partial(family.predict, rows), repeats) for family in (ensemble, *members.values())
        ]
        yield {"rows": count, "The ensemble, ms": round(times[0], 1), "Its members": round(sum(times[1:]), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--families", nargs="+", choices=CLASSIFIERS + MATCHERS, default=CLASSIFIERS + MATCHERS
    )
    parser.add_argument("--keep", type=Path, help="leave the workspaces in this folder, or use those there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        races, runs = {}, []
        for task, known in {"classify": CLASSIFIERS, "match": MATCHERS}.items():
            if names := [name for name in known if name in options.families]:
                race = Race((options.keep or Path(temporary)).resolve() / task, task)
                if not race.root.exists():
                    runs += train(names, race)
                    race.workspace.set_models({name: model_of(name) for name in names})
                races |= dict.fromkeys(names, race)
        if runs:
            report(runs, "family-runs")
        report([record for name, race in races.items() for record in commands(name, race)], "family-commands")
        report([calls(name, race) for name, race in races.items()], "family-calls")
        if races.keys() >= set(MEMBERS):
            report(list(pooling(races[MEMBERS[0]])), "family-pooling")


if __name__ == "__main__":
    main()
