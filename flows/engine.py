"""Gives a flow a Prefect API when the user runs none.

Prefect's own stand-in is a subprocess that anyone on the machine can reach and that outlives a killed
parent. This one is a thread behind a random password, and so ends with its process.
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


def connect(workspace: Workspace) -> None:
    """Call it before Prefect is imported, which is when Prefect reads the environment."""
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    if os.environ.get("PREFECT_API_URL"):
        return
    listener = socket.create_server(("127.0.0.1", 0))
    password, home = f"douane:{secrets.token_hex()}", workspace.state / "prefect"
    os.environ.update(
        PREFECT_HOME=str(home),
        PREFECT_API_URL=f"http://127.0.0.1:{listener.getsockname()[1]}/api",
        PREFECT_API_AUTH_STRING=password,
        PREFECT_SERVER_API_AUTH_STRING=password,
        PREFECT_SERVER_API_BLOCKS_REGISTER_ON_START="false",
        PREFECT_API_BLOCKS_REGISTER_ON_START="false",
        PREFECT_SERVER_UI_ENABLED="false",
        PREFECT_SERVER_LOGGING_LEVEL="CRITICAL",
    )
    # Creating the database survives neither a second process nor a kill.
    with workspace.alone("create-prefect"):
        home.mkdir(parents=True, exist_ok=True)
        if not (home / "created").exists():
            _discard_database(home)
        _serve(listener)
        (home / "created").touch()
    logging.getLogger("EventsWorker").setLevel(logging.ERROR)


def _discard_database(home: Path) -> None:
    for file in home.glob("prefect.db*"):
        file.unlink()


def _serve(listener: socket.socket) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True), log_config=None, access_log=False))
    thread = threading.Thread(target=server.run, args=([listener],), name="prefect-api", daemon=True)
    thread.start()
    while not server.started:
        if not thread.is_alive():
            raise DouaneError("Prefect's database could not be opened. Check that the disk has room.")
        time.sleep(0.02)
