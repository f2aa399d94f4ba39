"""What a model family is given, and what it promises in return."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeVar

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

ROW_FIGURES = "rows"
RANKS = 10
"""How many classes a ranking holds for each row."""


@dataclass(frozen=True)
class Dataset:
    """Labelled rows, none of them from the holdout. Every table has the same columns.

    - `text`: the input, never null, perhaps empty. To `match`, both sides: see `tasks.match.sides`.
      To `read`, the kind of field, and `label` is then the transcript.
    - `image`: the path of a photo, or null. Present only if the model takes photos.
    - `video`: the same for a video.
    - `reviews`: a list of `text` and `stars` (1 to 5, or null). Present only if the model takes reviews.
    - `path`: the label's nodes, top level first, each with a name that is unique in the tree:
      `["02", "0203", "020329"]`, `["Food", "Food > Tea"]`, or one name for a flat label.
      Paths may differ in length.
    - `label`: the last node of `path`; null where the path stops above a leaf and teaches only ancestors.
    - `group`: a 64-bit hash that variants of one product share. Folds must keep a group together.
    """

    train: pl.DataFrame
    validation: pl.DataFrame
    """For early stopping and for every other choice. All its rows have a label. It may be empty."""
    descriptions: pl.DataFrame
    """The nomenclature's own wording of each code, as further training rows. It may be empty."""


@dataclass(frozen=True)
class Context:
    """The circumstances of one fit."""

    scratch: Path
    """This fit's own folder. It survives a kill, so checkpoints go here."""
    cache: Path
    """Shared by all fits, for what is costly and keyed by content."""
    task: str = "classify"
    seed: int = 0
    deadline: float = math.inf
    """The `time.time()` by which `fit` returns the best model that it has."""
    accelerator: str = "auto"
    devices: int = 1
    parent: Family[Any] | None = None
    """The champion's model of this family, to start from."""
    parent_groups: frozenset[int] = frozenset()
    """The groups whose present rows the parent has already learned."""
    members: Mapping[str, Family[Any]] = field(default_factory=dict)
    """The best model of each family fitted earlier in this run, on the same dataset."""
    steps: Mapping[str, int] | None = None
    """An earlier fit's `Provenance.steps`: repeat exactly these, whatever the deadline."""
    progress: Callable[[float], None] = lambda share_done: None
    report: Callable[[int, Mapping[str, float]], None] = lambda step, metrics: None
    """Takes points of the training curves, with steps counted from 0. The task's metric,
    such as `validation_accuracy`, lets the search prune the fit, by raising through this call."""

    def seconds_left(self) -> float:
        return self.deadline - time.time()

    def with_share(self, share: float) -> Context:
        """For a stage that may take this share of the time left."""
        return replace(self, deadline=time.time() + share * self.seconds_left())

    def sparing(self, seconds: float) -> Context:
        """For a stage that must leave this long for what follows it."""
        return replace(self, deadline=self.deadline - seconds)

    @property
    def figures(self) -> Path:
        """Files written here are shown with the fit's MLflow run."""
        folder = self.scratch / "figures"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def row_figures(self) -> Path:
        """The same for figures that show something of particular rows. An erasure deletes them."""
        folder = self.figures / ROW_FIGURES
        folder.mkdir(exist_ok=True)
        return folder


class Ranking(NamedTuple):
    """Each row's likeliest classes, best first. Both arrays are rows x min(RANKS, classes)."""

    classes: NDArray[np.int32]
    """Positions in `Family.classes`."""
    probabilities: NDArray[np.float32]

    @classmethod
    def of(cls, probabilities: NDArray[np.floating]) -> Ranking:
        """Rank a dense rows x classes matrix."""
        ranks = min(RANKS, probabilities.shape[1])
        best = np.argpartition(-probabilities, ranks - 1, axis=1)[:, :ranks]
        kept = np.take_along_axis(probabilities, best, axis=1)
        order = np.lexsort((best, -kept), axis=1)
        return cls(
            np.take_along_axis(best, order, axis=1).astype(np.int32),
            np.take_along_axis(kept, order, axis=1).astype(np.float32),
        )

    @classmethod
    def joined(cls, parts: Iterable[Ranking]) -> Ranking:
        """The rows of one or more rankings, in order."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Transcripts(NamedTuple):
    """What a family of the task `read` gives in place of a ranking."""

    texts: list[str]
    certainties: NDArray[np.float32]
    """The probability of each text, but for its case and spacing."""


class FamilySettings(BaseModel):
    """A family's typed settings: JSON values, each with a default."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Provenance(BaseModel):
    """What an auditor needs, beyond rows, settings and seed, to trace and repeat a fit."""

    pretrained: dict[str, str] = {}
    """The SHA-256 of each set of pretrained weights, by the name that it was loaded from."""
    steps: dict[str, int] = {}
    """Counts that the clock or early stopping decided."""
    from_parent: bool = False


SettingsT = TypeVar("SettingsT", bound=FamilySettings)
AnswerT = TypeVar("AnswerT", Ranking, Transcripts, default=Ranking)


class Family(ABC, Generic[SettingsT, AnswerT]):
    """A way to learn labels. An instance is a fitted model.

    - The same dataset, settings, seed and steps give the same model.
    - A row's prediction depends neither on the other rows nor on their order.
    - `save` writes arrays, safetensors, ONNX or JSON, never a pickle and no training row,
      and `load` needs nothing else, not even a network.
    - Importing the family's package is cheap: training libraries load inside `fit`.
    - `fit` raises `UnavailableError` if it cannot run on this machine.
    """

    Settings: ClassVar[type[FamilySettings]] = FamilySettings
    tasks: ClassVar[tuple[str, ...]] = ("classify",)
    trials: ClassVar[int] = 1
    """The default size of its search. The first trial always takes the default settings."""
    cost: ClassVar[float] = 1
    """Its claim on a time budget, relative to `linear`. Cheaper families are fitted first."""
    combines: ClassVar[bool] = False
    """Whether it is built from `Context.members`, and so is fitted last."""
    exact_revision: ClassVar[int | None] = None
    """For a family whose fits repeat bit for bit. Raise it with any change that gives another model."""

    classes: list[str]
    """The labels that it can predict, all from the dataset's `label` columns."""
    provenance: Provenance = Provenance()

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        """Suggest values for some settings, each under its setting's name."""
        return {}

    @classmethod
    @abstractmethod
    def fit(cls, dataset: Dataset, settings: SettingsT, context: Context) -> Self:
        """Learn from `train` and `descriptions`, and never from the labels of `validation`."""

    def finish(self, dataset: Dataset, context: Context) -> Self:
        """The model to package, once this one has won. It may now learn from the validation rows too."""
        return self

    @abstractmethod
    def predict(self, rows: pl.DataFrame) -> AnswerT:
        """Rank classes for any number of rows, given their `text` and any other sources."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the model into an existing, empty folder."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self: ...

    def parts(self) -> Mapping[str, Family[Any]]:
        """The models inside this one, by family name."""
        return {}

    def sees_photos(self) -> bool:
        """Whether a photo alone is enough for an answer."""
        return any(part.sees_photos() for part in self.parts().values())

    def sources(self) -> set[str]:
        """The columns besides `text` of which one alone is enough for an answer."""
        own = {"image"} if self.sees_photos() else set()
        return own.union(*(part.sources() for part in self.parts().values()))

    def embed(self, rows: pl.DataFrame) -> NDArray[np.float32] | None:
        """If the family has them, a vector of length 1 for each row. An empty row's is all zeros."""
        found = (part.embed(rows) for part in self.parts().values())
        return next((vectors for vectors in found if vectors is not None), None)
