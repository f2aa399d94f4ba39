"""One model's answers to the questions that arrived together."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import polars as pl

from ...components.audit.predictions import PredictionLog
from ...components.data.readings import declaration_ids
from ...components.data.tables import Table
from ...components.progress import say
from ...components.serving.answers import inputs_of, required_columns
from .cells import Cells, pick, unpack_file
from .champions import Loaded, Seat
from .options import Refusal
from .questions import Question, Row

if TYPE_CHECKING:
    from ...components.serving.precedents import Precedents


@dataclass(frozen=True)
class Answered:
    by: Loaded
    predictions: list[Row]
    cells: Cells


class Desk:
    def __init__(self, seat: Seat) -> None:
        self.seat, self.workspace = seat, seat.follower.workspace
        self.data = self.workspace.settings.data
        self._log = PredictionLog(self.workspace)
        self._indexing = threading.Lock()
        self._index: tuple[int, Precedents] | None = None

    def answer(self, questions: Sequence[Question]) -> list[Answered | Exception]:
        """With one call of the model and one write to the log. A bad question fails alone."""
        loaded = self.seat.current()
        with ExitStack() as stack:
            takes_files = loaded.answerer.model.manifest.inputs.files
            photos = [Path(stack.enter_context(TemporaryDirectory()))] if takes_files else []
            read = [self._read(question, loaded, photos) for question in questions]
            sound = [cells for cells in read if isinstance(cells, dict)]
            predictions = iter(self._predict(sound, loaded, photos) if sound else [])
        return [
            Answered(loaded, list(islice(predictions, len(question.rows))), cells)
            if isinstance(cells, dict)
            else cells
            for question, cells in zip(questions, read, strict=True)
        ]

    def _read(self, question: Question, loaded: Loaded, photos: list[Path]) -> Cells | Exception:
        inputs = loaded.answerer.model.manifest.inputs
        client = [self.data.client] if self.data.client else []
        required = required_columns(inputs) + (client if question.precedents else [])
        try:
            cells = pick(
                question.rows, [*inputs.input_columns, *self.data.id, *client], required, inputs.reviews
            )
            for source, name in inputs.files.items():
                cells[name] = [
                    cell and unpack_file(source, cell, photos[0], row)
                    for row, cell in enumerate(cells[name], start=1)
                ]
        except Exception as error:
            return error
        return cells

    def _predict(self, parts: Sequence[Cells], loaded: Loaded, photos: list[Path]) -> list[Row]:
        table = _table(parts)
        answers = loaded.answerer.answer(inputs_of(table, loaded.answerer.model.manifest.inputs, photos))
        try:
            ids = self._log.record(self.seat.name, answers, declaration_ids(table, self.data))
        except OSError as error:
            say(f"The prediction log cannot be written: {error}")
            raise Refusal(
                503, "The prediction log cannot be written, and no answer goes unlogged."
            ) from error
        return answers.hstack([ids]).to_dicts()

    def explain(self, question: Question, answered: Answered) -> None:
        """Add the paths and precedents that were asked for. It is slower, so it stays out of the batch."""
        model = answered.by.answerer.model
        if question.describe:
            paths, wording = answered.by.answerer.paths, answered.by.wording
            for prediction in answered.predictions:
                guesses = (prediction[name] for name in ("predicted", "predicted_2", "predicted_3"))
                prediction["paths"] = [
                    [{"label": node, "wording": wording.get(node)} for node in paths.get(guess, [guess])]
                    for guess in guesses
                    if guess is not None
                ]
        if question.precedents:
            table = _table([answered.cells])
            texts = inputs_of(table, model.manifest.inputs, [])["text"]
            clients = table.column(self.data.client) if self.data.client else None
            lists: list[list[Any]] = [row.setdefault("precedents", []) for row in answered.predictions]
            found = self._precedents().nearest(texts, question.precedents, clients)
            for precedent in found.drop("rank").to_dicts():
                lists[precedent.pop("position")].append(precedent)

    def _precedents(self) -> "Precedents":
        """Indexed again once the rows in force may have changed, so that a withdrawn row is never shown."""
        from ...components.serving.precedents import Precedents

        with self._indexing:
            history = self.seat.follower.history()
            if not self._index or self._index[0] != len(history.entries):
                self._index = len(history.entries), Precedents.of(self.workspace, history, self.seat.name)
            return self._index[1]


def _table(parts: Sequence[Cells]) -> Table:
    cells = pl.DataFrame(
        [pl.Series(name, [cell for part in parts for cell in part[name]], pl.String) for name in parts[0]]
    )
    return Table.of(cells)
