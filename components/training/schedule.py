"""A cosine schedule that fits itself to the time left, and can be repeated exactly without a clock."""

import math
from collections.abc import Mapping

from pydantic import BaseModel


class Schedule(BaseModel):
    """How far one stage of training has come, and where it will end."""

    end: int
    """The number of steps planned at present."""
    step: int = 0
    phase: float = 0
    """From 0 to 1. It never jumps: moving the end only changes its pace."""
    moves: dict[int, int] = {}
    """Each new end, by the step at which the clock chose it."""

    @property
    def done(self) -> bool:
        return self.step >= self.end

    def rate(self, warmup: float) -> float:
        """The share of the peak learning rate for the coming step."""
        middle = self.phase + self._pace() / 2
        if middle < warmup:
            return middle / warmup
        return (1 + math.cos(math.pi * (middle - warmup) / (1 - warmup))) / 2

    def advance(self) -> None:
        self.phase += self._pace()
        self.step += 1

    def move_end(self, end: int) -> None:
        if end != self.end:
            self.end = self.moves[self.step] = end

    def end_for(self, affordable: float, limit: int) -> int:
        """Where to end, given the steps that there is time for. Small drifts wait, for a short record."""
        end = int(min(limit, self.step + max(affordable, 0)))
        drift = abs(end - self.end)
        matters = drift > 0.2 * (self.end - self.step) and drift > 0.02 * self.end
        return end if matters or end == self.step else self.end

    def record(self, stage: str) -> dict[str, int]:
        """The stage's length and the clock's decisions, as entries of `Provenance.steps`."""
        return {stage: self.step} | {f"{stage}@{step}": end for step, end in self.moves.items()}

    def _pace(self) -> float:
        return (1 - self.phase) / (self.end - self.step)


def recorded_moves(steps: Mapping[str, int], stage: str) -> dict[int, int]:
    """The moves that `Schedule.record` wrote."""
    prefix = f"{stage}@"
    return {int(key.removeprefix(prefix)): end for key, end in steps.items() if key.startswith(prefix)}
