"""The state of a workspace, replayed from its ledger."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..errors import InputError, nearest
from .ledger import Entry
from .records import (
    Batch,
    Edition,
    Erasure,
    Quarantine,
    Redaction,
    Ruling,
    Sample,
    Screening,
    Version,
    Withdrawal,
)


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
        self.editions: list[Edition] = []
        self.sampled: dict[str, float] = {}
        """How many accepted answers each sampled one stands for, oldest first."""

    @property
    def champion(self) -> Version | None:
        return self.champions[-1] if self.champions else None

    @property
    def waiting_batches(self) -> dict[str, Hold]:
        return {batch: hold for batch, hold in self.holds.items() if hold.waiting}

    def apply(self, record: Screening | Version | Ruling | Sample | Edition) -> None:
        match record:
            case Sample():
                self.sampled |= dict.fromkeys(record.drawn, record.accepted / len(record.drawn))
            case Edition():
                self.editions = [*(old for old in self.editions if old.starts < record.starts), record]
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


class Erased:
    """Where erasures have left things. It holds for every moment of the ledger, the earlier ones too."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.erasures: list[Erasure] = []
        self.originals: dict[str, Redaction] = {}
        self._replaced: dict[str, str] = {}
        for entry in entries:
            match record := entry.record:
                case Redaction():
                    self.originals[record.batch] = record
                case Erasure():
                    self.erasures.append(record)
                    self.originals |= {redaction.batch: redaction for redaction in record.redactions}
                    earlier = {old: record.replaced.get(new, new) for old, new in self._replaced.items()}
                    self._replaced = earlier | record.replaced

    def batch(self, record: Batch) -> Batch:
        if not (redaction := self.originals.get(record.batch)):
            return record
        reading = self._replaced.get(record.reading_sha256, record.reading_sha256)
        return record.model_copy(update={"file": redaction.file, "reading_sha256": reading})

    def screening(self, record: Screening) -> Screening:
        evidence = self._replaced.get(record.evidence_sha256 or "")
        return record.model_copy(update={"evidence_sha256": evidence}) if evidence else record

    def original_sha256(self, batch: Batch) -> str:
        """Of a batch's file as it is stored. The batch's own is of the file as it was delivered."""
        return self.originals.get(batch.batch, batch).sha256


class History:
    def __init__(self, entries: Sequence[Entry], erased: Erased | None = None) -> None:
        self.entries = entries
        self.erased = erased or Erased(entries)
        self.batches: dict[str, Batch] = {}
        """Accepted batches in order of arrival, withdrawn ones included."""
        self.arrivals: dict[str, Entry] = {}
        self.quarantined: dict[str, Quarantine] = {}
        self.withdrawn: dict[str, Withdrawal] = {}
        self.models: defaultdict[str, ModelHistory] = defaultdict(ModelHistory)
        for entry in entries:
            self._apply(entry)

    def _apply(self, entry: Entry) -> None:
        match record := entry.record:
            case Batch():
                self.arrivals.setdefault(record.batch, entry)
                self.batches[record.batch] = self.erased.batch(record)
                self.quarantined.pop(record.batch, None)
            case Screening():
                self.models[record.model].apply(self.erased.screening(record))
            case Version() | Ruling() | Sample() | Edition():
                self.models[record.model].apply(record)
            case Quarantine():
                self.quarantined[record.batch] = record
            case Withdrawal():
                self.withdrawn[record.batch] = record
                for model in self.models.values():
                    if hold := model.holds.get(record.batch):
                        model.holds[record.batch] = replace(hold, waiting=False)

    @property
    def versions(self) -> list[Version]:
        return [version for state in self.models.values() for version in state.versions.values()]

    def entry_of(self, version: Version) -> Entry:
        return next(entry for entry in self.entries[version.as_of :] if entry.record == version)

    def seen_by(self, version: Version) -> History:
        """The history as the run that trained a version saw it."""
        return History(self.entries[: version.as_of], self.erased)

    def moments(self, versions: Iterable[Version]) -> Iterator[tuple[Version, History]]:
        """`seen_by` for many versions in one pass. Each history lasts only until the next is taken."""
        past = History([], self.erased)
        for version in sorted(versions, key=lambda version: version.as_of):
            for entry in self.entries[len(past.entries) : version.as_of]:
                past._apply(entry)
            past.entries = self.entries[: version.as_of]
            yield version, past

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

    def learns_from(self, model: str, withdrawal: Withdrawal) -> bool:
        """Whether a model's snapshot has a batch's rows: in the batch itself, or repeated in a later one."""
        hold = self.models[model].holds.get(withdrawal.batch)
        if withdrawal.batch in self.withdrawn or (hold and not hold.suspects_sha256):
            return False
        return not {withdrawal.batch, *withdrawal.carriers.get(model, [])}.isdisjoint(self.snapshot(model))

    def is_tainted(self, version: Version) -> bool:
        """Whether it learned from a batch since withdrawn. A parent's batches are all its child's too."""
        if not self.withdrawn:
            return False
        past = self.seen_by(version)
        return any(past.learns_from(version.model, withdrawal) for withdrawal in self.withdrawn.values())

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
