"""A packaged model behind MLflow's pyfunc interface."""

from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
import polars as pl
from mlflow.pyfunc.model import PythonModel, PythonModelContext
from pydantic import TypeAdapter
from pydantic_core import to_json

from ..audit.records import Edition, Version
from ..data.tables import Table
from ..serving.answers import Answerer, inputs_of
from ..serving.model import Model

EDITIONS, EDITIONS_FILE = TypeAdapter(list[Edition]), "editions.json"


class PackagedModel(PythonModel):
    """Takes a data frame or a list of records, and returns the columns that `douane predict` adds."""

    def load_context(self, context: PythonModelContext) -> None:
        model = Model.load(Path(context.artifacts["model"]), context.model_config["sha256"])
        if (editions := Path(context.artifacts["model"]).parents[1] / EDITIONS_FILE).exists():
            model.editions = EDITIONS.validate_json(editions.read_bytes())
        self.answerer = Answerer(model, context.model_config["version"])

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None
    ) -> pd.DataFrame:
        given, inputs = _as_frame(model_input), self.answerer.model.manifest.inputs
        given = given.map(_spelled) if inputs.reviews else given
        cells = pl.from_pandas(given.rename(columns=str).convert_dtypes().astype("string")).cast(pl.String)
        # As in a file, photos are named from where the caller is, and cannot lie outside it.
        rows = inputs_of(Table.of(cells), inputs, [Path.cwd()])
        return self.answerer.answer(rows).to_pandas().set_index(given.index)


def _spelled(cell: Any) -> Any:
    """A list of reviews, as a file would hold it."""
    return to_json(list(cell)).decode() if pd.api.types.is_list_like(cell) else cell


def _as_frame(given: Any) -> pd.DataFrame:
    if isinstance(given, pl.DataFrame):
        return given.to_pandas()
    is_one_record = isinstance(given, dict) and all(map(pd.api.types.is_scalar, given.values()))
    return pd.DataFrame([given] if is_one_record else given)


def save_pyfunc(model: Path, version: Version, folder: Path) -> None:
    """As a model from code: no pickle, and no copy of douane, which is a pinned requirement instead."""
    mlflow.pyfunc.save_model(
        folder,
        python_model=str(Path(__file__).with_name("pyfunc_entry.py")),
        artifacts={"model": str(model)},
        model_config={"version": version.version, "sha256": version.model_sha256},
        pip_requirements=[f"douane=={installed('douane')}"],
    )
