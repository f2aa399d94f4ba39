"""Verifying a live workspace: what is stored against the ledger, and the ledger against its witnesses."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from ..faults import described
from ..files import hash_file, hash_folder
from ..locks import lock
from ..progress import step
from ..workspace import Workspace
from . import seals
from .checks import Findings, check_gate, check_ledger
from .history import History
from .predictions import PredictionLog
from .records import AliasMoved, Batch

CHANGED = "is missing or has been changed"


def verify_workspace(
    workspace: Workspace, key: str | None = None, head: str | None = None, registry: bool = True
) -> Findings:
    findings = Findings()
    # The witnesses are written after the ledger, so they must be read before it.
    witnesses = list(_witnesses(workspace, findings))
    path = workspace.ledger.path
    history = History(check_ledger(findings, path.read_bytes() if path.exists() else b"", key, head))
    chain_is_whole = not findings.problems
    for witness, number, digest in witnesses if chain_is_whole else []:
        if [entry.hash for entry in history.entries[number - 1 : number]] != [digest]:
            findings.problems.append(
                f"The ledger has been cut off or replaced: {witness} has an entry {number} that it lacks."
            )
            break
    ledger_is_sound = not findings.problems
    with step("Hashing the batches, the models and the prediction log"):
        _check_batches(workspace, history, findings)
        _check_models(workspace, history, findings)
        _check_log(workspace, history, findings)
    if ledger_is_sound:
        _check_erasures(workspace, history, findings)
    if ledger_is_sound and registry:
        _check_registry(workspace, findings)
    return findings


def _witnesses(workspace: Workspace, findings: Findings) -> Iterator[tuple[str, int, str]]:
    """The heads of the ledger that were recorded outside it."""
    from dulwich.refs import HEADREF
    from dulwich.repo import Repo

    if workspace.ledger.head.exists():
        if head := re.fullmatch(r"(\d+) (\w+)\n", workspace.ledger.head.read_text(errors="replace")):
            yield "the head file", int(head[1]), head[2]
        else:
            findings.problems.append(f"The ledger's head file, {workspace.ledger.head}, has been changed.")
    if (workspace.root / ".git").exists():
        with Repo(str(workspace.root)) as git:
            for walked in git.get_walker() if HEADREF in git.refs else []:
                if seen := re.match(rb"Ledger entry (\d+): ([0-9a-f]{64})", walked.commit.message):
                    yield f"git commit {walked.commit.id.decode()[:12]}", int(seen[1]), seen[2].decode()


def _differs(path: Path, sha256: str) -> bool:
    return (hash_file(path) if path.is_file() else hash_folder(path)) != sha256


def _check_batches(workspace: Workspace, history: History, findings: Findings) -> None:
    stored: dict[Path, tuple[str, str]] = {}
    for entry in history.entries:
        if isinstance(entry.record, Batch):
            batch = history.erased.batch(entry.record)
            original = history.erased.original_sha256(batch)
            stored[workspace.original(batch)] = f"The original file of batch {batch.batch}", original
            stored[workspace.reading_folder(batch)] = (
                f"The reading of batch {batch.batch}",
                batch.reading_sha256,
            )
    for name in history.batches:
        folder = workspace.batch_folder(name)
        try:
            photos = _photos(folder)
        except (ValueError, TypeError, AttributeError):
            findings.problems.append(f"The list of photos of batch {name} has been changed.")
            continue
        stored |= {folder / "photos" / photo: (f"A photo of batch {name}", photo) for photo in photos}
    findings.problems += [
        f"{what} {CHANGED}: {path.relative_to(workspace.root)}"
        for path, (what, sha256) in stored.items()
        if _differs(path, sha256)
    ]
    findings.checked.append(f"batches: {len(history.batches):,}, with their originals, typed rows and photos")


def _photos(batch: Path) -> set[str]:
    """A photo is stored under its SHA-256."""
    index = batch / "photos.json"
    listed = json.loads(index.read_bytes()).values() if index.exists() else []
    if not all(re.fullmatch(r"[0-9a-f]{64}", photo) for photo in listed):
        raise ValueError(index)
    return {*listed, *(path.name for path in batch.glob("photos/[!.]*"))}


def _check_models(workspace: Workspace, history: History, findings: Findings) -> None:
    def is_intact(what: str, folder: Path, sha256: str) -> bool:
        if differs := _differs(folder, sha256):
            findings.problems.append(f"{what} {CHANGED}: {folder.relative_to(workspace.root)}")
        return not differs

    for version in history.versions:
        name, folder = (
            f"{version.model}@{version.version}",
            workspace.version_folder(version.model, version.version),
        )
        is_intact(f"The model {name}", folder / "model", version.model_sha256)
        if is_intact(f"The evidence for {name}", evidence := folder / "evidence", version.evidence_sha256):
            gate, outcomes = evidence / "gate.json", evidence / "outcomes.parquet"
            check_gate(findings, version, gate.read_bytes(), outcomes.read_bytes())
    for model, state in history.models.items():
        for batch, screening in state.screenings.items():
            if screening.evidence_sha256:
                folder = workspace.screening_folder(model, batch)
                is_intact(f"The screening of batch {batch}", folder, screening.evidence_sha256)
        if state.champion and history.is_tainted(state.champion):
            findings.notes.append(f"The champion of {model} learned from a batch that has been withdrawn.")
    findings.checked.append(f"versions: {len(history.versions):,}, with their models, evidence and verdicts")


def _check_log(workspace: Workspace, history: History, findings: Findings) -> None:
    log, made = PredictionLog(workspace), seals.seals(history.entries)
    for day in dict.fromkeys(seal.day for seal in made if not seals.is_intact(log, seal)):
        findings.problems.append(f"The prediction log {CHANGED}: {log.file(day).relative_to(workspace.root)}")
    waiting = seals.unsealed(log, history.entries)
    if answers := sum(block["rows"] for day, start in waiting.items() for block in log.blocks(day, start)):
        findings.notes.append(f"Answers not sealed yet: {answers:,}. `douane audit seal` seals them.")
    findings.checked.append(f"seals of the prediction log: {len(made):,}")


def _check_erasures(workspace: Workspace, history: History, findings: Findings) -> None:
    if history.erased.erasures:
        from .erasure import unfinished

        findings.notes.append(f"Signed erasures: {len(history.erased.erasures)}.")
        if unfinished(workspace):
            findings.problems.append("An erasure is unfinished. Run `douane audit erase --yes` to finish it.")


def _check_registry(workspace: Workspace, findings: Findings) -> None:
    from ..registry.inspection import differences, has_registry

    if not has_registry(workspace):
        findings.notes.append("There is no MLflow here, so no alias was checked.")
        return
    # An alias that douane is just moving is no difference.
    with step("Comparing MLflow with the ledger"), lock(workspace.state / "locks" / "publish"):
        history = workspace.history()
        try:
            findings.problems += differences(workspace, history)
        except Exception as error:
            findings.problems.append(f"MLflow could not be compared with the ledger: {described(error)}")
    findings.notes += [
        f"The alias of {entry.record.model} was once moved by hand, and put back: entry {entry.number}."
        for entry in history.entries
        if isinstance(entry.record, AliasMoved)
    ]
    findings.checked.append("MLflow: each champion's alias and files")
