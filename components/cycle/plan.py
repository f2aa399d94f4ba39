"""What a retrain would learn from, and whether that is anything new."""

import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..audit.records import AliasMoved, Expiry, Sample, Seal, Version
from ..data.partition import Partition
from ..data.rows import Deliveries
from ..errors import InputError
from ..families import Context, Dataset, Family, find_family
from ..files import hash_value, write_durably
from ..serving.answers import load_model
from ..setting_types import describe, refuse_unknown
from ..settings import DEFAULT_FAMILIES, ModelSettings
from ..tasks import TASKS, Task
from ..workspace import Workspace

ROWLESS = (AliasMoved, Expiry, Sample, Seal, Version)
"""The records that change no model's rows."""


def check_settings(workspace: Workspace, name: str, families: Sequence[str] = ()) -> None:
    """Refuse, before any work is done, what would fail or mislead later."""
    settings = workspace.settings.models[name]
    for family in [*(families or settings.families), *settings.settings]:
        if settings.task not in (tasks := find_family(family).tasks):
            raise InputError(
                f"{name} has the task {settings.task}, and the family {family} is for {' and '.join(tasks)}. "
                f"Choose another, such as {DEFAULT_FAMILIES[settings.task][0]}."
            )
        schema, fixed = find_family(family).Settings, settings.settings.get(family, {})
        try:
            refuse_unknown(fixed, schema.model_fields)
            schema.model_validate(fixed)
        except (InputError, ValidationError) as error:
            problem = describe(error) if isinstance(error, ValidationError) else error
            raise InputError(f"douane.toml: models.{name}.settings.{family}: {problem}") from error
    first = workspace.history().models[name].versions.get(1)
    trained = ModelSettings.model_validate(first.settings) if first else settings
    if (trained.task, trained.input_columns) != (settings.task, settings.input_columns):
        raise InputError(
            f"{name} was trained to {trained.task}, on the columns {trained.input_columns}. "
            "With other inputs, rows that it learned would fall into its holdout. "
            "Give the new model another name in douane.toml, or change the columns back."
        )


class Plan:
    """One model's retrain, fixed to one moment of the ledger."""

    def __init__(self, workspace: Workspace, name: str, families: Sequence[str] = ()) -> None:
        self.workspace, self.name = workspace, name
        self.settings = workspace.settings.models[name]
        self.families = list(dict.fromkeys(families or self.settings.families))
        self.history = workspace.history()
        self.state = self.history.models[name]
        self.snapshot = self.history.snapshot(name)
        self.champion = self.history.trusted_champion(name)
        self.version = len(self.state.versions) + 1

    @property
    def task(self) -> Task:
        return TASKS[self.settings.task]

    @cached_property
    def deliveries(self) -> Deliveries:
        return Deliveries(self.workspace, self.history, self.name, self.settings)

    @cached_property
    def partition(self) -> Partition:
        return Partition(self.deliveries)

    @cached_property
    def fingerprint(self) -> str:
        return self.partition.fingerprint()

    @cached_property
    def dataset(self) -> Dataset:
        return self.partition.dataset()

    def has_news(self) -> bool:
        """Whether these rows and settings, or one of these families on them, are yet to be tried."""
        if not self.snapshot:
            return False
        fingerprint = self._remembered_fingerprint()
        same = [version for version in self.state.tried if version.fingerprint == fingerprint]
        tried = {
            family for version in same if not self.history.is_tainted(version) for family in version.families
        }
        return not tried.issuperset(self.families)

    def _remembered_fingerprint(self) -> str:
        """So that a run with nothing new reads no batch. A version's own is always computed."""
        last = next(
            entry for entry in reversed(self.history.entries) if not isinstance(entry.record, ROWLESS)
        )
        tariff, edition = self.deliveries.taxonomy, self.deliveries.edition
        key = hash_value(
            [last.hash, self.settings.model_dump(mode="json"), tariff and tariff.digest, edition]
        )
        file = self.workspace.state / "cache" / "fingerprints" / self.name
        known, _, fingerprint = (file.read_text() if file.exists() else "").partition(" ")
        if known == key:
            return fingerprint
        write_durably(file, f"{key} {self.fingerprint}".encode())
        return self.fingerprint

    @property
    def study(self) -> str:
        """The same after a kill, so that the search resumes; new once the version is recorded."""
        return f"{self.name}/v{self.version}-{self.fingerprint[:12]}"

    @property
    def scratch(self) -> Path:
        return self.workspace.state / "scratch" / self.study

    def clear_scratch(self, resumable_too: bool = False) -> None:
        for folder in self.scratch.parent.glob("*"):
            if resumable_too or folder != self.scratch:
                shutil.rmtree(folder)

    def context(self) -> Context:
        training = self.workspace.settings.training
        return Context(
            scratch=self.scratch,
            cache=self.workspace.state / "cache",
            task=self.settings.task,
            seed=self.settings.seed,
            accelerator=training.accelerator,
            devices=training.devices,
            parent_groups=self._learned_groups(self.parent) if self.parent else frozenset(),
        )

    @cached_property
    def parent(self) -> Version | None:
        """The champion, if the families may start from its weights."""
        champion = self.champion
        if not champion or not self.settings.warm_start:
            return None
        return champion if set(self.history.snapshot_of(champion)) <= set(self.snapshot) else None

    def parents(self) -> dict[str, Family[Any]]:
        if not self.parent:
            return {}
        family = load_model(self.workspace, self.parent).family
        return {self.parent.family: family, **family.parts()}

    def _learned_groups(self, parent: Version) -> frozenset[int]:
        learned = Deliveries.behind(self.workspace, self.history, parent).trained(parent.cutoff)
        fresh = self.partition.training.join(learned, on=["text", "target"], how="anti")
        return frozenset(learned["group"]) - frozenset(fresh["group"])
