"""One run at a time for each workspace, and none left open in Prefect by a kill.

The turn is a lock that the kernel frees, not a concurrency slot, which a reboot would leave taken.
"""

from __future__ import annotations

import shutil
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from uuid import UUID

from ..components.errors import DouaneError
from ..components.faults import is_passing
from ..components.files import hash_value
from ..components.workspace import Workspace
from .engine import connect

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

FULL_DISK = 2**22
OPEN = ["PENDING", "RUNNING", "CANCELLING"]
EVENTS_ARRIVE_WITHIN = timedelta(seconds=30)


def label(workspace: Workspace) -> str:
    """Names a workspace on a shared server. With a remote, it is the same on the machine that takes over."""
    place = workspace.settings.operations.remote or f"{socket.gethostname()}:{workspace.root}"
    name = "".join(filter(lambda letter: letter.isalnum() or letter in "-_", place.rpartition("/")[2]))
    return f"{name}-{hash_value(place)[:6]}"


@contextmanager
def sole_run(workspace: Workspace) -> Iterator[None]:
    """Wait for the workspace's turn. Any run of it that is open then was killed."""
    with workspace.alone("retrain"), _blaming_a_full_disk(workspace):
        connect(workspace)
        from prefect import get_client, tags
        from prefect.client.schemas.filters import FlowRunFilter

        tag = label(workspace)
        dead = FlowRunFilter.model_validate({"tags": {"all_": [tag]}, "state": {"type": {"any_": OPEN}}})
        with get_client(sync_client=True) as client:
            for run in client.read_flow_runs(flow_run_filter=dead):
                close(client, run.id, "Its process was killed. The next run takes up its work.")
        with tags(tag):
            yield


@contextmanager
def _blaming_a_full_disk(workspace: Workspace) -> Iterator[None]:
    """The workspace's own Prefect then answers with errors, and those will not pass."""
    try:
        yield
    except Exception as error:
        if is_passing(error) and shutil.disk_usage(workspace.root).free < FULL_DISK:
            raise DouaneError(
                "The workspace's disk is full. Nothing is lost: make room, and retrain."
            ) from None
        raise


def close_killed_run(workspace: Workspace) -> None:
    """For a retrain with nothing to do, which starts Prefect only if the last turn never ended."""
    if (workspace.state / "drafts" / "retrain").exists():
        with sole_run(workspace):
            pass


def close(client: SyncPrefectClient, run: UUID, message: str, cancelled: bool = False) -> None:
    from prefect.states import Cancelled, Crashed

    _close_tasks(client, [run])
    client.set_flow_run_state(run, (Cancelled if cancelled else Crashed)(message=message), force=True)


def close_stray_tasks(client: SyncPrefectClient, workspace: Workspace) -> None:
    """Tasks report through events, which can come late, or be lost while the database is down."""
    from prefect.client.schemas.filters import TaskRunFilter

    tagged = {"tags": {"all_": [label(workspace)]}, "state": {"type": {"any_": OPEN}}}
    tasks = client.read_task_runs(task_run_filter=TaskRunFilter.model_validate(tagged))
    for run in map(client.read_flow_run, {task.flow_run_id for task in tasks if task.flow_run_id}):
        if (
            run.state
            and run.state.is_final()
            and run.state.timestamp < datetime.now(UTC) - EVENTS_ARRIVE_WITHIN
        ):
            _close_tasks(client, [run.id])


def _close_tasks(client: SyncPrefectClient, runs: Sequence[UUID]) -> None:
    from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
    from prefect.states import Crashed

    for task in client.read_task_runs(
        flow_run_filter=FlowRunFilter.model_validate({"id": {"any_": runs}}),
        task_run_filter=TaskRunFilter.model_validate({"state": {"type": {"any_": OPEN}}}),
    ):
        client.set_task_run_state(task.id, Crashed(message="Its run ended without word of it."), force=True)
