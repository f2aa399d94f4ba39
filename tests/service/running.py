"""The real service on a loopback port, and ways to change its champions without training."""

import shutil
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn

from douane.app.service.api import create_app
from douane.app.service.options import Options
from douane.app.service.service import Service


def client_of(url):
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=120)


@contextmanager
def serving(site, **options):
    """In a thread of this process, which is quick. Yields a client."""
    app = create_app(Service(site.workspace, Options(**options)))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        client = client_of(f"http://127.0.0.1:{listener.getsockname()[1]}")
        thread.start()
        try:
            with client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def ask(client, *rows, **wishes):
    """The predictions of a request that must succeed. A string stands for a row with that text."""
    rows = [{"text": row} if isinstance(row, str) else row for row in rows]
    response = client.post("/v1/predict", json={"rows": rows, **wishes})
    assert response.status_code == 200, response.text
    return response.json()["predictions"]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)


def promote_copy(site, original, change=lambda folder: None, **fields):
    """Commit a copy of a version as the next champion, as a retrain would. Returns its number."""
    workspace = site.workspace
    versions = workspace.history().models["code"].versions
    number = max(versions) + 1
    folder = workspace.version_folder("code", number)
    shutil.copytree(workspace.version_folder("code", original), folder)
    change(folder)
    workspace.ledger.append(versions[original].model_copy(update={"version": number, **fields}))
    return number


def tamper(folder):
    """Change a version's model so that it would still load. Returns the function that undoes it."""
    manifest = folder / "model" / "model.json"
    sound = manifest.read_bytes()
    manifest.chmod(0o644)
    manifest.write_bytes(sound + b" ")
    return lambda: manifest.write_bytes(sound)
