"""Bringing git, DVC and MLflow up to date from the ledger, whether after a commit or after a crash."""

from ..data.snapshots import take_snapshot
from ..registry.publish import publish
from ..workspace import Workspace


def update_views(workspace: Workspace) -> None:
    take_snapshot(workspace)
    publish(workspace)
