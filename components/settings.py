"""The settings of a workspace, as written in `douane.toml`."""

import re
import tomllib
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from .errors import InputError, nearest

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(duration: str) -> float:
    """Read a duration such as `90s`, `10m`, `1.5h` or `7d`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", duration.strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"{duration!r} is not a duration. Write it like 90s, 10m, 2h or 7d.")
    return float(match[1]) * UNITS[match[2]]


Duration = Annotated[timedelta, BeforeValidator(lambda value: seconds(str(value)))]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            raise InputError(f"There is no setting {name!r}. {nearest(name, known)}")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_names(cls, values: Any) -> Any:
        if isinstance(values, dict):
            refuse_unknown(values, cls.model_fields)
        return values


class Cancelled(Section):
    column: str
    values: Names


class DataSettings(Section):
    """How delivered files are read."""

    id: Names = []
    """The columns that together name one declared item."""
    date: str | None = None
    date_format: str | None = None
    cancelled: Cancelled | None = None
    client: str | None = None
    """The column that says whose declaration a row is, so that precedents can be kept to one client."""
    photos: str | None = None
    """Where to look for photos that do not lie beside the file that names them."""
    max_bad_share: float = Field(0.2, ge=0, le=1)

    @model_validator(mode="after")
    def _cancellations_need_ids(self) -> Self:
        if self.cancelled and not self.id:
            raise InputError("A cancellation must name what it cancels: set `id` too.")
        return self


class GateSettings(Section):
    margin: float = Field(0.015, gt=0, lt=1)
    """The largest loss of accuracy that still counts as no worse."""
    approval: bool = False
    """Whether every promotion waits for a person."""
    min_rows_per_second: float = Field(5, ge=0)
    max_megabytes: float = Field(2000, gt=0)


class Inputs(Section):
    """The columns that a model reads."""

    text: Names = []
    image: str | None = None

    @property
    def input_columns(self) -> list[str]:
        return [*self.text, *([self.image] if self.image else [])]


class ModelSettings(Inputs):
    """One named thing to predict."""

    task: Literal["classify"] = "classify"
    label: Names = Field(min_length=1)
    """One column, or the levels of a path, top first."""
    taxonomy: str | None = None
    """`hs`, or a tariff file's path from the workspace."""
    digits: Literal[2, 4, 6, 8, 10] = 6
    precision: float = Field(0.95, gt=0.5, lt=1)
    families: Names = Field(["linear"], min_length=1)
    trials: int | None = Field(None, ge=1)
    """Trials for each family, in place of the family's own default."""
    warm_start: bool = True
    seed: int = Field(0, ge=0, lt=2**31)
    gate: GateSettings = Field(default_factory=GateSettings)
    settings: dict[str, dict[str, Any]] = {}
    """Fixed settings, by family. They are not searched."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if not self.input_columns:
            raise InputError("A model needs an input: name a `text` or an `image` column.")
        if self.taxonomy and len(self.label) > 1:
            raise InputError("With a taxonomy, `label` is the one column that holds the codes.")
        return self


class TrainingSettings(Section):
    budget: Duration = timedelta(minutes=30)
    """The time that one model's families share."""
    accelerator: str = "auto"
    devices: int = Field(1, ge=1)


class Settings(Section):
    format: Literal[1] = 1
    data: DataSettings = Field(default_factory=DataSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    models: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], ModelSettings] = Field(min_length=1)

    @classmethod
    def parse(cls, text: str, source: str = "douane.toml") -> Self:
        try:
            return cls.model_validate(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{source} is not valid TOML: {error}") from error
        except ValidationError as error:
            raise InputError(f"{source}: {describe(error)}") from error

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_text(encoding="utf-8-sig"), str(path))
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from error


def describe(error: ValidationError) -> str:
    """Every problem with some settings, each after its place."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'top level'}: {problem['msg'].removeprefix('Value error, ')}"
        for problem in error.errors()
    )
