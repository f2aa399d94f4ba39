"""From a file of declarations to a file of answers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..audit.predictions import PredictionLog
from ..data.readings import declaration_ids
from ..data.suggestions import given_labels
from ..data.tables import Table, read_chunks
from ..data.writing import write_tables
from ..errors import InputError
from ..progress import step
from ..workspace import Workspace
from .answers import Answerer, InputFile, load_model


@dataclass
class Tally:
    model: str
    version: int
    out: str
    rows: int = 0
    accepted: int = 0
    unreadable: int = 0


def predict_file(
    workspace: Workspace, name: str, path: Path, out: Path, precedents: int = 0, reviews: Path | None = None
) -> Tally:
    refuse_overwriting(out, path, reviews)
    history = workspace.history()
    champion = history.champion(name)
    answerer = Answerer(load_model(workspace, champion), champion.version)
    file = InputFile(workspace, answerer.model.manifest.inputs, path, reviews)
    tally = Tally(name, champion.version, str(out))
    archive = None
    if precedents:
        from .precedents import Precedents

        archive = Precedents.of(workspace, history, name)

    data, log = workspace.settings.data, PredictionLog(workspace)
    client = data.client if precedents else None

    def answered() -> Iterator[pl.DataFrame]:
        for table in _ahead(read_chunks(path, file.columns + ([client] if client else []))):
            rows = file.rows(table)
            answers = answerer.answer(rows)
            given = given_labels(table, workspace.settings.models[name])
            answers = answers.hstack([log.record(name, answers, declaration_ids(table, data), given)])
            if archive:
                clients = table.column(client) if client else None
                answers = answers.hstack(archive.columns(rows["text"], precedents, clients))
            tally.rows += answers.height
            tally.accepted += int((answers["status"] == "accepted").sum())
            tally.unreadable += table.problems.count()
            yield beside(table.cells, answers)

    with step(f"Answering {path.name} with {name} version {champion.version}"):
        write_tables(answered(), out)
    return tally


def refuse_overwriting(out: Path, *inputs: Path | None) -> None:
    for path in filter(None, inputs):
        if out.resolve() == path.resolve():
            raise InputError(f"--out would overwrite the input, {path}. Name another file.")


def _ahead(tables: Iterator[Table]) -> Iterator[Table]:
    """Read each chunk in another thread while the one before is answered."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(lambda: next(tables, None))
        while (table := coming.result()) is not None:
            coming = thread.submit(lambda: next(tables, None))
            yield table


def beside(cells: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Keep every input column. One that has an answer's name, such as `status`, becomes `status_input`."""
    taken = {*cells.columns, *answers.columns}
    for name in answers.columns:
        if name in cells.columns:
            free = name
            while free in taken:
                free += "_input"
            cells = cells.rename({name: free})
    return cells.hstack(answers)
