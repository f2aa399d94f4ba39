"""Scoring the champion on a labelled file."""

from pathlib import Path
from typing import Any

import polars as pl

from ..data.editions import carried_into
from ..data.examples import HASHES, labelled, model_rows
from ..data.photos import locate, photo_folders
from ..data.readings import read_rows
from ..data.rows import Deliveries
from ..data.tables import read_table
from ..errors import InputError
from ..files import hash_file
from ..progress import step
from ..serving.answers import InputFile, load_model
from ..settings import DataSettings, Settings
from ..workspace import Workspace
from .drift import drift
from .metrics import metrics
from .service import repeats, score_in_service


def evaluate_file(workspace: Workspace, name: str, path: Path, reviews: Path | None = None) -> dict[str, Any]:
    history = workspace.history()
    champion = history.champion(name)
    behind = Deliveries.behind(workspace, history, champion)
    settings = behind.model
    with step(f"Scoring {name} version {champion.version} on {path.name}"):
        file = InputFile(workspace, settings, path, reviews)
        table = read_table(path, [*file.columns, *settings.label])
        data = workspace.settings.data
        joining = DataSettings(id=data.id, reviews=data.reviews) if reviews else DataSettings()
        folders = photo_folders(workspace, path)
        reading = read_rows(
            table,
            workspace,
            Settings(data=joining, models={name: settings}),
            lambda names: locate(names, folders),
        )
        given = model_rows(reading.sound, settings)
        given = given.hstack(file.rows(table.take(reading.problems.is_null())).drop("text"))
        for source in settings.files:
            # A stored row knows a file by its content.
            hashes = {found: hash_file(Path(found)) for found in given[source].drop_nulls().unique()}
            given = given.with_columns(pl.col(source).replace(hashes).alias(HASHES[source]))
        today = Deliveries(workspace, history, name, settings)
        for edition in today.editions:
            given = carried_into(edition, given)
        rows = labelled(given, settings, today.taxonomy, outside_too=True).drop_nulls("label")
        if rows.is_empty():
            raise InputError(
                f"{path} has no row with an input and a complete label. Use `douane predict` for those."
            )
        model = load_model(workspace, champion)
        scored, trained = score_in_service(model, model.task.grouped(rows)), behind.trained(champion.cutoff)
        unseen = scored.join(trained, on="group", how="anti")
        moved = drift(model.manifest, unseen)
    return {
        "model": name,
        "version": champion.version,
        "metrics": metrics(scored, model.task),
        "seen": metrics(scored.join(trained, on="group", how="semi"), model.task),
        "unseen": metrics(unseen, model.task),
        "repeats": repeats(scored, today.latest(echoes_too=True)) if model.task.has_classes else {},
        "skipped_rows": table.cells.height - rows.height,
        "drift": moved.distances,
        "drifted": moved.drifted,
    }
