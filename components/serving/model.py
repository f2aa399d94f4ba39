"""A packaged model: a family's weights with all else that an answer needs. Every way in uses it."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from ..audit.records import Edition
from ..data.editions import in_effect
from ..errors import DouaneError
from ..families import Family, Ranking, find_family
from ..files import check_folder
from ..settings import Inputs, ModelSettings
from ..tasks import TASKS
from ..training.calibration import Curve, Floats, Mask, folds
from .renumbering import renumbered, with_candidates
from .settled import Settled

FORMAT = 1
ANSWER = [
    "predicted",
    "confidence",
    "status",
    "predicted_2",
    "predicted_3",
    "sure_of",
    "settled_by",
    "candidates",
]
STATUSES = pl.Series(["review", "accepted"])


class Manifest(BaseModel):
    format: int = FORMAT
    family: str
    inputs: Inputs
    precision: float
    paths: list[list[str]] = []
    """The path of each of the family's classes."""
    support: list[int] = []
    """How many products each class was learned from."""
    leaf: Curve = Curve()
    rare: dict[str, Curve] = {}
    """Takes the place of `leaf` for each of the task's rare answers."""
    ancestors: list[Curve] = []
    """One for each level above the deepest, top first."""
    profile: dict[str, dict[str, int]] = {}
    """What the holdout looked like, to measure drift against."""
    edition: int = 0
    """How many of its tariff's editions had taken effect."""


@dataclass(frozen=True)
class Guess:
    """What a family makes of some rows, before calibration."""

    ranking: Ranking
    clues: Floats
    """Three more signs of a right answer, which depend on the task."""
    meaningful: Mask
    """False for input that says nothing, or nothing that the holdout could vouch for."""
    paths: pl.Series | None = None
    """The answers, where they are no classes."""

    def __getitem__(self, rows: Mask) -> Guess:
        return replace(
            self,
            ranking=Ranking(self.ranking.classes[rows], self.ranking.probabilities[rows]),
            clues=self.clues[rows],
            meaningful=self.meaningful[rows],
            paths=None if self.paths is None else self.paths.filter(rows),
        )


class Model(ABC):
    def __init__(self, manifest: Manifest, family: Family[Any, Any]) -> None:
        self.manifest, self.family, self.task = manifest, family, TASKS[manifest.inputs.task]
        self.settled = Settled()
        self.editions: Sequence[Edition] = []
        """All that have been adopted, those that are yet to take effect too."""

    @staticmethod
    def around(name: str, family: Family[Any, Any], rows: pl.DataFrame, settings: ModelSettings) -> Model:
        """Wrap a family that was fitted on some rows. It accepts nothing until it is calibrated."""
        inputs = Inputs.model_validate(settings.model_dump(include=set(Inputs.model_fields)))
        manifest = Manifest(family=name, inputs=inputs, precision=settings.precision)
        return _kind(manifest)._around(manifest, family, rows)

    @staticmethod
    def load(folder: Path, sha256: str | None = None) -> Model:
        if sha256:
            check_folder(folder, sha256)
        stored = json.loads((folder / "model.json").read_bytes())
        if stored["format"] > FORMAT:
            raise DouaneError(
                f"The model in {folder} has format {stored['format']}. Upgrade douane to use it."
            )
        manifest = Manifest.model_validate(stored)
        model = _kind(manifest)._load(manifest, find_family(manifest.family).load(folder / "family"), folder)
        model.settled = Settled.load(folder)
        return model

    def save(self, folder: Path) -> None:
        (folder / "family").mkdir(parents=True)
        self.family.save(folder / "family")
        self.settled.save(folder)
        self.save_manifest(folder)

    def save_manifest(self, folder: Path) -> None:
        (folder / "model.json").write_text(self.manifest.model_dump_json(), encoding="utf-8")

    def assess(self, rows: pl.DataFrame, served_too: bool = False) -> pl.DataFrame:
        """Its own answers, with `predicted_path`, `familiarity` and `top_confidence` for evaluation.

        `served` is the answer once settled goods have been looked up.
        """
        guess = self.guess(rows)
        own = self._assess(guess, self.manifest)
        answers = own.hstack([self._paths(guess).alias("predicted_path")])
        answers = renumbered(answers, newer) if (newer := self._newer_editions()) else answers
        return answers.with_columns(served=self._served(own, rows)["predicted"]) if served_too else answers

    def answer(self, rows: pl.DataFrame, guess: Guess | None = None) -> list[pl.Series]:
        """The `ANSWER` columns, as they are served."""
        answers = self._served(self._assess(guess or self.guess(rows), self.manifest), rows)
        return list(map(answers.get_column, ANSWER))

    def _served(self, own: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
        newer, answers = self._newer_editions(), self.settled.overrule(own, rows["text"])
        return (
            with_candidates(renumbered(answers, newer), newer) if newer or self.manifest.edition else answers
        )

    def _newer_editions(self) -> list[Edition]:
        return in_effect(self.editions)[self.manifest.edition :]

    def calibrate(self, holdout: pl.DataFrame, guess: Guess) -> None:
        self.manifest = self._calibrated(holdout, guess)

    def assess_cross_fitted(self, holdout: pl.DataFrame, guess: Guess) -> pl.DataFrame:
        """Assess each row by curves that were fitted without it, so that no figure flatters."""
        own, parts = self.manifest, []
        for fold in folds(holdout["group"].to_numpy()):
            blind = self._calibrated(holdout.filter(~fold), guess[~fold])
            blind = blind.model_copy(
                update={
                    "leaf": blind.leaf.standing_for(own.leaf),
                    "rare": {
                        label: curve.standing_for(own.rare[label]) for label, curve in blind.rare.items()
                    },
                }
            )
            parts.append(self._assess(guess[fold], blind).with_columns(position=np.flatnonzero(fold)))
        assessed = pl.concat(parts).sort("position").drop("position")
        return assessed.with_columns(predicted_path=self._paths(guess))

    @abstractmethod
    def guess(self, rows: pl.DataFrame) -> Guess:
        """`rows` has `text` and the other sources that the model takes."""

    @classmethod
    def _around(cls, manifest: Manifest, family: Family[Any, Any], rows: pl.DataFrame) -> Self:
        return cls(manifest, family)

    @classmethod
    def _load(cls, manifest: Manifest, family: Family[Any, Any], folder: Path) -> Self:
        return cls(manifest, family)

    @abstractmethod
    def _assess(self, guess: Guess, manifest: Manifest) -> pl.DataFrame: ...

    @abstractmethod
    def _paths(self, guess: Guess) -> pl.Series: ...

    @abstractmethod
    def _calibrated(self, holdout: pl.DataFrame, guess: Guess) -> Manifest: ...


def _kind(manifest: Manifest) -> type[Model]:
    from .classifier import Classifier
    from .transcriber import Transcriber

    return Classifier if TASKS[manifest.inputs.task].has_classes else Transcriber
