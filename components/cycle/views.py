"""Bringing git, DVC, MLflow and OpenLineage up to date from the ledger, after a commit or after a crash."""

from ..audit.events import send_events
from ..audit.predictions import PredictionLog
from ..audit.seals import seal
from ..data.snapshots import take_snapshot
from ..registry.publish import publish
from ..workspace import Workspace


def update_views(workspace: Workspace) -> None:
    PredictionLog(workspace).keep_reserve()
    seal(workspace, only_if_due=True)
    take_snapshot(workspace)
    publish(workspace)
    send_events(workspace)
