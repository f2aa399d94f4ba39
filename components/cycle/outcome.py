"""What a retrain tells its caller about one model."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from ..audit.records import Decision, Screening, Version
from ..errors import InputError
from ..reports.retrain import report_path
from .plan import Plan


class Outcome(BaseModel):
    model: str
    decision: Decision | Literal["unchanged"]
    version: int | None
    family: str | None
    reason: str
    metrics: dict[str, float]
    report: str | None = None
    """The page on the version that was just trained."""


def outcome(
    plan: Plan, version: Version | None, screenings: Sequence[Screening] = (), wait: str | None = None
) -> Outcome:
    """`version` is the one just trained, if any. Otherwise the figures are the champion's."""
    files = {batch: record.file for batch, record in plan.history.batches.items()}
    held = [f"{files[found.batch]} is held. {found.reason}" for found in screenings if found.held]
    if not plan.snapshot and not plan.state.holds:
        raise InputError(_nothing_accepted(plan))
    shown = version or plan.state.champion
    reasons = [version.reason, *held] if version else held or [wait or "There is nothing new to learn."]
    return Outcome(
        model=plan.name,
        decision=version.decision if version else "held" if held else "unchanged",
        version=shown.version if shown else None,
        family=shown.family if shown else None,
        reason=" ".join(reasons),
        metrics=shown.metrics if shown else {"rows": 0},
        report=str(report_path(plan.workspace, plan.name, version.version)) if version else None,
    )


def _nothing_accepted(plan: Plan) -> str:
    start = f"{plan.name} has no rows to learn from"
    for refused in reversed(plan.history.quarantined.values()):
        return f"{start}: {refused.file} is in quarantine. {refused.reason}"
    return f"{start}. Put a file in {plan.workspace.inbox}, or run `douane ingest FILE`."
