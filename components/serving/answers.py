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
from ..workspace import Workspace
from .model import ANSWER, Model


def load_model(workspace: Workspace, version: Version) -> Model:
    return Model.load(
        workspace.version_folder(version.model, version.version) / "model", version.model_sha256
    )


def inputs_of(table: Table, inputs: Inputs, photos: Sequence[Path]) -> pl.DataFrame:
    """A table's rows as a model takes them. A row that could not be read is empty, and so goes to review."""
    texts = [pl.lit(table.column(name)) for name in inputs.text] or [pl.lit("")]
    readable = table.problems.is_null()
    columns = {
        "text": pl.when(readable).then(pl.concat_str(texts, separator=" ", ignore_nulls=True)).fill_null("")
    }
    if inputs.image:
        names = table.column(inputs.image) if table.has(inputs.image) else table.problems.clear(len(readable))
        columns["image"] = pl.when(readable).then(locate(names, photos))
    return pl.select(column.alias(name) for name, column in columns.items())


def required_columns(inputs: Inputs) -> list[str]:
    """A table may lack the photo column, unless photos are all that the model has."""
    return inputs.text or inputs.input_columns


@dataclass(frozen=True)
class Answerer:
    model: Model
    version: int

    def answer(self, rows: pl.DataFrame) -> pl.DataFrame:
        # Without expressions: for a few rows, running one costs more than the linear model does.
        assessed = self.model.assess(rows)
        version = pl.Series("model_version", np.full(assessed.height, self.version, np.int64))
        return pl.DataFrame([*map(assessed.get_column, ANSWER), version])

    def warm_up(self) -> None:
        """The first answer loads and compiles, which no caller should wait for."""
        self.answer(pl.DataFrame({"text": ["warm up"], "image": pl.Series([None], dtype=pl.String)}))

    @cached_property
    def paths(self) -> dict[str, list[str]]:
        """The nodes of each label, top level first."""
        return dict(zip(self.model.family.classes, self.model.manifest.paths, strict=True))
