"""Questions that arrive while the model is busy are answered together. A lone one waits for nothing."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from .desk import Answered, Desk
from .options import FULL_REQUESTS, Refusal, busy
from .questions import Question


class Batcher:
    def __init__(self, desk: Desk, max_rows: int, observe: Callable[[float], None]) -> None:
        """`observe` is told how many questions each batch has."""
        self.desk, self._max_rows, self._observe = desk, max_rows, observe
        self._waiting: deque[tuple[Question, asyncio.Future[Answered]]] = deque()
        self._rows = 0
        self._thread = ThreadPoolExecutor(1)
        self._working: asyncio.Task[None] | None = None

    async def ask(self, question: Question) -> Answered:
        if self._rows + len(question.rows) > FULL_REQUESTS * self._max_rows:
            raise busy()
        answer: asyncio.Future[Answered] = asyncio.get_running_loop().create_future()
        self._waiting.append((question, answer))
        self._rows += len(question.rows)
        if not self._working or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await answer

    async def _work(self) -> None:
        while self._waiting:
            batch, rows = [], 0
            while self._waiting and rows + len(self._waiting[0][0].rows) <= self._max_rows:
                batch.append(self._waiting.popleft())
                rows += len(batch[-1][0].rows)
            self._rows -= rows
            self._observe(len(batch))
            questions = [question for question, _ in batch]
            results = await asyncio.get_running_loop().run_in_executor(self._thread, self._answer, questions)
            for (_, answer), result in zip(batch, results, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)

    def _answer(self, questions: Sequence[Question]) -> Sequence[Answered | Exception]:
        try:
            return self.desk.answer(questions)
        except Exception as error:
            if isinstance(error, Refusal) or len(questions) == 1:
                return [error] * len(questions)
        # Something in the batch broke the model, and must not cost the others their answers.
        return [result for question in questions for result in self._answer([question])]
