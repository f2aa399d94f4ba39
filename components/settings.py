"""The settings of a workspace, as written in `douane.toml`."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    model_validator,
)

from .errors import InputError
from .setting_types import (
    Duration,
    FormatOne,
    Names,
    Section,
    Unquoted,
    block_name,
    bucket_address,
    describe,
    one_of,
    parse_toml,
    remote_address,
)

DEFAULT_FAMILIES = {
    "classify": ["linear"],
    "match": ["overlap", "cross-encoder", "ensemble"],
    "read": ["pretrained-ocr", "certificate-ocr"],
}
FILES = ("image", "video")
SOURCES = (*FILES, "reviews")
ACCELERATORS = ("auto", "cpu", "gpu", "cuda", "mps", "tpu")


def default_families(inputs: Mapping[str, Any]) -> list[str]:
    fuses = inputs["task"] == "classify" and (inputs["video"] or inputs["reviews"])
    return ["ugc-fusion"] if fuses else DEFAULT_FAMILIES.get(inputs["task"], [])


class Mark(Section):
    """Rows that have one of some values in a column."""

    column: str
    values: Names


class ReviewSettings(Section):
    """The columns of the second table. It names each review's product by the columns of `id`."""

    text: Names = Field(min_length=1)
    stars: str | None = None


class DataSettings(Section):
    """How delivered files are read."""

    id: Names = []
    """The columns that together name one declared item."""
    date: str | None = None
    date_format: str | None = None
    cancelled: Mark | None = None
    confirmed: Mark | None = None
    """Marks the rows whose label a person has checked."""
    blind_labels: bool = False
    """Whether those who give labels never see the models' answers, so that no label is an echo."""
    client: str | None = None
    """The column that says whose declaration a row is, so that precedents can be kept to one client."""
    photos: str | None = None
    """Where to look for photos and videos that do not lie beside the file that names them."""
    reviews: ReviewSettings | None = None
    max_bad_share: float = Field(0.2, ge=0, le=1)

    @model_validator(mode="after")
    def _has_the_ids_that_it_needs(self) -> Self:
        if self.reviews and not self.id:
            raise InputError("A review must name its product: set `id` too.")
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


class RetrainSettings(Section):
    """When an unattended run trains on what is new. A person's `douane retrain` always does."""

    min_new_rows: int = Field(0, ge=0)
    max_age: Duration | None = None
    """This long after the last training, fewer rows will do. An older champion is reported as stale."""
    on_drift: bool = True
    """Whether fewer rows will do once a new batch has drifted."""


class Inputs(Section):
    """The columns that a model reads."""

    task: Literal["classify", "match", "read"] = "classify"
    text: Names = []
    """For `match`, the two sides. For `read`, the column that names each line's kind of field, if any."""
    image: str | None = None
    video: str | None = None
    reviews: str | None = None
    """The column that holds a product's reviews. With `data.reviews`, files need not have it."""

    @property
    def sources(self) -> dict[str, str]:
        """The columns besides the text, by the name that a dataset has for each."""
        return {source: name for source in SOURCES if (name := getattr(self, source))}

    @property
    def files(self) -> dict[str, str]:
        """Those of them that name files."""
        return {source: name for source, name in self.sources.items() if source in FILES}

    @property
    def input_columns(self) -> list[str]:
        return [*self.text, *self.sources.values()]


class ModelSettings(Inputs):
    """One named thing to predict."""

    label: Names = Field(min_length=1)
    """One column, or the levels of a path, top first."""
    taxonomy: str | None = None
    """`hs`, or a tariff file's path from the workspace."""
    digits: Annotated[Literal[2, 4, 6, 8, 10], Unquoted] = 6
    precision: float = Field(0.95, gt=0.5, lt=1)
    families: Names = Field(default_factory=default_families, min_length=1)
    trials: int | None = Field(None, ge=1)
    """Trials for each family, in place of the family's own default."""
    warm_start: bool = True
    seed: int = Field(0, ge=0, lt=2**31)
    gate: GateSettings = Field(default_factory=GateSettings)
    retrain: RetrainSettings = Field(default_factory=RetrainSettings)
    settings: dict[str, dict[str, Any]] = {}
    """Fixed settings, by family. They are not searched."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if not self.input_columns:
            raise InputError("A model needs an input: name a `text` or an `image` column.")
        if self.task != "classify" and (self.taxonomy or len(self.label) > 1):
            raise InputError(f"To {self.task}, a model takes one `label` column and no taxonomy.")
        if self.task != "classify" and (self.video or self.reviews):
            raise InputError(f"To {self.task}, a model takes no `video` and no `reviews`.")
        if self.task == "match" and (len(set(self.text)) != 2 or len(self.text) != 2 or self.image):
            raise InputError(
                "To match, a model takes two `text` columns (--left and --right) and no `image`."
            )
        if self.task == "read" and (not self.image or len(self.text) > 1):
            raise InputError("To read, a model takes an `image` column, and at most one `text` for the kind.")
        if self.taxonomy and len(self.label) > 1:
            raise InputError("With a taxonomy, `label` is the one column that holds the codes.")
        return self


class TrainingSettings(Section):
    budget: Duration = timedelta(minutes=30)
    """The time that one model's families share."""
    accelerator: Annotated[str, one_of("accelerator", lambda: ACCELERATORS)] = "auto"
    devices: int = Field(1, ge=1)


class OperationsSettings(Section):
    """Running unattended. Servers and secrets are named in the environment, since this file is in git."""

    schedule: str | None = None
    """A cron expression, read in `timezone`."""
    timezone: Annotated[str, one_of("time zone", available_timezones)] = "UTC"
    inbox: Annotated[str, AfterValidator(bucket_address)] | None = None
    """An S3 prefix that takes deliveries, besides the inbox folder."""
    remote: Annotated[str, AfterValidator(remote_address)] | None = None
    """Where the workspace is backed up."""
    notify: Annotated[Names, AfterValidator(lambda names: [block_name(name) for name in names])] = []

    @model_validator(mode="after")
    def _schedule_comes_round(self) -> Self:
        if self.schedule is None:
            return self
        from cronsim import CronSim, CronSimError

        try:
            # Libraries differ on where a sixth field goes.
            if len(self.schedule.split()) != 5:
                raise CronSimError
            next(CronSim(self.schedule, datetime.now(ZoneInfo(self.timezone))))
        except (CronSimError, StopIteration) as error:
            raise InputError(
                f'{self.schedule!r} is no cron schedule. "30 2 * * *" is 02:30 daily.'
            ) from error
        return self

    @model_validator(mode="after")
    def _inbox_is_not_the_remote(self) -> Self:
        inbox, remote = f"{self.inbox}/", f"{self.remote}/"
        if self.inbox and self.remote and (inbox.startswith(remote) or remote.startswith(inbox)):
            raise InputError("The inbox is emptied, so neither it nor the remote may lie inside the other.")
        return self


class Settings(Section):
    format: FormatOne = 1
    data: DataSettings = Field(default_factory=DataSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    operations: OperationsSettings = Field(default_factory=OperationsSettings)
    models: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], ModelSettings] = Field(min_length=1)

    @model_validator(mode="after")
    def _reviews_can_be_told_apart(self) -> Self:
        texts = {name.casefold() for model in self.models.values() for name in model.text}
        if (
            (reviews := self.data.reviews)
            and not reviews.stars
            and texts >= set(map(str.casefold, reviews.text))
        ):
            raise InputError(
                "A products' file that lacks its label would pass for reviews, which have no column of "
                "their own. Name their `stars`, or rename their text's column."
            )
        return self

    @classmethod
    def parse(cls, content: bytes, source: str = "douane.toml") -> Self:
        try:
            return cls.model_validate(parse_toml(content, source))
        except ValidationError as error:
            raise InputError(f"{source}: {describe(error)}") from error

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(path.read_bytes(), str(path))
