"""One version in MLflow: its run, with the report, datasets and packaged model, and its registry entry."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from mlflow.entities import Dataset, DatasetInput, InputTag
from mlflow.entities.model_registry import ModelVersion

from ..audit.history import History
from ..audit.records import Version
from ..files import check_folder
from ..reports.retrain import write_report
from ..workspace import Workspace
from .notes import about_version
from .pyfunc import save_pyfunc
from .store import Store, local_artifacts
from .tracking import NOTE, ROLE, Run, revived

FILES_LINKED = 20
"""A year of daily files on each of a year's runs would choke the UI. The evidence lists them all."""


def register(store: Store, history: History, version: Version, drafts: Path) -> ModelVersion:
    """The registry entry comes last, so one that exists has a whole run behind it."""
    client, folder = store.client, store.workspace.version_folder(version.model, version.version)
    evidence = check_folder(folder / "evidence", version.evidence_sha256)
    packaged = drafts / f"{version.model}-{version.version}"
    save_pyfunc(check_folder(folder / "model", version.model_sha256), version, packaged)

    run = _run_of(store, version)
    run.parameters(version.model_dump(include={"family", "fingerprint", "cutoff", "parent", "prefect_run"}))
    run.metrics(version.metrics)
    client.log_inputs(run.id, list(_datasets(history, version)))
    run.files(evidence, "evidence")
    # What an earlier registration left may be read-only, and linked to DVC's cache.
    shutil.rmtree(local_copy(store.workspace, version.model, run.id), ignore_errors=True)
    run.files(packaged, "model")
    page = write_report(store.workspace, history, version).read_text(encoding="utf-8")
    client.log_text(run.id, page, "report.html")
    results = json.loads((evidence / "leaderboard.json").read_bytes())["results"]
    columns = ["family", "validation_score", "fit_seconds", "rows_per_second", "megabytes"]
    # As `log_table` stores it. That call would add the rows a second time after a crash.
    table = {"columns": columns, "data": [[result[name] for name in columns] for result in results]}
    client.log_dict(run.id, table, "leaderboard.json")
    tables = json.dumps([{"path": "leaderboard.json", "type": "table"}])
    run.tags({NOTE: about_version(version), "mlflow.loggedArtifacts": tables})
    mark(run, version, version.decision)
    client.set_terminated(run.id)

    tags = {"douane.version": version.version, "decision": version.decision, "sha256": version.model_sha256}
    source = f"{client.get_run(run.id).info.artifact_uri}/model"
    return client.create_model_version(
        version.model, source, run.id, tags, description=about_version(version)
    )


def local_copy(workspace: Workspace, model: str, run: str) -> Path:
    """Where a run's packaged model is, if the workspace's own MLflow has it."""
    return local_artifacts(workspace, model) / run / "artifacts" / "model"


def mark(run: Run, version: Version, decision: str) -> None:
    """Put the decision where a list of runs shows it."""
    run.tags({"decision": decision, "mlflow.runName": f"{version.model} v{version.version}: {decision}"})


def _run_of(store: Store, version: Version) -> Run:
    """The run that trained a version, or a new one where that is gone."""
    experiment = store.experiment(version.model)
    if run := revived(store, version.mlflow_run):
        return run
    return Run(store, experiment, store.client.create_run(experiment, tags={ROLE: "retrain"}).info.run_id)


def _datasets(history: History, version: Version) -> Iterator[DatasetInput]:
    """MLflow's digests are too short for a SHA-256, so they hold the start of ours."""

    def linked(name: str, sha256: str, source: str, rows: float, context: str) -> DatasetInput:
        profile = json.dumps({"num_rows": int(rows)})
        dataset = Dataset(name, sha256[:12], "local", json.dumps({"uri": source}), profile=profile)
        return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])

    snapshot = f"models/{version.model}/{version.version}/evidence/snapshot.json"
    yield linked("training rows", version.fingerprint, snapshot, version.metrics["training_rows"], "training")
    yield linked("holdout", version.fingerprint, snapshot, version.metrics["rows"], "evaluation")
    for name in history.snapshot_of(version)[-FILES_LINKED:]:
        batch = history.batches[name]
        yield linked(batch.file, batch.sha256, f"data/{name}.dvc", batch.rows, "delivery")
