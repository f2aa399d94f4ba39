"""What the ledger can record. Released fields never change their meaning; new ones take a default."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Decision = Literal["promoted", "rejected", "held"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Key(Record):
    """Names the key that signs the later entries. The first is signed by itself, others by the key before."""

    kind: Literal["key"] = "key"
    public_key: str


class Batch(Record):
    """An accepted file. It is recorded again whenever new settings make it read differently."""

    kind: Literal["batch"] = "batch"
    batch: str
    file: str
    sha256: str
    """Of the original bytes."""
    reading: str
    """A digest of the settings that it was read with."""
    reading_sha256: str
    """Of the folder with its typed rows and their validation."""
    rows: int
    rejected_rows: int


class Quarantine(Record):
    kind: Literal["quarantine"] = "quarantine"
    batch: str
    file: str
    sha256: str
    rejected_rows: int
    reason: str


class Withdrawal(Record):
    """The rows that a batch first delivered no longer count, in whichever file they come again."""

    kind: Literal["withdrawal"] = "withdrawal"
    batch: str
    who: str
    reason: str
    carriers: dict[str, list[str]] = {}
    """For each model that held only some of its rows, the later batches that brought the others in."""


class Redaction(Record):
    """A delivered file is stored without some rows. The others keep their numbers."""

    kind: Literal["redaction"] = "redaction"
    batch: str
    file: str
    sha256: str
    """Of the file as it is now stored."""
    rows: list[int]


class Erasure(Record):
    """Rows whose content is gone for good, in whichever file they come again."""

    kind: Literal["erasure"] = "erasure"
    who: str
    reason: str
    columns: list[str]
    """Those that name the rows: the id's, or without one the inputs."""
    marks: list[str]
    """A salted SHA-256 of each row's name."""
    redactions: list[Redaction]
    replaced: dict[str, str]
    """The new SHA-256 of each reading and screening that was rewritten, by its old one."""
    folders: list[str]
    """The stored folders that changed, from the workspace."""
    versions: list[str]
    """Those that had learned from the rows, as MODEL@VERSION."""


class Seal(Record):
    """The digest of a stretch of one day's prediction log."""

    kind: Literal["seal"] = "seal"
    day: str
    start: int
    end: int
    sha256: str


class Expiry(Record):
    """The prediction logs of the days before this one may be gone."""

    kind: Literal["expiry"] = "expiry"
    before: str
    who: str


class Screening(Record):
    """One model's look at the new rows of a batch, before learning from them."""

    kind: Literal["screening"] = "screening"
    model: str
    batch: str
    new_rows: int
    held: bool
    reason: str
    champion: int | None = None
    metrics: dict[str, float] = {}
    """The champion's score on the new rows, and their drift."""
    drifted: list[str] = []
    evidence_sha256: str | None = None
    """Of the folder that lists the suspect rows of a held batch."""
    checks: dict[str, bool] = {}
    """Whether each sampled answer that a person checked was right, by its prediction's id."""


class Sample(Record):
    """Accepted answers that were drawn at random for a review workbook."""

    kind: Literal["sample"] = "sample"
    model: str
    version: int
    accepted: int
    """How many they were drawn from."""
    drawn: list[str]


class Edition(Record):
    """A new edition of a model's tariff. It replaces any that would start at the same time or later."""

    kind: Literal["edition"] = "edition"
    model: str
    starts: datetime
    as_of: int
    """How many entries came before it."""
    tariff: str
    """The digest of its codes and their wording."""
    successors: dict[str, list[str]]
    """For each code that changes. A retired code has an empty one, and itself."""
    who: str
    reason: str


class Version(Record):
    """A trained model, with the gate's decision on it."""

    kind: Literal["version"] = "version"
    model: str
    version: int
    as_of: int
    """How many ledger entries the run saw. They determine its snapshot."""
    settings: dict[str, Any]
    fingerprint: str
    split: int
    """The version of the group key."""
    cutoff: float
    family: str
    families: list[str]
    """All that competed."""
    parent: int | None
    """The version whose weights it started from."""
    decision: Decision
    reason: str
    passed: bool
    """Whether the evidence was enough, even if a setting then asked for a person."""
    best_earlier: int | None
    """The best of the champions that it was compared with."""
    metrics: dict[str, float]
    model_sha256: str
    evidence_sha256: str
    prefect_run: str | None
    mlflow_run: str | None
    edition: int = 0
    """How many of its tariff's editions had taken effect."""


class Ruling(Record):
    """A person's decision."""

    kind: Literal["ruling"] = "ruling"
    model: str
    action: Literal["approve", "reject", "rollback"]
    version: int | None
    """The version approved or rejected, or the one that a rollback returns to."""
    batches: list[str]
    """The batches approved or rejected, or those that a rollback holds."""
    who: str
    reason: str


class AliasMoved(Record):
    """MLflow's `champion` alias was found where douane had not put it."""

    kind: Literal["alias-moved"] = "alias-moved"
    model: str
    found: int | None
    expected: int | None


AnyRecord = Annotated[
    Key
    | Batch
    | Quarantine
    | Withdrawal
    | Redaction
    | Erasure
    | Seal
    | Expiry
    | Screening
    | Sample
    | Edition
    | Version
    | Ruling
    | AliasMoved,
    Field(discriminator="kind"),
]
