"""Products as vectors, from a champion that has them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..data.tables import read_chunks
from ..data.writing import write_tables
from ..errors import InputError
from ..progress import step
from ..workspace import Workspace
from .answers import InputFile, load_model
from .model import Model
from .predict import beside, refuse_overwriting

ROWS_AT_ONCE = 10_000


@dataclass
class Tally:
    model: str
    version: int
    out: str
    rows: int = 0
    empty: int = 0


def vectors_of(model: Model, rows: pl.DataFrame) -> NDArray[np.float32]:
    if (vectors := model.family.embed(rows)) is None:
        raise InputError(
            f"The champion is of the family {model.manifest.family}, which has no product vectors. "
            'Train a model with families = ["ugc-fusion"], or to search by text, one of the task match.'
        )
    return vectors


def embed_file(workspace: Workspace, name: str, path: Path, out: Path, reviews: Path | None = None) -> Tally:
    refuse_overwriting(out, path, reviews)
    champion = workspace.history().champion(name)
    model = load_model(workspace, champion)
    file, tally = (
        InputFile(workspace, model.manifest.inputs, path, reviews),
        Tally(name, champion.version, str(out)),
    )

    def embedded() -> Iterator[pl.DataFrame]:
        for table in read_chunks(path, file.columns, ROWS_AT_ONCE):
            vectors = vectors_of(model, file.rows(table))
            filled = pl.Series(np.count_nonzero(vectors, axis=1) > 0)
            tally.rows += len(table)
            tally.empty += len(table) - int(filled.sum())
            column = pl.DataFrame({"vector": vectors}).select(pl.when(filled).then("vector"))
            version = pl.Series("model_version", np.full(len(table), champion.version))
            yield beside(table.cells, column.hstack([version]))

    with step(f"Embedding {path.name} with {name} version {champion.version}"):
        write_tables(embedded(), out)
    return tally
