"""When to start a run. Each cause starts at most one, and causes that come together share it."""

import math
from collections import deque
from collections.abc import Set
from typing import NamedTuple

QUIET_SECONDS = 4
"""How long after the last cause a run starts."""
WINDOW_SECONDS = 60
"""A steady trickle waits no longer than this, and files start at most two runs within it."""
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 5, 600


class Cause(NamedTuple):
    kind: str
    name: str
    stamp: object = None
    """Tells a changed file from the one that was tried."""


class Trigger:
    """Times are seconds on any clock that only goes forward."""

    def __init__(self) -> None:
        self.failures = 0
        """Runs in a row that ended in a passing fault."""
        self._tried: set[Cause] = set()
        self._waiting: dict[Cause, float] = {}
        self._file_runs = deque([-math.inf] * 2, maxlen=2)
        self._retry_at = math.inf

    def is_due(self, causes: Set[Cause], now: float) -> bool:
        self._tried &= causes
        self._waiting = {cause: self._waiting.get(cause, now) for cause in causes - self._tried}
        if now >= self._retry_at:
            return True
        if not self._waiting or (self._files_wait() and now < self._file_runs[0] + WINDOW_SECONDS):
            return False
        since = self._waiting.values()
        return now >= min(max(since) + QUIET_SECONDS, min(since) + WINDOW_SECONDS)

    def _files_wait(self) -> bool:
        return any(cause.kind == "file" for cause in self._waiting)

    def started(self, now: float) -> None:
        """A run, whoever asked for it, takes on all that waits."""
        if self._files_wait():
            self._file_runs.append(now)
        self._tried |= self._waiting.keys()
        self._waiting, self._retry_at = {}, math.inf

    def retry_later(self, now: float) -> float:
        """Returns the pause, which doubles with each failure."""
        pause: float = min(FIRST_RETRY_SECONDS * 2**self.failures, LAST_RETRY_SECONDS)
        self.failures += 1
        self._retry_at = now + pause
        return pause

    def ended(self, left_over: Set[Cause] = frozenset()) -> None:
        """`left_over` is what a failed run began: another run would only fail on it again."""
        self._tried |= left_over
        self.failures = 0
