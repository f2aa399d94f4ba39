"""The least that a job costs with the same libraries and none of douane's records or checks.

python -m benchmarks.floors DIR STEP[:ARGUMENT]...

The steps run in order, in this one process, and keep their stores in DIR.
"""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from douane.components.program import run_program

TASKS = 11
"""In a retrain's flow."""


def start() -> None:
    import typer  # noqa: F401
    from pydantic import BaseModel

    class Settings(BaseModel):
        name: str


def prefect() -> None:
    """On the API that the environment names, or else on one in a thread, as douane's is."""
    from douane.components.workspace import Workspace
    from douane.flows.engine import connect

    Path("douane.toml").touch()
    connect(Workspace(Path()))
    from prefect import flow, task

    step = task(lambda: None)
    flow(lambda: [step() for _ in range(TASKS)])()


def registry() -> Any:
    from mlflow import MlflowClient

    client = MlflowClient("sqlite:///mlflow.db", "sqlite:///mlflow.db")
    client.search_registered_models()
    return client


def mlflow() -> None:
    client = registry()
    run = client.create_run("0").info
    client.log_metric(run.run_id, "accuracy", 1)
    client.create_registered_model(run.run_id)
    client.create_model_version(run.run_id, run.artifact_uri, run.run_id)


def optuna() -> None:
    import optuna

    optuna.create_study(storage=f"sqlite:///{os.getpid()}.db").optimize(lambda trial: 1, n_trials=1)


def expectations() -> None:
    import great_expectations as gx
    import pandas as pd

    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("file").add_dataframe_asset("rows")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch(
        {"dataframe": pd.DataFrame({"a": [1]})}
    )
    batch.validate(gx.expectations.ExpectColumnValuesToBeUnique(column="a"))


def dvc(file: str = __file__) -> None:
    os.environ["DVC_SITE_CACHE_DIR"] = str(Path("dvc-state").resolve())
    from dvc.repo import Repo

    (copy := Path(f"{os.getpid()}.batch").resolve()).write_bytes(Path(file).read_bytes())
    (Repo() if Path(".dvc").exists() else Repo.init(no_scm=True)).add(str(copy))


def push(workspace: str) -> None:
    os.environ["DVC_SITE_CACHE_DIR"] = str(Path("dvc-state").resolve())
    from dvc.repo import Repo

    Repo(workspace, config={"remote": {"floor": {"url": str(Path("remote").resolve())}}}).push(remote="floor")


def pull(workspace: str) -> None:
    """What `push` sent, into a folder that has only the pointers."""
    from dvc.repo import Repo

    os.environ["DVC_SITE_CACHE_DIR"], remote = str(Path("dvc-state").resolve()), Path("remote").resolve()
    for pointer in [*Path(workspace).glob("data/*.dvc"), *Path(workspace).glob("models/*/*.dvc")]:
        (copy := "pulled" / pointer.relative_to(workspace)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(pointer.read_bytes())
    os.chdir("pulled")
    Repo.init(no_scm=True).close()
    Repo(config={"remote": {"floor": {"url": str(remote)}}}).pull(remote="floor")
    os.chdir("..")


def digest(folder: str) -> None:
    for file in filter(Path.is_file, [Path(folder), *Path(folder).rglob("*")]):
        hashlib.sha256(file.read_bytes())


def ledger(file: str) -> None:
    for line in Path(file).read_bytes().splitlines():
        hashlib.sha256(json.dumps(json.loads(line), sort_keys=True).encode())


def read(files: str) -> Any:
    import polars as pl

    return pl.read_parquet(files) if files.endswith(".parquet") else pl.read_csv(files, infer_schema=False)


def rewrite(file: str) -> None:
    read(file).tail(-1).write_csv("rewritten.csv")
    store(str(Path("rewritten.csv").resolve()))


def store(file: str) -> None:
    digest(file)
    read(file).write_parquet("rows.parquet")
    dvc(file)


def fit(file: str) -> None:
    import polars as pl

    from douane.components.families import Context, Dataset, find_family

    rows = read(file).select("text", "label", path=pl.concat_list("label"), group=pl.col("text").hash())
    linear = find_family("linear")
    linear.fit(Dataset(rows, rows.clear(), rows.clear()), linear.Settings(), Context(Path(), Path()))


def _ready(model: str, file: str) -> tuple[Any, Any, Any]:
    import polars as pl

    from douane.components.families import find_family

    name = json.loads(Path(model, "model.json").read_bytes())["family"]
    family, rows = find_family(name).load(Path(model, "family")), read(file)
    texts = rows.select(text="text" if "text" in rows else pl.concat_str("left", "right", separator="\t"))
    return family, rows, texts


def answer(model: str, file: str) -> None:
    import polars as pl

    family, rows, texts = _ready(model, file)
    ranking, classes = family.predict(texts), pl.Series(family.classes)
    guesses = {f"guess {rank}": classes[best] for rank, best in enumerate(ranking.classes.T[:3])}
    rows.with_columns(**guesses, confidence=ranking.probabilities[:, 0]).write_csv("answers.csv")


def embed(model: str, file: str) -> None:
    family, rows, texts = _ready(model, file)
    rows.with_columns(vector=family.embed(texts)).write_parquet("vectors.parquet")


def ocr(*pictures: str) -> None:
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})
    for picture in pictures:
        engine(picture)


def main() -> None:
    Path(sys.argv[1]).mkdir(exist_ok=True)
    os.chdir(sys.argv[1])
    for name, *arguments in (step.split(":") for step in ["start", *sys.argv[2:]]):
        globals()[name](*arguments)


if __name__ == "__main__":
    run_program(main)
