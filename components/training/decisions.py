"""Choices that depend on the clock or the machine, made once."""

import json
from collections.abc import Mapping

from ..families.base import Context
from ..files import canonical, write_durably


class Decisions:
    """Collects `Provenance.steps`. A repeated or resumed fit gets the answers of the first."""

    def __init__(self, context: Context) -> None:
        self.steps: dict[str, int] = {}
        self._path = context.scratch / "decisions.v1.json"
        self._earlier: Mapping[str, int] = context.steps or {}
        if context.steps is None and self._path.exists():
            self._earlier = json.loads(self._path.read_bytes())

    def settle(self, name: str, proposal: int) -> int:
        self.steps[name] = self._earlier.get(name, int(proposal))
        write_durably(self._path, canonical({**self._earlier, **self.steps}))
        return self.steps[name]
