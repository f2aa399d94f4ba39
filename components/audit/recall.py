"""Recalling a batch: what learned from it, what those versions answered, and withdrawing it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from ..data.rows import SUSPECTS, Deliveries
from ..data.writing import write_tables
from ..files import check_folder
from ..workspace import Workspace
from .history import History
from .predictions import KEPT, PredictionLog
from .records import Withdrawal
from .rulings import stated, who

ANSWERS = dict.fromkeys(["prediction_id", "declaration_id", "at", "model", "version", *KEPT], pl.String)


def _withdrawal(workspace: Workspace, history: History, batch: str, who: str, reason: str) -> Withdrawal:
    carriers = {
        name: _carriers(workspace, history, name, batch, screening.evidence_sha256)
        for name, state in history.models.items()
        if (screening := state.screenings.get(batch)) and screening.evidence_sha256
    }
    return Withdrawal(batch=batch, who=who, reason=reason, carriers=carriers)


def _carriers(
    workspace: Workspace, history: History, model: str, batch: str, suspects_sha256: str
) -> list[str]:
    """A hold keeps out only the suspect rows. The batch's others get in with any later file that has them."""
    names = list(history.batches)
    later, versions = names[names.index(batch) + 1 :], list(history.models[model].versions.values())
    seen = Deliveries.behind(workspace, history, versions[-1]) if versions else None
    if seen is None or batch not in seen.history.batches:
        return later
    folder = check_folder(workspace.screening_folder(model, batch), suspects_sha256)
    brought = seen.rows.unique("revision", keep="first").filter(batch=batch)
    free = brought.join(pl.read_parquet(folder / SUSPECTS, glob=False), on="row", how="anti")
    repeating = set(seen.rows.join(free, on="revision", how="semi")["batch"].unique())
    # Only a run that is under way can have met those that no version has seen.
    return [name for name in later if name in repeating or name not in seen.history.batches]


def affected(workspace: Workspace, name: str) -> dict[str, Any]:
    """The versions that learned from a batch, and how many answers each has given. It changes nothing."""
    history, log = workspace.history(), PredictionLog(workspace)
    batch = history.find_batch(name)
    withdrawal = history.withdrawn.get(batch.batch) or _withdrawal(workspace, history, batch.batch, "", "")
    answers: Counter[tuple[str, int]] = Counter()
    for day in log.days():
        for block in log.blocks(day):
            answers[block["model"], block["version"]] += block["rows"]
    found: dict[tuple[str, int | None], dict[str, Any]] = {}
    for version, past in history.moments(history.versions):
        through = []
        if past.learns_from(version.model, withdrawal):
            through.append("the batch" if batch.batch in past.snapshot(version.model) else "a later file")
        if (version.model, version.parent) in found:
            through.append(f"its parent, version {version.parent}")
        if through:
            found[version.model, version.version] = {
                **version.model_dump(include={"model", "version", "family"}),
                "through": through,
                "champion": history.models[version.model].champion is version,
                "predictions": answers[version.model, version.version],
            }
    return {
        **batch.model_dump(include={"batch", "file", "rows"}),
        "withdrawn": batch.batch in history.withdrawn,
        "versions": list(found.values()),
        "predictions": sum(version["predictions"] for version in found.values()),
    }


def write_answers(workspace: Workspace, versions: list[dict[str, Any]], out: Path) -> None:
    """Every logged answer of some versions, as a table."""
    schema = pl.Schema({**ANSWERS, "version": pl.Int64, "confidence": pl.Float64})

    def blocks() -> Iterator[pl.DataFrame]:
        # A server's blocks may hold one answer each, and a frame for each would be slow.
        waiting: list[dict[str, Any]] = []
        for answers in PredictionLog(workspace).given_by({(v["model"], v["version"]) for v in versions}):
            waiting += answers
            if len(waiting) >= 10_000:
                yield pl.DataFrame(waiting, schema)
                waiting = []
        yield pl.DataFrame(waiting, schema)

    write_tables(blocks(), out)


def withdraw(workspace: Workspace, batch: str, reason: str) -> None:
    reason, person = stated(reason), who()
    # No batch may arrive meanwhile. The ledger stays free, so that a rollback need not wait for the rows.
    with workspace.alone("ingest"):
        history = workspace.history()
        if batch not in history.withdrawn:
            workspace.ledger.append(_withdrawal(workspace, history, batch, person, reason))
