"""Where a workspace stands."""

from typing import Any

from ..workspace import Workspace
from .history import History


def status(workspace: Workspace) -> dict[str, Any]:
    history = workspace.history()
    accepted = [
        batch.model_dump(include={"batch", "file", "rows", "rejected_rows"})
        | {"status": "accepted", "reason": None}
        | ({"status": "withdrawn", "reason": gone.reason} if (gone := history.withdrawn.get(name)) else {})
        for name, batch in history.batches.items()
    ]
    quarantined = [
        batch.model_dump(include={"batch", "file", "rejected_rows", "reason"})
        | {"status": "quarantined", "rows": 0}
        for batch in history.quarantined.values()
    ]
    return {
        "models": [_model_status(workspace, history, name) for name in workspace.settings.models],
        "batches": accepted + quarantined,
    }


def _in_service(history: History, name: str) -> dict[str, float]:
    """The estimate as the last workbook that counts left it."""
    screenings = (history.models[name].screenings[batch] for batch in reversed(history.snapshot(name)))
    metrics = next((screening.metrics for screening in screenings if screening.checks), {})
    return {
        key.removeprefix("service_"): value for key, value in metrics.items() if key.startswith("service_")
    }


def _model_status(workspace: Workspace, history: History, name: str) -> dict[str, Any]:
    state = history.models[name]
    champion, version = state.champion, state.held_version
    held: list[dict[str, Any]] = [{"version": version.version, "reason": version.reason}] if version else []
    held += [
        {"batch": batch, "file": history.batches[batch].file, "reason": hold.reason}
        | {
            "report": str(workspace.screening_folder(name, batch) / "report.html")
            if hold.suspects_sha256
            else None
        }
        for batch, hold in state.waiting_batches.items()
    ]
    return {
        "model": name,
        "champion": champion.version if champion else None,
        "family": champion.family if champion else None,
        "metrics": champion.metrics if champion else {},
        "held": held,
        "in_service": _in_service(history, name),
    }
