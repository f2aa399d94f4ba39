"""What the ledger can record. Released fields never change their meaning; new ones take a default."""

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
    Key | Batch | Quarantine | Withdrawal | Screening | Version | Ruling | AliasMoved,
    Field(discriminator="kind"),
]
