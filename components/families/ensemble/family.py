"""The ensemble and its cascade."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from ...errors import UnavailableError
from .. import find_family
from ..base import RANKS, Context, Dataset, Family, FamilySettings, Provenance, Ranking
from ..card import BaseCard
from .pooling import Pool, useful_members

FEWEST_ROWS = 20
MOST_ROWS = 5000
"""A weight for each member needs no more validation rows, and the slow members would take long over them."""
ROWS_AT_ONCE = 20_000


class EnsembleSettings(FamilySettings):
    cascade: bool = False
    """Ask the other members only where the cheapest is unsure."""
    cascade_tolerance: float = Field(0.005, ge=0, le=1)
    """The share of validation rows on which the cascade may answer otherwise than the whole ensemble."""


class Cascade(BaseModel):
    first: str
    threshold: float
    """The first member answers alone where it is surer than this."""
    pool: Pool
    """Puts its probabilities on the ensemble's scale."""


class Card(BaseCard):
    pool: Pool
    cascade: Cascade | None = None


class _Panel:
    """Members that answer in terms of one list of classes."""

    def __init__(self, members: Mapping[str, Family[Any]]) -> None:
        self.members = members
        self.classes = sorted({label for member in members.values() for label in member.classes})
        self._shared = {name: self.positions(member.classes) for name, member in members.items()}

    def positions(self, labels: list[str]) -> NDArray[np.int32]:
        known = {label: position for position, label in enumerate(self.classes)}
        return np.array([known.get(label, -1) for label in labels], np.int32)

    def ask(self, name: str, rows: pl.DataFrame) -> Ranking:
        own, probabilities = self.members[name].predict(rows)
        shared = self._shared[name]
        classes = shared[own]
        # A member that knows very few classes is filled up with others, which it gives no chance.
        if missing := min(RANKS, len(self.classes)) - own.shape[1]:
            strangers = np.setdiff1d(np.arange(len(self.classes), dtype=np.int32), shared)[:missing]
            classes = np.hstack([classes, np.tile(strangers, (len(rows), 1))])
        return Ranking(classes, np.pad(probabilities, [(0, 0), (0, missing)]))


class Ensemble(Family[EnsembleSettings]):
    Settings = EnsembleSettings
    tasks = ("classify", "match")
    cost = 0.5
    combines = True

    def __init__(self, card: Card, members: Mapping[str, Family[Any]]) -> None:
        self.card, self.members = card, {name: members[name] for name in card.pool.weights}
        self._panel = _Panel(self.members)
        self.classes = self._panel.classes
        histories = [member.provenance for member in self.members.values()]
        self.provenance = Provenance(
            pretrained={name: sha256 for part in histories for name, sha256 in part.pretrained.items()},
            from_parent=any(part.from_parent for part in histories),
        )

    @classmethod
    def fit(cls, dataset: Dataset, settings: EnsembleSettings, context: Context) -> Self:
        members, rows = context.members, dataset.validation.sort("group", maintain_order=True).head(MOST_ROWS)
        if len(members) < 2:
            raise UnavailableError("An ensemble needs two other families. Name more of them with --family.")
        if len(rows) < FEWEST_ROWS:
            raise UnavailableError(f"An ensemble needs {FEWEST_ROWS} validation rows, and has {len(rows)}.")
        panel = _Panel(members)
        rankings = {name: panel.ask(name, rows) for name in sorted(members)}
        truth = panel.positions(rows["label"].to_list())

        useful = useful_members(rankings, truth, rows["group"].to_numpy())
        if len(useful) < 2:
            raise UnavailableError(f"No other family adds anything to {useful[0]} on the validation rows.")
        pool = Pool.fit({name: rankings[name] for name in useful}, truth)
        context.report(0, {f"weight_{name}": weight for name, weight in pool.weights.items()})
        if not settings.cascade:
            return cls(Card(pool=pool), members)

        first = min(useful, key=lambda name: members[name].cost)
        alone = rankings[first]
        differing = alone.probabilities[alone.classes[:, 0] != pool.rank(rankings).classes[:, 0], 0]
        allowed = int(settings.cascade_tolerance * len(rows))
        threshold = np.sort(differing)[::-1][allowed] if allowed < len(differing) else 0
        context.report(0, {"share_asked_of_all": float(np.mean(alone.probabilities[:, 0] <= threshold))})
        cascade = Cascade(first=first, threshold=float(threshold), pool=Pool.fit({first: alone}, truth))
        return cls(Card(pool=pool, cascade=cascade), members)

    def finish(self, dataset: Dataset, context: Context) -> Self:
        finished: dict[str, Family[Any]] = {}
        for name, member in self.members.items():
            scratch = context.scratch / name
            scratch.mkdir(parents=True, exist_ok=True)
            finished[name] = member.finish(dataset, replace(context, scratch=scratch))
        return type(self)(self.card, finished)

    def predict(self, rows: pl.DataFrame) -> Ranking:
        shape = (len(rows), min(RANKS, len(self.classes)))
        ranking = Ranking(np.empty(shape, np.int32), np.zeros(shape, np.float32))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            ranking.classes[part], ranking.probabilities[part] = self._rank(rows[part])
        return ranking

    def _rank(self, rows: pl.DataFrame) -> Ranking:
        cascade = self.card.cascade
        if cascade is None:
            return self.card.pool.rank({name: self._panel.ask(name, rows) for name in self.members})
        alone = self._panel.ask(cascade.first, rows)
        ranking = cascade.pool.rank({cascade.first: alone})
        if (unsure := alone.probabilities[:, 0] <= cascade.threshold).any():
            others = {
                name: self._panel.ask(name, rows.filter(unsure))
                for name in self.members
                if name != cascade.first
            }
            first = Ranking(alone.classes[unsure], alone.probabilities[unsure])
            ranking.classes[unsure], ranking.probabilities[unsure] = self.card.pool.rank(
                others | {cascade.first: first}
            )
        return ranking

    def save(self, folder: Path) -> None:
        self.card.save(folder)
        for name, member in self.members.items():
            (folder / name).mkdir()
            member.save(folder / name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = Card.load(folder)
        return cls(card, {name: find_family(name).load(folder / name) for name in card.pool.weights})

    def parts(self) -> Mapping[str, Family[Any]]:
        return self.members
