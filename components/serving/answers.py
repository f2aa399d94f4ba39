"""A numbered version answering users' rows."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ..audit.records import Version
from ..data import reviews
from ..data.cells import blank_cells
from ..data.photos import locate, photo_folders
from ..data.readings import declaration_ids, read_reviews, review_columns, tidy
from ..data.tables import Table, read_table
from ..errors import InputError
from ..settings import FILES, Inputs
from ..tasks import TASKS
from ..workspace import Workspace
from .model import Model


def load_model(workspace: Workspace, version: Version) -> Model:
    folder = workspace.version_folder(version.model, version.version) / "model"
    model = Model.load(folder, version.model_sha256)
    model.editions = workspace.history().models[version.model].editions
    return model


def inputs_of(table: Table, inputs: Inputs, photos: Sequence[Path]) -> pl.DataFrame:
    """A table's rows as a model takes them. A row that could not be read is empty, and so goes to review."""
    text = TASKS[inputs.task].text([pl.lit(table.column(name)) for name in inputs.text])
    readable = table.problems.is_null()
    columns = {"text": pl.when(readable).then(text).fill_null("")}
    for source, name in inputs.sources.items():
        cells = table.column(name) if table.has(name) else blank_cells(len(table))
        cells = pl.select(pl.when(readable).then(cells)).to_series()
        columns[source] = pl.lit(
            reviews.from_cells(tidy(cells)) if source == "reviews" else locate(cells, photos)
        )
    return pl.select(column.alias(name) for name, column in columns.items())


def trial_row() -> pl.DataFrame:
    """One that any model takes."""
    nothing = blank_cells(1)
    return pl.DataFrame(
        {"text": ["warm up"], **dict.fromkeys(FILES, nothing), "reviews": reviews.from_cells(nothing)}
    )


class InputFile:
    """A file to be answered, with the photos, videos and reviews that go with it."""

    def __init__(
        self, workspace: Workspace, inputs: Inputs, path: Path, review_file: Path | None = None
    ) -> None:
        self.inputs, self._data, self._folders = (
            inputs,
            workspace.settings.data,
            photo_folders(workspace, path),
        )
        self.columns = required_columns(inputs)
        """Those that it must have."""
        self._reviews = None
        if review_file:
            if not (inputs.reviews and self._data.reviews):
                raise InputError("--reviews needs a model that takes reviews, and `reviews` under [data].")
            table = read_table(review_file, review_columns(self._data))
            self._reviews = reviews.by_product(read_reviews(table, workspace.settings).sound)
            self.columns = [name for name in self.columns if name != inputs.reviews] + self._data.id

    def elsewhere(self, workspace: Workspace, path: Path) -> Self:
        """Another file with the same reviews, which are not read again."""
        other = copy(self)
        other._folders = photo_folders(workspace, path)
        return other

    def rows(self, table: Table) -> pl.DataFrame:
        rows = inputs_of(table, self.inputs, self._folders)
        if self._reviews is None:
            return rows
        ids = declaration_ids(table, self._data).scatter(table.problems.is_not_null().arg_true(), None)
        return rows.with_columns(reviews.joined(rows["reviews"], ids, self._reviews))


def required_columns(inputs: Inputs) -> list[str]:
    """A table may lack the columns besides the text. Without a text, it needs the first of them."""
    return inputs.input_columns if inputs.task == "read" else inputs.text or inputs.input_columns[:1]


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
        self.answer(trial_row())

    @cached_property
    def paths(self) -> dict[str, list[str]]:
        """The nodes of each label, top level first."""
        return {path[-1]: path for path in self.model.manifest.paths}
