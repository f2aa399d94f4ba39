"""A workbook of the rows that a person should look at, which comes back as a batch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ..audit.predictions import PredictionLog
from ..audit.records import Sample
from ..data.cells import blank_cells
from ..data.labels import SEPARATOR
from ..data.readings import declaration_ids, needed_columns
from ..data.suggestions import CHECKED
from ..data.tables import Table, read_table
from ..data.writing import write_tables
from ..errors import InputError
from ..progress import step
from ..reports.wording import wording
from ..settings import ModelSettings
from ..workspace import Workspace
from .answers import Answerer, InputFile, load_model
from .precedents import Precedents
from .predict import beside, refuse_overwriting
from .settled import goods

PRECEDENTS = 3


@dataclass(frozen=True)
class Tally:
    model: str
    version: int
    out: str
    rows: int
    unsure: int
    """The `review` rows in the workbook. Each stands for all that have its text."""
    sampled: int
    left_out: int
    """Goods in review for which there was no room."""


def write_workbook(
    workspace: Workspace, name: str, path: Path, out: Path, most: int, sample: int, seed: int | None = None
) -> Tally:
    refuse_overwriting(out, path)
    history, data = workspace.history(), workspace.settings.data
    champion, settings = history.champion(name), workspace.settings.models[name]
    answerer = Answerer(load_model(workspace, champion), champion.version)
    if not answerer.model.task.has_classes:
        raise InputError(f"{name} reads documents. A review workbook is for models that classify or match.")
    file = InputFile(workspace, answerer.model.manifest.inputs, path)
    with step(f"Choosing rows of {path.name} for review"):
        table = read_table(path, [*file.columns, *data.id, *filter(None, [data.client])])
        table = table.take(table.problems.is_null())
        rows = file.rows(table)
        answers = answerer.answer(rows)
        unsure = _most_useful_first(rows, answers)
        accepted = np.flatnonzero(answers["status"] == "accepted")
        drawn = np.random.default_rng(seed).permutation(accepted)[:sample]
        chosen = _interleaved(unsure[:most], drawn)

        answers = answers[chosen]
        ids = PredictionLog(workspace).record(name, answers, declaration_ids(table, data)[chosen])
        clients = table.column(data.client)[chosen] if data.client else None
        precedents = Precedents.of(workspace, history, name).columns(
            rows["text"][chosen], PRECEDENTS, clients
        )
        # No status or confidence: an officer who could tell the sample from the rest would wave it through.
        advice = answers.select(
            pl.lit(blank_cells(len(chosen)).alias(CHECKED)),
            pl.col("predicted")
            .replace_strict(wording(workspace, history, champion), default=None, return_dtype=pl.String)
            .alias("wording"),
            "predicted_2",
            "predicted_3",
            "candidates",
        )
        form = _form(table, chosen, needed_columns(workspace.settings), settings, answers["predicted"])
        write_tables([beside(form, advice.hstack(precedents).hstack([ids]))], out)
    if len(drawn):
        sampled = ids.filter(pl.Series(np.isin(chosen, drawn))).to_list()
        workspace.ledger.append(
            Sample(model=name, version=champion.version, accepted=len(accepted), drawn=sampled)
        )
    count = len(chosen) - len(drawn)
    return Tally(name, champion.version, str(out), len(table), count, len(drawn), len(unsure) - count)


def _most_useful_first(rows: pl.DataFrame, answers: pl.DataFrame) -> np.ndarray:
    """One row of each of the goods in review, by the mistakes that settling it is expected to prevent."""
    keys = pl.DataFrame([goods(rows["text"]), *rows.drop("text")])
    unsure = keys.hstack(answers.select("status", "confidence")).with_row_index().filter(status="review")
    merits = unsure.group_by(keys.columns).agg(
        pl.col("index").first(), merit=(1 - pl.col("confidence")).sum()
    )
    return merits.sort("merit", "index", descending=[True, False])["index"].cast(pl.Int64).to_numpy()


def _interleaved(unsure: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """So that a workbook that is left half done still holds half the sample."""
    places = np.concatenate([(np.arange(len(part)) + 0.5) / max(len(part), 1) for part in (unsure, drawn)])
    return np.concatenate([unsure, drawn])[np.argsort(places, kind="stable")]


def _form(
    table: Table, chosen: np.ndarray, columns: list[str], model: ModelSettings, answers: pl.Series
) -> pl.DataFrame:
    """The columns that a batch needs, and last the label, filled in with the answer."""
    blank = blank_cells(len(answers))
    others = [name for name in columns if name not in model.label]
    cells = [(table.column(name)[chosen] if table.has(name) else blank).alias(name) for name in others]
    levels = answers.str.splitn(SEPARATOR, len(model.label)).struct.rename_fields(model.label).struct.unnest()
    return pl.DataFrame([*cells, *levels])
