"""A retrain as an MLflow run, with its trials nested under it."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from ..families.base import ROW_FIGURES
from ..workspace import Workspace
from .store import Store

ROLE, NOTE, CLEARED = "douane.role", "mlflow.note.content", "douane.cleared"
SHOWING_ROWS = (ROW_FIGURES, "attention.svg")
"""Stored runs of `wwv-forest` may have their photo outside that folder."""


class Run:
    def __init__(self, store: Store, experiment: str, run_id: str) -> None:
        self.store, self.experiment, self.id = store, experiment, run_id

    def parameters(self, parameters: Mapping[str, Any]) -> None:
        self.store.client.log_batch(
            self.id, params=[Param(name, str(value)) for name, value in parameters.items()]
        )

    def metrics(self, metrics: Mapping[str, float], step: int = 0, at: float | None = None) -> None:
        milliseconds = int(1000 * (at or time.time()))
        self.store.client.log_batch(
            self.id, [Metric(name, value, milliseconds, step) for name, value in metrics.items()]
        )

    def tags(self, tags: Mapping[str, str]) -> None:
        self.store.client.log_batch(self.id, tags=[RunTag(name, value) for name, value in tags.items()])

    def files(self, folder: Path, under: str | None = None) -> None:
        self.store.client.log_artifacts(self.id, str(folder), under)

    def trial(self, name: str, settings: Mapping[str, Any]) -> AbstractContextManager[Run]:
        tags = {"mlflow.parentRunId": self.id, ROLE: "trial"}
        return _running(self.store, self.experiment, name, tags, settings)


def revived(store: Store, run_id: str | None) -> Run | None:
    """A run, taken out of the bin if someone has deleted it. None if it is gone for good."""
    if not run_id:
        return None
    try:
        info = store.client.get_run(run_id).info
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    if info.lifecycle_stage == "deleted":
        store.client.restore_run(run_id)
    return Run(store, info.experiment_id, run_id)


def delete_row_figures(store: Store, model: str, before: datetime) -> None:
    """From the trials that began before an erasure, since a figure does not say which rows it shows."""
    if not (experiment := store.client.get_experiment_by_name(model)):
        return
    earlier = f"tags.`{ROLE}` = 'trial' AND attributes.start_time <= {math.ceil(1000 * before.timestamp())}"
    for run in store.client.search_runs(
        [experiment.experiment_id], earlier, ViewType.ALL, max_results=50_000
    ):
        if CLEARED not in run.data.tags:
            files = get_artifact_repository(run.info.artifact_uri, store.uri)
            for found in files.list_artifacts():
                if found.path in SHOWING_ROWS:
                    files.delete_artifacts(found.path)
            if run.info.lifecycle_stage == "active":
                store.client.set_tag(run.info.run_id, CLEARED, "true")


@contextmanager
def _running(
    store: Store, experiment: str, name: str, tags: dict[str, str], parameters: Mapping[str, Any]
) -> Iterator[Run]:
    run = Run(store, experiment, store.client.create_run(experiment, tags=tags, run_name=name).info.run_id)
    run.parameters(parameters)
    try:
        yield run
    except BaseException as error:
        from optuna import TrialPruned

        # The first error is the one to tell. The next retrain closes a run that stays open.
        with suppress(Exception):
            store.client.set_terminated(run.id, "KILLED" if isinstance(error, TrialPruned) else "FAILED")
        raise
    store.client.set_terminated(run.id)


def retrain_run(workspace: Workspace, model: str, version: int) -> AbstractContextManager[Run]:
    """Call it under the model's training lock, which shows that any run still open was killed."""
    store = Store(workspace)
    experiment = store.experiment(model)
    for run in store.client.search_runs([experiment], "attributes.status = 'RUNNING'"):
        if run.data.tags.get(ROLE) in ("retrain", "trial"):
            store.client.set_terminated(run.info.run_id, "KILLED")
    return _running(store, experiment, f"{model} v{version}", {ROLE: "retrain"}, {})
