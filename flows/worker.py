"""Serves a workspace's deployment: it starts the runs that are due, one by one, and reports on them.

Prefect's own runner executes whatever code and environment the server names. This one runs only `retrain`,
and only on its own workspace.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import cast
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron
from prefect.states import Cancelled
from prefect.types.entrypoint import EntrypointType

from ..components.faults import described, is_passing
from ..components.operations import processes
from ..components.operations.backup import back_up
from ..components.operations.notices import Notice, failure, notices
from ..components.operations.trigger import Trigger
from ..components.operations.watch import Watch
from ..components.progress import say
from ..components.workspace import Workspace
from . import runs
from .notify import Notifier
from .retrain import retrain
from .up import failure_file

TICK_SECONDS = 1
CHORES_SECONDS = 60
GRACE_SECONDS = 5
"""For a process to end in, and for a file that is being saved to become whole."""
PATIENCE_SECONDS = 120
"""How long a server may be out of reach before someone is told."""
ATTEMPTS = 3
"""Of a run whose process dies. One that finds a server down is reported then, but goes on being tried."""


class Worker:
    def __init__(self, root: Path) -> None:
        self.watch, self.trigger = Watch(root), Trigger()
        self.notifier = Notifier(self.workspace)
        self.client = get_client(sync_client=True).__enter__()
        self._deployed: tuple[object, UUID] | None = None
        self._blocks: list[str] = []
        self._troubles: dict[str, Notice] = {}
        self._failing_since: dict[str, float] = {}
        self._chores_at = time.monotonic() + CHORES_SECONDS

    @property
    def workspace(self) -> Workspace:
        return self.watch.workspace

    def work(self) -> None:
        while True:
            with self._reported("watch"):
                self._take_turn()
            if time.monotonic() >= self._chores_at:
                with self._reported("backup"):
                    self._do_chores()
            self._keep_in_touch()
            time.sleep(TICK_SECONDS)

    def _take_turn(self) -> None:
        due = self.trigger.is_due(self.watch.causes(), time.monotonic())
        deployment = self._deployment()
        run = self._scheduled_run(deployment)
        if due and not run:
            run = self.client.create_flow_run_from_deployment(deployment)
        if run:
            self.trigger.started(time.monotonic())
            self._execute(run)

    def _deployment(self) -> UUID:
        """Registered again whenever its settings change."""
        settings = self.workspace.settings.operations
        if not self._deployed or self._deployed[0] != settings:
            name = runs.label(self.workspace)
            deployment = retrain.to_deployment(
                name,
                schedules=[Cron(settings.schedule, timezone=settings.timezone)] if settings.schedule else [],
                parameters={"root": str(self.workspace.root), "unattended": True},
                tags=[name],
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            self._deployed = settings, cast(UUID, cast(RunnerDeployment, deployment).apply())
        return self._deployed[1]

    def _scheduled_run(self, deployment: UUID) -> FlowRun | None:
        """The oldest that is due. It stands for all that the schedule has piled up behind it."""
        due = self.client.get_scheduled_flow_runs_for_deployments([deployment], datetime.now(UTC))
        for run in due[1:]:
            if run.auto_scheduled:
                self.client.set_flow_run_state(run.id, Cancelled(message="An earlier run does its work."))
        return self.client.read_flow_run(due[0].id) if due else None

    def _execute(self, run: FlowRun) -> None:
        say(f"Run {run.name} starts.")
        failure_file(self.workspace).unlink(missing_ok=True)
        process = processes.spawn("douane.flows.child", ["run", self.workspace.root, run.id])
        try:
            cancelled = self._wait(process, run)
        except SystemExit:
            processes.stop(process, GRACE_SECONDS)
            with suppress(Exception):  # Or else the next run will.
                self._close(run, "`douane up` was stopped. The next run takes up the work.", cancelled=True)
            raise
        processes.stop(process, GRACE_SECONDS)
        if cancelled or process.returncode == 0:
            self.trigger.ended()
            self._troubles.pop("run", None)
            say(f"Run {run.name} {'was cancelled' if cancelled else 'is done'}.")
        else:
            self._failed(run, process.returncode)
        self._close(run, f"Its process ended with status {process.returncode}.", cancelled)

    def _close(self, run: FlowRun, message: str, cancelled: bool) -> None:
        state = self.client.read_flow_run(run.id).state
        if not (state and state.is_final()):
            runs.close(self.client, run.id, message, cancelled)

    def _wait(self, process: subprocess.Popen[bytes], run: FlowRun) -> bool:
        """Until the process ends, or someone cancels the run in Prefect. Returns whether they did."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(2 * TICK_SECONDS)
                return False
            self._keep_in_touch()
            with self._reported("watch"):
                state = self.client.read_flow_run(run.id).state
                if state and (state.is_cancelling() or state.is_cancelled()):
                    return True

    def _failed(self, run: FlowRun, status: int) -> None:
        file, passing = failure_file(self.workspace), status == os.EX_TEMPFAIL
        died = not file.exists()
        reason = (
            f"Its process ended with status {status}, as for want of memory." if died else file.read_text()
        )
        if passing or (died and self.trigger.failures + 1 < ATTEMPTS):
            pause = self.trigger.retry_later(time.monotonic())
            say(f"Run {run.name} failed, and is tried again in {pause:.0f} s. {reason}")
            if self.trigger.failures == ATTEMPTS:
                self._troubles["run"] = failure(self.workspace, str(run.id), reason, retrying=True)
        else:
            # By its reason, so that a schedule does not repeat one failure every time.
            self._troubles["run"] = failure(self.workspace, reason, reason, retrying=False)
            self.trigger.ended(self.watch.unscreened(self.workspace.history()))

    def _do_chores(self) -> None:
        self._chores_at = time.monotonic() + CHORES_SECONDS
        if self.workspace.settings.operations.remote:
            back_up(self.workspace)  # Answers are logged between runs too.
        runs.close_stray_tasks(self.client, self.workspace)
        try:
            self.client.read_deployment(self._deployment())
        except ObjectNotFound:
            self._deployed = None

    def _keep_in_touch(self) -> None:
        standing: list[Notice] = []
        with self._reported("notices"):
            # The last good list serves while the settings cannot be read, which is when it is needed.
            self._blocks = self.workspace.settings.operations.notify
            standing = notices(self.workspace)
        whole = "notices" not in self._failing_since
        self.notifier.tell([*standing, *self._troubles.values()], self._blocks, whole)
        with suppress(OSError):
            (self.workspace.state / "heartbeat").touch()

    @contextmanager
    def _reported(self, job: str) -> Iterator[None]:
        """The worker outlasts any fault. One that does not pass becomes a notice."""
        try:
            yield
        except Exception as error:
            now, passing, reason = time.monotonic(), is_passing(error), described(error)
            if passing and job not in self._failing_since:
                say(f"A server does not answer. {reason}")
            if now - self._failing_since.setdefault(job, now) >= (
                PATIENCE_SECONDS if passing else GRACE_SECONDS
            ):
                key = "unreachable" if passing else reason
                self._troubles[job] = failure(self.workspace, key, reason, retrying=passing)
        else:
            self._troubles.pop(job, None)
            self._failing_since.pop(job, None)
