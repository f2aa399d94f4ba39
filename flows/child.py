"""The processes under `douane up`: `python -m douane.flows.child ROLE WORKSPACE [SOCKET | RUN]`."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from ..components.faults import described, explained, is_passing
from ..components.operations.processes import end_with_parent
from ..components.program import run_program
from ..components.progress import say
from ..components.workspace import Workspace
from . import engine
from .runs import sole_run
from .up import account, failure_file


def prefect(workspace: Workspace, descriptor: str) -> None:
    os.environ.setdefault("PREFECT_SERVER_LOGGING_LEVEL", "ERROR")
    engine.serve(workspace, socket.socket(fileno=int(descriptor)), account(workspace), whole=True).join()


def mlflow(workspace: Workspace, descriptor: str) -> None:
    from ..components.registry.ui import serve_ui

    serve_ui(workspace, socket.socket(fileno=int(descriptor)), account(workspace))


def worker(workspace: Workspace) -> None:
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "1")  # It comes round again anyway.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    from .worker import Worker

    Worker(workspace.root).work()


def run(workspace: Workspace, run_id: str) -> None:
    engine.quieten(stored="INFO")
    try:
        _run(workspace, UUID(run_id))
    except Exception as error:
        say(f"Error: {described(error)}")
        with suppress(OSError):
            failure_file(workspace).write_text(described(error))
        sys.exit(os.EX_TEMPFAIL if is_passing(error) else 1)


@explained
def _run(workspace: Workspace, run_id: UUID) -> None:
    from prefect import get_client
    from prefect.flow_engine import run_flow

    from .retrain import retrain

    with sole_run(workspace), get_client(sync_client=True) as client:
        flow_run = client.read_flow_run(run_id)
        run_flow(retrain, flow_run, parameters=flow_run.parameters | {"root": str(workspace.root)})


ROLES: dict[str, Callable[..., None]] = {role.__name__: role for role in (prefect, mlflow, worker, run)}

if __name__ == "__main__":
    end_with_parent()
    role, root, *rest = sys.argv[1:]
    run_program(lambda: ROLES[role](Workspace(Path(root)), *rest))
