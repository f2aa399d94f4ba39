"""MLflow as a view of the ledger. Publishing again, after a crash or into an empty store, does no harm."""

from pathlib import Path

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from ..audit.history import History
from ..audit.ledger import Entry
from ..audit.records import AliasMoved, Ruling, Screening, Version
from ..errors import InputError
from ..files import check_folder
from ..progress import say
from ..workspace import Workspace
from .pyfunc import save_pyfunc
from .store import Store
from .tracking import Run

ALIAS = "champion"
# Tags on the registered model.
OWNER, PUBLISHED, PLACED, TIMELINE = "douane.ledger", "douane.published", "douane.placed", "douane.timeline"


def publish(workspace: Workspace) -> None:
    with workspace.alone("publish") as drafts:
        history = workspace.history()
        trained = [name for name, state in history.models.items() if state.versions]
        for name in trained:
            RegisteredView(Store(workspace), history, name).bring_up_to_date(drafts)


class RegisteredView:
    """One model in MLflow: its versions, its alias, and a long-lived run that charts it over time."""

    def __init__(self, store: Store, history: History, name: str) -> None:
        self.store, self.client, self.history, self.name = store, store.client, history, name

    def find(self) -> RegisteredModel | None:
        found = self.client.search_registered_models(f"name = '{self.name}'")
        return self.client.get_registered_model(self.name) if found else None

    def twin(self, version: int) -> ModelVersion | None:
        """MLflow numbers versions itself. Its numbers are the ledger's unless someone else has added one."""
        found = self.client.search_model_versions(
            f"name = '{self.name}' and tags.`douane.version` = '{version}'"
        )
        return found[0] if found else None

    def bring_up_to_date(self, drafts: Path) -> None:
        owner = self.history.entries[0].hash
        model = self.find() or self.client.create_registered_model(self.name, {OWNER: owner})
        if model.tags.get(OWNER) != owner:
            raise InputError(
                f"MLflow already has a model named {self.name!r} that this workspace did not register. "
                "Rename it there, or give this workspace an MLflow of its own."
            )
        published = int(model.tags.get(PUBLISHED, 0))
        if news := self.history.entries[published:]:
            timeline = self._timeline(model)
            for entry in news:
                if getattr(entry.record, "model", None) == self.name:
                    self._publish(entry, timeline, drafts)
            self.client.set_registered_model_tag(self.name, PUBLISHED, len(self.history.entries))
        self._place_alias(model, drafts)

    def _timeline(self, model: RegisteredModel) -> Run:
        experiment = self.store.experiment(self.name)
        if not (run := model.tags.get(TIMELINE)):
            tags = {"douane.role": "timeline"}
            run = self.client.create_run(experiment, tags=tags, run_name=f"{self.name} over time").info.run_id
            self.client.set_terminated(run)
            self.client.set_registered_model_tag(self.name, TIMELINE, run)
        return Run(self.store, experiment, run)

    def _publish(self, entry: Entry, timeline: Run, drafts: Path) -> None:
        when = entry.number, entry.at.timestamp()
        match record := entry.record:
            case Screening():
                figures = {f"new_batch/{name}": value for name, value in record.metrics.items()}
                timeline.metrics(
                    figures | {"new_batch/rows": record.new_rows, "new_batch/held": record.held}, *when
                )
            case Version():
                self._register(record, drafts)
            case Ruling(version=int(number)) if twin := self.twin(number):
                note = f"{record.action} by {record.who}: {record.reason}"
                self.client.set_model_version_tag(self.name, twin.version, f"ruling.{entry.number}", note)
        if isinstance(record, Version | Ruling):
            champion = History(self.history.entries[: entry.number]).models[self.name].champion
            if champion:
                figures = champion.metrics | {"version": champion.version}
                timeline.metrics({f"champion/{name}": value for name, value in figures.items()}, *when)

    def _register(self, version: Version, drafts: Path) -> ModelVersion:
        if twin := self.twin(version.version):
            return twin
        folder = self.store.workspace.version_folder(self.name, version.version)
        run = self._run_of(version)
        run.parameters(
            version.model_dump(include={"family", "fingerprint", "cutoff", "parent", "prefect_run"})
        )
        run.metrics(version.metrics)
        run.files(check_folder(folder / "evidence", version.evidence_sha256), "evidence")
        packaged = drafts / f"{self.name}-{version.version}"
        save_pyfunc(check_folder(folder / "model", version.model_sha256), version, packaged)
        run.files(packaged, "model")
        self.client.set_tag(run.id, "decision", version.decision)
        self.client.set_tag(run.id, "mlflow.note.content", version.reason)
        self.client.set_terminated(run.id)
        tags = {
            "douane.version": version.version,
            "decision": version.decision,
            "sha256": version.model_sha256,
        }
        source = f"{self.client.get_run(run.id).info.artifact_uri}/model"
        return self.client.create_model_version(self.name, source, run.id, tags, description=version.reason)

    def _run_of(self, version: Version) -> Run:
        """The run that trained a version, or a new one where that is gone."""
        experiment = self.store.experiment(self.name)
        try:
            if (
                version.mlflow_run
                and self.client.get_run(version.mlflow_run).info.lifecycle_stage == "active"
            ):
                return Run(self.store, experiment, version.mlflow_run)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
        run = self.client.create_run(experiment, run_name=f"{self.name} v{version.version}")
        return Run(self.store, experiment, run.info.run_id)

    def _place_alias(self, model: RegisteredModel, drafts: Path) -> None:
        champion = self.history.models[self.name].champion
        expected = int(self._register(champion, drafts).version) if champion else None
        found = int(model.aliases[ALIAS]) if ALIAS in model.aliases else None
        if moved_by_hand(model):
            self.store.workspace.ledger.append(AliasMoved(model=self.name, found=found, expected=expected))
            say(f"Someone moved the alias {self.name}@{ALIAS} in MLflow. It is recorded, and put back.")
        if found != expected:
            # Both places are ours until the move is done, so that a crash is not taken for tampering.
            self.client.set_registered_model_tag(self.name, PLACED, f"{found} {expected}")
            if expected:
                self.client.set_registered_model_alias(self.name, ALIAS, str(expected))
            else:
                self.client.delete_registered_model_alias(self.name, ALIAS)
        if found != expected or model.tags.get(PLACED) != str(expected):
            self.client.set_registered_model_tag(self.name, PLACED, str(expected))


def moved_by_hand(model: RegisteredModel) -> bool:
    return str(model.aliases.get(ALIAS)) not in model.tags.get(PLACED, "None").split()
