"""The families compete for one model on its validation rows, within one time budget."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

from optuna.storages import RDBStorage

from ..errors import DouaneError, InputError, UnavailableError
from ..families import Context, Family, find_family
from ..faults import described, is_passing
from ..progress import say, step
from ..registry.tracking import Run
from ..training.search import Bench, Result, Search, search, trials_of
from .plan import Plan

SEARCH_SHARE = 0.85
"""The rest of the budget is for the final fit, calibration and the gate."""
HOPELESS = 0.6
"""A family is dropped if it stays under this share of the leader's accuracy."""
DEATHS = 2
"""A family is left out once this many runs have died in it, as for want of memory."""


class Contest:
    def __init__(self, plan: Plan, run: Run, deadline: float, bench: Bench | None = None) -> None:
        self.plan, self.run, self.bench = plan, run, bench or Bench()
        self.context = replace(plan.context(), deadline=deadline)
        self.results: dict[str, Result] = {}
        self.models: dict[str, Family[Any]] = {}
        self.absent: dict[str, str] = {}
        """Why each family that has no result has none."""
        # Cheap families go first: they set the bar, and leave their unused time to the others.
        self._order = sorted(
            plan.families, key=lambda name: (find_family(name).combines, find_family(name).cost)
        )
        self._parents = plan.parents()
        plan.scratch.mkdir(parents=True, exist_ok=True)
        shared = os.environ.get("DOUANE_OPTUNA_STORAGE")
        self._storage = RDBStorage(
            shared or f"sqlite:///{quote(str(plan.scratch))}/optuna.db", engine_kwargs={"pool_pre_ping": True}
        )
        self._studies = f"{plan.history.entries[0].hash[:8]}/{plan.study}" if shared else plan.study
        self._search_ends = time.time() + SEARCH_SHARE * self.context.seconds_left()

    @property
    def waiting(self) -> list[str]:
        return [name for name in self._order if name not in self.results and name not in self.absent]

    def rounds(self) -> list[list[str]]:
        """The families, in groups that may be searched at the same time."""
        if self.bench.slots == 1:
            return [[name] for name in self.waiting]
        return [list(names) for _, names in groupby(self.waiting, lambda name: find_family(name).combines)]

    @property
    def leaderboard(self) -> list[Result]:
        """Best first. A tie goes to the cheaper family."""
        results = [
            self.results[name] for name in self._order if name in self.results.keys() - self.absent.keys()
        ]
        return sorted(results, key=lambda result: -result.validation_score)

    def enter(self, name: str) -> None:
        """Search one family."""
        if self.results and len(self._deaths(name)) >= DEATHS:
            self._drop(name, f"The process died in it {DEATHS} times.")
            return
        with self._apart(name), step(f"Searching {name} for {self.plan.name}") as advance:
            context = replace(self._context(name), progress=advance)
            if found := search(self._job(name), self.plan.dataset, context):
                self.results[name], self.models[name] = found
            else:
                self._drop(name, "It was far behind the others with half its time gone.")

    def _deaths(self, name: str) -> list[Path]:
        return list((self.plan.scratch / name).glob("entered-*"))

    @contextmanager
    def _apart(self, name: str) -> Iterator[None]:
        """A family's own failure costs the others nothing. A server's or the disk's is not its own."""
        mark = self.plan.scratch / name / f"entered-{time.time_ns()}"
        mark.parent.mkdir(exist_ok=True)
        mark.touch()
        try:
            yield
        except Exception as error:
            if len(self._order) == 1 or is_passing(error) or isinstance(error, InputError | OSError):
                raise
            self._drop(
                name, str(error) if isinstance(error, UnavailableError) else f"It failed: {described(error)}"
            )
        finally:
            mark.unlink()

    def _drop(self, name: str, reason: str) -> None:
        self.absent[name] = reason
        say(f"Going on without {name}. {reason}")

    def _job(self, name: str) -> Search:
        plan = self.plan
        return Search(
            family=name,
            study=f"{self._studies}/{name}",
            storage=self._storage,
            fixed=plan.settings.settings.get(name, {}),
            trials=plan.settings.trials or find_family(name).trials,
            log=self.run.trial,
            hopeless_below=HOPELESS * self.leaderboard[0].validation_score if self.results else 0,
            bench=self.bench,
        )

    def _context(self, name: str) -> Context:
        costs = {other: find_family(other).cost for other in self.waiting}
        later = sum(cost for other, cost in costs.items() if other != name and find_family(other).combines)
        share = min(self.bench.slots * costs[name], sum(costs.values()) - later) / sum(costs.values())
        return replace(
            self.context,
            scratch=self.plan.scratch / name,
            deadline=time.time() + share * (self._search_ends - time.time()),
            parent=self._parents.get(name),
            members={other: self.models[other] for other in self._order if other in self.models},
        )

    def trials(self) -> list[dict[str, Any]]:
        return [trial for name in self._order if name in self.results for trial in trials_of(self._job(name))]

    def finish(self) -> Family[Any]:
        """The winner's final model. If that cannot be trained, the next best wins."""
        for result in self.leaderboard:
            name = result.family
            with self._apart(name), step(f"Training the final {name} model") as advance:
                context = replace(self.context, scratch=self.plan.scratch / name, progress=advance)
                return self.bench.finish(name, self.models[name], self.plan.dataset, context)
        reasons = " ".join(f"{name}: {reason}" for name, reason in self.absent.items())
        raise DouaneError(f"No family could be trained for {self.plan.name}. {reasons}")
