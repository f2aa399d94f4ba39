"""MLflow's pages for the workspace's own store. They need the password, and can change nothing."""

import base64
import hmac
import os
import re
import socket
import warnings

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ..workspace import Workspace

READING_POSTS = re.compile(r"/graphql|/(ajax-)?api/[\d.]+/mlflow/[\w/-]+/(search|search-datasets)")


def read_only(app: ASGIApp, account: str) -> ASGIApp:
    """`account` is `user:password`."""
    expected = b"Basic " + base64.b64encode(account.encode())

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given, method = Headers(scope=scope).get("authorization", "").encode(), scope["method"]
        if not hmac.compare_digest(given, expected) and (method, scope["path"]) != ("GET", "/health"):
            challenge = {"WWW-Authenticate": 'Basic realm="douane"'}
            answer: ASGIApp = PlainTextResponse("`douane up` says where the password is.", 401, challenge)
        elif method in ("GET", "HEAD") or (method == "POST" and READING_POSTS.fullmatch(scope["path"])):
            answer = app
        else:
            answer = PlainTextResponse("Read-only: use douane approve, reject or rollback.", 403)
        await answer(scope, receive, send)

    return guarded


def serve_ui(workspace: Workspace, listener: socket.socket, account: str) -> None:
    from mlflow.server import constants

    from .store import Store

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = Store(workspace).uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = (workspace.root / "mlruns").as_uri()
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    with warnings.catch_warnings(action="ignore"):  # About MLflow's own use of Starlette.
        from mlflow.server.fastapi_app import app

    config = uvicorn.Config(read_only(app, account), log_level="error", lifespan="off", ws="none")
    uvicorn.Server(config).run([listener])
