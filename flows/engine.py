"""The workspace's own Prefect API, for when the user runs none.

Prefect's own stand-in is a subprocess that anyone on the machine can reach and that outlives a killed
parent. This one is a thread behind a password, and so ends with its process.
"""

import logging
import os
import secrets
import socket
import threading
import time
from pathlib import Path

from ..components.errors import DouaneError
from ..components.workspace import Workspace


def client_settings(listener: socket.socket, account: str) -> dict[str, str]:
    """The environment that leads a client to the API behind `listener`, and past no proxy."""
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return {
        "PREFECT_API_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/api",
        "PREFECT_API_AUTH_STRING": account,
        "no_proxy": ",".join(filter(None, [direct, "127.0.0.1"])),
    }


def quieten(stored: str) -> None:
    """Keep Prefect off the terminal, unless the user asks for it. `stored` is the level of a run's log."""
    if "PREFECT_LOGGING_LEVEL" not in os.environ:
        os.environ.update(PREFECT_LOGGING_LEVEL=stored, PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL")


def connect(workspace: Workspace) -> None:
    """Call it before Prefect is imported, which is when Prefect reads the environment."""
    quieten(stored="CRITICAL")
    if not os.environ.get("PREFECT_API_URL"):
        os.environ.update(
            PREFECT_SERVER_API_BLOCKS_REGISTER_ON_START="false",
            PREFECT_API_BLOCKS_REGISTER_ON_START="false",
            PREFECT_SERVER_UI_ENABLED="false",
            PREFECT_SERVER_LOGGING_LEVEL="CRITICAL",
        )
        serve(workspace, socket.create_server(("127.0.0.1", 0)), f"douane:{secrets.token_hex()}", whole=False)
    logging.getLogger("EventsWorker").setLevel(logging.ERROR)


def serve(workspace: Workspace, listener: socket.socket, account: str, whole: bool) -> threading.Thread:
    """Returns once the API answers. The `whole` server has the scheduler and the pages too."""
    home = workspace.state / "prefect"
    os.environ.update(
        client_settings(listener, account),
        PREFECT_HOME=str(home),
        PREFECT_SERVER_API_AUTH_STRING=account,
        PREFECT_SERVER_CORS_ALLOWED_ORIGINS=f"http://127.0.0.1:{listener.getsockname()[1]}",
        PREFECT_SERVER_UI_API_URL="/api",
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(home / "pages"),
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
    )
    # Creating the database survives neither a second process nor a kill.
    with workspace.alone("create-prefect"):
        # Saved blocks hold secrets.
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (home / "created").exists():
            _discard_database(home)
        thread = _start(listener, whole)
        (home / "created").touch()
    return thread


def _discard_database(home: Path) -> None:
    for file in home.glob("prefect.db*"):
        file.unlink()


def _start(listener: socket.socket, whole: bool) -> threading.Thread:
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not whole)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    thread = threading.Thread(target=server.run, args=([listener],), name="prefect-api", daemon=True)
    thread.start()
    while not server.started:
        if not thread.is_alive():
            raise DouaneError("Prefect's database could not be opened. Check that the disk has room.")
        time.sleep(0.02)
    return thread
