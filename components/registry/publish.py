"""MLflow as a view of the ledger. Publishing again, after a crash or into an empty store, does no harm."""

from pathlib import Path

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from ..audit.history import History, ModelHistory
from ..audit.ledger import Entry
from ..audit.records import AliasMoved, Edition, Erasure, Ruling, Screening, Version
from ..errors import InputError
from ..progress import say
from ..reports.retrain import write_report
from ..workspace import Workspace
from . import notes
from .pyfunc import EDITIONS, EDITIONS_FILE
from .store import Store
from .tracking import NOTE, ROLE, Run, delete_row_figures, revived
from .versions import mark, register

ALIAS = "champion"
# Tags on the registered model.
OWNER, PUBLISHED, PLACED, TIMELINE = "douane.ledger", "douane.published", "douane.placed", "douane.timeline"
RULED = {"approve": "approved", "reject": "rejected", "rollback": "rolled back"}


def publish(workspace: Workspace) -> None:
    with workspace.alone("publish") as drafts:
        history = workspace.history()
        trained = {name: state.versions for name, state in history.models.items() if state.versions}
        # First, so that the newest reports are there even while MLflow is down.
        for versions in trained.values():
            write_report(workspace, history, versions[max(versions)])
        for name in trained:
            RegisteredView(Store(workspace), history, name, drafts).bring_up_to_date()
        if erasures := [entry for entry in history.entries if isinstance(entry.record, Erasure)]:
            for name in {*workspace.settings.models, *trained}:
                delete_row_figures(Store(workspace), name, before=erasures[-1].at)


class RegisteredView:
    """One model in MLflow: its versions, its alias, and a long-lived run that charts it over time."""

    def __init__(self, store: Store, history: History, name: str, drafts: Path) -> None:
        self.store, self.client, self.history, self.name = store, store.client, history, name
        self._drafts = drafts

    def bring_up_to_date(self) -> None:
        owner = self.history.entries[0].hash
        if self.client.search_registered_models(f"name = '{self.name}'"):
            model = self.client.get_registered_model(self.name)
        else:
            model = self.client.create_registered_model(self.name, {OWNER: owner})
        if model.tags.get(OWNER) != owner:
            raise InputError(
                f"MLflow already has a model named {self.name!r} that this workspace did not register. "
                "Rename it there, or give this workspace an MLflow of its own."
            )
        mine = [entry for entry in self.history.entries if getattr(entry.record, "model", None) == self.name]
        if mine[-1].number > (published := int(model.tags.get(PUBLISHED, 0))):
            self._publish(mine, published, self._timeline(model))
            self._hand_out_editions(mine, published)
            self.client.set_registered_model_tag(self.name, PUBLISHED, mine[-1].number)
        self._place_alias(model)

    def _timeline(self, model: RegisteredModel) -> Run:
        experiment = self.store.experiment(self.name)
        if run := revived(self.store, model.tags.get(TIMELINE)):
            return run
        tags = {ROLE: "timeline", NOTE: notes.TIMELINE}
        made = self.client.create_run(experiment, tags=tags, run_name=f"{self.name} over time").info.run_id
        self.client.set_terminated(made)
        self.client.set_registered_model_tag(self.name, TIMELINE, made)
        return Run(self.store, experiment, made)

    def _publish(self, entries: list[Entry], published: int, timeline: Run) -> None:
        state = ModelHistory()
        for entry in entries:
            if not isinstance(record := entry.record, Screening | Version | Ruling):
                continue
            before = list(state.champions)
            state.apply(record)
            if entry.number <= published:
                continue
            when = entry.number, entry.at.timestamp()
            match record:
                case Screening():
                    timeline.metrics(notes.file_points(record), *when)
                case Version():
                    self._twin(record)
                    self._describe(record, timeline.experiment)
                case Ruling(action="rollback"):
                    for version in before[len(state.champions) :]:
                        self._note_ruling(version, record, entry.number)
                case Ruling(version=int(number)):
                    self._note_ruling(state.versions[number], record, entry.number)
            if state.champion and state.champions != before:
                timeline.metrics(notes.champion_points(state.champion), *when)

    def _hand_out_editions(self, entries: list[Entry], published: int) -> None:
        """A pyfunc model has no ledger, so the tariff's editions lie beside each version's files."""
        state = self.history.models[self.name]
        if not state.editions:
            return
        news = [entry.record for entry in entries if entry.number > published]
        everyone = any(isinstance(record, Edition) for record in news)
        (file := self._drafts / EDITIONS_FILE).write_bytes(EDITIONS.dump_json(state.editions))
        for version in state.versions.values():
            if everyone or version in news:
                get_artifact_repository(str(self._twin(version).source), self.store.uri).log_artifact(file)

    def _twin(self, version: Version) -> ModelVersion:
        """MLflow numbers versions itself. Its numbers are the ledger's unless someone adds or deletes one."""
        found = self.client.search_model_versions(
            f"name = '{self.name}' and tags.`douane.version` = '{version.version}'"
        )
        return found[0] if found else register(self.store, self.history, version, self._drafts)

    def _describe(self, latest: Version, experiment: str) -> None:
        about = notes.about_model(self.name, latest.settings)
        self.client.update_registered_model(self.name, about)
        self.client.set_experiment_tag(experiment, NOTE, about)
        # Otherwise the UI may open it as a language model's traces, of which there are none.
        self.client.set_experiment_tag(experiment, "mlflow.experimentKind", "custom_model_development")

    def _note_ruling(self, version: Version, ruling: Ruling, entry: int) -> None:
        twin, decision = self._twin(version), RULED[ruling.action]
        said = f"{decision.capitalize()} by {ruling.who}: {ruling.reason}"
        self.client.set_model_version_tag(self.name, twin.version, f"ruling.{entry}", said[:5000])
        self.client.set_model_version_tag(self.name, twin.version, "decision", decision)
        about = notes.about_version(version, said)
        self.client.update_model_version(self.name, twin.version, about)
        if run := revived(self.store, twin.run_id):
            run.tags({NOTE: about})
            mark(run, version, decision)

    def _place_alias(self, model: RegisteredModel) -> None:
        champion = self.history.models[self.name].champion
        expected = int(self._twin(champion).version) if champion else None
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
