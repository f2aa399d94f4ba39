"""From a file of declarations to a file of answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..data.photos import photo_folders
from ..data.tables import read_chunks
from ..data.writing import write_tables
from ..errors import InputError
from ..progress import step
from ..workspace import Workspace
from .answers import Answerer, inputs_of, load_model, required_columns


@dataclass
class Tally:
    model: str
    version: int
    out: str
    rows: int = 0
    accepted: int = 0
    unreadable: int = 0


def predict_file(workspace: Workspace, name: str, path: Path, out: Path, precedents: int = 0) -> Tally:
    if out.resolve() == path.resolve():
        raise InputError(f"--out would overwrite the input, {path}. Name another file.")
    history = workspace.history()
    champion = history.champion(name)
    answerer = Answerer(load_model(workspace, champion), champion.version)
    inputs, photos = answerer.model.manifest.inputs, photo_folders(workspace, path)
    tally = Tally(name, champion.version, str(out))
    archive = None
    if precedents:
        from .precedents import Precedents

        archive = Precedents.of(workspace, history, name)

    def answered() -> Iterator[pl.DataFrame]:
        for table in read_chunks(path, required_columns(inputs)):
            rows = inputs_of(table, inputs, photos)
            answers = answerer.answer(rows)
            if archive:
                answers = answers.hstack(archive.columns(rows["text"], precedents))
            tally.rows += answers.height
            tally.accepted += int((answers["status"] == "accepted").sum())
            tally.unreadable += table.problems.count()
            yield _beside(table.cells, answers)

    with step(f"Answering {path.name} with {name} version {champion.version}"):
        write_tables(answered(), out)
    return tally


def _beside(cells: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Keep every input column. One that has an answer's name, such as `status`, becomes `status_input`."""
    taken = {*cells.columns, *answers.columns}
    for name in answers.columns:
        if name in cells.columns:
            free = name
            while free in taken:
                free += "_input"
            cells = cells.rename({name: free})
    return cells.hstack(answers)
