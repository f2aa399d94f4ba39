"""The state of a workspace, replayed from its ledger."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..errors import InputError, nearest
from .ledger import Entry
from .records import Batch, Quarantine, Ruling, Screening, Version, Withdrawal


@dataclass(frozen=True)
class Hold:
    """Keeps a batch from one model."""

    reason: str
    suspects_sha256: str | None = None
    """Of the screening's list of suspect rows. Without one, every row that the batch brought is suspect."""
    waiting: bool = True
    """False once a person has rejected the batch."""


class ModelHistory:
    def __init__(self) -> None:
        self.versions: dict[int, Version] = {}
        self.champions: list[Version] = []
        """Oldest first, less those that were rolled back."""
        self.held_version: Version | None = None
        self.screenings: dict[str, Screening] = {}
        self.holds: dict[str, Hold] = {}
        self.tried: list[Version] = []
        """The champion and its challengers since: training on their rows again would show nothing new."""
        self.needs_approval = False
        """After a rollback that no batch explains, nothing keeps its cause out of the next version."""

    @property
    def champion(self) -> Version | None:
        return self.champions[-1] if self.champions else None

    @property
    def waiting_batches(self) -> dict[str, Hold]:
        return {batch: hold for batch, hold in self.holds.items() if hold.waiting}

    def apply(self, record: Screening | Version | Ruling) -> None:
        match record:
            case Screening():
                self.screenings[record.batch] = record
                if record.held:
                    self.holds[record.batch] = Hold(record.reason, record.evidence_sha256)
            case Version():
                self.versions[record.version] = record
                self.tried.append(record)
                if record.decision == "promoted":
                    self._crown(record)
                elif record.decision == "held":
                    self.held_version = record
            case Ruling(action="approve"):
                if record.version:
                    self._crown(self.versions[record.version])
                for batch in record.batches:
                    del self.holds[batch]
            case Ruling(action="reject"):
                if record.version:
                    self.held_version = None
                for batch in record.batches:
                    self.holds[batch] = replace(self.holds[batch], waiting=False)
            case Ruling(action="rollback"):
                self._roll_back(record)

    def _crown(self, version: Version) -> None:
        self.champions.append(version)
        self.tried = [version]
        self.held_version = None
        self.needs_approval = False

    def _roll_back(self, ruling: Ruling) -> None:
        bad = self.champions[-1]
        while self.champions[-1].version != ruling.version:
            self.champions.pop()
        for batch in ruling.batches:
            self.holds[batch] = Hold(f"It is behind version {bad.version}, which was rolled back.")
        self.held_version = None
        self.needs_approval = not ruling.batches
        self.tried = [self.champions[-1]] if ruling.batches else [self.champions[-1], bad]


class History:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.batches: dict[str, Batch] = {}
        """Accepted batches in order of arrival, withdrawn ones included."""
        self.quarantined: dict[str, Quarantine] = {}
        self.withdrawn: dict[str, Withdrawal] = {}
        self.models: defaultdict[str, ModelHistory] = defaultdict(ModelHistory)
        for entry in entries:
            match record := entry.record:
                case Batch():
                    self.batches[record.batch] = record
                    self.quarantined.pop(record.batch, None)
                case Quarantine():
                    self.quarantined[record.batch] = record
                case Withdrawal():
                    self.withdrawn[record.batch] = record
                    for model in self.models.values():
                        if hold := model.holds.get(record.batch):
                            model.holds[record.batch] = replace(hold, waiting=False)
                case Screening() | Version() | Ruling():
                    self.models[record.model].apply(record)

    def seen_by(self, version: Version) -> History:
        """The history as the run that trained a version saw it."""
        return History(self.entries[: version.as_of])

    def snapshot(self, model: str) -> list[str]:
        """The batches that a model may learn from: screened, and neither held nor withdrawn."""
        state = self.models[model]
        excluded = state.holds.keys() | self.withdrawn.keys()
        return [batch for batch in self.batches if batch in state.screenings and batch not in excluded]

    def snapshot_of(self, version: Version) -> list[str]:
        return self.seen_by(version).snapshot(version.model)

    def unscreened(self, model: str) -> list[str]:
        done = self.models[model].screenings.keys() | self.withdrawn.keys()
        return [batch for batch in self.batches if batch not in done]

    def is_tainted(self, version: Version) -> bool:
        """Whether it learned from a batch since withdrawn. A parent's batches are all its child's too."""
        return bool(self.withdrawn) and not self.withdrawn.keys().isdisjoint(self.snapshot_of(version))

    def trusted_champion(self, model: str) -> Version | None:
        """A champion that learned from a withdrawn batch still answers, but judges nothing."""
        champion = self.models[model].champion
        return champion if champion and not self.is_tainted(champion) else None

    def champion(self, model: str) -> Version:
        state = self.models[model]
        if state.champion:
            return state.champion
        if state.held_version:
            raise InputError(
                f"{model} has no champion yet: version {state.held_version.version} is held. "
                f"{state.held_version.reason} `douane approve {model} --reason TEXT` puts it in service."
            )
        raise InputError(f"{model} has no champion yet. Run `douane retrain`, or see `douane status`.")

    def find_batch(self, name: str) -> Batch:
        """An accepted batch, by its id, the start of its SHA-256 or its file's name."""
        found = [
            batch
            for batch in self.batches.values()
            if name == batch.file or (len(name) >= 4 and batch.sha256.startswith(name))
        ]
        if len(found) > 1:
            raise InputError(f"{name!r} fits several batches. Name one: {', '.join(b.batch for b in found)}.")
        if not found:
            names = [name for batch in self.batches.values() for name in (batch.batch, batch.file)]
            raise InputError(f"No accepted batch is named {name!r}. {nearest(name, names)}")
        return found[0]
