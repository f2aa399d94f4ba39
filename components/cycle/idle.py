"""Seeing cheaply that a retrain has nothing to do, so that it need not start a flow."""

from collections.abc import Sequence

from ..data.batches import outdated
from ..data.inbox import deliveries
from ..operations.bucket_inbox import BucketInbox
from ..workspace import Workspace
from .outcome import Outcome, outcome
from .plan import Plan


def outcomes_if_idle(
    workspace: Workspace, names: Sequence[str], families: Sequence[str]
) -> list[Outcome] | None:
    if deliveries(workspace.inbox) or outdated(workspace) or BucketInbox(workspace).deliveries():
        return None
    plans = [Plan(workspace, name, families) for name in names]
    if any(plan.history.unscreened(plan.name) or plan.has_news() for plan in plans):
        return None
    return [outcome(plan, None) for plan in plans]
