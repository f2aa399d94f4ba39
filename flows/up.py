"""`douane up`: the worker, and whichever servers the environment does not name, kept running."""

import fcntl
import os
import secrets
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from ..components.errors import InputError
from ..components.faults import redacted
from ..components.files import replacing
from ..components.operations.processes import Service
from ..components.workspace import Workspace
from .engine import client_settings

USER = "douane"


@dataclass(frozen=True)
class Server:
    name: str
    variable: str
    """Names a team's own server, in place of this one."""
    port: int
    health: str


SERVERS = (
    Server("prefect", "PREFECT_API_URL", 4200, "/api/health"),
    Server("mlflow", "MLFLOW_TRACKING_URI", 5000, "/health"),
)


def password_file(workspace: Workspace) -> Path:
    return workspace.state / "password"


def failure_file(workspace: Workspace) -> Path:
    """Where a run leaves its reason, since Prefect may be what failed."""
    return workspace.state / "last-failure"


def account(workspace: Workspace) -> str:
    """`user:password`. Loopback keeps out neither the machine's other users nor a page in the browser."""
    if not password_file(workspace).exists():
        with replacing(password_file(workspace)) as draft:
            draft.touch(mode=0o600)
            draft.write_text(secrets.token_hex(16))
    return f"{USER}:{password_file(workspace).read_text().strip()}"


def up(
    workspace: Workspace, ports: dict[str, int | None], ready: Callable[[dict[str, str], str | None], None]
) -> None:
    """Returns on SIGINT, SIGTERM or SIGHUP. `ready` is told the addresses, and where their password is."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda *_: stopping.set())

    with ExitStack() as stack:
        _claim(workspace, stack)
        environment = dict(os.environ)
        addresses: dict[str, str] = {}
        services: list[Service] = []
        starting: list[tuple[socket.socket, str]] = []

        def add(name: str, *descriptors: int) -> None:
            arguments = [name, workspace.root, *descriptors]
            services.append(Service("douane.flows.child", arguments, environment, descriptors))
            stack.callback(services[-1].stop)

        for server in SERVERS:
            if named := os.environ.get(server.variable):
                addresses[server.name] = redacted(named).removesuffix("/api")
                continue
            # Held here, so that nobody can take the port, and with it the password, during a restart.
            listener = stack.enter_context(_listen(server, ports[server.name]))
            addresses[server.name] = f"http://127.0.0.1:{listener.getsockname()[1]}"
            login = account(workspace)
            if server.name == "prefect":
                environment.update(
                    client_settings(listener, login), PREFECT_HOME=str(workspace.state / "prefect")
                )
            add(server.name, listener.fileno())
            starting.append((listener, server.health))

        serving = False
        while not stopping.is_set():
            for service in services:
                service.keep_running()
            starting = [server for server in starting if not _answers(*server)]
            if not starting and not serving:
                ready(addresses, str(password_file(workspace)) if services else None)
                add("worker")
                serving = True
            stopping.wait(0.25)


def _claim(workspace: Workspace, stack: ExitStack) -> None:
    (workspace.state / "locks").mkdir(parents=True, exist_ok=True)
    file = stack.enter_context((workspace.state / "locks" / "up").open("a"))
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"`douane up` already runs for {workspace.root}. Stop that one first.") from None


def _listen(server: Server, port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", server.port if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(server, 0)
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Choose another.") from error


def _answers(listener: socket.socket, path: str) -> bool:
    connection = HTTPConnection("127.0.0.1", listener.getsockname()[1], timeout=1)
    with suppress(OSError, HTTPException), closing(connection):
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False
