"""The families compete for one model on its validation rows, within one time budget."""

import time
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from ..errors import DouaneError, InputError, UnavailableError
from ..families import Context, Family, find_family
from ..progress import say, step
from ..registry.tracking import Run
from ..training.search import Result, Search, search, trials_of
from .plan import Plan

SEARCH_SHARE = 0.85
"""The rest of the budget is for the final fit, calibration and the gate."""
HOPELESS = 0.6
"""A family is dropped if it stays under this share of the leader's accuracy."""


class Contest:
    def __init__(self, plan: Plan, run: Run, deadline: float) -> None:
        self.plan, self.run = plan, run
        self.context = replace(plan.context(), deadline=deadline)
        self.results: dict[str, Result] = {}
        self.models: dict[str, Family[Any]] = {}
        self.absent: dict[str, str] = {}
        """Why each family that has no result has none."""
        self._parents = plan.parents()
        self._storage = f"sqlite:///{quote(str(plan.scratch))}/optuna.db"
        self._search_ends = time.time() + SEARCH_SHARE * self.context.seconds_left()

    @property
    def waiting(self) -> list[str]:
        """Cheap families go first: they set the bar, and leave their unused time to the others."""
        names = [name for name in self.plan.families if name not in self.results.keys() | self.absent.keys()]
        return sorted(names, key=lambda name: (find_family(name).combines, find_family(name).cost))

    @property
    def leaderboard(self) -> list[Result]:
        """Best first. A tie goes to the cheaper family."""
        return sorted(self.results.values(), key=lambda result: -result.validation_accuracy)

    def enter(self, name: str) -> None:
        """Search one family. Its failure costs the others nothing."""
        try:
            with step(f"Searching {name} for {self.plan.name}") as advance:
                found = search(
                    self._job(name), self.plan.dataset, replace(self._context(name), progress=advance)
                )
        except (InputError, OSError):
            raise
        except Exception as error:
            if len(self.plan.families) == 1:
                raise
            self.absent[name] = str(error) if isinstance(error, UnavailableError) else f"It failed: {error!r}"
        else:
            if found:
                self.results[name], self.models[name] = found
                return
            self.absent[name] = "It was far behind the others with half its time gone."
        say(f"Going on without {name}. {self.absent[name]}")

    def _job(self, name: str) -> Search:
        plan = self.plan
        return Search(
            family=name,
            study=f"{plan.study}/{name}",
            storage=self._storage,
            fixed=plan.settings.settings.get(name, {}),
            trials=plan.settings.trials or find_family(name).trials,
            log=self.run.trial,
            hopeless_below=HOPELESS * self.leaderboard[0].validation_accuracy if self.results else 0,
        )

    def _context(self, name: str) -> Context:
        share = find_family(name).cost / sum(find_family(other).cost for other in self.waiting)
        (self.plan.scratch / name).mkdir(parents=True, exist_ok=True)
        return replace(
            self.context,
            scratch=self.plan.scratch / name,
            deadline=time.time() + share * (self._search_ends - time.time()),
            parent=self._parents.get(name),
            members=dict(self.models),
        )

    def trials(self) -> list[dict[str, Any]]:
        return [trial for name in self.results for trial in trials_of(self._job(name))]

    def finish(self) -> Family[Any]:
        """The winner's final model."""
        if not self.results:
            reasons = " ".join(f"{name}: {reason}" for name, reason in self.absent.items())
            raise DouaneError(f"No family could be trained for {self.plan.name}. {reasons}")
        name = self.leaderboard[0].family
        with step(f"Training the final {name} model") as advance:
            context = replace(self.context, scratch=self.plan.scratch / name, progress=advance)
            return self.models[name].finish(self.plan.dataset, context)
