"""What the models had answered about the rows of a delivery, by the time that it arrived."""

from datetime import datetime
from pathlib import Path

import polars as pl

from ..audit.predictions import PredictionLog
from ..files import replacing
from ..settings import ModelSettings
from ..workspace import Workspace
from .readings import Reading, is_marked, tidy
from .tables import Table

CHECKED, PREDICTION_ID = "checked", "prediction_id"
"""A table with both of these columns is a review workbook."""
NO_TICK = ["no", "n", "false", "0", "-", "non", "nein", "否", "아니오"]
ANSWERS = pl.Schema(dict.fromkeys([PREDICTION_ID, "model", "at", "id", "predicted", "given"], pl.String))


def given_labels(table: Table, model: ModelSettings) -> pl.Series:
    """The label's cells as they stand. One that was there before an answer cannot be its echo."""
    cells = [tidy(table.column(name)) for name in model.label if table.has(name)]
    if not cells:
        return table.problems.clear(len(table))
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
    log = _answers(workspace).filter(pl.col("at") <= arrived.isoformat(timespec="milliseconds"))
    keys = [PREDICTION_ID] if is_workbook else [PREDICTION_ID, "id"]
    found = pl.concat(
        log.join(asked.lazy().select("row", key), on=key).select("row", "model", "predicted", "given")
        for key in keys
    ).collect()
    for name, model in settings.models.items():
        labels = pl.DataFrame({"row": rows["row"], "label": given_labels(table, model)})
        seen = found.filter(model=name).join(labels, on="row")
        seen = seen.filter(~pl.col("given").eq(pl.col("label")).any().over("row"))
        if seen.height:
            answered = seen.group_by("row").agg(pl.col("predicted").unique().sort().alias(f"answered:{name}"))
            rows = rows.join(answered, on="row", how="left", maintain_order="left")
    return Reading(rows, reading.problems, reading.notes)


def _answers(workspace: Workspace) -> pl.LazyFrame:
    """The whole log. Each day is parsed once, unless it has grown."""
    log, folder = PredictionLog(workspace), workspace.state / "cache" / "answers"
    days = {folder / f"{day}-{log.file(day).stat().st_size}.parquet": day for day in log.days()}
    for stale in set(folder.glob("*")) - set(days):
        stale.unlink()
    for path, day in days.items():
        if not path.exists():
            _parse(log, day, path)
    return pl.scan_parquet(list(days), glob=False) if days else ANSWERS.to_frame(eager=False)


def _parse(log: PredictionLog, day: str, path: Path) -> None:
    columns: dict[str, list[str | None]] = {name: [] for name in ANSWERS}
    for block in log.whole_blocks(day):
        answers, count = block["answers"], block["rows"]
        columns[PREDICTION_ID] += (f"{block['block']}-{row}" for row in range(count))
        columns["model"] += [block["model"]] * count
        columns["at"] += [block["at"]] * count
        columns["id"] += answers["declaration_id"]
        columns["predicted"] += answers["predicted"]
        columns["given"] += answers.get("given", [None] * count)
    with replacing(path) as draft:
        pl.DataFrame(columns, ANSWERS).write_parquet(draft)
