"""Comparing MLflow with the ledger, without changing either."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities.model_registry import ModelVersion

from ..audit.history import History
from ..audit.records import Version
from ..files import hash_folder
from ..workspace import Workspace
from .publish import ALIAS, PUBLISHED, moved_by_hand
from .store import Store


def has_registry(workspace: Workspace) -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or (workspace.root / "mlflow.db").exists()


def differences(workspace: Workspace, history: History) -> Iterator[str]:
    store = Store(workspace)
    for name in sorted({*workspace.settings.models, *history.models}):
        champion = history.models[name].champion
        registered = store.client.search_registered_models(f"name = '{name}'")
        model = store.client.get_registered_model(name) if registered else None
        if model and (published := int(model.tags.get(PUBLISHED, 0))) > len(history.entries):
            yield f"The ledger has been cut off: MLflow has seen its entry {published}."
        aliased = (
            store.client.get_model_version_by_alias(name, ALIAS) if model and ALIAS in model.aliases else None
        )
        expected = f"the ledger's champion is {f'version {champion.version}' if champion else 'none'}"
        found = f"is on MLflow's version {aliased.version}" if aliased else "is gone"
        if model and moved_by_hand(model):
            yield f"The alias {name}@{ALIAS} was moved by hand: it {found}, and {expected}."
        elif (aliased and aliased.tags.get("douane.version")) != (champion and str(champion.version)):
            yield f"The alias {name}@{ALIAS} {found}, but {expected}. `douane retrain` puts it right."
        elif aliased and champion and not _holds(store, aliased, champion):
            yield f"MLflow's copy of the model {name}@{champion.version} is missing or has been changed."


def _holds(store: Store, registered: ModelVersion, version: Version) -> bool:
    with TemporaryDirectory() as folder:
        store.client.download_artifacts(registered.run_id or "", "model", folder)
        copies = Path(folder).rglob("model.json")
        return any(hash_folder(copy.parent) == version.model_sha256 for copy in copies)
