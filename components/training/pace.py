"""Work that the clock may cut short, counted so that a later fit can repeat it."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import inf


@dataclass
class Pace:
    deadline: float = inf
    replay: Mapping[str, int] | None = None
    steps: dict[str, int] = field(default_factory=dict)
    """What was decided so far, for `Provenance.steps`."""

    def count(self, name: str, most: int, share: float = 1) -> Iterator[int]:
        """Count to `most`, and at least once, while the next step fits in that share of the time left."""
        started = time.time()
        allowed = (self.deadline - started) * share
        for done in range(most if self.replay is None else self.replay[name]):
            if self.replay is None and done and (time.time() - started) * (done + 1) / done > allowed:
                return
            self.steps[name] = done + 1
            yield done

    def allows(self, seconds: float) -> bool:
        return time.time() + seconds < self.deadline
