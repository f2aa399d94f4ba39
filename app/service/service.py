"""From a request to its reply."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from ...components.errors import InputError, nearest
from ...components.settings import SOURCES
from ...components.workspace import Workspace
from .batching import Batcher
from .champions import Follower, Seat
from .desk import Desk
from .guard import Guard
from .metrics import Metrics
from .options import Options, Refusal
from .questions import Question

FOLLOW_SECONDS = 0.1
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}


def json_response(document: object, status: int = 200) -> Response:
    return Response(to_json(document), status, HEADERS.get(status), "application/json")


def error_response(status: int, message: str) -> Response:
    """In the shape of MLflow's errors, which its clients expect."""
    return json_response({"error_code": HTTPStatus(status).name, "message": message}, status)


class Service:
    def __init__(self, workspace: Workspace, options: Options) -> None:
        """Raises if a champion's files are not those in the ledger."""
        self.workspace, self.options, self.guard = workspace, options, Guard(options)
        follower = Follower(workspace)
        self.seats = {name: Seat(follower, name) for name in workspace.model_names(options.model)}
        self.metrics = Metrics(self.seats.values(), lambda: self.guard.requests)
        self._batchers = {
            name: Batcher(Desk(seat), options.max_rows, self.metrics.batches.observe)
            for name, seat in self.seats.items()
        }

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        async def follow(seat: Seat) -> None:
            while True:
                await asyncio.sleep(FOLLOW_SECONDS)
                await asyncio.to_thread(seat.follow)

        tasks = [asyncio.create_task(follow(seat)) for seat in self.seats.values()]
        yield
        for task in tasks:
            task.cancel()

    async def reply(self, request: Request, read: Callable[[bytearray], Question]) -> Response:
        started, status = time.perf_counter(), 500
        try:
            try:
                self.guard.admit(request)
                async with self.guard.body(request) as body:
                    response = await self._answer(read(body), request.query_params.get("model"))
            except Refusal as refusal:
                response = error_response(refusal.status, str(refusal))
            except InputError as error:
                response = error_response(400, str(error))
            status = response.status_code
            return response
        finally:
            self.metrics.seconds.labels(request.scope["path"], status).observe(time.perf_counter() - started)

    async def _answer(self, question: Question, named_in_address: str | None) -> Response:
        if question.precedents and not self.options.precedents:
            raise Refusal(
                403, "Precedents are off, as they show others' declarations. See `serve --precedents`."
            )
        name = self._name(question.model or named_in_address)
        batcher = self._batchers[name]
        answered = await batcher.ask(question)
        if question.describe or question.precedents:
            await asyncio.to_thread(batcher.desk.explain, question, answered)
        self.metrics.count(name, answered.by.record.version, answered.predictions)
        return json_response({"model": name, "predictions": answered.predictions})

    def _name(self, name: str | None) -> str:
        if name is None and len(self.seats) > 1:
            raise InputError(f"Name a `model`, in the body or as ?model=. One of: {', '.join(self.seats)}.")
        if name is not None and name not in self.seats:
            raise Refusal(404, f"No model is named {name[:100]!r}. {nearest(name[:100], self.seats)}")
        return name or next(iter(self.seats))

    def describe(self, seat: Seat) -> dict[str, object]:
        loaded, settings = seat.sound, self.workspace.settings
        model = loaded.answerer.model.manifest if loaded else None
        inputs = model.inputs if model else settings.models[seat.name]
        return {
            "model": seat.name,
            "task": settings.models[seat.name].task,
            "version": loaded and loaded.record.version,
            "family": loaded and loaded.record.family,
            "refused_version": seat.refused,
            "precision": model and model.precision,
            "text": inputs.text,
            **{source: getattr(inputs, source) for source in SOURCES},
            "precedents": self.options.precedents,
            "client": settings.data.client,
        }
