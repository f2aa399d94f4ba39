"""The service's addresses, and the server that listens on them."""

import gc
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response, Security
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from ...components.errors import InputError
from ...components.workspace import Workspace
from .options import Options, Refusal
from .questions import Invocation, Question, Reply, read_invocation, read_question
from .service import Service, error_response, json_response

PAGE = {
    "/": ("page.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
REFUSALS = {
    400: "The body cannot be used.",
    401: "The token is missing or wrong.",
    403: "Precedents are off, or the request came from another site.",
    404: "No model has that name.",
    413: "The body or the number of rows is past its limit.",
    429: "The queue is full.",
    503: "There is no sound champion, or the prediction log cannot be written.",
}


def create_app(service: Service) -> FastAPI:
    app = FastAPIOffline(
        title="douane", version=version("douane"), redoc_url=None, lifespan=lambda app: service.following()
    )
    max_rows = service.options.max_rows

    @app.exception_handler(Refusal)
    async def refuse(request: Request, refusal: Refusal) -> Response:
        return error_response(refusal.status, str(refusal))

    async def admit(request: Request) -> None:
        service.guard.admit(request)

    guarded = [Security(HTTPBearer(auto_error=False)), Security(admit)]

    @app.post("/v1/predict", **_documented(Question))
    async def predict(request: Request) -> Response:
        """Answer each row, in order. Every answer is in the prediction log before it is sent."""
        return await service.reply(request, lambda body: read_question(body, max_rows))

    @app.post("/invocations", **_documented(Invocation))
    async def invocations(request: Request) -> Response:
        """The same in MLflow's scoring protocol, as JSON or `text/csv`. `?model=NAME` chooses a model."""
        kind = request.headers.get("content-type", "")
        return await service.reply(request, lambda body: read_invocation(body, kind, max_rows))

    @app.get("/v1/models", dependencies=guarded)
    def models() -> Response:
        """Each model, the version in service and the columns that it reads."""
        return json_response({"models": [service.describe(seat) for seat in service.seats.values()]})

    @app.get("/metrics", dependencies=guarded)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> Response:
        """200 while the process runs."""
        return json_response({"alive": True})

    @app.get("/ping", include_in_schema=False)
    @app.get("/ready")
    def ready() -> Response:
        """200 while some model can answer, and 503 otherwise."""
        answering = any(seat.sound for seat in service.seats.values())
        return json_response({"ready": answering}, 200 if answering else 503)

    def page(request: Request) -> Response:
        name, kind = PAGE[request.scope["path"]]
        content = Path(__file__).with_name(name).read_bytes()
        return Response(content, headers={"Content-Security-Policy": PAGE_POLICY}, media_type=kind)

    for path in PAGE:
        app.add_route(path, page, include_in_schema=False)
    return app


def _documented(body: type[BaseModel]) -> dict[str, Any]:
    """The body's schema by hand: FastAPI would read a typed body before any limit or token is checked."""
    schema = body.model_json_schema()
    parts = schema.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(inline, node))
        if isinstance(node, dict) and "$ref" in node:
            return parts[node["$ref"].rpartition("/")[2]]
        return {name: inline(value) for name, value in node.items()} if isinstance(node, dict) else node

    return {
        "response_model": Reply,
        "responses": {status: {"description": text} for status, text in REFUSALS.items()},
        "openapi_extra": {
            "requestBody": {"required": True, "content": {"application/json": {"schema": inline(schema)}}},
            "security": [{"HTTPBearer": []}],
        },
    }


def serve(workspace: Workspace, options: Options, announce: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM, which let the requests in progress finish. `announce` gets the address."""
    app = create_app(Service(workspace, options))
    is_v6 = ":" in options.host
    try:
        family = socket.AF_INET6 if is_v6 else socket.AF_INET
        listener = socket.create_server((options.host, options.port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {options.host}, port {options.port}: {error.strerror}. Try another --port."
        ) from error
    config = uvicorn.Config(
        app,
        loop="uvloop",
        http="httptools",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than a proxy's, which would otherwise reuse a closing connection.
        timeout_graceful_shutdown=20,
    )
    gc.freeze()  # A full collection of all that was imported would show in the slowest answers.
    with listener, suppress(KeyboardInterrupt):
        announce(f"http://{f'[{options.host}]' if is_v6 else options.host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
