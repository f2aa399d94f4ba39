"""A numbered version answering users' rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from ..audit.records import Version
from ..data.photos import locate
from ..data.tables import Table
from ..settings import Inputs
from ..tasks import TASKS
from ..workspace import Workspace
from .model import Model


def load_model(workspace: Workspace, version: Version) -> Model:
    return Model.load(
        workspace.version_folder(version.model, version.version) / "model", version.model_sha256
    )


def inputs_of(table: Table, inputs: Inputs, photos: Sequence[Path]) -> pl.DataFrame:
    """A table's rows as a model takes them. A row that could not be read is empty, and so goes to review."""
    text = TASKS[inputs.task].text([pl.lit(table.column(name)) for name in inputs.text])
    readable = table.problems.is_null()
    columns = {"text": pl.when(readable).then(text).fill_null("")}
    if inputs.image:
        names = table.column(inputs.image) if table.has(inputs.image) else table.problems.clear(len(readable))
        columns["image"] = pl.when(readable).then(locate(names, photos))
    return pl.select(column.alias(name) for name, column in columns.items())


def required_columns(inputs: Inputs) -> list[str]:
    """A table may lack the photo column, unless photos are all that the model has."""
    return inputs.input_columns if inputs.task == "read" else inputs.text or inputs.input_columns


@dataclass(frozen=True)
class Answerer:
    model: Model
    version: int

    def answer(self, rows: pl.DataFrame) -> pl.DataFrame:
        # Without expressions: for a few rows, running one costs more than the linear model does.
        version = pl.Series("model_version", np.full(rows.height, self.version, np.int64))
        return pl.DataFrame([*self.model.answer(rows), version])

    def warm_up(self) -> None:
        """The first answer loads and compiles, which no caller should wait for."""
        self.answer(pl.DataFrame({"text": ["warm up"], "image": pl.Series([None], dtype=pl.String)}))

    @cached_property
    def paths(self) -> dict[str, list[str]]:
        """The nodes of each label, top level first."""
        return {path[-1]: path for path in self.model.manifest.paths}
