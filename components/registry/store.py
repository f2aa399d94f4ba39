"""Reaching MLflow: the workspace's own SQLite store, or the server that MLFLOW_TRACKING_URI names."""

import logging
import os
from pathlib import Path
from urllib.parse import quote

from mlflow import MlflowClient

from ..workspace import Workspace

# MLflow sets its level as it is imported, and at INFO it narrates every database migration.
logging.getLogger("mlflow").setLevel(logging.ERROR)
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
# Its default waits four minutes for a server that is down. A later retrain catches up anyway.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")


def _sqlite(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def local_artifacts(workspace: Workspace, model: str) -> Path:
    """Where a model's runs keep their files, unless a server chooses."""
    return workspace.root / "mlruns" / model


class Store:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        named = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = named or _sqlite(self._local_database())
        self.client = MlflowClient(self.uri, self.uri)

    def _local_database(self) -> Path:
        """Made aside and under a lock: MLflow's migrations survive neither a kill nor a second process."""
        database = self.workspace.root / "mlflow.db"
        if not database.exists():
            with self.workspace.alone("create-mlflow") as drafts:
                if not database.exists():
                    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

                    draft = drafts / f"{os.urandom(8).hex()}.db"
                    SqlAlchemyStore(
                        _sqlite(draft), (self.workspace.root / "mlruns").as_uri()
                    ).engine.dispose()
                    draft.rename(database)
        return database

    def experiment(self, model: str) -> str:
        """The id of a model's experiment."""
        if found := self.client.get_experiment_by_name(model):
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        # A server chooses where artifacts go. A bare database would put them under the current folder.
        served = self.uri.startswith(("http://", "https://"))
        artifacts = None if served else local_artifacts(self.workspace, model).as_uri()
        return str(self.client.create_experiment(model, artifacts))
