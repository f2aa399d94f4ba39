"""Bringing git, DVC, the remote, MLflow and OpenLineage up to date from the ledger. It may be repeated."""

from ..audit.events import send_events
from ..audit.predictions import PredictionLog
from ..audit.seals import seal
from ..operations.backup import back_up
from ..operations.compaction import compact
from ..registry.publish import publish
from ..workspace import Workspace


def update_views(workspace: Workspace) -> None:
    PredictionLog(workspace).keep_reserve()
    seal(workspace, only_if_due=True)
    back_up(workspace)
    publish(workspace)
    compact(workspace)
    send_events(workspace)
