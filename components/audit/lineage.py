"""Where a version, an answer or a row came from, as a JSON document."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from ..errors import InputError, IntegrityError, nearest
from ..files import check_folder
from ..workspace import Workspace
from .history import History, ModelHistory
from .ledger import Entry
from .predictions import PREDICTION_ID, PredictionLog
from .records import Batch, Ruling, Screening, Seal, Version
from .seals import is_intact

Document = dict[str, Any]


def when(entry: Entry) -> str:
    return entry.at.isoformat(timespec="seconds")


def reigns(history: History, model: str) -> Iterator[tuple[Entry, Version]]:
    """Each change of champion, after the entry that made it."""
    state = ModelHistory()
    for entry in history.entries:
        if isinstance(entry.record, Screening | Version | Ruling) and entry.record.model == model:
            before = state.champion
            state.apply(entry.record)
            if state.champion and state.champion is not before:
                yield entry, state.champion


def find_version(workspace: Workspace, history: History, name: str) -> Version:
    """MODEL, MODEL@VERSION, or MODEL@DATE for the champion at that time. A bare day means its end, in UTC."""
    model, _, which = name.partition("@")
    # A model that has left the settings is still in the ledger.
    versions = history.models[model if model in history.models else workspace.model_name(model)].versions
    if which in ("", "champion"):
        return history.champion(model)
    if number := re.fullmatch(r"v?(\d{1,7})", which):
        if int(number[1]) not in versions:
            raise InputError(f"{model} has no version {number[1]}. Its last is {len(versions)}.")
        return versions[int(number[1])]
    try:
        moment = datetime.fromisoformat(which) + timedelta(days=len(which) <= 10)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{which!r} is neither a version nor a date. Write {model}@3, {model}@2027-03-31 or "
            f"{model}@2027-03-31T14:00+01:00."
        ) from error
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not (crowned := [version for entry, version in reigns(history, model) if entry.at <= moment]):
        raise InputError(f"{model} had no champion yet on {which}.")
    return crowned[-1]


def trace(workspace: Workspace, history: History, subject: str) -> Document:
    """The lineage of whatever `subject` names: a prediction, else a model, else a declaration."""
    if PREDICTION_ID.fullmatch(subject):
        return of_prediction(workspace, history, subject)
    if subject.partition("@")[0] in {*history.models, *workspace.settings.models}:
        return of_version(workspace, history, find_version(workspace, history, subject))
    return of_declaration(workspace, history, subject)


def of_version(workspace: Workspace, history: History, version: Version) -> Document:
    past, state = history.seen_by(version), history.models[version.model]
    folder = workspace.version_folder(version.model, version.version) / "evidence"
    check_folder(folder, version.evidence_sha256)
    gate, recipe, snapshot = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("gate", "recipe", "snapshot")
    )
    entry = history.entry_of(version)
    changes = list(reigns(history, version.model))
    ends = [*(entry for entry, _ in changes[1:]), None]
    served = [(start, end) for (start, who), end in zip(changes, ends, strict=False) if who is version]
    parents, parent = [], version
    while parent.parent:
        parent = state.versions[parent.parent]
        parents.append(parent.model_dump(include={"version", "family", "model_sha256"}))
    return {
        **version.model_dump(
            include={"model", "version", "family", "model_sha256", "fingerprint", "metrics"}
        ),
        "trained_at": when(entry),
        "entry": {"number": entry.number, "hash": entry.hash},
        "champion": state.champion is version,
        "in_service": [{"from": when(start), "until": end and when(end)} for start, end in served],
        "tainted": history.is_tainted(version),
        "gate": version.model_dump(include={"decision", "reason", "passed", "evidence_sha256"})
        | {"comparisons": gate["verdict"]["comparisons"], "conditions": gate["conditions"]},
        "decisions": _decisions(history, version, past, {end.number for _, end in served if end}),
        **version.model_dump(include={"prefect_run", "mlflow_run", "settings"}),
        **{name: value for name, value in recipe.items() if name != "format"},
        "parents": parents,
        "snapshot": {
            "as_of": version.as_of,
            "taxonomy": snapshot["taxonomy"],
            "cutoff": version.cutoff,
            "batches": _batches(workspace, history, past, version.model),
            "held": list(past.models[version.model].holds),
        },
    }


def _decisions(history: History, version: Version, past: History, dethroning: set[int]) -> list[Document]:
    """What people decided about the version, and before it about its model's batches."""
    return [
        ruling.model_dump(exclude={"kind", "model"}) | {"at": when(entry), "entry": entry.number}
        for entry in history.entries
        if isinstance(ruling := entry.record, Ruling)
        and ruling.model == version.model
        and (
            ruling.version == version.version
            or entry.number in dethroning
            or (ruling.batches and entry.number <= len(past.entries))
        )
    ]


def _batches(workspace: Workspace, history: History, past: History, model: str) -> list[Document]:
    received = {entry.record.batch: entry for entry in past.entries[::-1] if isinstance(entry.record, Batch)}
    batches = []
    for name in past.snapshot(model):
        batch, gone = past.batches[name], history.withdrawn.get(name)
        validation = json.loads((workspace.reading_folder(batch) / "validation.json").read_bytes())
        screening = past.models[model].screenings[name]
        batches.append(
            batch.model_dump(exclude={"kind", "reading"})
            | {
                "original": f"data/{name}/original/{batch.file}",
                "stored_sha256": history.erased.original_sha256(batch),
                "received_at": when(received[name]),
                "validation": {"checks": validation["checks"], "notes": validation["notes"]},
                "screening": screening.model_dump(include={"new_rows", "held", "reason"}),
                "withdrawn": gone and gone.model_dump(include={"who", "reason"}),
            }
        )
    return batches


def of_prediction(workspace: Workspace, history: History, prediction_id: str) -> Document:
    log = PredictionLog(workspace)
    if not (answer := log.find(prediction_id)):
        raise InputError(
            f"The log in {log.folder} has no answer {prediction_id}. Check the id and the workspace; "
            "`douane audit verify` shows whether the log has been changed."
        )
    version = find_version(workspace, history, f"{answer['model']}@{answer['version']}")
    declared = answer["declaration_id"]
    return {
        "prediction": _with_seal(log, history, answer),
        "declaration": declared and _declaration(workspace, history, {"id": declared}),
        **of_version(workspace, history, version),
    }


def _with_seal(log: PredictionLog, history: History, answer: Document) -> Document:
    day, start = answer.pop("log").values()
    for entry in reversed(history.entries):
        # Checked even if it ends before the answer, which an edit may have pushed out of it.
        if isinstance(seal := entry.record, Seal) and seal.day == day and seal.start <= start:
            if not is_intact(log, seal):
                raise IntegrityError(
                    f"{log.file(day)} has been changed since entry {entry.number} sealed it. "
                    "Restore it from a backup."
                )
            return answer | {"sealed_in": entry.number if start < seal.end else None}
    return answer | {"sealed_in": None}


def of_declaration(workspace: Workspace, history: History, declaration_id: str) -> Document:
    document = _with_answers(workspace, history, {"id": declaration_id.strip()})
    if not (document["predictions"] or document["declaration"]["rows"] or document["declaration"]["erased"]):
        raise InputError(
            f"{declaration_id!r} is not the id of a logged answer or of an accepted row, so no version "
            f"learned from it. Nor is it a model. {nearest(declaration_id, workspace.settings.models)}"
        )
    return document


def of_row(workspace: Workspace, history: History, place: str) -> Document:
    from .sightings import identity, parse_place

    return _with_answers(workspace, history, identity(workspace, history, *parse_place(history, place)))


def _with_answers(workspace: Workspace, history: History, cells: dict[str, str | None]) -> Document:
    log = PredictionLog(workspace)
    declared = cells.get("id")
    answers = [_with_seal(log, history, answer) for answer in log.about(declared)] if declared else []
    names = dict.fromkeys(f"{answer['model']}@{answer['version']}" for answer in answers)
    return {
        "declaration": _declaration(workspace, history, cells),
        "predictions": answers,
        "answered_by": [
            of_version(workspace, history, find_version(workspace, history, name)) for name in names
        ],
    }


def _declaration(workspace: Workspace, history: History, cells: dict[str, str | None]) -> Document:
    from .sightings import places_of, uses
    from .tombstones import marks

    places = places_of(workspace, history, cells)
    files = {name: history.batches[name].file for name in places["batch"]}
    mark = marks(history, [cells.get("id") or ""])[0] if history.entries else None
    return {
        "id": cells.get("id"),
        "rows": [
            {
                "batch": name,
                "file": files[name],
                "row": row,
                "original": f"data/{name}/original/{files[name]}",
            }
            for name, row in places.iter_rows()
        ],
        "versions": uses(workspace, history, places),
        "erased": [
            erasure.model_dump(include={"who", "reason", "versions"})
            for erasure in history.erased.erasures
            if mark in erasure.marks
        ],
    }
