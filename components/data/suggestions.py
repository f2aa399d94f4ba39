"""What the models had answered about the rows of a delivery, by the time that it arrived."""

from datetime import datetime

import polars as pl

from ..audit.answer_index import logged_answers
from ..settings import ModelSettings
from ..workspace import Workspace
from .cells import blank_cells
from .readings import Reading, is_marked, tidy
from .tables import Table

CHECKED, PREDICTION_ID = "checked", "prediction_id"
"""A table with both of these columns is a review workbook."""
NO_TICK = ["no", "n", "false", "0", "-", "non", "nein", "否", "아니오"]


def given_labels(table: Table, model: ModelSettings) -> pl.Series:
    """The label's cells as they stand. One that was there before an answer cannot be its echo."""
    cells = [tidy(table.column(name)) for name in model.label if table.has(name)]
    if not cells:
        return blank_cells(len(table))
    return pl.select(pl.concat_str(cells, separator="\t", ignore_nulls=True).replace("", None)).to_series()


def with_suggestions(reading: Reading, table: Table, workspace: Workspace, arrived: datetime) -> Reading:
    """Adds `checked`, `prediction_id` and, for each model, `answered:NAME`, where there are any."""
    settings, rows = workspace.settings, reading.rows
    named = tidy(table.column(PREDICTION_ID)) if table.has(PREDICTION_ID) else None
    if is_workbook := named is not None and table.has(CHECKED):
        ticks = ~tidy(table.column(CHECKED)).str.to_lowercase().is_in(NO_TICK)
        rows = rows.with_columns(checked=ticks.fill_null(False), prediction_id=named)
    elif mark := settings.data.confirmed:
        rows = rows.with_columns(checked=pl.when(is_marked(table, mark)).then(True))
    if (settings.data.blind_labels and not is_workbook) or (named is None and not settings.data.id):
        return Reading(rows, reading.problems, reading.notes)

    asked = rows.select("row", "id", prediction_id=pl.lit(named, pl.String))
    log = logged_answers(workspace).filter(pl.col("at") <= arrived.isoformat(timespec="milliseconds"))
    keys = [PREDICTION_ID] if is_workbook else [PREDICTION_ID, "id"]
    found = pl.concat(
        log.filter(pl.col(key).is_in(asked[key].drop_nulls().implode()))
        .join(asked.lazy().select("row", key), on=key)
        .select("row", "model", "predicted", "given")
        for key in keys
    ).collect(engine="streaming")
    for name, model in settings.models.items():
        labels = pl.DataFrame({"row": rows["row"], "label": given_labels(table, model)})
        seen = found.filter(model=name).join(labels, on="row")
        seen = seen.filter(~pl.col("given").eq(pl.col("label")).any().over("row"))
        if seen.height:
            answered = seen.group_by("row").agg(pl.col("predicted").unique().sort().alias(f"answered:{name}"))
            rows = rows.join(answered, on="row", how="left", maintain_order="left")
    return Reading(rows, reading.problems, reading.notes)
